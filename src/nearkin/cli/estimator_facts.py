"""A fitted estimator's settings and columns, in the command line's words."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse

from nearkin.io.names import column_names
from nearkin.io.schema import Column, Kind, Schema
from nearkin.predictors.inspection import Fitted
from nearkin.tables.parsing.markers import markers_among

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
    classes = getattr(estimator, "classes_", np.zeros(1))
    label = _column("label", classes[0] if isinstance(classes, list) else classes)
    fitted = Fitted(estimator._fitted())
    if (images := fitted.images) is not None:
        encoder: Any = fitted.predictor.encoder
        intake = getattr(encoder, "input", encoder).intake
        columns = [replace(label, role="target")]
        return Schema(columns, task, image_shape=images.shape[1:], white_level=intake.white_level)
    width, given = estimator.n_features_in_, list(getattr(estimator, "feature_names_in_", []))
    *names, target = column_names([*(given or [""] * width), "target"], width + 1)
    table = fitted.table
    samples = table.columns if table else getattr(estimator, "prototypes_", np.zeros((1, width))).T
    columns = [_column(name, values) for name, values in zip(names, samples, strict=True)]
    columns += [replace(label, name=target, role="target")] * bool(task)
    return Schema(columns, task, named=bool(given), sparse=issparse(fitted.predictor.index.rows))


def _column(name: str, values: np.ndarray) -> Column:
    kind = _kind(values)
    if kind != "text":
        return Column(name, kind)
    texts = pl.Series([text for text in set(values.tolist()) if isinstance(text, str)], dtype=pl.String)
    return Column(name, kind, keeps_na="NA" in texts, kept_markers=markers_among(texts))


def _kind(values: np.ndarray) -> Kind:
    if values.dtype.kind != "O":
        return _KINDS.get(values.dtype.kind, "number")
    return "text" if any(isinstance(value, str) for value in values) else "number"
