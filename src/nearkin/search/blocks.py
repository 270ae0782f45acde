"""The index for metrics that only SciPy, scikit-learn or the user can compute: whole blocks of distances."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.metrics import ForeignMetric
from nearkin.runtime.progress import advance
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.index import Index, Matches, Neighbors, Visitor

BLOCK_DISTANCES = 1 << 19
_BLOCK_CALLS = 1 << 14  # of a Python function


class BlockIndex(Index):
    metric: ForeignMetric

    def _nearest(self, queries: Any, k: int, threads: int) -> Neighbors:
        found = Neighbors(np.empty((queries.shape[0], k)), np.empty((queries.shape[0], k), np.int64))

        def search(span: slice) -> None:
            distances = self.metric.pairwise(queries[span], self.rows)
            kth = np.partition(distances, k - 1, axis=1)[:, k - 1]
            near = _matches(distances, ~(distances > kth[:, None]))  # undefined distances sort last
            first = near.offsets[:-1, None] + np.arange(k)
            found.distances[span], found.rows[span] = near.distances[first], near.rows[first]
            advance(len(distances))

        self._run(search, queries, threads)
        return found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        def search(span: slice) -> None:
            distances = self.metric.pairwise(queries[span], self.rows)
            visit(np.arange(span.start, span.stop), _matches(distances, distances <= radii[span, None]))

        self._run(search, queries, threads)

    def _run(self, search: Callable[[slice], None], queries: Any, threads: int) -> None:
        """A user's function may not be safe on several threads, and would hold the GIL anyway."""
        size, threads = (_BLOCK_CALLS, 1) if callable(self.metric.name) else (BLOCK_DISTANCES, threads)
        run_tasks(search, spans(queries.shape[0], max(1, size // self.shape[0])), threads)


def _matches(distances: np.ndarray, wanted: np.ndarray) -> Matches:
    owners, rows = np.nonzero(wanted)
    return sorted_matches(len(distances), owners, rows, distances[owners, rows])


def sorted_matches(queries: int, owners: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> Matches:
    """From pairs whose queries, `owners`, are in order."""
    order = np.lexsort((rows, distances, owners))
    offsets = np.searchsorted(owners, np.arange(queries + 1))
    return Matches(offsets, distances[order].astype(np.float64), rows[order].astype(np.int64))
