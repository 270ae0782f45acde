"""Describes a data set in plain values: the JSON of `inspect`."""

import math
from typing import Any

import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.schema import Column


def describe_data(data: Dataset) -> dict[str, Any]:
    """How the data was read: its size, layout, columns, classes and notes."""
    columns, classes = [], []
    if isinstance(data.X, pl.DataFrame):
        values = {series.name: series for series in [*data.X, data.y] if series is not None}
        columns = [_column(at, it, values.get(it.name)) for at, it in enumerate(data.schema.columns, 1)]
    elif data.schema.sparse and data.y is not None and data.schema.target:
        columns = [_column(data.schema.columns.index(data.schema.target) + 1, data.schema.target, data.y)]
    if data.y is not None and data.task == "classification":
        classes = [{"class": label, "rows": rows} for label, rows in _by_frequency(data.y).iter_rows()]
    report = {
        "file": data.name,
        "layout": data.layout,
        "n_rows": len(data),
        "n_features": math.prod(data.X.shape[1:]),
        "sparse": data.schema.sparse,
        "image_shape": data.schema.image_shape,
        "target": data.target,
        "task": data.task,
        "columns": columns,
        "notes": data.notes,
    }
    return report | ({"classes": classes} if classes else {})


def _by_frequency(values: pl.Series) -> pl.DataFrame:
    return values.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[True, False])


def _column(position: int, column: Column, values: pl.Series | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"position": position, "name": column.name, "role": column.role}
    if values is None:
        return facts | {"kind": None, "missing": None}
    facts |= {"kind": column.kind, "missing": values.null_count()}
    if column.kind == "vector":
        return facts | {"width": column.width}
    if column.free_text:
        facts["kind"] = "free text"
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        return facts | {"min": values.min(), "max": values.max(), "unit": column.unit}
    counts = _by_frequency(values)
    return facts | {"distinct": counts.height, "commonest": counts["value"].head(3).to_list()}
