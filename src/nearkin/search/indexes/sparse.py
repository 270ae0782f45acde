"""The index for sparse rows: an inverted index estimates every distance, and the collector verifies."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import SPARSE_METRICS, CompiledMetric
from nearkin.metrics.sparse_pair import SparseMeasure
from nearkin.runtime.jit import inlined, kernel
from nearkin.search.engine.collector import Bounds, Pool, Results, Verifier, admit, begin, review
from nearkin.search.engine.executor import CollectingIndex, Work, run_in_tasks
from nearkin.search.engine.panels import marked_ids
from nearkin.search.engine.rows import Queries
from nearkin.search.engine.strategy import Task, new_pool, start_verifying
from nearkin.simd.intrinsics import address_of, mask_up_to, prefetch
from nearkin.simd.quantize import FLOAT_LIMIT
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import MOST_LANES

_BLOCK_ROWS = 2048  # their sums stay in the level-1 cache
_FULL_SHARE = 1 / 6  # a column that more rows use is quicker to read whole, in vectors
_TASK_QUERIES = 256


class SparsePoints(NamedTuple):
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    sizes: np.ndarray  # each point's length, or its square


class Postings(NamedTuple):
    """The points column by column."""

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    full_line: np.ndarray  # each column's line in `full`, or -1
    full: np.ndarray
    sizes: np.ndarray
    ids: np.ndarray


class SparseIndex(CollectingIndex):
    def __init__(self, rows: Any, metric: CompiledMetric) -> None:
        if metric.name not in SPARSE_METRICS:
            raise ValueError(
                f"Metric '{metric.name}' not valid for sparse input. "
                f"Use one of {', '.join(SPARSE_METRICS)}, or a function."
            )
        super().__init__(rows, metric)
        space = metric.space(rows)
        assert space
        self._facts = metric.row_statistics(rows)
        self._measure = compiled(SparseMeasure(metric.formula, rows.dtype, rows.indices.dtype)).address
        self._table = SparseMeasure.describe(rows, self._facts)
        self._most_entries = int(np.diff(rows.indptr).max())
        largest = (
            1.0
            if metric.name == "cosine"
            else max(abs(float(end(rows.data, initial=0))) for end in (np.min, np.max))
        )
        self._scale = 1 / min(max(largest, 1e-100), 1e100)
        self._bounds = Bounds(
            space.norm.p, 2.0**-124, 1 + 1e-6, space.expansion * self._scale, space.squared, 1e-30, 1.0
        )
        self._postings = _invert(*self._points(rows, self._facts), rows.shape[1])
        uses = np.diff(self._postings.starts)
        self._query_cost = self.shape[0] + float(np.square(uses, dtype=float).sum()) / self.shape[0]

    def _take(self, queries: Any, places: np.ndarray) -> Queries:
        values = queries[places]
        return Queries(values, self.metric.row_statistics(values), places)

    def _run(self, queries: Any, k: int, work: Work, threads: int) -> None:
        places = np.arange(queries.shape[0])
        most = max(1, min(_TASK_QUERIES, (1 << 18) // (k + 1)))
        run_in_tasks(
            lambda part: work(self, part, math.inf), places, len(places) * self._query_cost, most, threads
        )

    def search(self, task: Task) -> tuple[np.ndarray, None]:
        queries = task.queries.values
        points, loose = self._points(queries, task.queries.facts)
        columns, values = queries.indices.astype(np.int64), queries.data.astype(np.float64)
        lines = SparseMeasure.describe_queries(points.starts, columns, values)
        verifier, states = start_verifying(task, self._measure, self._table, 0.0, lines)
        # The estimate errs by this share of |row|^p + |query|^p, and |row| <= |query| + distance.
        rounding = 8 * (self._most_entries + np.diff(points.starts).max() + 8) * np.finfo(float).eps
        states["blur"] = (3 * rounding * points.sizes) ** (1 / self._bounds.degree)
        states["excess"][loose] = np.inf
        pool = new_pool(task, states, self._bounds, seats=len(states))
        cursors = self._postings.starts[points.columns]
        scratch = aligned_empty((_BLOCK_ROWS,), np.float64), aligned_empty((_BLOCK_ROWS,), np.float32)
        _search(self._postings, points, cursors, *scratch, pool, verifier, task.results)
        return states["kept"], None

    def _points(self, rows: Any, facts: np.ndarray) -> tuple[SparsePoints, np.ndarray]:
        """Also marks the loose ones: those clamped to the filter's range, or with no direction."""
        factors = facts[:, 0].copy() if facts.shape[1] else np.full(rows.shape[0], self._scale)
        values, sizes = rows.data.astype(np.float64), np.empty(rows.shape[0])
        points = SparsePoints(rows.indptr.astype(np.int64), rows.indices, values, sizes)
        _scale_rows(points.starts, values, factors, self._bounds.degree == 2, sizes)
        return points, (sizes >= (FLOAT_LIMIT / 2) ** self._bounds.degree) | (factors == 0)


def _invert(points: SparsePoints, loose: np.ndarray, width: int) -> Postings:
    from scipy.sparse import csr_array

    count = len(loose)
    by_column = csr_array(
        (points.values, points.columns, points.starts.astype(points.columns.dtype)), (count, width)
    ).tocsc()
    common = np.flatnonzero(np.diff(by_column.indptr) > _FULL_SHARE * count)
    full_line = np.full(width, -1, np.int32)
    full_line[common] = np.arange(len(common))
    return Postings(
        starts=by_column.indptr.astype(np.int64),
        rows=by_column.indices.astype(np.int32, copy=False).view(np.uint32),
        values=by_column.data,
        full_line=full_line,
        full=by_column[:, common].T.toarray(order="C"),
        sizes=points.sizes,
        ids=marked_ids(np.arange(count), loose),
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
def _saving(squared: bool, value: float, other: float) -> float:
    """By how much a column that both points use adds less to their distance than to their sizes."""
    return 2 * value * other if squared else abs(value) + abs(other) - abs(value - other)


@kernel
def _search(
    postings: Postings,
    queries: SparsePoints,
    cursors: np.ndarray,
    sums: np.ndarray,
    scores: np.ndarray,
    pool: Pool,
    verifier: Verifier,
    results: Results,
) -> None:
    k, squared, row_count = results.k, pool.bounds.degree == 2, len(postings.sizes)
    for query in range(len(pool.states)):
        begin(pool, k, query)
    for first in range(0, row_count, len(sums)):
        count, sizes = min(len(sums), row_count - first), postings.sizes[first:]
        for query in range(len(pool.states)):
            for at in range(count):
                sums[at] = sizes[at] + queries.sizes[query]
            for entry in range(queries.starts[query], queries.starts[query + 1]):
                column, value = queries.columns[entry], queries.values[entry]
                coming = cursors[min(entry + 6, len(cursors) - 1)]
                prefetch(address_of(postings.rows) + 4 * coming)
                for line in range(3):
                    prefetch(address_of(postings.values) + 8 * coming + 64 * line)
                if postings.full_line[column] >= 0:
                    others = postings.full[postings.full_line[column], first:]
                    for at in range(count):
                        sums[at] -= _saving(squared, value, others[at])
                    continue
                cursor, stop = np.uint64(cursors[entry]), np.uint64(postings.starts[column + 1])
                while cursor < stop and postings.rows[cursor] < first + count:
                    sums[np.uint64(postings.rows[cursor] - first)] -= _saving(
                        squared, value, postings.values[cursor]
                    )
                    cursor += np.uint64(1)
                cursors[entry] = cursor
            for at in range(count):
                scores[at] = sums[at] if sums[at] > 0 else 0.0
            for start in range(0, count, MOST_LANES):
                mask = mask_up_to(scores[start:], count - start, pool.gates[query])
                if mask and admit(
                    pool, k, query, scores[start:], postings.ids[first + start :], mask, MOST_LANES
                ):
                    review(pool, verifier, results, query, k, False)
    for query in range(len(pool.states)):
        review(pool, verifier, results, query, k, True)
