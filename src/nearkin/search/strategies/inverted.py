"""An inverted index for sparse rows, evaluated term at a time, as in a text search engine.

If two points shared no column, their distance to the power p would be the sum of their *sizes* (their norms
to the power p). Each shared column takes something off that, and the index lists the rows that use each
column. The result has rounding errors, so it is a filter's score, and the collector verifies the hits.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import CompiledMetric
from nearkin.metrics.sparse_pair import SparseMeasure
from nearkin.runtime.jit import inlined, kernel
from nearkin.search.engine.collector import (
    CandidatePool,
    ErrorBounds,
    ResultBuffers,
    Verifier,
    add_hits,
    new_pool,
    new_verifier,
    prune,
    start_query,
)
from nearkin.search.engine.panels import marked_ids
from nearkin.search.engine.strategy import Outcome, Searcher, Task
from nearkin.simd.intrinsics import address_of, mask_up_to, prefetch
from nearkin.simd.quantize import FLOAT_LIMIT
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import MOST_LANES

_BLOCK_ROWS = 2048  # their sums stay in the L1 cache
_DENSE_SHARE = 1 / 6  # a column that more rows use is quicker to read as a dense vector
_TASK_QUERIES = 256


class SparsePoints(NamedTuple):
    """A CSR matrix of rows that are scaled to unit length (cosine), or to values of at most 1."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    sizes: np.ndarray


class Postings(NamedTuple):
    """The training points as a CSC matrix, with the commonest columns also held dense."""

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    dense_line: np.ndarray  # each column's line in `dense`, or -1
    dense: np.ndarray
    sizes: np.ndarray
    ids: np.ndarray  # as `marked_ids` gives them


class InvertedSearcher(Searcher):
    """Serves any sparse rows, and abandons no query."""

    def __init__(self, rows: Any, metric: CompiledMetric) -> None:
        space = metric.space(rows)
        assert space
        self._statistics = metric.row_statistics(rows)
        self._measure = compiled(SparseMeasure(metric.formula, rows.dtype, rows.indices.dtype)).address
        self._table = SparseMeasure.describe(rows, self._statistics)
        self._most_entries = int(np.diff(rows.indptr).max())
        largest = (
            1.0 if space.scaled else max(abs(float(end(rows.data, initial=0))) for end in (np.min, np.max))
        )
        self._scale = 1 / min(max(largest, 1e-100), 1e100)
        self._bounds = ErrorBounds(
            degree=space.norm.p,
            score_error=2.0**-124,  # scores that underflow in float32
            stretch=1 + 1e-6,
            scale=space.expansion * self._scale,
            squared=space.squared,
            slack=1e-30,
            quantization_weight=1.0,
        )
        self.squared = space.norm.p == 2
        self.postings = _invert(*self._points(rows, self._statistics), rows.shape[1])
        # A query that resembles the rows meets each column as often as they use it.
        uses, count = np.diff(self.postings.starts), rows.shape[0]
        self.query_cost = count + float(np.square(uses, dtype=float).sum()) / count

    def most_queries(self, k: int) -> int:
        return max(1, min(_TASK_QUERIES, (1 << 18) // (k + 1)))

    def search(self, task: Task) -> Outcome:
        with self.collecting(task) as (points, pool, verifier):
            cursors = self.postings.starts[points.columns]
            scratch = aligned_empty((_BLOCK_ROWS,), np.float64), aligned_empty((_BLOCK_ROWS,), np.float32)
            _search(self.postings, points, cursors, *scratch, pool, verifier, task.results)
        return Outcome(pool.states["found"], pool.abandoned())

    @contextmanager
    def collecting(
        self, task: Task, one_by_one: bool = False
    ) -> Iterator[tuple[SparsePoints, CandidatePool, Verifier]]:
        """Give a task's points and its collector. The verifier's queries live until the block ends."""
        queries: Any = task.queries
        points, clipped = self._points(queries, task.statistics)
        columns, values = queries.indices.astype(np.int64), queries.data.astype(np.float64)
        described = SparseMeasure.describe_queries(points.starts, columns, values)
        verifier = new_verifier(self._measure, self._table, 0.0, described, task.statistics, task.results.k)
        states = task.new_states()
        # A score errs by this share of |row|^p + |query|^p, and |row| <= |query| + their distance.
        rounding = 8 * (self._most_entries + np.diff(points.starts).max() + 8) * np.finfo(float).eps
        states["quantization_error"] = (3 * rounding * points.sizes) ** (1 / self._bounds.degree)
        states["clipping_error"][clipped] = np.inf
        yield points, new_pool(states, self._bounds, task.results.k, task.budget, one_by_one), verifier

    def _points(self, rows: Any, statistics: np.ndarray) -> tuple[SparsePoints, np.ndarray]:
        """Also marks the clipped points: those beyond the range of a score, and zero rows under cosine."""
        factors = statistics[:, 0].copy() if statistics.shape[1] else np.full(rows.shape[0], self._scale)
        values, sizes = rows.data.astype(np.float64), np.empty(rows.shape[0])
        points = SparsePoints(rows.indptr.astype(np.int64), rows.indices, values, sizes)
        _scale_rows(points.starts, values, factors, self.squared, sizes)
        return points, (sizes >= (FLOAT_LIMIT / 2) ** self._bounds.degree) | (factors == 0)


def _invert(points: SparsePoints, clipped: np.ndarray, width: int) -> Postings:
    from scipy.sparse import csr_array

    count = len(clipped)
    by_column = csr_array(
        (points.values, points.columns, points.starts.astype(points.columns.dtype)), (count, width)
    ).tocsc()
    common = np.flatnonzero(np.diff(by_column.indptr) > _DENSE_SHARE * count)
    dense_line = np.full(width, -1, np.int32)
    dense_line[common] = np.arange(len(common))
    return Postings(
        starts=by_column.indptr.astype(np.int64),
        rows=by_column.indices.astype(np.int32, copy=False).view(np.uint32),
        values=by_column.data,
        dense_line=dense_line,
        dense=by_column[:, common].T.toarray(order="C"),
        sizes=points.sizes,
        ids=marked_ids(np.arange(count), clipped),
    )


@kernel
def _scale_rows(
    starts: np.ndarray, values: np.ndarray, factors: np.ndarray, squared: bool, sizes: np.ndarray
) -> None:
    for row in range(len(sizes)):
        size = 0.0
        for at in range(starts[row], starts[row + 1]):
            values[at] = value = min(max(values[at] * factors[row], -FLOAT_LIMIT), FLOAT_LIMIT)
            size += value * value if squared else abs(value)
        sizes[row] = size


@inlined
def overlap(squared: bool, value: float, other: float) -> float:
    """What a column that both points use takes off the sum of their sizes."""
    return 2 * value * other if squared else abs(value) + abs(other) - abs(value - other)


@kernel
def _search(
    postings: Postings,
    queries: SparsePoints,
    cursors: np.ndarray,
    sums: np.ndarray,
    scores: np.ndarray,
    pool: CandidatePool,
    verifier: Verifier,
    results: ResultBuffers,
) -> None:
    """Score a block of rows at a time. `cursors` holds each query entry's position in its column's list."""
    k, squared, row_count = results.k, pool.bounds.degree == 2, len(postings.sizes)
    for query in range(len(pool.states)):
        start_query(pool, k, query)
    for first in range(0, row_count, len(sums)):
        count, sizes = min(len(sums), row_count - first), postings.sizes[first:]
        smallest = np.inf
        for at in range(count):
            smallest = min(smallest, sizes[at])
        for query in range(len(pool.states)):
            for at in range(count):
                sums[at] = 0.0
            largest = 0.0  # no row's sum of overlaps is larger
            for entry in range(queries.starts[query], queries.starts[query + 1]):
                column, value = queries.columns[entry], queries.values[entry]
                ahead = cursors[min(entry + 6, len(cursors) - 1)]
                prefetch(address_of(postings.rows) + 4 * ahead)
                for line in range(3):
                    prefetch(address_of(postings.values) + 8 * ahead + 64 * line)
                if postings.dense_line[column] >= 0:
                    others = postings.dense[postings.dense_line[column], first:]
                    for at in range(count):
                        sums[at] += overlap(squared, value, others[at])
                    largest = np.inf
                    continue
                cursor, stop = np.uint64(cursors[entry]), np.uint64(postings.starts[column + 1])
                while cursor < stop and postings.rows[cursor] < first + count:
                    row = np.uint64(postings.rows[cursor] - first)
                    sums[row] = total = sums[row] + overlap(squared, value, postings.values[cursor])
                    largest = max(largest, total)
                    cursor += np.uint64(1)
                cursors[entry] = cursor
            size = queries.sizes[query]
            if np.float32(smallest + size - largest) > pool.thresholds[query]:
                continue  # as most blocks are for a short text, once it has met a row that is like it
            for at in range(count):
                score = sizes[at] + size - sums[at]
                scores[at] = score if score > 0 else 0.0
            for start in range(0, count, MOST_LANES):
                mask = mask_up_to(scores[start:], count - start, pool.thresholds[query])
                if mask and add_hits(
                    pool, k, query, scores[start:], postings.ids[first + start :], mask, MOST_LANES
                ):
                    prune(pool, verifier, results, query, k, False)
    for query in range(len(pool.states)):
        prune(pool, verifier, results, query, k, True)
