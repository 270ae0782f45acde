"""The two kinds of search, for the k nearest rows and within a radius, as the executor sees them.

A job holds all the queries of a search and knows where their results go. It turns a batch of query indices
into a `Task` for a searcher.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from nearkin.metrics import CompiledMetric
from nearkin.runtime.jit import kernel
from nearkin.runtime.progress import advance
from nearkin.search.eligibility import Eligibility
from nearkin.search.engine.collector import ResultBuffers
from nearkin.search.engine.sorting import WORK_LINES, sort_pairs
from nearkin.search.engine.strategy import Searcher, Task
from nearkin.search.index import Matches, Neighbors, Visitor, offsets_of

MOST_MATCHES = 1 << 19  # in one batch of a radius search, unless a single query has more


class Job(ABC):
    def __init__(self, queries: Any, metric: CompiledMetric, k: int, eligibility: Eligibility | None) -> None:
        """k is 0 in a radius search."""
        self.queries, self.metric, self.k, self.eligibility = queries, metric, k, eligibility

    @abstractmethod
    def search(self, searcher: Searcher, indices: np.ndarray, budget: float) -> np.ndarray:
        """Search some of the queries, on this thread. Returns the indices of those that were abandoned."""

    def _take(self, indices: np.ndarray) -> tuple[Any, np.ndarray]:
        """Some queries, with their statistics. Consecutive dense queries are not copied."""
        first, count = int(indices[0]), len(indices)
        if not isinstance(self.queries, np.ndarray):
            taken = self.queries[indices]
        elif count == 1 or (indices[-1] - first == count - 1 and (indices[1:] > indices[:-1]).all()):
            taken = self.queries[first : first + count]
        else:
            taken = self.queries.take(indices, axis=0)
        return taken, self.metric.row_statistics(taken)


class NearestJob(Job):
    """Searchers write each query's k nearest rows straight into `found`."""

    def __init__(self, queries: Any, metric: CompiledMetric, k: int, eligibility: Eligibility | None) -> None:
        super().__init__(queries, metric, k, eligibility)
        self.found = (Neighbors.unfilled if eligibility else Neighbors.empty)(queries.shape[0], k)

    def search(self, searcher: Searcher, indices: np.ndarray, budget: float) -> np.ndarray:
        rules = self.eligibility.rules(indices) if self.eligibility else None
        task = Task(*self._take(indices), ResultBuffers.for_nearest(self.found, indices), None, budget, rules)
        abandoned = indices[searcher.search(task).abandoned]
        advance(len(indices) - len(abandoned))
        return abandoned


class RadiusJob(Job):
    """The number of matches is not known beforehand, so they go to `visit` in batches of bounded size."""

    def __init__(
        self,
        queries: Any,
        metric: CompiledMetric,
        radii: np.ndarray,
        visit: Visitor,
        eligibility: Eligibility | None = None,
    ) -> None:
        super().__init__(queries, metric, 0, eligibility)
        self._radii, self._visit = radii, visit
        self._usual_matches = 1.0  # of a query, in the last batch of any thread

    def search(self, searcher: Searcher, indices: np.ndarray, budget: float) -> np.ndarray:
        abandoned = []
        while len(indices):
            size = int(MOST_MATCHES / (2 * self._usual_matches)) + 1
            abandoned.append(self._search_batch(searcher, indices[:size], budget, MOST_MATCHES))
            indices = indices[size:]
        return np.concatenate(abandoned)

    def _search_batch(self, searcher: Searcher, indices: np.ndarray, budget: float, room: int) -> np.ndarray:
        results = ResultBuffers.for_radius(room)
        rules = self.eligibility.rules(indices) if self.eligibility else None
        task = Task(*self._take(indices), results, self._radii[indices], budget, rules)
        counts, abandoned = searcher.search(task)
        total, done = results.query_indices[-1], ~abandoned
        self._usual_matches = 1 + total / len(indices)
        if total <= room:
            found = _as_matches(results, counts)
            self._visit(indices[done], found if done.all() else found.of(np.flatnonzero(done)))
        else:  # the buffers overflowed, but the counts tell how to search again in batches that fit
            del results
            for batch, size in batches_within(indices[done], counts[done], MOST_MATCHES):
                self._search_batch(searcher, batch, math.inf, size)
        return indices[abandoned]


def batches_within(items: np.ndarray, sizes: np.ndarray, room: int) -> list[tuple[np.ndarray, int]]:
    """Cut items into batches, each with its total size. That is at most `room`, unless it is of one item."""
    ends, batches, start = offsets_of(sizes), [], 0
    while start < len(items):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + room, side="right")) - 1)
        batches.append((items[start:stop], int(ends[stop] - ends[start])))
        start = stop
    return batches


def _as_matches(results: ResultBuffers, counts: np.ndarray) -> Matches:
    offsets = offsets_of(counts)
    found = Matches(offsets, np.empty(offsets[-1]), np.empty(offsets[-1], np.int64))
    work = np.empty((WORK_LINES, counts.max() + 1), np.int64)
    _sort_matches(results, offsets[:-1].copy(), found.distances.view(np.int64), found.rows, work)
    return found


@kernel
def _sort_matches(
    results: ResultBuffers, ends: np.ndarray, keys: np.ndarray, rows: np.ndarray, work: np.ndarray
) -> None:
    """Group the matches by query with a counting sort, and then sort each query's by (distance, row)."""
    for at in range(len(keys)):
        query = results.query_indices[at]
        keys[ends[query]], rows[ends[query]] = results.keys[at], results.rows[at]
        ends[query] += 1
    start = 0
    for stop in ends:
        for at in range(stop - start):
            work[0, at], work[1, at] = keys[start + at], rows[start + at]
        line = sort_pairs(work, stop - start)
        for at in range(stop - start):
            keys[start + at], rows[start + at] = work[line, at], work[line + 1, at]
        start = stop
