"""Cuts a search into tasks for threads, and gathers what the collector found in each."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from nearkin.metrics import CompiledMetric
from nearkin.runtime.jit import kernel
from nearkin.runtime.progress import advance
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.engine.collector import Results
from nearkin.search.engine.rows import Queries, round_up
from nearkin.search.engine.sorting import WORK_LINES, sort_pairs
from nearkin.search.engine.strategy import Task
from nearkin.search.index import Matches, Neighbors, Visitor, offsets_of
from nearkin.search.indexes.equidistant import MetricIndex

MATCH_ROOM = 1 << 19  # of one task, unless a single query has more
_LONGEST_TASK = 1e8  # nanoseconds; Ctrl-C and progress wait for the tasks in hand
_SHORTEST_SHARED_TASK = 5e5  # below this, waking a thread costs more than it saves


class Searches(Protocol):
    def search(self, task: Task) -> tuple[np.ndarray, np.ndarray | None]: ...


# Searches some queries with a budget for each. Returns those that it gave up.
Work = Callable[[Searches, np.ndarray, float], np.ndarray]


class CollectingIndex(MetricIndex):
    metric: CompiledMetric

    def _nearest(self, queries: Any, k: int, threads: int) -> Neighbors:
        found = Neighbors.empty(queries.shape[0], k)
        keys, rows = found.distances.ravel().view(np.int64), found.rows.ravel()

        def work(searcher: Searches, places: np.ndarray, budget: float) -> np.ndarray:
            task = Task(self._take(queries, places), Results(k, keys, rows, places), None, budget)
            given_up = searcher.search(task)[1]
            left = places[:0] if given_up is None else places[given_up]
            advance(len(places) - len(left))
            return left

        self._run(queries, k, work, threads)
        return found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        usual = 1.0  # matches of a query, in the last batch of any thread

        def work(searcher: Searches, places: np.ndarray, budget: float) -> np.ndarray:
            left = []
            while len(places):
                size = int(MATCH_ROOM / (2 * usual)) + 1
                left.append(search(searcher, places[:size], budget, MATCH_ROOM))
                places = places[size:]
            return np.concatenate(left)

        def search(searcher: Searches, places: np.ndarray, budget: float, room: int) -> np.ndarray:
            nonlocal usual
            results = Results(
                0, np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room + 1, np.int64)
            )
            results.places[-1] = 0
            counts, given_up = searcher.search(
                Task(self._take(queries, places), results, radii[places], budget)
            )
            done = np.ones(len(places), bool) if given_up is None else ~given_up
            usual = 1 + results.places[-1] / len(places)
            if results.places[-1] <= room:
                visit(places[done], _group(results, counts, done))
            else:  # now that the counts are known, search again in parts that fit
                del results
                for part, size in batches_within(places[done], counts[done], MATCH_ROOM):
                    search(searcher, part, math.inf, size)
            return places[~done]

        self._run(queries, 0, work, threads)

    @abstractmethod
    def _take(self, queries: Any, places: np.ndarray) -> Queries: ...

    @abstractmethod
    def _run(self, queries: Any, k: int, work: Work, threads: int) -> None:
        """See that `work` finishes every query. k is 0 in a radius search."""


def run_in_tasks(
    work: Callable[[np.ndarray], object], places: np.ndarray, cost: float, most_in_task: int, threads: int
) -> None:
    """Share out the queries `places`, which cost about `cost` nanoseconds in all."""
    if not len(places):
        return
    threads = max(1, min(threads, int(cost / _SHORTEST_SHARED_TASK)))
    tasks = round_up(math.ceil(max(len(places) / most_in_task, cost / _LONGEST_TASK)), threads)
    size = -(-len(places) // tasks)
    parts = spans(len(places), round_up(size, 12) if size > 12 else size)  # whole tiles of 4 or 6
    run_tasks(lambda span: work(places[span]), parts, threads)


def batches_within(items: np.ndarray, sizes: np.ndarray, room: int) -> list[tuple[np.ndarray, int]]:
    """Cut items into runs, each with its total size: at most `room`, unless it is one item."""
    ends, batches, start = offsets_of(sizes), [], 0
    while start < len(items):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + room, side="right")) - 1)
        batches.append((items[start:stop], int(ends[stop] - ends[start])))
        start = stop
    return batches


def _group(results: Results, counts: np.ndarray, done: np.ndarray) -> Matches:
    offsets = offsets_of(counts)
    found = Matches(offsets, np.empty(offsets[-1]), np.empty(offsets[-1], np.int64))
    work = np.empty((WORK_LINES, counts.max() + 1), np.int64)
    _sort_by_query(results, offsets[:-1].copy(), found.distances.view(np.int64), found.rows, work)
    return found if done.all() else found.of(np.flatnonzero(done))


@kernel
def _sort_by_query(
    results: Results, ends: np.ndarray, keys: np.ndarray, rows: np.ndarray, work: np.ndarray
) -> None:
    for at in range(len(keys)):
        query = results.places[at]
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
