"""Describes a model in plain values: the JSON of `fit` and `inspect`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from scipy.sparse import issparse

from nearkin.io.names import column_names
from nearkin.io.schema import Column, Kind, Schema
from nearkin.predictors.contents import (
    class_sizes,
    embeds_pictures,
    has_prototypes,
    stored_images,
    stored_table,
)
from nearkin.predictors.predictor import Predictor
from nearkin.tables.parsing.markers import markers_among
from nearkin.workflows.loading import wild_target_notes

if TYPE_CHECKING:
    from nearkin.workflows.model import Model

_KINDS: dict[str, Kind] = {"b": "boolean", "M": "date", "S": "text", "U": "text"}
_PHOTOGRAPH_SHAPE = 224, 224, 3  # what most pretrained models take
# Each setting's parameter, and the attribute that holds its value after a fit.
_CHOOSABLE = {
    "k": ("n_neighbors", "n_neighbors_"),
    "radius": ("radius", "radius"),
    "weights": ("weights", "weights_"),
    "bandwidth": ("bandwidth", "bandwidth_"),
    "metric": ("metric", "effective_metric_"),
    "scale": ("scale", "scale_"),
}


def settings_of(params: dict[str, Any], attributes: dict[str, Any]) -> dict[str, Any]:
    """An estimator's `settings`, under the options' names, and the names of those `chosen` in its fit."""
    chosen = attributes.get("settings_", {})
    settings = {"prototypes": len(attributes["prototypes_"]) if "n_prototypes" in params else None}
    left_open = set(chosen)
    for name, (parameter, attribute) in _CHOOSABLE.items():
        settings[name] = attributes.get(attribute, params.get(parameter))
        if params.get(parameter) in ("auto", None):
            left_open.add(name)
    settings |= chosen | {
        it: params.get(it) for it in ("class_weight", "threshold", "scoring", "embed", "device")
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    return {"settings": settings, "chosen": [name for name in settings if name in left_open]}


def summarise(model: "Model") -> dict[str, Any]:
    """See `Model.summary`."""
    predictor, names = model.predictor, model.schema.feature_names
    params = {name: getattr(predictor.params, name) for name in predictor.kind.params}
    attributes, table = predictor.attributes(), stored_table(predictor)
    summary = {"estimator": predictor.kind.name, **settings_of(params, attributes)}
    if (shares := attributes.get("feature_importances_")) is not None and names:
        pairs = zip(names, shares.tolist(), strict=True)
        summary["importances"] = dict(sorted(pairs, key=lambda pair: -pair[1]))
    return summary | {"leaks": [names[table.names.index(it)] for it in attributes["leaks_"]] if table else []}


def stored_columns(model: "Model") -> dict[str, list[str]]:
    """Which columns' values a model file holds, and which it does not."""
    extras, columns = [*model.ids, *([model.grouping.column] if model.grouping else [])], model.schema.columns
    stored = [it.name for it in columns if it.role in ("feature", "target") or it.name in extras]
    left_out = [it.name for it in columns if it.name not in stored]
    return {"stored_columns": stored, "left_out_columns": left_out, "ids": list(model.ids)}


def describe_model(model: "Model") -> dict[str, Any]:
    """What a model learned: its settings, columns, classes and prototypes."""
    predictor, schema = model.predictor, model.schema
    report = {
        "task": schema.task,
        "target": schema.target.name if schema.target else None,
        "training_file": model.file,
        "n_rows": predictor.size,
        "image_shape": schema.image_shape,
        "sparse": schema.sparse,
        **summarise(model),
        "columns": [{"name": c.name, "role": c.role, "kind": c.kind, "unit": c.unit} for c in schema.columns],
    }
    if schema.task == "classification" and not predictor.targets.is_2d:
        sizes = class_sizes(predictor, weighted=False).tolist()
        pairs = sorted(zip(model.classes.tolist(), sizes, strict=True), key=lambda pair: -pair[1])
        report["classes"] = [{"class": label, "rows": size} for label, size in pairs]
    if schema.task == "regression":
        report["notes"] = wild_target_notes(predictor.targets.encoded.values[0], model.places)
    if has_prototypes(predictor):
        rows, labels = (
            predictor.attributes()[name].tolist() for name in ("prototypes_", "prototype_labels_")
        )
        if not schema.image_shape:
            rows = [dict(zip(schema.feature_names, values, strict=True)) for values in rows]
        report["prototypes"] = [{"class": it, "values": row} for it, row in zip(labels, rows, strict=True)]
    return report


def implied_schema(predictor: Predictor) -> Schema:
    """The columns of a bare estimator, which was not fitted through the reader."""
    task, attributes = predictor.kind.task, predictor.attributes()
    label = _column("label", (predictor.targets.classes or [np.zeros(1)])[0])
    encoder: Any = predictor.encoder
    if (images := stored_images(predictor)) is not None:
        white_level = getattr(encoder, "input", encoder).intake.white_level
        return Schema(
            [replace(label, role="target")], task, image_shape=images.shape[1:], white_level=white_level
        )
    if embeds_pictures(predictor):
        return Schema([replace(label, role="target")], task, image_shape=_PHOTOGRAPH_SHAPE)
    width, given = encoder.columns.width, list(attributes.get("feature_names_in_", []))
    *names, target = column_names([*(given or [""] * width), "target"], width + 1)
    table = stored_table(predictor)
    samples = table.columns if table else attributes.get("prototypes_", np.zeros((1, width))).T
    columns = [_column(name, values) for name, values in zip(names, samples, strict=True)]
    if heading := table or getattr(getattr(encoder, "input", None), "heading", None):
        for written in heading.formats:  # such as a unit, or the order of day and month
            at = heading.names.index(written.name)
            columns[at] = replace(written, name=names[at])
    columns += [replace(label, name=target, role="target")] * bool(task)
    return Schema(columns, task, named=bool(given), sparse=issparse(predictor.index.rows))


def _column(name: str, values: np.ndarray) -> Column:
    if values.ndim == 2:
        return Column(name, "vector", width=values.shape[1])
    kind = _kind(values)
    if kind != "text":
        return Column(name, kind)
    texts = pl.Series([text for text in set(values.tolist()) if isinstance(text, str)], dtype=pl.String)
    return Column(name, kind, keeps_na="NA" in texts, kept_markers=markers_among(texts))


def _kind(values: np.ndarray) -> Kind:
    if values.dtype.kind != "O":
        return _KINDS.get(values.dtype.kind, "number")
    return "text" if any(isinstance(value, str) for value in values) else "number"
