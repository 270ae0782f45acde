"""Searches a learned space without the features that a query lacks.

A point is a sum over features, so a feature can be taken out of both a query's and the training rows' points.
What remains is a *subspace*. Each query has its own, given by its *pattern* of unknown features.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nearkin.learning.metric_learning.cross_fitting import PerQuerySpaces
from nearkin.learning.metric_learning.curves import embed
from nearkin.metrics import Metric
from nearkin.runtime.jit import inlined, kernel
from nearkin.runtime.threads import spans
from nearkin.search import Index, Matches, Neighbors, Visitor, build_index, find_duplicates, take_rows
from nearkin.search.eligibility import Eligibility
from nearkin.search.indexes.blockwise import BlockIndex

UNKNOWN = -1.0  # a query's position on a feature that it lacks
# On these grids, float64 adds up points and Manhattan distances exactly, in any order. So an index, a scan
# and the TensorFlow graph find the same neighbours and the same ties.
POSITION_STEP, _CURVE_STEP = 2.0**-20, 2.0**-22
_QUERIES_FOR_AN_INDEX = 32  # for fewer of one pattern, a scan is quicker than building an index
_KEPT_INDEXES = 2
_BLOCK_DISTANCES, _TILE_VALUES = 1 << 22, 1 << 16  # a scan holds 32 MB a thread, and works in the L2 cache


class Subspaces:
    """The training rows, as positions among the knots of all features, and the curves that place them.

    `members` has a curve table for each member of an ensemble. Their spaces lie side by side in a point.
    """

    def __init__(self, positions: np.ndarray, members: np.ndarray, metric: Metric) -> None:
        self.positions, self.metric = _rounded(positions, POSITION_STEP), metric
        # An unknown feature is read from one more knot, of zeros.
        self.members = np.pad(_rounded(members / len(members), _CURVE_STEP), [(0, 0), (0, 1), (0, 0)])
        self._indexes: dict[bytes, Index] = {}

    def points(self, positions: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        """The points of (..., features) positions, without the features that the mask `unknown` marks."""
        known = np.where(unknown, self.members.shape[1] - 1, _rounded(positions, POSITION_STEP))
        points = np.hstack([embed(known.reshape(-1, known.shape[-1]), curves) for curves in self.members])
        return points.reshape(*known.shape[:-1], points.shape[1])

    def index(self, unknown: np.ndarray, threads: int) -> Index:
        """An index of the training rows in one subspace. The last few are kept."""
        key, kept = unknown.tobytes(), self._indexes
        if key in kept:
            return kept[key]
        index = build_index(self.points(self.positions, unknown), self.metric, threads, copy=False)
        self._indexes = dict([*kept.items(), (key, index)][-_KEPT_INDEXES:])  # other threads read the old one
        return index


def _rounded(values: np.ndarray, step: float) -> np.ndarray:
    return np.rint(values / step) * step


class SubspaceIndex(PerQuerySpaces):
    """Takes queries as positions, of which any may be UNKNOWN. A complete query goes to the index `full`.

    `place` gives the points of complete queries.
    """

    def __init__(self, full: Index, place: Callable[[np.ndarray], np.ndarray], subspaces: Subspaces) -> None:
        self.shape, self.metric, self.axes = full.shape, full.metric, full.shape[1]
        self._full, self._place, self._subspaces = full, place, subspaces

    def points_around(self, queries: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, points = np.empty((len(queries), self.axes)), np.empty((*rows.shape, self.axes))
        unknown, subspaces = queries == UNKNOWN, self._subspaces
        lacking = unknown.any(axis=1)
        own[lacking] = subspaces.points(queries[lacking], unknown[lacking])
        points[lacking] = subspaces.points(subspaces.positions[rows[lacking]], unknown[lacking, None])
        if not lacking.all():
            own[~lacking] = self._place(queries[~lacking])
            points[~lacking] = take_rows(self._full, rows[~lacking].ravel()).reshape(-1, *points.shape[1:])
        return own, points

    def _routed(self, queries: np.ndarray, threads: int) -> Iterator[tuple[np.ndarray, Index, np.ndarray]]:
        """Yield some queries' numbers, the index that answers them, and those queries as it takes them."""
        unknown, subspaces = queries == UNKNOWN, self._subspaces
        complete = ~unknown.any(axis=1)
        if complete.any():
            yield np.flatnonzero(complete), self._full, self._place(queries[complete])
        if not len(lacking := np.flatnonzero(~complete)):
            return
        patterns = find_duplicates(np.ascontiguousarray(unknown[lacking]).view(np.uint8))[1]
        counts = np.bincount(patterns)
        rare = (counts < _QUERIES_FOR_AN_INDEX) & (len(counts) > 1) & (self.metric.name == "manhattan")
        for pattern in np.flatnonzero(~rare):
            some = lacking[patterns == pattern]
            mask = unknown[some[0]]
            yield some, subspaces.index(mask, threads), subspaces.points(queries[some], mask)
        if len(some := lacking[rare[patterns]]):
            yield some, _ManhattanScan(subspaces), queries[some]

    def _nearest(
        self, queries: Any, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        found = Neighbors.empty(len(queries), k)
        for some, index, asked in self._routed(queries, threads):
            rules = eligibility and eligibility.of(some)
            found.distances[some], found.rows[some] = index.nearest(asked, k, threads, rules)
        return found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        def visit_part(some: np.ndarray, numbers: np.ndarray, found: Matches) -> None:
            visit(some[numbers], found)

        for some, index, asked in self._routed(queries, threads):
            index.visit_within(asked, radii[some], functools.partial(visit_part, some), threads)


class _ManhattanScan(BlockIndex):
    """Measures queries of any patterns against all rows. They share the work of reading the curves."""

    _subset_cost = None

    def __init__(self, subspaces: Subspaces) -> None:
        super().__init__(subspaces.positions, subspaces.metric)
        self._subspaces = subspaces

    def _accept(self, queries: Any) -> Any:
        return queries

    def _tasks(self, queries: Any, threads: int) -> tuple[list[slice], int]:
        return spans(
            len(queries), 1 + min(_BLOCK_DISTANCES // len(self.rows), len(queries) // threads)
        ), threads

    def _distances(self, queries: Any) -> np.ndarray:
        members, unknown = self._subspaces.members, queries == UNKNOWN
        distances, features = np.zeros((len(queries), len(self.rows))), self.shape[1]
        for curves, points in zip(
            members, np.hsplit(self._subspaces.points(queries, unknown), len(members)), strict=True
        ):
            points = np.ascontiguousarray(points)
            for tile in spans(len(self.rows), 8 + _TILE_VALUES // (features * curves.shape[1])):
                parts = embed(self.rows[tile].T.reshape(-1, 1), curves).reshape(features, -1, curves.shape[1])
                parts = np.ascontiguousarray(parts.transpose(0, 2, 1))
                _measure(
                    points, unknown, parts, parts.sum(axis=0), np.empty(parts.shape[2]), distances, tile.start
                )
        return distances


@kernel
def _measure(
    points: np.ndarray,
    unknown: np.ndarray,
    parts: np.ndarray,
    sums: np.ndarray,
    heights: np.ndarray,
    distances: np.ndarray,
    start: int,
) -> None:
    """Add to one tile of `distances`, given its (features, 1 + shared axes, rows) parts and their sums."""
    features, axes, rows = parts.shape
    for query in range(len(points)):
        totals = distances[query, start : start + rows]
        for feature in range(features):
            if not unknown[query, feature]:
                _add_differences(parts[feature, 0], points[query, feature], totals)
        for axis in range(1, axes):
            for row in range(rows):
                heights[row] = sums[axis, row]
            for feature in range(features):
                if unknown[query, feature]:
                    for row in range(rows):
                        heights[row] -= parts[feature, axis, row]
            _add_differences(heights, points[query, features + axis - 1], totals)


@inlined
def _add_differences(values: np.ndarray, own: float, totals: np.ndarray) -> None:
    for row in range(len(totals)):
        totals[row] += abs(values[row] - own)
