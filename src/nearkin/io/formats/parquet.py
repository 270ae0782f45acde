"""Parquet files, and folders of them as Spark, Dask and pandas write them."""

import json
import os
import re
import threading
from base64 import b64decode
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError
from nearkin.io.formats.frames import typed_table
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import Source

_BATCH_CELLS = 2_000_000
_ANY_TIME_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_environment_lock = threading.Lock()


def read_parquet(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable]:
    try:
        with ExitStack() as stack:
            if source.is_folder:
                if not (parts := source.parquet_parts()):
                    raise DataError("it holds no Parquet files.")
                metadata = pl.read_parquet_metadata(parts[0])
                scan = pl.scan_parquet(parts, glob=False, hive_partitioning=_is_partitioned(parts, source))
            else:
                file = stack.enter_context(source.seekable())
                metadata = pl.read_parquet_metadata(file)
                file.seek(0)
                scan = pl.scan_parquet(file)
            index, batches = _index_columns(metadata), _batches(scan, source)
            tables = (typed_table(cells.get_columns(), index, start + 1) for start, cells in batches)
            yield from _accepting_fixed_offsets(tables) if _has_fixed_offset(metadata) else tables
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


def _has_fixed_offset(metadata: dict[str, str]) -> bool:
    """Whether the Arrow schema names a time zone such as +05:30."""
    try:
        return bool(re.search(rb"[+-]\d\d:?\d\d\0", b64decode(metadata["ARROW:schema"])))
    except (KeyError, ValueError):
        return False


def _accepting_fixed_offsets(tables: Iterator[RawTable]) -> Iterator[RawTable]:
    """Polars refuses such zones without an environment variable, which is set only while a batch is read."""
    while True:
        with _environment_lock, ExitStack() as stack:
            if _ANY_TIME_ZONE not in os.environ:
                os.environ[_ANY_TIME_ZONE] = "1"
                stack.callback(os.environ.pop, _ANY_TIME_ZONE)
            if (table := next(tables, None)) is None:
                return
        yield table


def _index_columns(metadata: dict[str, str]) -> list[object]:
    """pandas lists them in the file's metadata. For a plain range it stores a description, and no column."""
    try:
        return list(json.loads(metadata["pandas"])["index_columns"])
    except (KeyError, TypeError, ValueError):
        return []


def _batches(scan: pl.LazyFrame, source: Source) -> Iterator[tuple[int, pl.DataFrame]]:
    limits.check_table(0, width := scan.collect_schema().len())
    rows, step = scan.select(pl.len()).collect().item(), max(1, _BATCH_CELLS // max(1, width))
    if source.whole:
        limits.check_table(rows, width)
        step = max(1, rows)
    yield from ((start, scan.slice(start, step).collect()) for start in range(0, rows, step))
