"""What the CPU's ways of searching have in common, and the one that needs no filter."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import kernel
from nearkin.search.engine.collector import STATE, Bounds, Pool, Results, Verifier, verify
from nearkin.search.engine.rows import BLOCK_VALUES, Queries, Source, round_up
from nearkin.search.engine.sorting import WORK_LINES
from nearkin.search.index import Neighbors
from nearkin.simd.intrinsics import LANES
from nearkin.simd.routine import address, aligned_empty

_FRESH_STATE = np.zeros(1, STATE)
_FRESH_STATE["worst"] = np.float64(np.inf).view(np.int64)
_OPEN_STATE = np.zeros(1, STATE)  # with no gate to follow from it, this can let undefined distances in too
_OPEN_STATE["worst"] = np.iinfo(np.int64).max
_MOST_KEPT_SORTED = 64  # beyond this k, an insertion costs more than its share of a selection
_NO_MEMBERS = np.empty(0, np.int32)


class Task(NamedTuple):
    queries: Queries
    results: Results
    radii: np.ndarray | None  # None in a search for the k nearest
    budget: float


class Searcher(ABC):
    def __init__(self, source: Source) -> None:
        self.source = source

    def most_queries(self, k: int) -> int:
        """How many queries one task can take with its scratch space in the cache."""
        return max(48, min(4096, 4 * BLOCK_VALUES // self.source.rows.shape[1]))

    def arrange(self, queries: np.ndarray, places: np.ndarray, threads: int) -> np.ndarray:
        """Put the queries `places` in the order that is fastest to search."""
        return places

    def parts(self, count: int) -> list["Searcher"]:
        """Up to `count` searchers, whose shares of the rows differ by two panels at most."""
        return [self]

    @abstractmethod
    def search(self, task: Task) -> tuple[np.ndarray, np.ndarray | None]:
        """Fill the task's results. Returns each query's number of rows, and which went over budget."""

    def _start(self, task: Task) -> tuple[Verifier, np.ndarray]:
        source = self.source
        cost = (15 if source.rows.nbytes > 1 << 23 else 5) + 3 * source.measure_cost  # rows lie scattered
        return start_verifying(
            task, source.measure(task.queries.values), source.table, cost, task.queries.values
        )


def start_verifying(
    task: Task, routine: int, table: np.ndarray, cost: float, queries: np.ndarray
) -> tuple[Verifier, np.ndarray]:
    states = _FRESH_STATE.repeat(len(queries))
    if task.radii is not None:
        states["worst"] = (task.radii + 0.0).view(np.int64)  # the sum turns -0 into 0
    work = np.empty((WORK_LINES, waiting_room(task.results.k) + 1), np.int64)
    verifier = Verifier(routine, table, cost, address(queries), queries.strides[0], task.queries.facts, work)
    return verifier, states


def waiting_room(k: int) -> int:
    return 3 * k + 400


def new_pool(task: Task, states: np.ndarray, bounds: Bounds, seats: int) -> Pool:
    k = task.results.k
    shape = (seats, waiting_room(k))
    return Pool(
        bounds=bounds,
        budget=task.budget,
        seat_mask=-1 if seats > 1 else 0,
        states=states,
        gates=np.full(len(states) + 8, -np.inf, np.float32),  # the padding of a tile hits nothing
        scores=np.empty(shape, np.float32),
        rows=np.empty(shape, np.int32),
        best=aligned_empty((seats, round_up(k, LANES) if k <= _MOST_KEPT_SORTED else 0), np.float32),
    )


def given_up(gates: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return states["kept"], gates[: len(states)] < 0


class Direct(Searcher):
    """Measures every row exactly."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        members = _NO_MEMBERS if source.members is None else source.members
        self._rows = members, source.count, max(LANES, BLOCK_VALUES // source.rows[0].nbytes)

    def search(self, task: Task) -> tuple[np.ndarray, None]:
        verifier, states = self._start(task)
        if task.radii is None:
            states[:] = _OPEN_STATE
        _measure_all(tuple(verifier), tuple(task.results), states, *self._rows)
        return states["kept"], None

    def search_few(self, queries: np.ndarray, found: Neighbors) -> None:
        """The same with no task, planning or named tuple, each of which would cost as much as the search."""
        source, (count, k) = self.source, found.rows.shape
        work = np.empty((WORK_LINES, waiting_room(k) + 1), np.int64)
        facts = source.metric.row_statistics(queries)
        verifier = (
            source.measure(queries),
            source.table,
            0.0,
            address(queries),
            queries.strides[0],
            facts,
            work,
        )
        results = k, found.distances.ravel().view(np.int64), found.rows.ravel(), np.arange(count)
        _measure_all(verifier, results, _OPEN_STATE.repeat(count), *self._rows)


@kernel
def _measure_all(
    verifier_fields: Any, result_fields: Any, states: np.ndarray, members: np.ndarray, total: int, block: int
) -> None:
    verifier, results = Verifier(*verifier_fields), Results(*result_fields)
    start, block = 0, min(max(block, results.k), verifier.work.shape[1] - 1)  # a merge costs up to k
    while start < total:
        count = min(max(start, LANES), block, total - start)  # at first all rows pass, and must be sorted
        for query in range(len(states)):
            for at in range(count):
                verifier.work[1, at] = members[start + at] if len(members) else start + at
            verify(verifier, results, states, query, count)
        start += count
