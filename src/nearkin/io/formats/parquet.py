"""Parquet files."""

from collections.abc import Iterator

import polars as pl
import polars.selectors as cs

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
            scan = pl.scan_parquet(file)
            types, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
            limits.check_table(rows if source.whole else 0, len(types))
            names = dict(zip(types, column_names(types.names(), len(types)), strict=True))
            categories = [names[name] for name, dtype in types.items() if dtype in (pl.Categorical, pl.Enum)]
            scan = scan.rename(names).with_columns(
                (cs.categorical() | cs.enum()).cast(pl.String),
                cs.duration().dt.total_microseconds() / 1e6,
                cs.time().cast(pl.Int64) / 1e9,
            )
            step = max(1, rows if source.whole else _BATCH_CELLS // max(1, len(types)))
            for start in range(0, rows, step):
                cells = scan.slice(start, step).collect()
                yield RawTable(cells, Places.counting("row", cells.height, start + 1), categories=categories)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError("the Parquet file is cut off or damaged. Fetch or save it again.") from error
