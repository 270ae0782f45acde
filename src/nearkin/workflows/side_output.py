"""Copies the columns of a table into a result, with their types and values as they came."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.formats.frames import is_pandas
from nearkin.workflows.presenting import to_pandas
from nearkin.workflows.sides import Side


def polars_columns(side: Side, names: Iterable[str], typed: bool) -> list[pl.Series]:
    """Without `typed`, the cells of a text file stay as they were written."""

    def column(name: str) -> pl.Series:
        if name in side.table.originals and not is_pandas(side.frame):
            return side.table.originals[name]
        return side.lossless(name) if typed and side.frame is None else side.table.cells[name]

    return list(map(column, names))


def pandas_columns(side: Side, names: Iterable[str], rows: np.ndarray) -> list[Any]:
    """The values of some rows, as pandas arrays. Row -1 is blank."""
    arrays = []
    for name in names:
        if is_pandas(side.frame) and (at := side.names.index(name)) < side.frame.shape[1]:
            values = side.frame.iloc[:, at]
        else:
            [cells] = polars_columns(side, [name], typed=True)
            values = _as_pandas(cells)
        if values.dtype.kind in "iub" and rows.min(initial=0) < 0:  # floats would round large integers
            values = values.convert_dtypes()
        arrays.append(values.array.take(rows, allow_fill=True))
    return arrays


def _as_pandas(cells: pl.Series) -> Any:
    """NumPy has no time zones, no records and no missing integers, so those go by way of Python's values."""
    import pandas as pd

    if cells.dtype.is_integer() and cells.has_nulls():
        return pd.Series(pd.array(cells.to_list()))
    if cells.dtype.is_nested() or getattr(cells.dtype, "time_zone", None):
        return pd.Series(cells.to_list())
    return to_pandas(cells.to_frame(), None).iloc[:, 0]


def free_names(names: Iterable[Any], taken: Collection[Any], suffix: str) -> list[Any]:
    """Add a suffix to each name that is taken, and leave the others as they are."""
    names = list(names)
    used, found = {*taken, *names}, []
    for name in names:
        if name in taken:
            while name in used:
                name = f"{name}{suffix}"
            used.add(name)
        found.append(name)
    return found
