"""Brute force in NumPy, for distances that come from elsewhere: SciPy, a user's function, or a matrix.

It takes the distances from a block of queries to all rows, and selects from them.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from nearkin.metrics import ForeignMetric
from nearkin.runtime.progress import advance
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.eligibility import Eligibility, keys_allow
from nearkin.search.index import Index, Matches, Neighbors, Visitor
from nearkin.search.subsets import SubsetCost
from nearkin.search.values import is_sparse

BLOCK_DISTANCES = 1 << 17  # they stay in the L2 cache
_BLOCK_CALLS = 1 << 14  # of a user's function in one task, so that Ctrl-C and progress reports stay prompt


class BlockIndex(Index):
    """A subclass supplies the distances of a block.

    If a sparse block stores fewer than k for a query, its list is filled with row -1 at infinite distance.
    """

    def _nearest(
        self, queries: Any, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        found = Neighbors.unfilled(queries.shape[0], k)

        def search(span: slice) -> None:
            block = self._distances(queries[span])
            if is_sparse(block):
                near = _matches(block, np.ones(block.nnz, bool))
                if eligibility:
                    near = near.eligible(eligibility.rows, eligibility.queries[span])
            elif eligibility:
                allowed = keys_allow(eligibility.rows, eligibility.queries[span, None])
                near = _matches(block, allowed & _up_to_kth(np.where(allowed, block, np.nan), k))
            else:
                near = _matches(block, _up_to_kth(block, k))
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
    _subset_cost = SubsetCost(pairs_per_row=2, fixed_rows=64)  # its distances are slow

    def _distances(self, queries: Any) -> np.ndarray:
        return self.metric.pairwise(queries, self.rows)

    def _tasks(self, queries: Any, threads: int) -> tuple[list[slice], int]:
        """A user's function may not be safe on several threads, and would hold the GIL anyway."""
        size, threads = (_BLOCK_CALLS, 1) if callable(self.metric.name) else (4 * BLOCK_DISTANCES, threads)
        return spans(queries.shape[0], max(1, size // self.shape[0])), threads


def _up_to_kth(block: np.ndarray, k: int) -> np.ndarray:
    """Mark the distances that do not exceed the k-th of their query. Undefined distances sort last."""
    return ~(block > np.partition(block, k - 1)[:, k - 1 : k])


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
