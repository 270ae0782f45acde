"""Leaves out a row's whole group where an index would leave out the row."""

from typing import Any

import numpy as np

from nearkin.learning.metric_learning.cross_fitting import CrossFitted
from nearkin.metrics import CompiledMetric
from nearkin.runtime.threads import spans
from nearkin.search import build_index
from nearkin.search.index import Index, Matches, Neighbors, Visitor

_BATCH_MATCHES = 1 << 21  # held at a time
_LARGE_GROUP = 1000  # rows. Listing fewer for each query costs less than another index.


class WithoutGroups(Index):
    """A view of an index, in which `groups` gives each row a whole number from 0 up."""

    def __init__(self, index: Index, groups: np.ndarray) -> None:
        super().__init__(index.rows, index.metric)
        self.whole, self._groups, self._sizes = index, groups, np.bincount(groups)

    def nearest_others(self, k: int, threads: int = 1, own: np.ndarray | None = None) -> Neighbors:
        """Where other groups have fewer than k rows, a list ends in row -1 at an infinite distance."""
        count = len(self._groups)
        own = np.arange(count) if own is None else own
        others = Neighbors(np.full((len(own), k), np.inf), np.full((len(own), k), -1))
        waiting = np.arange(len(own))
        spare = int(min(np.quantile(self._sizes[self._groups[own]], 0.9), k)) + 1  # enough for most groups
        while len(waiting):
            width, short = min(k + spare, count), []
            for span in spans(len(waiting), max(1, _BATCH_MATCHES // width)):
                some = waiting[span]
                found = self.whole.nearest(self.rows[own[some]], width, threads)
                strangers = self._groups[found.rows] != self._groups[own[some], None]
                ranks = np.cumsum(strangers, axis=1)
                picked = strangers & (ranks <= k)
                filled = np.arange(k) < ranks[:, -1:]
                for whole, part in zip(others, found, strict=True):
                    lists = whole[some]
                    lists[filled] = part[picked]
                    whole[some] = lists
                short.append(some[(ranks[:, -1] < k) & (width < count)])
            waiting, spare = self._answer_large(np.concatenate(short), own, others, threads), 4 * spare + k
        return others

    def _answer_large(
        self, waiting: np.ndarray, own: np.ndarray, others: Neighbors, threads: int
    ) -> np.ndarray:
        """Index the rows outside a group, where listing its own would cost more. Returns who still waits."""
        if not isinstance(self.metric, CompiledMetric):
            return waiting
        groups, count = self._groups[own[waiting]], len(self._groups)
        listed = np.bincount(groups, minlength=len(self._sizes)) * self._sizes
        large = np.flatnonzero((listed > count) & (self._sizes >= _LARGE_GROUP) & (self._sizes < count))
        for group in large:
            some, outside = waiting[groups == group], np.flatnonzero(self._groups != group)
            points = self.rows
            if isinstance(self.whole, CrossFitted):  # whose folds keep groups whole
                points = self.whole.points_for(own[some[0]])
            k = min(others.rows.shape[1], len(outside))
            found = build_index(points[outside], self.metric, threads).nearest(points[own[some]], k, threads)
            others.distances[some, :k], others.rows[some, :k] = found.distances, outside[found.rows]
        return waiting[~np.isin(groups, large)]

    def visit_within(
        self, queries: Any, radii: Any, visit: Visitor, threads: int = 1, own: np.ndarray | None = None
    ) -> None:
        def visit_strangers(positions: np.ndarray, found: Matches) -> None:
            if own is not None:
                found = found.keep(self._groups[found.rows] != self._groups[own[positions]][found.owners()])
            visit(positions, found)

        self.whole.visit_within(queries, radii, visit_strangers, threads)

    def _nearest(self, queries: Any, k: int, threads: int) -> Neighbors:
        return self.whole.nearest(queries, k, threads)

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        self.whole.visit_within(queries, radii, visit, threads)
