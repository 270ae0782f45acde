"""Parquet files, and folders of them as Spark, Dask and pandas write them."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError
from nearkin.io.formats.frames import typed_table
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import Source

_BATCH_CELLS = 2_000_000


def read_parquet(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable]:
    # Polars refuses zones such as +05:30 without this documented switch. Only the UTC instant is used.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        with ExitStack() as stack:
            if source.is_folder:
                if not (parts := source.parquet_parts()):
                    raise DataError("it holds no Parquet files.")
                saved_index = _index_columns(parts[0])
                scan = pl.scan_parquet(parts, glob=False, hive_partitioning=_is_partitioned(parts, source))
            else:
                file = stack.enter_context(source.seekable())
                saved_index = _index_columns(file)
                file.seek(0)
                scan = pl.scan_parquet(file)
            for start, cells in _batches(scan, source):
                yield typed_table(cells.get_columns(), saved_index, start + 1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        if source.is_folder:
            cause = str(error).splitlines()[0]
            raise DataError(
                f"its Parquet files differ in their columns, or one is damaged ({cause})."
            ) from error
        raise DataError("the Parquet file is cut off or damaged. Fetch or save it again.") from error


def _is_partitioned(parts: list[Path], source: Source) -> bool:
    """Whether folders such as year=2024 hold the values of a column."""
    return any("=" in str(part.parent).removeprefix(str(source.path)) for part in parts)


def _index_columns(file: IO[bytes] | Path) -> list[object]:
    """pandas lists them in the file's metadata. For a plain range it stores a description, and no column."""
    try:
        return list(json.loads(pl.read_parquet_metadata(file)["pandas"])["index_columns"])
    except (KeyError, TypeError, ValueError):
        return []


def _batches(scan: pl.LazyFrame, source: Source) -> Iterator[tuple[int, pl.DataFrame]]:
    limits.check_table(0, width := scan.collect_schema().len())
    rows, step = scan.select(pl.len()).collect().item(), max(1, _BATCH_CELLS // max(1, width))
    if source.whole:
        limits.check_table(rows, width)
        step = max(1, rows)
    yield from ((start, scan.slice(start, step).collect()) for start in range(0, rows, step))
