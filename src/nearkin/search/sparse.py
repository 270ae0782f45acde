"""The index for sparse rows: an inverted index estimates every distance, and the collector verifies."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import CompiledMetric
from nearkin.metrics.sparse_pair import SparseMeasure
from nearkin.runtime.jit import kernel
from nearkin.search.collector import Bounds, Pool, Results, Verifier, admit, begin, review
from nearkin.search.panels import marked_ids
from nearkin.search.searcher import Task, new_pool, start_verifying
from nearkin.search.source import Queries
from nearkin.search.tasks import CollectingIndex, Work, run_in_tasks
from nearkin.simd.quantize import FLOAT_LIMIT
from nearkin.simd.routine import compiled
from nearkin.simd.tile import MOST_LANES

SPARSE_METRICS = ("cosine", "euclidean", "manhattan", "sqeuclidean")


class Compressed(NamedTuple):
    """The arrays of a CSR or CSC matrix of points."""

    starts: np.ndarray
    places: np.ndarray
    values: np.ndarray
    sizes: np.ndarray  # each point's length, or its square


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
        self._degree = space.norm.p
        self._facts = metric.facts(rows)
        self._measure = compiled(SparseMeasure(metric.formula, rows.dtype, rows.indices.dtype)).address
        self._table = SparseMeasure.describe(rows, self._facts)

        values = self._directions(rows, self._facts)
        self._scale = 1 / min(max(float(np.abs(values).max(initial=0)), 1e-100), 1e100)
        points, loose = self._points(rows, self._facts)
        self._ids = marked_ids(np.arange(rows.shape[0]), loose)
        by_column = type(rows)((points.values, rows.indices, rows.indptr), rows.shape).tocsc()
        self._postings = Compressed(
            by_column.indptr.astype(np.int64),
            by_column.indices.astype(np.uint32),
            by_column.data,
            points.sizes,
        )
        self._most_entries = int(np.diff(rows.indptr).max())
        self._bounds = Bounds(
            self._degree, 2.0**-124, 1 + 1e-6, space.reach * self._scale, space.rooted, 1e-30, 1.0
        )
        self._query_cost = (
            2 * self.shape[0]
            + float(np.square(np.diff(self._postings.starts), dtype=float).sum()) / self.shape[0]
        )

    def _take(self, queries: Any, places: np.ndarray) -> Queries:
        values = queries[places]
        return Queries(values, self.metric.facts(values), places)

    def _run(self, queries: Any, k: int, work: Work, threads: int) -> None:
        count = queries.shape[0]
        run_in_tasks(
            lambda places: work(self, places, math.inf),
            np.arange(count),
            count * self._query_cost,
            1024,
            threads,
        )

    def search(self, task: Task) -> tuple[np.ndarray, None]:
        queries = task.queries.values
        points, loose = self._points(queries, task.queries.facts)
        values = queries.data.astype(np.float64)
        lines = SparseMeasure.describe_queries(points.starts, points.places, values)
        verifier, states = start_verifying(task, self._measure, self._table, 0.0, lines)
        # The estimate errs by this share of |row|^p + |query|^p, and |row| <= |query| + distance.
        rounding = 8 * (self._most_entries + np.diff(points.starts).max() + 8) * np.finfo(float).eps
        blur = (3 * rounding * points.sizes) ** (1 / self._degree)
        pool = new_pool(task, states, self._bounds, seats=1)
        excess = np.where(loose, np.inf, 0.0)
        _search(
            self._postings,
            self._ids,
            points,
            blur,
            excess,
            np.zeros(self.shape[0]),
            np.empty(MOST_LANES, np.float32),
            pool,
            verifier,
            task.results,
        )
        return states, None

    @staticmethod
    def _directions(rows: Any, facts: np.ndarray) -> np.ndarray:
        """The stored values; for cosine, those of the unit vectors."""
        values = rows.data.astype(np.float64)
        return values * np.repeat(facts[:, 0], np.diff(rows.indptr)) if facts.shape[1] else values

    def _points(self, rows: Any, facts: np.ndarray) -> tuple[Compressed, np.ndarray]:
        """Also marks the loose ones: those clamped to the filter's range, or with no direction."""
        limit = FLOAT_LIMIT / self._scale
        values = np.clip(self._directions(rows, facts), -limit, limit) * self._scale
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        sizes = np.bincount(owners, np.abs(values) ** self._degree, rows.shape[0]).astype(np.float64)
        loose = (sizes >= (FLOAT_LIMIT / 2) ** self._degree) | (facts == 0).any(axis=1)
        return Compressed(rows.indptr.astype(np.int64), rows.indices.astype(np.int64), values, sizes), loose


@kernel
def _search(
    postings: Compressed,
    ids: np.ndarray,
    queries: Compressed,
    blur: np.ndarray,
    excess: np.ndarray,
    shared: np.ndarray,
    scores: np.ndarray,
    pool: Pool,
    verifier: Verifier,
    results: Results,
) -> None:
    """A score is the sum of both sizes, less what the columns that both use save."""
    for query in range(len(pool.states)):
        begin(pool, results.k, query, blur[query], excess[query])
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column, value = queries.places[entry], queries.values[entry]
            rows = postings.places[postings.starts[column] : postings.starts[column + 1]]
            values = postings.values[postings.starts[column] :]
            if pool.bounds.degree == 2:
                for at in range(len(rows)):
                    shared[rows[at]] += 2 * value * values[at]
            else:
                for at in range(len(rows)):
                    shared[rows[at]] += abs(value) + abs(values[at]) - abs(value - values[at])
        for start in range(0, len(shared), MOST_LANES):
            saved, sizes = shared[start : start + MOST_LANES], postings.sizes[start:]
            size, gate, hits = queries.sizes[query], pool.gates[query], 0
            for at in range(len(saved)):
                hits += np.float32(sizes[at] + size - saved[at]) <= gate
            if hits:
                mask = 0
                for at in range(len(saved)):
                    scores[at] = max(0.0, sizes[at] + size - saved[at])
                    mask |= np.int64(scores[at] <= gate) << at
                if admit(pool, results.k, query, scores, ids[start:], mask, MOST_LANES):
                    review(pool, verifier, results, query, False)
            for at in range(len(saved)):
                saved[at] = 0
        review(pool, verifier, results, query, True)
