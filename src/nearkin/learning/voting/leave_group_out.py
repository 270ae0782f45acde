"""Leave-one-group-out search: a row's neighbours come only from other groups."""

from typing import Any

import numpy as np

from nearkin.learning.metric_learning.cross_fitting import CrossFitted
from nearkin.metrics import CompiledMetric
from nearkin.runtime.threads import spans
from nearkin.search import build_index
from nearkin.search.index import Index, Matches, Neighbors, Visitor

_BATCH_MATCHES = 1 << 21  # held at a time
_LARGE_GROUP = 1000  # rows. Fetching and skipping fewer for each query costs less than another index.


class WithoutGroups(Index):
    """A view of an index that leaves out a query row's whole group. `groups` are numbers from 0 up."""

    def __init__(self, index: Index, groups: np.ndarray) -> None:
        super().__init__(index.rows, index.metric)
        self.whole, self._groups, self._sizes = index, groups, np.bincount(groups)

    def nearest_others(self, k: int, threads: int = 1, own: np.ndarray | None = None) -> Neighbors:
        """Fetch spare neighbours, drop those of the query's group, and retry with more if too few are left.

        Where other groups have fewer than k rows, a list ends in row -1 at an infinite distance.
        """
        count = len(self._groups)
        own = np.arange(count) if own is None else own
        others = Neighbors(np.full((len(own), k), np.inf), np.full((len(own), k), -1))
        pending = np.arange(len(own))
        spare = int(min(np.quantile(self._sizes[self._groups[own]], 0.9), k)) + 1  # enough for most groups
        while len(pending):
            width, short = min(k + spare, count), []
            for span in spans(len(pending), max(1, _BATCH_MATCHES // width)):
                some = pending[span]
                found = self.whole.nearest(self.rows[own[some]], width, threads)
                outsiders = self._groups[found.rows] != self._groups[own[some], None]
                ranks = np.cumsum(outsiders, axis=1)
                picked = outsiders & (ranks <= k)
                filled = np.arange(k) < ranks[:, -1:]
                for result, fetched in zip(others, found, strict=True):  # the distances, then the rows
                    lists = result[some]
                    lists[filled] = fetched[picked]
                    result[some] = lists
                short.append(some[(ranks[:, -1] < k) & (width < count)])
            pending = self._search_outside_large_groups(np.concatenate(short), own, others, threads)
            spare = 4 * spare + k
        return others

    def _search_outside_large_groups(
        self, pending: np.ndarray, own: np.ndarray, others: Neighbors, threads: int
    ) -> np.ndarray:
        """Fill `others` for queries in large groups, from an index of the rows outside each group.

        Returns the queries that are still pending.
        """
        if not isinstance(self.metric, CompiledMetric):
            return pending
        groups, count = self._groups[own[pending]], len(self._groups)
        skipped = np.bincount(groups, minlength=len(self._sizes)) * self._sizes
        large = np.flatnonzero((skipped > count) & (self._sizes >= _LARGE_GROUP) & (self._sizes < count))
        for group in large:
            some, outside = pending[groups == group], np.flatnonzero(self._groups != group)
            points = self.rows
            if isinstance(
                self.whole, CrossFitted
            ):  # a group lies in one fold, so its queries share one metric
                points = self.whole.points_for(own[some[0]])
            k = min(others.rows.shape[1], len(outside))
            found = build_index(points[outside], self.metric, threads).nearest(points[own[some]], k, threads)
            others.distances[some, :k], others.rows[some, :k] = found.distances, outside[found.rows]
        return pending[~np.isin(groups, large)]

    def visit_within(
        self,
        queries: Any,
        radii: Any,
        visit: Visitor,
        threads: int = 1,
        own: np.ndarray | None = None,
        eligibility: Any = None,
    ) -> None:
        def visit_outsiders(positions: np.ndarray, found: Matches) -> None:
            if own is not None:
                found = found.keep(self._groups[found.rows] != self._groups[own[positions]][found.owners()])
            visit(positions, found)

        self.whole.visit_within(queries, radii, visit_outsiders, threads)

    def _nearest(self, queries: Any, k: int, threads: int) -> Neighbors:
        return self.whole.nearest(queries, k, threads)

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        self.whole.visit_within(queries, radii, visit, threads)
