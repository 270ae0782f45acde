"""Reads the rows that an update adds or removes."""

from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, option, shown
from nearkin.io.matching import UNUSED_COLUMNS, Matcher
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.workflows import loading
from nearkin.workflows.options import Layout, given
from nearkin.workflows.row_ids import Key
from nearkin.workflows.updating.row_matching import matches_by_id

if TYPE_CHECKING:
    from nearkin.workflows.model import Model


def read_additions(model: "Model", source: Any, layout: Layout) -> Dataset:
    """Read rows to add, which need their targets."""
    images = model.schema.image_shape and model.schema.task == "classification"
    return _read_images(model, source, layout) if images else loading.load_test(source, model.schema, layout)


def _read_images(model: "Model", source: Any, layout: Layout) -> Dataset:
    """Read labelled images. The reader finds no labels where all are of one class, so look for it here."""
    data = loading.read(source, layout, schema=model.schema)
    loading.tell_notes(data.name, data.notes)
    if data.layout.get("format") != "images" or data.layout["labels"] == "folder names":
        if data.y is None:
            raise DataError(f"{data.name}: the labels are missing. Name their file with {option('labels')}.")
        return data.labelled()
    classes = pl.Series(model.classes.tolist())
    folders = pl.Series([PurePosixPath(name).parent.name or None for name in data.places.positions])
    folders = folders.cast(classes.dtype, strict=False)
    by_name = set() if data.y is None else set(data.y)
    if not folders.has_nulls() and (folders[0] in classes or by_name <= {folders[0]}):
        return replace(data, y=folders)
    if len(by_name) < 2 and by_name.isdisjoint(classes):  # such as "IMG", from IMG_0001.png
        raise DataError(
            f"{data.name}: the images' class is unclear. Put them in a folder inside it that has the class's "
            "name. If the class is new and their names hold a _, start those with it too, as in 7_1.png."
        )
    return data.labelled()


def read_removals(model: "Model", source: Any, layout: Layout, key: Key) -> Dataset:
    """Read rows to remove: their ids alone, or whole rows."""
    data = None
    if matches_by_id(model, key):
        try:
            data = _read_by_ids(model, source, layout, key)
        except DataError:
            if isinstance(source, str) and source == "-":  # it can be read only once
                raise
    if data is None:
        data = loading.read(source, layout, schema=model.schema)
    elif layout.header is None and _opens_with_zero(model, data, key):
        raise DataError(
            f"{data.name}: {data.places[0]} could be the id 0, or the name that pandas gives a column. Say "
            f"{option('header', False)} if it is an id, or else write {shown(key.names[0])} in its place."
        )
    loading.tell_notes(data.name, data.notes)
    return data


def _opens_with_zero(model: "Model", data: Dataset, key: Key) -> bool:
    """Whether a bare list of ids starts with 0, and the model has a row with that id."""
    if data.layout.get("header") != "none" or data.cells is None or data.cells.width > 1:
        return False
    return data.cells.height > 1 and data.cells.item(0, 0) == "0" and "0" in model.ids[key.names[0]]


def _read_by_ids(model: "Model", source: Any, layout: Layout, key: Key) -> Dataset:
    """The features and targets come too, if the file has them and they can be read."""
    columns = [column for column in model.schema.columns if column.name in key.names]
    data = loading.read(source, layout, schema=replace(model.schema, columns=columns, sparse=False))
    notes = [note for note in data.notes if not note.startswith(UNUSED_COLUMNS)]
    if data.cells is not None and data.cells.width > len(columns):
        with suppress(DataError):
            match = Matcher(data.name, model.schema, ReadOptions(**given(layout)))
            data = match(RawTable(data.cells, data.places, layout=data.layout))
    return replace(data, notes=notes)
