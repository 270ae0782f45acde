"""Brute force in NumPy, for distances that come from elsewhere: SciPy, a user's function, or a matrix.

It takes the distances from a block of queries to all rows, and selects from them.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from nearkin.metrics import ForeignMetric
from nearkin.runtime.progress import advance
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.index import Index, Matches, Neighbors, Visitor
from nearkin.search.values import is_sparse

BLOCK_DISTANCES = 1 << 17  # they stay in the L2 cache
_BLOCK_CALLS = 1 << 14  # of a user's function in one task, so that Ctrl-C and progress reports stay prompt


class BlockIndex(Index):
    """A subclass supplies the distances of a block.

    If a sparse block stores fewer than k for a query, its list is filled with row -1 at infinite distance.
    """

    def _nearest(self, queries: Any, k: int, threads: int) -> Neighbors:
        found = Neighbors(np.full((queries.shape[0], k), np.inf), np.full((queries.shape[0], k), -1))

        def search(span: slice) -> None:
            block = self._distances(queries[span])
            if is_sparse(block):
                near = _matches(block, np.ones(block.nnz, bool))
            else:  # undefined distances sort last
                near = _matches(block, ~(block > np.partition(block, k - 1)[:, k - 1 : k]))
            owners = near.owners()
            ranks = np.arange(len(owners)) - near.offsets[owners]
            first = ranks < k
            slots = owners[first] + span.start, ranks[first]
            found.distances[slots], found.rows[slots] = near.distances[first], near.rows[first]
            advance(block.shape[0])

        run_tasks(search, *self._tasks(queries, threads))
        return found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        def search(span: slice) -> None:
            block = self._distances(queries[span])
            if is_sparse(block):
                wanted = block.data <= radii[span].repeat(np.diff(block.indptr))
            else:
                wanted = block <= radii[span, None]
            visit(np.arange(span.start, span.stop), _matches(block, wanted))

        run_tasks(search, *self._tasks(queries, threads))

    @abstractmethod
    def _distances(self, queries: Any) -> Any:
        """The distances of some queries: to all rows as an array, or to some rows as a CSR matrix."""

    @abstractmethod
    def _tasks(self, queries: Any, threads: int) -> tuple[list[slice], int]:
        """The blocks of queries, and the threads to run them on."""


class ForeignIndex(BlockIndex):
    """For a metric that SciPy or a user's function computes."""

    metric: ForeignMetric

    def _distances(self, queries: Any) -> np.ndarray:
        return self.metric.pairwise(queries, self.rows)

    def _tasks(self, queries: Any, threads: int) -> tuple[list[slice], int]:
        """A user's function may not be safe on several threads, and would hold the GIL anyway."""
        size, threads = (_BLOCK_CALLS, 1) if callable(self.metric.name) else (4 * BLOCK_DISTANCES, threads)
        return spans(queries.shape[0], max(1, size // self.shape[0])), threads


def _matches(block: Any, wanted: np.ndarray) -> Matches:
    """Turn the stored distances that `wanted` marks into sorted lists."""
    chosen = np.flatnonzero(wanted)
    if is_sparse(block):
        owners, rows = block.indptr.searchsorted(chosen, "right") - 1, block.indices[chosen]
        distances = block.data[chosen]
    else:
        owners, rows = np.divmod(chosen, block.shape[1])
        distances = block[owners, rows]
    order = np.lexsort((rows, distances, owners))
    offsets = np.searchsorted(owners, np.arange(block.shape[0] + 1))
    return Matches(offsets, distances[order].astype(np.float64), rows[order].astype(np.int64))
