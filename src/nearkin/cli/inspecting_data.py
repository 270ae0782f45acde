"""How a file was read."""

import math
from typing import Any

import polars as pl

from nearkin.cli import loading
from nearkin.cli.console import print_json, say, table
from nearkin.cli.presenting import number, show_classes
from nearkin.io.dataset import Dataset
from nearkin.io.schema import Column


def inspect_data(data: Dataset, as_json: bool) -> None:
    columns, classes = [], []
    if isinstance(data.X, pl.DataFrame):
        values = {series.name: series for series in [*data.X, data.y] if series is not None}
        columns = [_column(at, it, values.get(it.name)) for at, it in enumerate(data.schema.columns, 1)]
    elif data.schema.sparse and data.y is not None and data.schema.target:
        columns = [_column(data.schema.columns.index(data.schema.target) + 1, data.schema.target, data.y)]
    if data.y is not None and data.task == "classification":
        classes = [{"class": label, "rows": rows} for label, rows in _by_frequency(data.y).iter_rows()]
    if as_json:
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
        print_json(report | ({"classes": classes} if classes else {}))
        return
    say(f"{data.name}: {loading.size(data)}", "bold")
    say(loading.layout_in_words(data))
    say(f"{data.task.capitalize()} of {data.target}" if data.task else "No labels")
    if columns:
        say()
        table(["", "column", "role", "type", "missing", "values"], map(_line, columns), right=[0, 4])
    show_classes(classes)
    for note in ["", *data.notes] if data.notes else []:
        say(note)


def _by_frequency(values: pl.Series) -> pl.DataFrame:
    return values.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[True, False])


def _column(position: int, column: Column, values: pl.Series | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"position": position, "name": column.name, "role": column.role}
    if values is None:
        return facts | {"kind": None, "missing": None}
    facts |= {"kind": column.kind, "missing": values.null_count()}
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        return facts | {"min": values.min(), "max": values.max(), "unit": column.unit}
    counts = _by_frequency(values)
    return facts | {"distinct": counts.height, "commonest": counts["value"].head(3).to_list()}


def _line(column: dict[str, Any]) -> list[object]:
    values = ""
    if column.get("min") is not None:
        values = f"{number(column['min'])} to {number(column['max'])} {column['unit']}".rstrip()
    elif column.get("commonest"):
        values = f"{column['distinct']:,}: " + ", ".join(map(str, column["commonest"]))
    return [*(column[key] or "" for key in ("position", "name", "role", "kind", "missing")), values]
