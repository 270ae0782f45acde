"""A fitted estimator's settings and columns, in the command line's words."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.estimators.fitted import Fitted
from nearkin.io.names import column_names
from nearkin.io.schema import Column, Kind, Schema

_TASKS = {"classifier": "classification", "regressor": "regression"}
_KINDS: dict[str, Kind] = {"b": "boolean", "M": "date", "S": "text", "U": "text"}
# Each setting's parameter, and the attribute that holds its value after a fit.
_CHOOSABLE = {
    "k": ("n_neighbors", "n_neighbors_"),
    "radius": ("radius", "radius"),
    "weights": ("weights", "weights_"),
    "bandwidth": ("bandwidth", "bandwidth_"),
    "metric": ("metric", "effective_metric_"),
    "scale": ("scale", "scale_"),
}


def settings_of(estimator: Any) -> dict[str, Any]:
    """The `settings` in the command line's words, and the names of those `chosen` from the training rows."""
    given, chosen = estimator.get_params(), getattr(estimator, "settings_", {})
    settings = {"prototypes": len(estimator.prototypes_) if "n_prototypes" in given else None}
    left_open = set(chosen)
    for name, (parameter, attribute) in _CHOOSABLE.items():
        settings[name] = getattr(estimator, attribute, given.get(parameter))
        if given.get(parameter) in ("auto", None):
            left_open.add(name)
    settings |= chosen | {it: given.get(it) for it in ("class_weight", "threshold", "scoring", "device")}
    settings = {name: value for name, value in settings.items() if value is not None}
    return {"settings": settings, "chosen": [name for name in settings if name in left_open]}


def implied_schema(estimator: Any) -> Schema:
    """The columns of a model that was fitted in Python."""
    task = _TASKS.get(estimator.__sklearn_tags__().estimator_type)
    label = _kind(np.asarray(getattr(estimator, "classes_", [0])[0]).reshape(-1))
    fitted = Fitted(estimator)
    if (images := fitted.images) is not None:
        intake = getattr(estimator, "_intake", None) or estimator._input.intake
        columns = [Column("label", label, "target")]
        return Schema(columns, task, image_shape=images.shape[1:], white_level=intake.white_level)
    width, given = estimator.n_features_in_, list(getattr(estimator, "feature_names_in_", []))
    *names, target = column_names([*(given or [""] * width), "target"], width + 1)
    table = fitted.table
    samples = table.columns if table else getattr(estimator, "prototypes_", np.zeros((1, width))).T
    columns = [_column(name, values) for name, values in zip(names, samples, strict=True)]
    columns += [Column(target, label, "target")] * bool(task)
    return Schema(columns, task, named=bool(given), sparse=issparse(getattr(estimator, "_fit_X", None)))


def _column(name: str, values: np.ndarray) -> Column:
    kind = _kind(values)
    return Column(name, kind, keeps_na=kind == "text" and "NA" in values.tolist())


def _kind(values: np.ndarray) -> Kind:
    if values.dtype.kind != "O":
        return _KINDS.get(values.dtype.kind, "number")
    return "text" if any(isinstance(value, str) for value in values) else "number"
