"""Read the user's files, and say how they were understood."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from nearkin.cli import console
from nearkin.cli.options import Layout, Roles
from nearkin.io import reader
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, counted, shown
from nearkin.io.formats.trimming import EmptyRows
from nearkin.io.raw import RawTable
from nearkin.io.schema import Schema
from nearkin.io.totals import without_totals

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")


def given(*groups: Roles | Layout) -> dict[str, Any]:
    """The options that the user gave, as keywords of the reader."""
    return {name: value for group in groups for name, value in asdict(group).items() if value is not None}


def read(path: str, *groups: Roles | Layout, **options: Any) -> Dataset:
    """A whole file to learn from, to score or to look at."""
    with _without_panics(path):
        data = reader.read(path, **given(*groups), **options)
    if data.cells is None:
        return data
    # With a schema the reader keeps every row, as predicting needs.
    table = without_totals(EmptyRows().drop(RawTable(data.cells, data.places, layout=data.layout)))
    if table.cells.height == len(data):
        return data
    kept = np.flatnonzero(np.isin(data.places.positions, table.places.positions))
    return replace(data.take(kept), notes=[*data.notes, *table.notes])


def _read_batches(path: str, **options: Any) -> Iterator[Dataset]:
    batches = reader.read_batches(path, **options)
    while True:
        with _without_panics(path):
            if (batch := next(batches, None)) is None:
                return
        yield batch


@contextmanager
def _without_panics(path: str) -> Iterator[None]:
    """Before it raises an error on some damaged Parquet files, Polars prints a Rust backtrace."""
    if not path.lower().endswith(PARQUET_SUFFIXES):
        yield
        return
    with os.fdopen(os.dup(2), "wb") as kept, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)


def load_training(path: str, roles: Roles, layout: Layout) -> Dataset:
    return announced(_with_target(read(path, roles, layout)))


def load_test(path: str, schema: Schema, layout: Layout) -> Dataset:
    data = _with_target(read(path, layout, schema=schema)).labelled()
    if not len(data):
        raise DataError(f"{data.name}: no row has a target, so nothing can be scored.")
    return announced(data)


def load_cases(paths: Sequence[str], values: str | None, schema: Schema, layout: Layout) -> Iterator[Dataset]:
    """The rows to predict on, in batches."""
    options = {"schema": schema, "needs_target": False, **given(layout)}
    if values is not None:
        batches: Iterable[Dataset] = [reader.read_values(values, **options)]
    else:
        batches = (batch for path in paths for batch in _read_batches(path, **options))
    said: set[str] = set()
    for batch in batches:
        tell_notes(batch.name, [note for note in batch.notes if note not in said])
        said.update(batch.notes)
        yield batch


def tell_notes(name: str, notes: list[str]) -> None:
    for note in notes:
        console.notice(f"{name}: {note}")


def check_cases(paths: Sequence[str], values: str | None) -> None:
    if bool(paths) == (values is not None):
        raise ValueError("give either a data file (- for standard input) or one case after --values.")


def _with_target(data: Dataset) -> Dataset:
    if data.y is not None:
        return data
    if data.schema.image_shape is None:
        remedy = f"Add the column {shown(data.target)}."
    elif data.layout["format"] == "images":
        remedy = "Sort the images into a folder for each class, or name them as in the training set: 7_1.png."
    else:
        remedy = "Name their file with --labels, or --test-labels for the test set."
    raise DataError(f"{data.name}: the true answers are missing. {remedy}")


def size(data: Dataset) -> str:
    if shape := data.schema.image_shape:
        return f"{counted(len(data), 'image')} of {shape[1]} x {shape[0]}" + " in colour" * (len(shape) == 3)
    return f"{counted(len(data), 'row')}, {counted(len(data.schema.features), 'feature')}"


def layout_in_words(data: Dataset) -> str:
    return ", ".join(f"{part}: {value}" for part, value in data.layout.items())


def announced(data: Dataset) -> Dataset:
    target = f", target {shown(data.target)}" if data.target else ""
    console.notice(f"Read {data.name}: {size(data)}{target} ({layout_in_words(data)}).")
    for note in data.notes:
        console.notice(f"  {note}")
    return data
