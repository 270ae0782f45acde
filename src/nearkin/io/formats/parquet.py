"""Parquet files."""

import json
from collections.abc import Iterator
from typing import IO

import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError
from nearkin.io.names import column_names
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import Source

_BATCH_CELLS = 2_000_000


def read_parquet(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable]:
    try:
        with source.seekable() as file:
            saved_index = _index_columns(file)
            for start, cells in _batches(pl.scan_parquet(file), source):
                stored, cells.columns = cells.columns, column_names(cells.columns, cells.width)
                index = [name for name, own in zip(cells.columns, stored, strict=True) if own in saved_index]
                categories = [it.name for it in cells if type(it.dtype) in (pl.Categorical, pl.Enum)]
                places = Places.counting("row", cells.height, start + 1)
                yield RawTable(
                    pl.DataFrame(list(map(_plain, cells))), places, categories=categories, index=index
                )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError("the Parquet file is cut off or damaged. Fetch or save it again.") from error


def _index_columns(file: IO[bytes]) -> list[object]:
    """pandas lists them in the file's metadata. For a plain range it stores no column, but a description."""
    try:
        return list(json.loads(pl.read_parquet_metadata(file)["pandas"])["index_columns"])
    except (KeyError, TypeError, ValueError):
        return []
    finally:
        file.seek(0)


def _batches(scan: pl.LazyFrame, source: Source) -> Iterator[tuple[int, pl.DataFrame]]:
    limits.check_table(0, width := scan.collect_schema().len())
    step = max(1, _BATCH_CELLS // max(1, width))
    rows = scan.select(pl.len()).collect().item()
    if source.whole:
        limits.check_table(rows, width)
        step = max(1, rows)
    yield from ((start, scan.slice(start, step).collect()) for start in range(0, rows, step))


def _plain(cells: pl.Series) -> pl.Series:
    """Categories as text, and durations and times of day as seconds."""
    if (kind := type(cells.dtype)) is pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if kind is pl.Time:
        return cells.cast(pl.Int64) / 1e9
    return cells.cast(pl.String) if kind in (pl.Categorical, pl.Enum) else cells
