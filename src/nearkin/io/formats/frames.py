"""pandas and Polars frames. A frame is typed as if it had been saved as a Parquet file and read again."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.io import limits
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError
from nearkin.io.matching import Matcher
from nearkin.io.names import column_names
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable
from nearkin.io.roles import interpret
from nearkin.io.schema import Schema

_NAME = "the frame"


def is_pandas(data: object, kind: str = "DataFrame") -> bool:
    """Whether this is an instance of the pandas class named `kind`. It does not import pandas."""
    return any(it.__name__ == kind and it.__module__.startswith("pandas") for it in type(data).__mro__)


def read_frame(frame: Any, options: ReadOptions, schema: Schema | None) -> Dataset:
    """Read a pandas or Polars frame, with the `schema` of the training data if there is one."""
    try:
        table = frame_table(frame)
        if schema:
            return Matcher(_NAME, schema, options)(table)
        data = interpret(_NAME, table, options)
    except DataError as error:
        raise DataError(f"{_NAME}: {error}") from None
    return data.labelled() if options.needs_target else data


def frame_table(frame: Any) -> RawTable:
    """The cells of a pandas or Polars frame."""
    table = _pandas_table(frame) if is_pandas(frame) else typed_table(frame.get_columns())
    if not table.cells.height:
        raise DataError("it has no rows of data.")
    limits.check_table(*table.cells.shape)
    return replace(table, layout={"format": "frame"})


def frame_of_records(records: Sequence[Mapping[Any, Any]]) -> pl.DataFrame:
    """Make a frame with a row for each dict. A key that a dict lacks is a missing value."""
    keys = dict.fromkeys(key for record in records for key in record)
    return pl.DataFrame([_from_objects(str(key), [it.get(key) for it in records]) for key in keys])


def typed_table(columns: list[pl.Series], index: Sequence[object] = (), first_row: int = 1) -> RawTable:
    """Make a table of columns that already have types. `index` names those that hold a pandas index."""
    names = column_names([cells.name for cells in columns], len(columns))
    named = dict(zip(names, columns, strict=True))
    frame = pl.DataFrame([_plain(cells).alias(name) for name, cells in named.items()])
    return RawTable(
        frame,
        Places.counting("row", frame.height, first_row),
        categories=[name for name, it in named.items() if type(it.dtype) in (pl.Categorical, pl.Enum)],
        index=[name for name, it in named.items() if it.name in index],
        originals=named,
    )


def _plain(cells: pl.Series) -> pl.Series:
    """Categories as text, timestamps in UTC, and durations and times of day as seconds."""
    if isinstance(dtype := cells.dtype, pl.Datetime) and dtype.time_zone:
        return cells.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
    if (kind := type(dtype)) is pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if kind is pl.Time:
        return cells.cast(pl.Int64) / 1e9
    # NumPy has no integers of 128 bits, so they are typed from their digits, as in a text file.
    return cells.cast(pl.String) if kind in (pl.Categorical, pl.Enum, pl.Int128, pl.UInt128) else cells


def _pandas_table(frame: Any) -> RawTable:
    """Named levels of the index become columns, so that they can serve as ids."""
    columns = [_from_pandas(str(name), values) for name, values in frame.items()]
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns += [_from_pandas(str(name), frame.index.get_level_values(name).to_series()) for name in levels]
    return typed_table(columns, list(map(str, levels)))


def _from_pandas(name: str, values: Any) -> pl.Series:
    """Convert one column. Polars' own conversion would need pyarrow."""
    if values.dtype.name == "category":
        categories = _from_pandas(name, values.cat.categories.to_series())
        codes = pl.Series(values.cat.codes.to_numpy(np.int64)).replace(-1, None)
        cells = categories.gather(codes)
        return cells.cast(pl.Categorical) if cells.dtype == pl.String else cells
    if getattr(values.dtype, "tz", None):
        return _from_pandas(name, values.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if not isinstance(values.dtype, np.dtype) or values.dtype.kind not in "biufmM":
        return _from_objects(name, values.astype(object).where(values.notna(), None).tolist())
    array = values.to_numpy()
    if array.dtype.kind in "mM":  # Polars has no unit of seconds
        array = array.astype(f"{array.dtype.kind}8[us]")
    return pl.Series(name, array, nan_to_null=True)


def _numbers(cell: Any) -> np.ndarray:
    if (numbers := np.asarray(cell)).ndim != 1 or numbers.dtype.kind not in "biufO":
        raise TypeError("not a list of numbers")
    return numbers if numbers.dtype == np.float32 else numbers.astype(np.float64)


def _from_objects(name: str, values: list[Any]) -> pl.Series:
    """Values of mixed types become text, which is then typed as the cells of a text file are."""
    if not (kinds := set(map(type, values)) - {type(None)}) - {str}:
        return pl.Series(name, values, pl.String)
    if kinds & {list, tuple, np.ndarray}:  # a NaN among them is a missing list
        lists = [it if isinstance(it, list | tuple | np.ndarray) or it == it else None for it in values]
        with suppress(TypeError, ValueError):
            rows = [None if it is None else pl.Series(_numbers(it)) for it in lists]
            inner = (
                pl.Float64 if any(it is not None and it.dtype == pl.Float64 for it in rows) else pl.Float32
            )
            return pl.Series(name, rows, pl.List(inner))
    values = [it.item() if isinstance(it, np.number | np.bool_ | np.str_) else it for it in values]
    # NaN and pandas' NaT differ from themselves.
    values = [None if type(it).__name__ == "NAType" or (it != it) is True else it for it in values]
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float}:
        return pl.Series(name, values, pl.Float64)
    if len(kinds) == 1 and (cells := pl.Series(name, values, strict=False)).dtype != pl.Object:
        return cells
    return pl.Series(name, [None if it is None else str(it) for it in values], pl.String)
