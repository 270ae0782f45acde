"""Compiles a metric's formula for sparse (CSR) rows.

The stored entries of the two rows are merged by column. Each term goes to the lane that it has in `pair.py`,
so sparse rows give the same bits as dense ones.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from nearkin.metrics.pair import SUM_LANES, Formula, Pair
from nearkin.simd.emit import F64, I64, Code, Value, Variable, element_of

_PAST_THE_END = 2**63 - 1


@dataclass
class _Entries:
    """The stored entries of one row: the addresses of their columns and values, and their number."""

    columns: Value
    values: Value
    count: Value
    column_dtype: np.dtype
    value_dtype: np.dtype

    def read(self, cursor: Value) -> tuple[Value, Value]:
        """The column and value of an entry. Past the last entry, the column is _PAST_THE_END."""
        code = cursor.code
        column, value = Variable(code.constant(_PAST_THE_END)), Variable(code.constant(0, F64))
        with code.when(cursor < self.count, likely=True):
            column.set(code.load(self.columns, element_of(self.column_dtype), at=cursor).to(I64))
            value.set(
                code.load(self.values, element_of(self.value_dtype), at=cursor).to(
                    F64, self.value_dtype.kind == "i"
                )
            )
        return column.get(), value.get()


class _SparsePair(Pair):
    """A `Pair` that skips the columns where both rows are 0, so their term must be 0."""

    def __init__(
        self, code: Code, sides: tuple[_Entries, _Entries], row_statistics: Value, query_statistics: Value
    ) -> None:
        self.code, self.sides, self.row_statistics, self.query_statistics = (
            code,
            sides,
            row_statistics,
            query_statistics,
        )

    def fold(
        self, term: Callable[..., Value], combine: Callable[..., Value] = operator.add, *_: Any
    ) -> Value:
        code = self.code
        lanes = code.spill(code.constant(0, F64, SUM_LANES))
        cursors = [Variable(code.constant(0)) for _ in self.sides]
        with code.repeat(
            lambda: (cursors[0].get() < self.sides[0].count) | (cursors[1].get() < self.sides[1].count)
        ):
            entries = [side.read(cursor.get()) for side, cursor in zip(self.sides, cursors, strict=True)]
            next_column = entries[0][0].minimum(entries[1][0])
            values = []
            for (column, value), cursor in zip(entries, cursors, strict=True):
                due = column.equals(next_column).to(I64, signed=False)
                values.append((value.view(I64) & (0 - due)).view(F64))  # masked, as a branch would mispredict
                cursor.set(cursor.get() + due)
            lane = next_column & (SUM_LANES - 1)
            added = term(SimpleNamespace(row=values[0], query=values[1]))
            code.store(lanes, combine(code.load(lanes, F64, at=lane), added), lane)
        return code.load(lanes, F64, SUM_LANES).fold(combine)


@dataclass(frozen=True)
class SparseMeasure:
    """Like `Measure`, for sparse rows. The routine's query is one row of `describe_queries`."""

    formula: Formula
    dtype: np.dtype
    index_dtype: np.dtype

    @staticmethod
    def describe(rows: Any, statistics: np.ndarray) -> np.ndarray:
        arrays = rows.indptr, rows.indices, rows.data, statistics
        return np.array([*(array.ctypes.data for array in arrays), statistics.shape[1]], np.int64)

    @staticmethod
    def describe_queries(starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Give each query's two addresses and its number of entries.

        The arguments are the int64 and float64 arrays of a CSR matrix, which the caller must keep alive.
        """
        lines = columns.ctypes.data + 8 * starts[:-1], values.ctypes.data + 8 * starts[:-1], np.diff(starts)
        return np.stack(lines, axis=1).view(np.float64)

    def write(
        self,
        code: Code,
        table: Value,
        query: Value,
        query_statistics: Value,
        ids: Value,
        count: Value,
        out: Value,
    ) -> None:
        starts, columns, values, statistics, statistic_count = (
            code.load(table, I64, at=field) for field in range(5)
        )
        query_columns, query_values, query_count = (code.load(query, I64, at=field) for field in range(3))
        of_query = _Entries(
            query_columns, query_values, query_count, np.dtype(np.int64), np.dtype(np.float64)
        )
        with code.loop(count) as number:
            row = code.load(ids, I64, at=number)
            start, stop = (
                code.load(starts, element_of(self.index_dtype), at=row + end).to(I64) for end in (0, 1)
            )
            row_columns, row_values = (
                columns + start * self.index_dtype.itemsize,
                values + start * self.dtype.itemsize,
            )
            of_row = _Entries(row_columns, row_values, stop - start, self.index_dtype, self.dtype)
            pair = _SparsePair(
                code, (of_row, of_query), statistics + row * statistic_count * 8, query_statistics
            )
            code.store(out, self.formula(pair), number)
