"""The training rows as the CPU's searchers see them."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import CompiledMetric, Points, Space
from nearkin.metrics.pair import Measure
from nearkin.runtime.threads import lazy, run_tasks, spans
from nearkin.simd.routine import compiled

BLOCK_VALUES = 1 << 17  # a block of this many stays in the level-2 cache through several passes


class Queries(NamedTuple):
    """The queries of one task."""

    values: Any
    facts: np.ndarray
    places: np.ndarray  # their positions among all queries


class Source:
    """The rows to search (`members`, or all), with the routine that measures them exactly."""

    def __init__(
        self, rows: np.ndarray, metric: CompiledMetric, members: np.ndarray | None, threads: int
    ) -> None:
        self.rows, self.metric, self.members = rows, metric, members
        self.count = len(rows if members is None else members)
        self.facts = np.empty((len(rows), metric.row_statistics(rows[:1]).shape[1]))

        def learn(span: slice) -> None:
            self.facts[span] = metric.row_statistics(rows[span])

        if self.facts.size:
            run_tasks(learn, blocks(len(rows), rows.shape[1]), threads)
        self._own_measure = compiled(Measure(metric.formula, rows.dtype, rows.dtype)).address
        self.table = Measure.describe(rows, self.facts, metric.constants)
        self.measure_cost = metric.cost(rows.shape[1])

    @lazy
    def space(self) -> Space | None:
        return self.metric.space(self.rows)

    @lazy
    def width(self) -> int:
        """The number of axes of a point."""
        if self.space and (self.space.scaled or not self.space.transform):
            return self.rows.shape[1]
        return self.points(np.zeros(1, np.int32)).values.shape[1]

    @lazy
    def effective_rank(self) -> float:
        """Over how many directions the points' variance is spread: trace(C)² / trace(C²), from a sample."""
        points = self.points(self.scattered(48)).values.astype(np.float64)
        gaps = points[1::2] - points[:-1:2]
        gaps /= np.abs(gaps).max(initial=0) or 1.0
        products = np.einsum("ik,jk->ij", gaps, gaps)
        lengths = float(products.trace()) / len(gaps)
        np.fill_diagonal(products, 0)
        crossed = float(np.vdot(products, products))
        return lengths**2 * len(gaps) * (len(gaps) - 1) / crossed if crossed else 1.0

    @lazy
    def has_few_values(self) -> bool:
        """Whether the first points, at least, take so few values that bytes may hold them exactly."""
        if self.width <= 128:
            return True
        values = self.points(self.ids(np.arange(min(2, self.count), dtype=np.int32))).values
        values = values[:, :: self.width // 400 + 1]
        return len(np.unique(values)) <= 256

    def measure(self, queries: np.ndarray) -> int:
        """The address of the routine for queries of this type."""
        if queries.dtype == self.rows.dtype:
            return self._own_measure
        return compiled(Measure(self.metric.formula, self.rows.dtype, queries.dtype)).address

    def ids(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.members is None else self.members[positions]

    def points(self, ids: np.ndarray) -> Points:
        return self.place(self.rows.take(ids, axis=0), self.facts.take(ids, axis=0))

    def points_to_encode(self, ids: np.ndarray) -> Points:
        return self._unplaced(self.rows, self.facts, ids) or self.points(ids)

    def queries_to_encode(self, queries: np.ndarray, facts: np.ndarray) -> Points:
        return self._unplaced(queries, facts, None) or self.place(queries, facts)

    def _unplaced(self, rows: np.ndarray, facts: np.ndarray, picks: np.ndarray | None) -> Points | None:
        """Rows that are their own points, but for a factor, are gathered and scaled as they are encoded."""
        assert self.space
        if self.space.scaled:
            return Points(rows, (facts if picks is None else facts[picks])[:, 0] == 0, picks, facts)
        return None if self.space.transform else Points(rows, row_indices=picks)

    def place(self, rows: np.ndarray, facts: np.ndarray) -> Points:
        return self.space.transform(rows, facts) if self.space and self.space.transform else Points(rows)

    def scattered(self, count: int) -> np.ndarray:
        """The ids of up to `count` rows, such that any run of them is spread evenly over the table."""
        return self.ids(scattered(self.count, count))

    def sample(self, count: int) -> "Source":
        part = copy.copy(self)
        part.members, part.count = self.scattered(count), min(count, self.count)
        return part


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def blocks(count: int, width: int, multiple: int = 1) -> list[slice]:
    """Cut rows into blocks that stay in the cache, and that are long enough to be worth a thread."""
    return spans(count, round_up(4 * BLOCK_VALUES // (width + 24) + 1, multiple))


def scattered(total: int, count: int) -> np.ndarray:
    """The start of a permutation of range(total), by steps of about the golden ratio."""
    stride = int(total * 0.6180339887) | 1
    while math.gcd(stride, total) != 1:
        stride += 2
    return (np.arange(min(count, total)) * stride % total).astype(np.int32)
