"""The index for metrics that only SciPy, scikit-learn or the user can compute: whole blocks of distances."""

from typing import Any

import numpy as np

from nearkin.metrics import ForeignMetric
from nearkin.runtime.progress import advance
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.index import Index, Matches, Neighbors, Visitor

_BLOCK_DISTANCES = 1 << 19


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

        run_tasks(search, self._blocks(queries), threads)
        return found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        def search(span: slice) -> None:
            distances = self.metric.pairwise(queries[span], self.rows)
            visit(np.arange(span.start, span.stop), _matches(distances, distances <= radii[span, None]))

        run_tasks(search, self._blocks(queries), threads)

    def _blocks(self, queries: Any) -> list[slice]:
        return spans(queries.shape[0], max(1, _BLOCK_DISTANCES // self.rows.shape[0]))


def _matches(distances: np.ndarray, wanted: np.ndarray) -> Matches:
    owners, rows = np.nonzero(wanted)
    chosen = distances[owners, rows]
    order = np.lexsort((chosen, owners))
    return Matches(np.searchsorted(owners, np.arange(len(distances) + 1)), chosen[order], rows[order])
