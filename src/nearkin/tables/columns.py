"""`Table`: typed NumPy columns of numbers, dates, text or vectors. `reading.py` makes one."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.arrays import evenly_spaced
from nearkin.tables.parsing.column import Column

NUMBER, DATE, TEXT, VECTOR = "number", "date", "text", "vector"


class Table(NamedTuple):
    """Columns of numbers (NaN if missing), dates (NaT), text (None) or vectors (2-d, a row of NaN).

    In training data, `formats` says how the values of some columns were written, so that queries are parsed
    the same way. Text without an entry is taken as it is.
    """

    names: list[str]
    columns: list[np.ndarray]
    formats: tuple[Column, ...] = ()
    # By column, the (rows, axes) numbers that stand for its texts or vectors: see `nearkin.tables.blocks`.
    axes: dict[int, np.ndarray] = {}  # noqa: RUF012

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]), len(self.columns)

    def take(self, rows: Any) -> "Table":
        axes = {at: values[rows] for at, values in self.axes.items()}
        return Table(self.names, [column[rows] for column in self.columns], self.formats, axes)

    def thinned(self, most: int) -> "Table":
        """At most so many of the rows, at even steps."""
        return self.take(evenly_spaced(self.shape[0], most))

    def positions_without(self, names: Collection[str]) -> list[int]:
        """The positions of all columns but these."""
        return [at for at, name in enumerate(self.names) if name not in names]

    def followed_by(self, other: "Table") -> "Table":
        columns = list(map(np.concatenate, zip(self.columns, other.columns, strict=True)))
        axes = {at: np.concatenate([values, other.axes[at]]) for at, values in self.axes.items()}
        return self._replace(columns=columns, axes=axes)

    def without_absent_categories(self) -> "Table":
        """With only those categories in `formats` that the rows have. The others may be private."""
        cells = dict(zip(self.names, self.columns, strict=True))
        formats = [
            replace(it, spellings=sorted(set(it.spellings).intersection(cells[it.name])))
            if it.spellings
            else it
            for it in self.formats
        ]
        return self._replace(formats=tuple(formats))

    def emptied(self, names: Sequence[str]) -> "Table":
        """With every value of these columns missing."""
        columns = [
            empty_like(column, len(column)) if name in names else column
            for name, column in zip(self.names, self.columns, strict=True)
        ]
        return Table(self.names, columns, tuple(it for it in self.formats if it.name not in names), self.axes)

    def cells(self, rows: Any) -> np.ndarray:
        """Some rows as a 2-d array of Python's own values."""
        return np.stack([_python_values(column[rows]) for column in self.columns], axis=-1)


def kind_of(column: np.ndarray) -> str:
    return VECTOR if column.ndim == 2 else {"O": TEXT, "M": DATE}.get(column.dtype.kind, NUMBER)


def empty_like(column: np.ndarray, rows: int) -> np.ndarray:
    if column.ndim == 2:
        return np.full((rows, column.shape[1]), np.nan, column.dtype)
    return empty_column(rows, kind_of(column))


def empty_column(rows: int, kind: str) -> np.ndarray:
    return np.full(rows, {NUMBER: np.nan, DATE: np.datetime64("NaT", "us"), TEXT: None}[kind])


def is_missing(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "O":
        return (values != values).all(axis=1) if values.ndim == 2 else values != values
    return for_each_cell(is_missing_value, values, bool)


def for_each_cell(function: Callable[[Any], Any], column: np.ndarray, dtype: type) -> np.ndarray:
    """Apply a function to each cell. Cells repeat, and a cache is quicker than calling Python again."""
    cells = column.tolist()
    try:
        return np.fromiter(map(functools.lru_cache(None, typed=True)(function), cells), dtype, len(cells))
    except TypeError:  # a cell has no hash
        return np.fromiter(map(function, cells), dtype, len(cells))


def is_missing_value(value: Any) -> bool:
    same = value == value  # False for NaN and NaT, and neither true nor false for pandas' NA
    return value is None or not (same is True or same is np.True_)


def _python_values(column: np.ndarray) -> np.ndarray:
    if kind_of(column) == VECTOR:
        values = np.fromiter(column.tolist(), object, len(column))
    else:
        values = (np.datetime_as_string(column, "auto") if kind_of(column) == DATE else column).astype(object)
    values[is_missing(column)] = None
    return values
