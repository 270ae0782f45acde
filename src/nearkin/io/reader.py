"""The one reader: any supported file in, a `Dataset` out."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import polars as pl

from nearkin.io import limits
from nearkin.io.cells.column import Cells
from nearkin.io.cells.convert import convert
from nearkin.io.cells.infer import infer_column
from nearkin.io.cells.markers import markers_among
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError
from nearkin.io.formats import read_raw
from nearkin.io.formats.one_row import typed_row
from nearkin.io.matching import Matcher
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawBatch, RawImages, RawSparse, RawTable, join_batches
from nearkin.io.roles import interpret, settle_target
from nearkin.io.schema import Column, Schema
from nearkin.io.source import open_source
from nearkin.io.targets import as_target


def read(path: str | PathLike[str], *, schema: Schema | None = None, **options: Any) -> Dataset:
    """Read a table or a set of images, and say how it was understood.

    Parameters
    ----------
    path : a file, a folder, a folder inside a zip ("digits.zip/train"), or "-" for standard input.
    schema : the `schema` of the training data, to read a file to test or predict on. The columns then get
        the types that they had in training, the target may be absent, and every row is kept.
    target, task : the column to predict (a name, or a position from 1); "classification" or "regression".
    ignore, id : columns to leave out; to leave out and keep as the rows' names.
    keep, text : columns to use though they look like ids; to take as categories.
    needs_target : False takes a column for the target only if it is named as one, or holds classes. With
        a schema, it leaves the target unread, whatever its cells hold.
    header, skip_rows, separator, encoding, sheet, format : the layout.
    decimal, dates, missing : "." or ","; "day-first" or "month-first"; more spellings of a missing value.
    labels : the file of labels that goes with an IDX or NumPy file.
    group, time : the column whose rows belong together, or which puts them in order.

    Returns
    -------
    Dataset : `X` is a Polars frame of shape (n_rows, n_features), an array of images, or a SciPy CSR
        array for a large sparse file. `y` is a Polars series of shape (n_rows,), or None. `layout` and
        `notes` tell of each guess.

    Raises
    ------
    DataError : a ValueError that names the file, the place and the cause.

    Examples
    --------
    >>> train = nearkin.read("wine.csv", target="quality")  # doctest: +SKIP
    >>> model = nearkin.AutoClassifier().fit(train.X, train.y)  # doctest: +SKIP
    >>> model.predict(nearkin.read("new.csv", schema=train.schema).X)  # doctest: +SKIP
    """
    return _read_whole(path, ReadOptions(**options), schema)


def _read_whole(
    path: str | PathLike[str], settings: ReadOptions, schema: Schema | None, *, verbatim: bool = False
) -> Dataset:
    with _raw_batches(path, settings, schema, whole=True, verbatim=verbatim) as (name, batches):
        tables, rows = [], 0
        for batch in batches:
            if isinstance(batch, Dataset):
                return batch
            tables.append(batch)
            limits.check_table(rows := rows + batch.cells.height, batch.cells.width)
        table = join_batches(tables)
        if schema:
            return Matcher(name, schema, settings)(table)
        data = interpret(name, table, settings)
        data = data.labelled() if settings.needs_target else data
    # What was parsed as numbers may prove to be codes or ids, among which 007 is not 7.
    spelled = [it.name for it in data.schema.columns if it.kind == "text" or it.role == "id"]
    if table.parsed.isdisjoint([*spelled, data.target] if data.task == "classification" else spelled):
        return data
    del tables, table, data
    return _read_whole(path, settings, schema, verbatim=True)


def read_batches(path: str | PathLike[str], *, schema: Schema, **options: Any) -> Iterator[Dataset]:
    """Read a file to predict on, in order, with the options of `read`.

    Delimited text, Parquet and pictures come in batches of some megabytes. Other formats come whole.
    """
    settings = ReadOptions(**options)
    with _raw_batches(path, settings, schema, whole=False) as (name, batches):
        match = Matcher(name, schema, settings)
        for batch in batches:
            yield batch if isinstance(batch, Dataset) else match(batch)


def read_values(text: str, *, schema: Schema, **options: Any) -> Dataset:
    """Read one row as a person types it: values in the training data's order, or name=value pairs.

    For sparse training data, it may be libsvm's index:value pairs.
    """
    settings = ReadOptions(**options)
    try:
        if schema.sparse and ":" in text:
            from nearkin.io.formats.libsvm import parse_libsvm

            data = _prepared("--values", parse_libsvm(text.encode(), schema), settings, schema)
            assert isinstance(data, Dataset)
            return data
        row = typed_row(text, schema)
        return Matcher("--values", replace(schema, named=schema.named or row.named), settings)(row)
    except DataError as error:
        raise DataError(f"--values: {error}") from None


@contextmanager
def _raw_batches(
    path: str | PathLike[str],
    options: ReadOptions,
    schema: Schema | None,
    *,
    whole: bool,
    verbatim: bool = False,
) -> Iterator[tuple[str, Iterator[RawTable | Dataset]]]:
    """The input's name and its batches, with tables not yet typed. Errors raised inside get that name."""
    piped = path == "-"
    name = "standard input" if piped else fspath(path)
    try:
        with open_source(None if piped else Path(path).expanduser(), whole=whole) as source:
            source.verbatim = verbatim
            yield name, (_prepared(name, it, options, schema) for it in read_raw(source, options, schema))
    except DataError as error:
        raise DataError(f"{name}: {error}") from error.__cause__
    except OSError as error:
        where = "" if error.filename in (None, name) else f" ({error.filename})"
        raise DataError(f"{name}: {error.strerror or error}{where}. Check the path.") from error


def _prepared(name: str, batch: RawBatch, options: ReadOptions, schema: Schema | None) -> RawTable | Dataset:
    if isinstance(batch, RawSparse):
        from nearkin.io.sparse import from_sparse  # SciPy takes longer to import than most files to read

        return from_sparse(name, batch, options, schema)
    return _from_images(name, batch, options, schema) if isinstance(batch, RawImages) else batch


def _from_images(name: str, images: RawImages, options: ReadOptions, schema: Schema | None) -> Dataset:
    shape, notes = images.pixels.shape[1:], list(images.notes)
    if options.ignore or (options.target, options.group, options.time) != (None, None, None):
        raise DataError(
            "it holds images, which have no columns. Drop --target, --ignore, --group and --time."
        )
    if schema and schema.image_shape != shape:
        expected = f"images of shape {schema.image_shape}" if schema.image_shape else "a table"
        raise DataError(f"it holds images of shape {shape}, but the training data holds {expected}.")
    y, learning = None, schema is None
    if images.labels is not None:
        labels = Cells(images.labels.alias("label"), images.places)
        if schema is None:
            column = infer_column(labels)
            # Folders named 1, 2 and "other" are three classes, and "cat" and "Cat" may be two.
            if labels.is_text and images.labels.cast(pl.Int64, strict=False).has_nulls():
                column = Column("label", keeps_na=True, kept_markers=markers_among(labels.values))
            column, y, task = settle_target(labels, column, convert(labels, column, notes), options.task, [])
            schema = Schema(
                [replace(column, role="target")], task, image_shape=shape, white_level=images.white_level
            )
        elif schema.target:
            # Files to predict on may have any names, so names that are no labels are no error.
            with suppress(DataError):
                y = as_target(convert(labels, schema.target, notes), schema.task)
    schema = schema or Schema([], image_shape=shape, white_level=images.white_level)
    described = schema, images.places, images.layout, notes
    dataset = Dataset(name, images.pixels, y, images.files, *described, pictures=images.pictures)
    return dataset.labelled() if learning else dataset
