"""A fitted estimator's settings and columns, in the command line's words."""

from typing import Any

import numpy as np

from nearkin.estimators.fitted import Fitted
from nearkin.io.names import column_names
from nearkin.io.schema import Column, Kind, Schema

_TASKS = {"classifier": "classification", "regressor": "regression"}
_KINDS: dict[str, Kind] = {"b": "boolean", "M": "date", "S": "text", "U": "text"}


def settings_of(estimator: Any) -> dict[str, tuple[Any, bool]]:
    """Each setting's value in the command line's words, and whether it was chosen from the training rows."""
    given = estimator.get_params()

    def setting(parameter: str, attribute: str) -> tuple[Any, bool]:
        value = getattr(estimator, attribute, given.get(parameter))
        return value, given.get(parameter) in ("auto", None)

    settings = {
        "prototypes": (len(estimator.prototypes_) if "n_prototypes" in given else None, False),
        "k": setting("n_neighbors", "n_neighbors_"),
        "radius": setting("radius", "radius"),
        "weights": setting("weights", "weights_"),
        "bandwidth": setting("bandwidth", "bandwidth_"),
        "metric": setting("metric", "effective_metric_"),
        "scale": setting("scale", "scale_"),
        **{name: (value, True) for name, value in getattr(estimator, "settings_", {}).items()},
        "class_weight": (given.get("class_weight"), False),
        "threshold": (given.get("threshold"), False),
        "scoring": (given.get("scoring"), False),
        "device": (given.get("device"), False),
    }
    return {name: pair for name, pair in settings.items() if pair[0] is not None}


def implied_schema(estimator: Any) -> Schema:
    """The columns of a model that was fitted in Python."""
    task = _TASKS.get(estimator.__sklearn_tags__().estimator_type)
    label = _kind(np.asarray(getattr(estimator, "classes_", [0])[0]).reshape(-1))
    fitted = Fitted(estimator)
    if (images := fitted.images) is not None:
        return Schema([Column("label", label, "target")], task, image_shape=images.shape[1:])
    width, given = estimator.n_features_in_, list(getattr(estimator, "feature_names_in_", []))
    *names, target = column_names([*(given or [""] * width), "target"], width + 1)
    samples = (
        fitted.table.columns if fitted.table else getattr(estimator, "prototypes_", np.zeros((1, width))).T
    )
    columns = [_column(name, values) for name, values in zip(names, samples, strict=True)]
    return Schema(columns + [Column(target, label, "target")] * bool(task), task, named=bool(given))


def _column(name: str, values: np.ndarray) -> Column:
    kind = _kind(values)
    return Column(name, kind, keeps_na=kind == "text" and "NA" in values.tolist())


def _kind(values: np.ndarray) -> Kind:
    if values.dtype.kind != "O":
        return _KINDS.get(values.dtype.kind, "number")
    return "text" if any(isinstance(value, str) for value in values) else "number"
