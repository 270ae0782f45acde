"""Prints how a data file was read."""

from typing import Any

from nearkin.cli.console import say, table
from nearkin.cli.show_model import show_classes
from nearkin.io.dataset import Dataset
from nearkin.workflows import loading
from nearkin.workflows.presenting import number


def show_data(data: Dataset, report: dict[str, Any]) -> None:
    """Print the `report` that `describe_data` gave."""
    columns, classes = report["columns"], report.get("classes", [])
    say(f"{data.name}: {loading.size_in_words(data)}", "bold")
    say(loading.layout_in_words(data))
    say(f"{data.task.capitalize()} of {data.target}" if data.task else "No labels")
    if columns:
        say()
        table(["", "column", "role", "type", "missing", "values"], map(_line, columns), right=[0, 4])
    show_classes(classes)
    for note in ["", *data.notes] if data.notes else []:
        say(note)


def _line(column: dict[str, Any]) -> list[object]:
    values = ""
    if column.get("min") is not None:
        values = f"{number(column['min'])} to {number(column['max'])} {column['unit']}".rstrip()
    elif column.get("width"):
        values = f"{column['width']:,} numbers each"
    elif column["kind"] == "free text":
        values = f"{column['distinct']:,} different texts"
    elif column.get("commonest"):
        values = f"{column['distinct']:,}: " + ", ".join(map(str, column["commonest"]))
    return [*(column[key] or "" for key in ("position", "name", "role", "kind", "missing")), values]
