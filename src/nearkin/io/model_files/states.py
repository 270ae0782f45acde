"""The fitted state that each kind of estimator has in a model file: the fields' names, and their types.

A text stands for a part of that kind. An estimator may have further fields, which only some fits set.
"""

from numbers import Integral, Real
from types import NoneType
from typing import Any

import numpy as np
from scipy.sparse import sparray, spmatrix

from nearkin.search import Index

State = dict[str, tuple[Any, ...]]

_ANY: State = {"n_features_in_": (Integral,), "_index": (Index,)}
_COUNTED: State = _ANY | {"n_samples_fit_": (Integral,)}
_MEASURED: State = _COUNTED | {"effective_metric_": (str,), "effective_metric_params_": (dict,)}
_PLAIN: State = _MEASURED | {
    "_fit_method": (str,),
    "_scaling": ("scaling", NoneType),
    "_unscaled": (np.ndarray, sparray, spmatrix, NoneType),
}
_AUTO: State = _MEASURED | {
    "_space": ("learned space", "scaled space"),
    "_table": ("table",),
    "_mass_unit": (Real,),
    "feature_importances_": (np.ndarray,),
    "ignored_columns_": (dict,),
    "leaks_": (dict,),
    "n_copies_": (Integral,),
    "n_unlabelled_": (Integral,),
    "scale_": (str,),
}
_RULE: State = {
    "n_neighbors_": (Integral, NoneType),
    "weights_": (str, NoneType),
    "bandwidth_": (Real, NoneType),
}
OPTIONAL: State = {"_tempering": ("tempering", NoneType), "_groups": (np.ndarray, NoneType)}
_VOTING: State = OPTIONAL | {"_voters": ("voters",)}
_CLASSES: State = _VOTING | {"classes_": (np.ndarray, list), "outputs_2d_": (bool,)}
_VALUES: State = _VOTING | {"_targets_2d": (bool,), "_calibration": (tuple, NoneType)}
_DENSITY: State = _ANY | {"_masses": (np.ndarray,)}
_IMAGES: State = _COUNTED | {"_intake": ("image intake",), "settings_": (dict,)}
_PROTOTYPES: State = _COUNTED | {
    "_input": ("prototype cells", "prototype numbers", "prototype pictures"),
    "_axes": ("prototype axes", NoneType),
    "n_neighbors_": (Integral,),
    "prototypes_": (np.ndarray,),
    "prototype_labels_": (np.ndarray,),
    "prototype_counts_": (np.ndarray,),
}

STATES: dict[str, State] = {
    "AutoClassifier": _AUTO | _RULE | _CLASSES,
    "AutoRegressor": _AUTO | _RULE | _VALUES,
    "ImageClassifier": _IMAGES | _RULE | _CLASSES,
    "KernelDensity": _DENSITY | {"bandwidth_": (Real,)},
    "KNeighborsClassifier": _PLAIN | _RULE | _CLASSES,
    "KNeighborsDensity": _DENSITY | {"n_neighbors_": (Real,)},
    "KNeighborsRegressor": _PLAIN | _RULE | _VALUES,
    "KNeighborsTransformer": _PLAIN,
    "NearestNeighbors": _PLAIN,
    "PrototypeClassifier": _RULE | _PROTOTYPES | _CLASSES,
    "RadiusNeighborsClassifier": _PLAIN | _CLASSES | {"outlier_label_": (object,)},
    "RadiusNeighborsRegressor": _PLAIN | _VALUES,
    "RadiusNeighborsTransformer": _PLAIN,
}
