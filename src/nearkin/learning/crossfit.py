"""Searches each training row's neighbours under a metric that was learned without it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.search.index import Index, Matches, Neighbors, Visitor


class CrossFitted(Index):
    """Indexes of the same rows, one a fold. A query is a row's number, and goes to its fold's index."""

    def __init__(self, indexes: list[Index], folds: np.ndarray) -> None:
        super().__init__(np.arange(len(folds))[:, None], indexes[0].metric)
        self._indexes, self._folds = indexes, folds
        self._points = [index.rows for index in indexes]
        self.axes = indexes[0].shape[1]

    def points_for(self, row: int) -> np.ndarray:
        """The points of all rows, in the space where this one is a query."""
        return self._points[self._folds[row]]

    def points_around(self, own: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points of the queries `own`, and of their (queries, matches) rows, in each query's space."""
        queries, points = np.empty((len(own), self.axes)), np.empty((*rows.shape, self.axes))
        for positions, index, own_points in self._by_fold(own[:, None]):
            queries[positions], points[positions] = own_points, index.rows.take(rows[positions], axis=0)
        return queries, points

    def _accept(self, queries: Any) -> Any:
        return queries

    def _by_fold(self, queries: np.ndarray) -> Iterator[tuple[np.ndarray, Index, np.ndarray]]:
        for fold, index in enumerate(self._indexes):
            positions = np.flatnonzero(self._folds[queries[:, 0]] == fold)
            if len(positions):
                yield positions, index, self._points[fold][queries[positions, 0]]

    def _nearest(self, queries: Any, k: int, threads: int) -> Neighbors:
        found = Neighbors(np.empty((len(queries), k)), np.empty((len(queries), k), np.int64))
        for positions, index, points in self._by_fold(queries):
            found.distances[positions], found.rows[positions] = index.nearest(points, k, threads)
        return found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        for positions, index, points in self._by_fold(queries):

            def visit_fold(some: np.ndarray, found: Matches, positions: np.ndarray = positions) -> None:
                visit(positions[some], found)

            index.visit_within(points, radii[positions], visit_fold, threads)
