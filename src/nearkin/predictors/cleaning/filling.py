"""Puts values into the missing cells of a user's frame or array, and keeps its library, index and types."""

from typing import Any

import numpy as np

from nearkin.tables.columns import TEXT, kind_of
from nearkin.tables.duplicates import number_values
from nearkin.tables.frames import is_frame

Fills = dict[int, tuple[np.ndarray, np.ndarray]]  # by a column's position: some rows, and their new values


def usual_spellings(values: np.ndarray, written: np.ndarray) -> np.ndarray:
    """For each row, one that has the same category, as it is most often `written`."""
    if kind_of(values) != TEXT:
        return np.arange(len(values))
    categories, spellings = number_values(values), number_values(written)
    order = np.argsort(-np.bincount(spellings)[spellings], kind="stable")
    return order[np.unique(categories[order], return_index=True)[1]][categories]


def with_fills(X: Any, columns: list[np.ndarray], fills: Fills, added: dict[str, np.ndarray]) -> Any:
    """A filled copy of X, whose untyped `columns` are given, followed by the columns `added`."""
    if not is_frame(X):
        return _filled_array(columns, fills, added)
    if hasattr(X, "iloc"):
        frame = X.copy()
        for at, (rows, values) in fills.items():
            frame.isetitem(at, _filled_pandas(frame.iloc[:, at], rows, values))
        return frame.assign(**added)
    import narwhals as nw

    frame = nw.from_native(X).to_polars()
    cells = {it.name: _filled_polars(it, *fills[at]) if at in fills else it for at, it in enumerate(frame)}
    frame = type(frame)(cells | added)
    return frame.to_arrow() if nw.dependencies.is_pyarrow_table(X) else frame


def _filled_array(columns: list[np.ndarray], fills: Fills, added: dict[str, np.ndarray]) -> np.ndarray:
    array = np.column_stack(columns)
    kinds = {array.dtype.kind, *(values.dtype.kind for _, values in fills.values())}
    if kinds & set("OUT"):  # a fixed width would cut longer text
        array = array.astype(object)
    for at, (rows, values) in fills.items():
        array[rows, at] = values
    if array.dtype.kind == "O" and all(isinstance(it, int | float) for it in array.flat):  # None was missing
        array = array.astype(float)
    return np.column_stack([array, *added.values()])


def _filled_pandas(column: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    import pandas as pd

    new, cells = pd.Series(values), column.copy()
    if zone := getattr(cells.dtype, "tz", None):
        new = new.dt.tz_localize("UTC").dt.tz_convert(zone)
    if cells.dtype.name == "category" and len(absent := new[~new.isin(cells.cat.categories)]):
        cells = cells.cat.add_categories(absent.unique())
    elif cells.dtype.kind == "f" and new.dtype.kind in "fiu":
        new = new.astype(cells.dtype)
    try:
        cells.array[rows] = new.to_numpy(object) if cells.dtype.kind == "O" else new.array
    except (TypeError, ValueError):  # as where a column of nothing but NaN gets text
        cells = cells.astype(object)
        cells.iloc[rows] = new.tolist()
    return cells


def _filled_polars(column: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    import polars as pl

    new = pl.Series(column.name, values.tolist() if values.dtype.kind == "O" else values)
    if zone := getattr(column.dtype, "time_zone", None):
        new = new.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    fitted = new.cast(column.dtype, strict=False)
    # A type that cannot hold the values gives way to theirs.
    if fitted.has_nulls() or (column.dtype.is_integer() and new.dtype.is_float() and (fitted != new).any()):
        column, fitted = column.cast(new.dtype, strict=False), new
    sources = np.arange(len(column))
    sources[rows] = len(column) + np.arange(len(rows))
    return pl.concat([column, fitted]).gather(sources)
