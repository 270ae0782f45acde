"""How a file was read."""

from typing import Any

import polars as pl

from nearkin.cli import loading
from nearkin.cli.console import say, table
from nearkin.cli.presenting import number, show_classes
from nearkin.io.dataset import Dataset
from nearkin.io.schema import Column


def describe_data(data: Dataset) -> dict[str, Any]:
    report: dict[str, Any] = {
        "file": data.name,
        "layout": data.layout,
        "n_rows": len(data),
        "n_features": data.X.width if isinstance(data.X, pl.DataFrame) else data.X[0].size,
        "image_shape": data.schema.image_shape,
        "target": data.target,
        "task": data.task,
        "columns": [],
        "notes": data.notes,
    }
    if isinstance(data.X, pl.DataFrame):
        values = {series.name: series for series in [*data.X, data.y] if series is not None}
        report["columns"] = [
            {"position": position, **_column(column, values.get(column.name))}
            for position, column in enumerate(data.schema.columns, 1)
        ]
    if data.y is not None and data.task == "classification":
        report["classes"] = [
            {"class": label, "rows": rows} for label, rows in _by_frequency(data.y).iter_rows()
        ]
    return report


def _by_frequency(values: pl.Series) -> pl.DataFrame:
    return values.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[True, False])


def _column(column: Column, values: pl.Series | None) -> dict[str, Any]:
    if values is None:
        return {"name": column.name, "role": column.role, "kind": None, "missing": None}
    facts = {"name": column.name, "role": column.role, "kind": column.kind, "missing": values.null_count()}
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        return {**facts, "min": values.min(), "max": values.max(), "unit": column.unit}
    counts = _by_frequency(values)
    return {**facts, "distinct": counts.height, "commonest": counts["value"].head(3).to_list()}


def show_data(data: Dataset, report: dict[str, Any]) -> None:
    say(f"{data.name}: {loading.size(data)}", "bold")
    say(loading.layout_in_words(data))
    say(f"{data.task.capitalize()} of {data.target}" if data.task else "No labels")
    if columns := report["columns"]:
        say()
        rows = [
            [c["position"], c["name"], c["role"], c["kind"] or "", c["missing"] or "", _values(c)]
            for c in columns
        ]
        table(["", "column", "role", "type", "missing", "values"], rows, right=[0, 4])
    show_classes(report.get("classes", []))
    if report["notes"]:
        say()
    for note in report["notes"]:
        say(note)


def _values(column: dict[str, Any]) -> str:
    if column.get("min") is not None:
        return f"{number(column['min'])} to {number(column['max'])} {column['unit']}".rstrip()
    return (
        f"{column['distinct']:,}: " + ", ".join(map(str, column["commonest"]))
        if column.get("commonest")
        else ""
    )
