"""Cross-fitting: each training row's neighbours are found under a metric that was learned without it.

Otherwise a row's own target would have shaped its neighbours, and leave-one-out scores would be too good.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.learning.metric_learning.curves import embed
from nearkin.metrics import Metric
from nearkin.runtime.threads import run_tasks
from nearkin.search import Eligibility, build_index
from nearkin.search.index import Index, Matches, Neighbors, Visitor

_MANY_ROWS = 50_000  # above this, folds are searched one by one, so that Ctrl-C takes effect promptly


class PerQuerySpaces(Index):
    """An index in which the rows' points depend on the query."""

    axes: int
    _subset_cost = None  # the index of each space makes its own subsets

    @abstractmethod
    def points_around(self, queries: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points of some queries, and of their (queries, matches) rows, in each query's space."""

    def _accept(self, queries: Any) -> Any:
        return queries


class CrossFitted(PerQuerySpaces):
    """One index of all rows for each fold. A query is a row number, and goes to the index of its fold."""

    def __init__(self, indexes: list[Index], folds: np.ndarray) -> None:
        super().__init__(np.arange(len(folds))[:, None], indexes[0].metric)
        self._indexes, self._folds = indexes, folds
        self._points = [index.rows for index in indexes]
        self.axes = indexes[0].shape[1]

    def points_around(self, queries: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, points = np.empty((len(queries), self.axes)), np.empty((*rows.shape, self.axes))
        for positions, index, own_points in self._by_fold(queries):
            own[positions], points[positions] = own_points, index.rows.take(rows[positions], axis=0)
        return own, points

    def _by_fold(self, queries: np.ndarray) -> Iterator[tuple[np.ndarray, Index, np.ndarray]]:
        """Yield for each fold the positions of its queries, its index, and those queries' points."""
        for fold, index in enumerate(self._indexes):
            positions = np.flatnonzero(self._folds[queries[:, 0]] == fold)
            if len(positions):
                yield positions, index, self._points[fold][queries[positions, 0]]

    def _nearest(
        self, queries: Any, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        found = Neighbors.empty(len(queries), k)

        def search(fold: tuple[np.ndarray, Index, np.ndarray]) -> None:
            positions, index, points = fold
            rules = eligibility and eligibility.of(positions)
            found.distances[positions], found.rows[positions] = index.nearest(points, k, fold_threads, rules)

        # An index plans its search on one thread, so it pays to search small ones in parallel.
        parallel_folds = threads if self.shape[0] < _MANY_ROWS else 1
        fold_threads = -(-threads // min(parallel_folds, len(self._indexes)))
        run_tasks(search, list(self._by_fold(queries)), parallel_folds)
        return found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        for positions, index, points in self._by_fold(queries):

            def visit_fold(some: np.ndarray, found: Matches, positions: np.ndarray = positions) -> None:
                visit(positions[some], found)

            index.visit_within(points, radii[positions], visit_fold, threads)


def cross_fit(
    positions: np.ndarray, fold_curves: np.ndarray, folds: np.ndarray, metric: Metric, threads: int
) -> CrossFitted:
    """Embed the rows with each fold's curves, and index the points."""
    indexes: dict[int, Index] = {}

    def build(fold: int) -> None:
        indexes[fold] = build_index(embed(positions, fold_curves[fold]), metric)

    run_tasks(build, range(len(fold_curves)), threads)
    return CrossFitted([indexes[fold] for fold in sorted(indexes)], folds)
