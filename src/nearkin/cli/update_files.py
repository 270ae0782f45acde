"""Reads the file of rows that `nearkin update` is given."""

from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

import polars as pl

from nearkin.cli import loading
from nearkin.cli.models import Model
from nearkin.cli.options import Layout
from nearkin.cli.row_ids import Key
from nearkin.cli.row_matching import matches_by_id
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError
from nearkin.io.matching import UNUSED_COLUMNS, Matcher
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable


def read_additions(model: Model, path: str, layout: Layout) -> Dataset:
    images = model.schema.image_shape and model.schema.task == "classification"
    return _read_images(model, path, layout) if images else loading.load_test(path, model.schema, layout)


def _read_images(model: Model, path: str, layout: Layout) -> Dataset:
    """Images of a single class are a usual addition. The reader cannot tell their folder from any other."""
    data = loading.read(path, layout, schema=model.schema)
    loading.tell_notes(data.name, data.notes)
    if data.layout.get("format") != "images" or data.layout["labels"] == "folder names":
        if data.y is None:
            raise DataError(f"{data.name}: the labels are missing. Name their file with --labels.")
        return data.labelled()
    classes = pl.Series(model.estimator.classes_.tolist())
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


def read_removals(model: Model, path: str, layout: Layout, key: Key) -> Dataset:
    """The file has the ids alone, or names its columns, or is laid out as the training file was."""
    data = None
    if matches_by_id(model, key):
        try:
            data = _read_by_ids(model, path, layout, key)
        except DataError:
            if path == "-":  # it can be read only once
                raise
    if data is None:
        data = loading.read(path, layout, schema=model.schema)
    loading.tell_notes(data.name, data.notes)
    return data


def _read_by_ids(model: Model, path: str, layout: Layout, key: Key) -> Dataset:
    """The features and targets come too, if the file has them and they can be read."""
    columns = [column for column in model.schema.columns if column.name in key.names]
    data = loading.read(path, layout, schema=replace(model.schema, columns=columns, sparse=False))
    notes = [note for note in data.notes if not note.startswith(UNUSED_COLUMNS)]
    if data.cells is not None and data.cells.width > len(columns):
        with suppress(DataError):
            match = Matcher(data.name, model.schema, ReadOptions(**loading.given(layout)))
            data = match(RawTable(data.cells, data.places, layout=data.layout))
    return replace(data, notes=notes)
