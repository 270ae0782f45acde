"""What a way of searching must provide. The implementations are in `search/strategies/`.

A `Strategy` tells the planner what it would cost, and is cheap to make. If the planner picks it, it builds a
`Searcher`: the data structure, such as a tree, that answers tasks. A cost is in nanoseconds on one core with
512-bit vectors. Only the ratios of costs matter, and a wrong cost never changes an answer.
"""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nearkin.runtime.threads import lazy
from nearkin.search.engine.collector import HIT_COST, ResultBuffers, Verifier, new_states, new_verifier
from nearkin.search.engine.rows import BLOCK_VALUES, TrainingRows
from nearkin.simd.isa import InstructionSet

FILTER_CALL_COST = 40_000  # of setting up any filter and quantizing its queries, however few


class Precision(IntEnum):
    """How finely a filter tells rows apart. A query that one abandons is retried with a finer one."""

    SKETCH = 0
    BYTES = 1
    SHORTS = 2
    UNCENTRED_FLOAT32 = 3
    FLOAT32 = 4
    FLOAT64 = 5
    EXACT = 6


class Task(NamedTuple):
    """A batch of queries for one thread."""

    queries: np.ndarray  # or a CSR matrix, in a search of sparse rows
    statistics: np.ndarray  # the metric's `row_statistics` of the queries
    results: ResultBuffers
    radii: np.ndarray | None  # None in a search for the k nearest
    budget: float  # what one query may spend on hits and their verification before it is abandoned
    rules: np.ndarray | None = None  # in a filtered search, as `Eligibility.rules` gives them

    def new_states(self) -> np.ndarray:
        """The collector's state of each query."""
        return new_states(self.queries.shape[0], self.radii, self.rules)


class Outcome(NamedTuple):
    """What became of each query of a task."""

    counts: np.ndarray  # of the rows found
    abandoned: np.ndarray  # a mask of the queries whose results are not to be trusted


class Searcher(ABC):
    """Answers tasks, from many threads at once. It never changes after it is built."""

    @abstractmethod
    def search(self, task: Task) -> Outcome:
        """Fill `task.results`. Only a searcher of Precision.EXACT is bound to abandon no query."""

    def most_queries(self, k: int) -> int:
        """How many queries a task can hold while its scratch space stays in the cache."""
        return 4096

    def arrange(self, queries: np.ndarray, indices: np.ndarray, threads: int) -> np.ndarray:
        """Put the query `indices` in the order that is fastest to search."""
        return indices

    def without_rules(self, k: int, queries: int) -> "Searcher":
        """The searcher for many queries if every row is eligible, which may be a quicker variant."""
        return self

    def parts(self, count: int, k: int) -> list["Searcher"]:
        """Split the rows among up to `count` searchers, each of which holds at least k."""
        return [self]


class DenseSearcher(Searcher):
    """A searcher of dense training rows."""

    def __init__(self, training: TrainingRows) -> None:
        self.training = training

    def most_queries(self, k: int) -> int:
        return max(48, min(4096, 4 * BLOCK_VALUES // self.training.rows.shape[1]))

    def verifier_for(self, task: Task) -> Verifier:
        training = self.training
        # Candidates lie scattered in memory, so one costs more than a row of a direct search.
        cost = (15 if training.rows.nbytes > 1 << 23 else 5) + 3 * training.measure_cost
        routine = training.measuring_routine(task.queries)
        return new_verifier(routine, training.table, cost, task.queries, task.statistics, task.results.k)


class Strategy(ABC):
    """One way to search some training rows: its costs, and its searcher once that is built."""

    precision: Precision
    build_cost = 0.0
    nbytes = 0.0  # that the searcher would take
    slow_to_build = False  # so slow that no query should be abandoned in the hope of this strategy
    searcher: Searcher | None = None  # the planner sets this, and may drop it to free memory

    def __init__(self, training: TrainingRows, isa: InstructionSet) -> None:
        self.training, self.isa = training, isa

    @classmethod
    def applies(cls, training: TrainingRows) -> bool:
        """Whether it can search these rows. By default, it needs points that are not packed bits."""
        return training.space is not None and not training.space.packed

    @abstractmethod
    def cost(self, k: int, queries: int) -> float:
        """Estimate a search for the k nearest rows of this many queries, without the building."""

    @abstractmethod
    def build(self, threads: int) -> Searcher: ...

    def searcher_for(self, k: int, queries: int) -> Searcher:
        """The built searcher, or a variant of it that suits this search. k is 0 in a radius search."""
        assert self.searcher
        return self.searcher

    def serves(self, precision: int) -> bool:
        """Whether to consider this strategy for queries that need at least `precision`."""
        return self.precision >= precision

    def needs_trial(self, k: int) -> bool:
        """True while `cost` is only a best case, because the real one depends on the data."""
        return False

    def run_trial(self, queries: np.ndarray, k: int, rival_cost: float) -> None:  # noqa: B027
        """Settle the cost on a few real queries. The best settled strategy costs `rival_cost` a query."""

    def collecting_cost(self, k: int, rounds: float) -> float:
        """Of one query's hits, if its k best are replaced `rounds` times, and of verifying the last k."""
        return 200 + self.training.width / 4 + k * (HIT_COST * rounds + 10 + 2 * self.training.measure_cost)

    @lazy
    def float_cost(self) -> float:
        """Of one axis of one pair, in a full float32 tile."""
        assert self.training.space
        norm = self.training.space.norm
        return 0.01 * 512 / self.isa.vector_bits * (max(1, norm.degree / 2) if norm.multiplies else 12)
