"""Read any supported file into a `Dataset`: `read` for all of it, `read_batches` for one batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import polars as pl

from nearkin.io import limits
from nearkin.io.conversion import convert_column
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, option
from nearkin.io.formats import read_raw
from nearkin.io.formats.one_row import typed_row
from nearkin.io.matching import Matcher
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawBatch, RawImages, RawSparse, RawTable, join_batches
from nearkin.io.roles import interpret
from nearkin.io.schema import Schema
from nearkin.io.source import open_source
from nearkin.io.targets import as_target, read_target
from nearkin.tables.parsing.infer import infer_column, verbatim_column
from nearkin.tables.parsing.raw_column import RawColumn


def read(path: str | PathLike[str], *, schema: Schema | None = None, **options: Any) -> Dataset:
    """Read a table or a set of images, guessing its layout, column types, target and ids.

    Parameters
    ----------
    path : str or path
        A file, a folder, a folder inside a zip ("digits.zip/train"), or "-" for standard input.
    schema : Schema, optional
        The `schema` of the training data, to read a file to test or predict on. The columns then get the
        types that they had in training, the target may be absent, and every row is kept.
    target : str or int, optional
        The column to predict. Here and below, a column is a name or a position from 1.
    task : {"classification", "regression"}, optional
    ignore, id : column or list of columns, optional
        Columns to leave out. Those in `id` are kept as the rows' names.
    keep : column or list of columns, optional
        Columns to use although they look like ids.
    text : column or list of columns, optional
        Columns to take as categories, exactly as they are written.
    free_text : column, list of columns or False, optional
        Columns to compare by their words, beside those that hold sentences. With False no column is.
    group, time : column, optional
        The column whose rows belong together, or the one that puts them in order.
    needs_target : bool, default=True
        If False, a column is the target only if it is named as one, or holds classes. With a schema, the
        target is not read at all.
    skip_bad_rows : bool, default=False
        Skip the rows that have the wrong number of fields, or a cell that does not fit its column, and list
        them in `notes`. With a schema such rows are kept, with every value missing.
    header : bool, optional
        Whether the first row names the columns.
    skip_rows : int, optional
        The number of lines above the header or the data.
    separator, encoding, sheet, format : str, optional
        The field separator, the text encoding, the sheet or array to read, and the file format.
    decimal : {".", ","}, optional
    dates : {"day-first", "month-first"}, optional
    missing : str or list of str, optional
        More spellings of a missing value.
    labels : str or path, optional
        The file of labels that goes with an IDX or NumPy file.

    Returns
    -------
    Dataset
        The features `X` and the target `y`. Its `layout` and `notes` report each guess.

    Raises
    ------
    DataError
        If the file is damaged or ambiguous. The message names the file, the line and the remedy.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("pets.csv").write_text("weight;pet\\n4,5 kg;cat\\n21,5 kg;dog\\n3,5 kg;cat\\n")
    >>> train = nearkin.read("pets.csv")
    >>> train.X["weight"].to_list(), train.target, train.task
    ([4.5, 21.5, 3.5], 'pet', 'classification')
    >>> _ = Path("new.csv").write_text("weight\\n19 kg\\n")
    >>> nearkin.read("new.csv", schema=train.schema).X.rows()
    [(19.0,)]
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
    # A column that was parsed as numbers while reading may turn out to hold codes or ids, where 007 is
    # not 7. The file is then read again as text.
    as_written = [it.name for it in data.schema.columns if it.kind == "text" or it.role == "id"]
    if data.task == "classification" and data.target is not None:
        as_written.append(data.target)
    if table.parsed.isdisjoint(as_written):
        return data
    del tables, table, data
    return _read_whole(path, settings, schema, verbatim=True)


def read_cells(path: str | PathLike[str], options: ReadOptions) -> tuple[str, RawTable]:
    """The name of a table's file, and all its cells as they are written."""
    with _raw_batches(path, options, None, whole=True, verbatim=True) as (name, batches):
        tables, rows = [], 0
        for batch in batches:
            if isinstance(batch, Dataset):
                raise DataError("it holds images or sparse rows, whose columns cannot be named or joined.")
            tables.append(batch)
            limits.check_table(rows := rows + batch.cells.height, batch.cells.width)
        return name, join_batches(tables)


def read_batches(path: str | PathLike[str], *, schema: Schema, **options: Any) -> Iterator[Dataset]:
    """Read a file to predict on, one batch at a time, so that memory does not grow with its length.

    Delimited text, JSON, Parquet and pictures come in batches of some megabytes. Other formats come whole.

    Parameters
    ----------
    path : str or path
        As for `read`.
    schema : Schema
        The `schema` of the training data.
    **options
        The options of `read`.

    Yields
    ------
    Dataset
        The next rows of the file.

    Examples
    --------
    >>> from pathlib import Path
    >>> from nearkin.io.reader import read_batches
    >>> _ = Path("pets.csv").write_text("weight,pet\\n4.5,cat\\n21.5,dog\\n")
    >>> schema = nearkin.read("pets.csv").schema
    >>> [len(batch) for batch in read_batches("pets.csv", schema=schema)]
    [2]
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
    """The input's name, and its batches with tables still untyped. Errors raised inside get that name."""
    if not isinstance(path, str | PathLike):
        raise TypeError(
            f"nearkin.read takes the path of a file or folder, not a {type(path).__name__}. A data frame "
            "needs no reading: give it straight to nearkin.evaluate, nearkin.fit or an estimator."
        )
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
            f"it holds images, which have no columns. Drop {option('target')}, {option('ignore')}, "
            f"{option('group')} and {option('time')}."
        )
    if schema and schema.image_shape != shape:
        expected = f"images of shape {schema.image_shape}" if schema.image_shape else "a table"
        raise DataError(f"it holds images of shape {shape}, but the training data holds {expected}.")
    y, learning = None, schema is None
    if images.labels is not None:
        labels = RawColumn(images.labels.alias("label"))
        if schema is None:
            column = infer_column(labels)
            # Folders named 1, 2 and "other" are three classes, and "cat" and "Cat" may be two.
            if labels.is_text and images.labels.cast(pl.Int64, strict=False).has_nulls():
                column = verbatim_column(labels, keeps_markers=True)
            values = convert_column(labels, column, images.places, notes)
            column, y, task = read_target(labels, column, values, options.task, [])
            schema = Schema(
                [replace(column, role="target")], task, image_shape=shape, white_level=images.white_level
            )
        elif schema.target:
            # Images to predict on may have any file names, so a name that is not a label is no error.
            with suppress(DataError):
                y = as_target(convert_column(labels, schema.target, images.places, notes), schema.task)
    schema = schema or Schema([], image_shape=shape, white_level=images.white_level)
    described = schema, images.places, images.layout, notes
    dataset = Dataset(name, images.pixels, y, images.files, *described, pictures=images.pictures)
    return dataset.labelled() if learning else dataset
