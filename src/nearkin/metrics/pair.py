"""Compiles a metric's formula into the routine that measures exact distances.

A formula is a Python function that runs once, to generate code: its arithmetic on `Value`s emits LLVM
instructions (see `simd/emit.py`). It gets a `Pair`, and sums over columns with `Pair.fold`. That fixes the
order of summation, so every index and device returns the same bits.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from nearkin.simd.emit import F64, I64, Code, Value, Variable, element_of, rows_ahead
from nearkin.simd.routine import address

SUM_LANES = 8  # lane j adds columns j, j + 8, ... in turn; then the lanes are added by halves
SAFE_TOTALS = 1e-280, 1e280  # if a sum is in this range, no term that matters has underflowed or overflowed
_DOUBLE = np.dtype(np.float64)


class PairColumns:
    """Some columns of a row and a query, from column `at` on: one in each lane, as float64."""

    def __init__(self, pair: "Pair", at: Value, mask: Value | None, lanes: int) -> None:
        self.pair, self.at = pair, at
        self.load = functools.partial(pair.code.load, lanes=lanes, at=at, mask=mask)

    @functools.cached_property
    def row(self) -> Value:
        pair = self.pair
        pair.code.prefetch(pair.next_row + self.at * pair.dtype.itemsize)
        return self._values(pair.row, pair.dtype)

    @functools.cached_property
    def query(self) -> Value:
        return self._values(self.pair.query, self.pair.query_dtype)

    def constants(self, first: Any = 0) -> Value:
        """The metric's constants for these columns, where column 0 has the constant `first`."""
        return self.load(self.pair.constants + first * 8, F64)

    def _values(self, address: Value, dtype: np.dtype) -> Value:
        return self.load(address, element_of(dtype)).to(F64, signed=dtype.kind == "i")


Term = Callable[[PairColumns], Value]


@dataclass
class Pair:
    """A training row and a query, as a formula sees them."""

    code: Code
    dtype: np.dtype
    query_dtype: np.dtype
    width: Value
    statistic_count: Value
    # The rest are addresses.
    constants: Value
    row: Value
    next_row: Value  # one that is measured soon, to prefetch
    row_statistics: Value
    query: Value
    query_statistics: Value

    def statistic(self, number: int) -> tuple[Value, Value]:
        """One column of the metric's `row_statistics`, for the row and for the query."""
        row, query = (
            self.code.load(at, F64, at=number) for at in (self.row_statistics, self.query_statistics)
        )
        return row, query

    def column(self, number: Value | int) -> PairColumns:
        """A single column, as scalars."""
        return PairColumns(self, self.width.like(number), None, 0)

    def fold(
        self,
        term: Term,
        combine: Callable[[Value, Value], Value] = operator.add,
        count: Value | None = None,
        element: Any = F64,
    ) -> Value:
        """Sum, or otherwise combine, the terms of all columns (or of the first `count`)."""
        total = Variable(self.code.constant(0, element, SUM_LANES))

        def add(at: Value, mask: Value | None) -> None:
            terms = term(PairColumns(self, at, mask, SUM_LANES))
            total.set(combine(total.get(), terms if mask is None else mask.select(terms, 0)))

        self.code.over_lanes(count or self.width, SUM_LANES, add)
        return total.get().fold(combine)

    def at_any_scale(
        self, difference: Term, total_of: Callable[[Term], Value], root: Callable[[Value], Value]
    ) -> Value:
        """Compute root(total_of(difference)) without overflow or underflow, as `hypot` does.

        If the total is out of range, it is computed again in units of the largest difference.
        """
        total = total_of(difference)
        distance = Variable(root(total))
        low, high = SAFE_TOTALS
        with self.code.when(((total >= low) & (total <= high)) ^ 1, likely=False):
            largest = self.fold(lambda columns: abs(difference(columns)), Value.maximum)
            with self.code.when(largest > 0):
                distance.set(largest * root(total_of(lambda columns: difference(columns) / largest)))
        return distance.get()


class Formula(Protocol):
    """Generates the code for the distance of a pair. Equal formulas share their machine code.

    The distance must not be negative, nor -0.0: distances are sorted by their bits.
    """

    def __call__(self, pair: Pair) -> Value: ...

    def __hash__(self) -> int: ...


# Loads a column by its number, with one row in each lane. The row statistics follow the last column.
ColumnLoader = Callable[[Value | int], Value]
# Generates the distances from a query to a vector of rows. It takes the loaders of the rows and of the query,
# the number of columns, the address of the metric's constants, and a power of two to multiply the result by.
BatchFormula = Callable[[ColumnLoader, ColumnLoader, Value, Value, Value], Value]


@dataclass(frozen=True)
class Measure:
    """The recipe of the routine that computes every distance that a search of dense rows returns."""

    formula: Formula
    dtype: np.dtype
    query_dtype: np.dtype = _DOUBLE

    @staticmethod
    def describe(rows: np.ndarray, statistics: np.ndarray, constants: np.ndarray) -> np.ndarray:
        """Make the routine's `table` argument. It holds addresses, so the arrays must stay alive."""
        fields = address(rows), rows.shape[1], address(statistics), statistics.shape[1], address(constants)
        return np.array(fields)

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
        """Store in `out` the distances from a query to the `count` rows whose numbers are at `ids`."""
        rows, width, statistics, statistic_count, constants = (
            code.load(table, I64, at=at) for at in range(5)
        )
        row_bytes = width * self.dtype.itemsize
        lead = rows_ahead(row_bytes)
        with code.loop(count) as number:
            row = code.load(ids, I64, at=number)
            following = code.load(ids, I64, at=(number + lead).minimum(count - 1))
            pair = Pair(
                code=code,
                dtype=self.dtype,
                query_dtype=self.query_dtype,
                width=width,
                statistic_count=statistic_count,
                constants=constants,
                row=rows + row * row_bytes,
                next_row=rows + following * row_bytes,
                row_statistics=statistics + row * statistic_count * 8,
                query=query,
                query_statistics=query_statistics,
            )
            code.store(out, self.formula(pair), number)
