"""Turns whatever a user gives as data into a `Dataset`: a path, a frame, records, or a `Dataset`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from nearkin.io import reader
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, counted, option, shown
from nearkin.io.formats.frames import frame_of_records, is_pandas, read_frame
from nearkin.io.formats.trimming import EmptyRows
from nearkin.io.matching import Matcher
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable
from nearkin.io.schema import Schema
from nearkin.io.totals import without_totals
from nearkin.learning.robust import wild_rows
from nearkin.tables.diagnostics.warnings import wild_target_notice
from nearkin.workflows.notices import notify, reading
from nearkin.workflows.options import Layout, Roles, given


def is_path(data: object) -> bool:
    return isinstance(data, str | PathLike)


def roles_for(data: Any, roles: Roles) -> Roles:
    """Where a pandas frame has integer column labels, an integer means the label, and not a position."""

    def by_label(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(by_label, value))
        return str(value) if type(value) is int and value in data.columns else value

    return Roles(**{name: by_label(it) for name, it in vars(roles).items()}) if is_pandas(data) else roles


def read(data: Any, *groups: Roles | Layout, **options: Any) -> Dataset:
    """Read all rows, to learn from, to score or to look at. Empty rows and a row of totals are dropped."""
    rows = _read(data, **given(*groups), **options)
    if rows.cells is None:
        return rows
    # With a schema the reader keeps every row, as predicting needs.
    table = without_totals(EmptyRows().drop(RawTable(rows.cells, rows.places, layout=rows.layout)))
    if table.cells.height == len(rows):
        return rows
    kept = np.flatnonzero(np.isin(rows.places.positions, table.places.positions))
    return replace(rows.take(kept), notes=[*rows.notes, *table.notes])


def _read(data: Any, schema: Schema | None = None, **options: Any) -> Dataset:
    if is_path(data):
        with reading(str(data)):
            return reader.read(data, schema=schema, **options)
    if isinstance(data, Dataset):
        return _matched(data, schema, options) if schema else _as_read(data, options)
    return read_frame(as_frame(data, schema), ReadOptions(**options), schema)


def as_frame(data: Any, schema: Schema | None = None) -> Any:
    """A pandas or Polars frame as it is, and dicts as a Polars frame."""
    data = data.to_dict() if is_pandas(data, "Series") else data
    if isinstance(data, Mapping):
        _refuse_dict_of_columns(data, schema)
    records = [data] if isinstance(data, Mapping) else data
    if schema and schema.is_text_alone and isinstance(data, list | tuple):
        records = [{schema.feature_names[0]: it} if isinstance(it, str) else it for it in data]
    if isinstance(records, list | tuple) and all(isinstance(record, Mapping) for record in records):
        data = frame_of_records(records)
    if not (isinstance(data, pl.DataFrame) or is_pandas(data)):
        raise TypeError(
            f"data is a path, a pandas or Polars frame, a Dataset or dicts, not a {type(data).__name__}. "
            "For arrays, use an estimator such as nearkin.AutoClassifier."
        )
    return data


def _refuse_dict_of_columns(row: Mapping[Any, Any], schema: Schema | None) -> None:
    has_vectors = schema is not None and any(it.kind == "vector" for it in schema.features)
    if row and not has_vectors and all(isinstance(it, list | tuple | np.ndarray) for it in row.values()):
        raise TypeError(
            "A dict is one row, but this one holds lists. Make a frame of it, or give a list of dicts."
        )


def _read_batches(path: Any, **options: Any) -> Iterator[Dataset]:
    batches = reader.read_batches(path, **options)
    while True:
        with reading(str(path)):
            if (batch := next(batches, None)) is None:
                return
        yield batch


def _as_read(data: Dataset, options: dict[str, Any]) -> Dataset:
    """The roles of a `Dataset`'s columns are settled, so options may only repeat them."""
    settled = {"target": data.target, "task": data.task}
    settled |= {key: it.name for key, it in [("group", data.groups), ("time", data.times)] if it is not None}
    for name, value in options.items():
        if name not in ("id", "needs_target") and value is not False and settled.get(name) != value:
            raise ValueError(f"{data.name} has been read already. Give {option(name)} to nearkin.read.")
    return data.labelled()


def _matched(data: Dataset, schema: Schema, options: dict[str, Any]) -> Dataset:
    """Give a `Dataset` the column types of the training data."""
    if data.schema == schema and data.cells is not None:
        return data
    if not isinstance(data.X, pl.DataFrame):
        if (data.schema.image_shape, data.schema.feature_names) != (schema.image_shape, schema.feature_names):
            raise DataError(f"{data.name} is unlike the training data. Read it with schema=model.schema.")
        return data
    table = RawTable(cells_of(data), data.places, data.schema.named)
    return Matcher(data.name, schema, ReadOptions(**options))(table)


def cells_of(data: Dataset) -> pl.DataFrame:
    """All columns of a table that has been read."""
    if data.cells is not None:
        return data.cells
    columns = [*pl.DataFrame(data.X), data.y, *([] if data.aside is None else data.aside)]
    parts = {it.name: it for it in columns if it is not None}
    return pl.DataFrame([parts[it.name] for it in data.schema.columns if it.name in parts])


def load_training(data: Any, roles: Roles, layout: Layout) -> Dataset:
    """Read rows to learn from, which must have targets."""
    return announced(noting_wild_targets(_with_target(read(data, roles_for(data, roles), layout))))


def noting_wild_targets(rows: Dataset) -> Dataset:
    """Add a note that names the targets which look like errors."""
    if rows.y is None or rows.task != "regression":
        return rows
    return replace(
        rows, notes=[*rows.notes, *wild_target_notes(rows.y.cast(pl.Float64).to_numpy(), rows.places)]
    )


def wild_target_notes(targets: np.ndarray, places: Places, first: int = 0) -> list[str]:
    """A note, if any, that names the rows whose targets look like errors."""
    wild = wild_rows(targets, np.isfinite(targets))
    if not len(wild := wild[wild >= first]):  # `places` starts at that row
        return []
    return [wild_target_notice([places[row - first] for row in wild], targets[wild].tolist())]


def load_test(data: Any, schema: Schema, layout: Layout) -> Dataset:
    """Read rows with targets, in the column types of the training data."""
    rows = _with_target(read(data, layout, schema=schema)).labelled()
    if not len(rows):
        raise DataError(f"{rows.name}: no row has a target, so nothing can be scored.")
    return announced(rows)


def load_queries(sources: Iterable[Any], schema: Schema, layout: Layout, **options: Any) -> Iterator[Dataset]:
    """Read rows to predict on. Files come in batches, and no row is dropped."""
    options |= {"schema": schema, "needs_target": False, **given(layout)}
    told: set[str] = set()
    for data in sources:
        for batch in _read_batches(data, **options) if is_path(data) else [_read(data, **options)]:
            tell_notes(batch.name, [note for note in batch.notes if note not in told])
            told.update(batch.notes)
            yield batch


def load_typed_row(text: str, schema: Schema, layout: Layout) -> Dataset:
    """Read one row as a person types it: values in order, or name=value pairs."""
    row = reader.read_values(text, schema=schema, needs_target=False, **given(layout))
    tell_notes(row.name, row.notes)
    return row


def tell_notes(name: str, notes: list[str]) -> None:
    """Pass on the reader's notes, where no result will hold them."""
    for note in notes:
        notify(f"{name}: {note}", UserWarning)


def _with_target(data: Dataset) -> Dataset:
    if data.y is not None:
        return data
    if data.schema.image_shape is None:
        remedy = f"Add the column {shown(data.target)}."
    elif data.layout["format"] == "images":
        remedy = "Sort the images into a folder for each class, or name them as in the training set: 7_1.png."
    else:
        remedy = f"Name their file with {option('labels')}, or {option('test_labels')} for the test set."
    raise DataError(f"{data.name}: the true answers are missing. {remedy}")


def size_in_words(data: Dataset) -> str:
    if shape := data.schema.image_shape:
        return f"{counted(len(data), 'image')} of {shape[1]} x {shape[0]}" + " in colour" * (len(shape) == 3)
    return f"{counted(len(data), 'row')}, {counted(len(data.schema.features), 'feature')}"


def layout_in_words(data: Dataset) -> str:
    return ", ".join(f"{part}: {value}" for part, value in data.layout.items())


def announced(data: Dataset) -> Dataset:
    """Tell how the data was understood, and pass it on."""
    target = f", target {shown(data.target)}" if data.target else ""
    layout = f" ({layout_in_words(data)})" if data.layout else ""
    notify(f"Read {data.name}: {size_in_words(data)}{target}{layout}.")
    for note in data.notes:
        notify(f"  {note}")
    return data
