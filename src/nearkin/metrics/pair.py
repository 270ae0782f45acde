"""The one order in which every distance is summed, and the routine that measures pairs in it."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from nearkin.simd.emit import F64, I64, Code, Value, Variable, element_of, rows_ahead
from nearkin.simd.routine import address

SUM_LANES = 8  # lane j takes axes j, j + 8, ... in turn; the lanes then fold by halves
SAFE_TOTALS = 1e-280, 1e280  # inside this range, no term that matters has underflowed or overflowed


class Axes:
    """Some axes of a row and a query, in float64."""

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
        """The metric's constants for these axes, counted from `first`."""
        return self.load(self.pair.constants + first * 8, F64)

    def _values(self, address: Value, dtype: np.dtype) -> Value:
        return self.load(address, element_of(dtype)).to(F64, signed=dtype.kind == "i")


@dataclass
class Pair:
    """A row and a query, as a formula sees them. Facts are what a metric works out once for each."""

    code: Code
    dtype: np.dtype
    query_dtype: np.dtype
    width: Value
    fact_count: Value
    constants: Value
    row: Value
    next_row: Value
    row_facts: Value
    query: Value
    query_facts: Value

    def facts(self, number: int) -> tuple[Value, Value]:
        """The row's and the query's."""
        row, query = (self.code.load(facts, F64, at=number) for facts in (self.row_facts, self.query_facts))
        return row, query

    def axis(self, number: Value | int) -> Axes:
        return Axes(self, self.width.like(number), None, 0)

    def fold(
        self,
        term: Callable[[Axes], Value],
        combine: Callable[[Value, Value], Value] = operator.add,
        count: Value | None = None,
        element: Any = F64,
    ) -> Value:
        """Combine the terms of all axes (or of the first `count`)."""
        total = Variable(self.code.constant(0, element, SUM_LANES))

        def add(at: Value, mask: Value | None) -> None:
            terms = term(Axes(self, at, mask, SUM_LANES))
            total.set(combine(total.get(), terms if mask is None else mask.select(terms, 0)))

        self.code.over_lanes(count or self.width, SUM_LANES, add)
        return total.get().fold(combine)

    def at_any_scale(
        self,
        gap: Callable[[Axes], Value],
        total_of: Callable[[Callable[[Axes], Value]], Value],
        root: Callable[[Value], Value],
    ) -> Value:
        """Compute root(total_of(gap)); in units of the widest gap where powers leave float64's range."""
        total = total_of(gap)
        distance = Variable(root(total))
        low, high = SAFE_TOTALS
        with self.code.when(((total >= low) & (total <= high)) ^ 1, likely=False):
            widest = self.fold(lambda axes: abs(gap(axes)), Value.maximum)
            with self.code.when(widest > 0):
                distance.set(widest * root(total_of(lambda axes: gap(axes) / widest)))
        return distance.get()


class Formula(Protocol):
    """Writes the distance of a pair. Equal formulas share their machine code."""

    def __call__(self, pair: Pair) -> Value: ...

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class Measure:
    """The recipe of the routine that gives every distance the CPU returns."""

    formula: Formula
    dtype: np.dtype
    query_dtype: np.dtype = np.dtype(np.float64)

    @staticmethod
    def describe(rows: np.ndarray, facts: np.ndarray, constants: np.ndarray) -> np.ndarray:
        """The routine's `table` argument. It holds addresses: keep the arrays alive."""
        return np.array([address(rows), rows.shape[1], address(facts), facts.shape[1], address(constants)])

    def write(
        self, code: Code, table: Value, query: Value, query_facts: Value, ids: Value, count: Value, out: Value
    ) -> None:
        """Measure a query against the rows `ids`."""
        rows, width, facts, fact_count, constants = (code.load(table, I64, at=field) for field in range(5))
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
                fact_count=fact_count,
                constants=constants,
                row=rows + row * row_bytes,
                next_row=rows + following * row_bytes,
                row_facts=facts + row * fact_count * 8,
                query=query,
                query_facts=query_facts,
            )
            code.store(out, self.formula(pair), number)
