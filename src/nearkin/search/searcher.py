"""What the CPU's ways of searching have in common, and the one that needs no filter."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import kernel
from nearkin.search.collector import STATE, Bounds, Pool, Results, Verifier, verify
from nearkin.search.panels import round_up
from nearkin.search.source import BLOCK_VALUES, Queries, Source
from nearkin.simd.intrinsics import LANES

_INFINITY_KEY = int(np.float64(np.inf).view(np.int64))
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

    @abstractmethod
    def search(self, task: Task) -> tuple[np.ndarray, np.ndarray | None]:
        """Fill the task's results. Returns each query's STATE, and which were given up as over budget."""

    def _start(self, task: Task) -> tuple[Verifier, np.ndarray]:
        source = self.source
        cost = 5 + 2 * source.measure_cost  # these rows are scattered over memory
        return start_verifying(
            task, source.measure, source.table, cost, task.queries.values.astype(np.float64)
        )


def start_verifying(
    task: Task, routine: int, table: np.ndarray, cost: float, queries: np.ndarray
) -> tuple[Verifier, np.ndarray]:
    states = np.zeros(len(queries), STATE)
    states["worst"] = _INFINITY_KEY if task.radii is None else (task.radii + 0.0).view(np.int64)
    work = np.empty((4, waiting_room(task.results.k) + 1), np.int64)
    return Verifier(routine, table, cost, queries, task.queries.facts, work), states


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
        best=np.empty((seats, round_up(k, LANES) if k <= _MOST_KEPT_SORTED else 0), np.float32),
    )


def given_up(gates: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return states, gates[: len(states)] < 0


class Direct(Searcher):
    """Measures every row exactly."""

    def search(self, task: Task) -> tuple[np.ndarray, None]:
        source = self.source
        verifier, states = self._start(task)
        members = _NO_MEMBERS if source.members is None else source.members
        block = max(16, min(waiting_room(task.results.k), BLOCK_VALUES // source.rows[0].nbytes))
        _measure_all(verifier, task.results, states, members, len(source), block)
        return states, None


@kernel
def _measure_all(
    verifier: Verifier, results: Results, states: np.ndarray, members: np.ndarray, total: int, block: int
) -> None:
    start = 0
    while start < total:
        count = min(max(start, LANES), block, total - start)  # at first all rows pass, and must be sorted
        for query in range(len(states)):
            for at in range(count):
                verifier.work[1, at] = members[start + at] if len(members) else start + at
            verify(verifier, results, states, query, count)
        start += count
