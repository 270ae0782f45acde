"""Chooses how to search, from costs and from trials on the data itself. No choice changes an answer.

Nothing is built until the queries in hand, with those already served, repay the building. All costs are
nanoseconds on one core with 512-bit vectors: only their ratios matter.
"""

import math
import os
import threading
from abc import ABC, abstractmethod

import numpy as np

from nearkin.runtime.threads import one_blas_thread
from nearkin.search.collector import HIT_COST, Results
from nearkin.search.grid import BYTES, DOUBLE, SINGLE
from nearkin.search.scan import WIDEST_BYTES, Scan
from nearkin.search.searcher import Direct, Searcher, Task
from nearkin.search.sketch import Sketcher, SketchScan, second_look_cost, sketch_axes
from nearkin.search.source import Queries, Source, scattered
from nearkin.search.tree import LEAF_ROWS, Tree
from nearkin.simd.isa import InstructionSet

_FILTER_CALL = 40_000  # encoding the queries of a call, however few
_TRIAL_QUERIES = 24
_SAMPLE_GROWTH = 8
_MOST_TREE_RANK = 32  # with more independent directions than this, no box rules anything out
_LEAST_BUDGET = 10_000
_SKETCHED_WIDTHS = range(128, 8193)  # learning a projection grows with the square of the width
_TYPICAL_MATCHES = 16  # stands in for k in a radius search


class Option(ABC):
    """One way to search: what it would cost, and the searcher once it is built."""

    precision: int  # a query that one option gives up goes to one of higher precision
    nbytes = 0.0

    def __init__(self, source: Source, isa: InstructionSet) -> None:
        self.source, self.isa = source, isa
        self.searcher: Searcher | None = None
        self.rent = 0.0  # what doing without it has cost so far

    @abstractmethod
    def build(self, threads: int) -> Searcher: ...

    @abstractmethod
    def build_cost(self) -> float: ...

    @abstractmethod
    def cost(self, k: int, queries: int) -> float: ...

    def serves(self, precision: int) -> bool:
        return self.precision >= precision

    def is_sure(self, k: int) -> bool:
        """False while the cost is only the best that one could hope for."""
        return True

    def try_out(self, queries: np.ndarray, k: int, rival: float) -> None:  # noqa: B027
        """Make the cost sure, by a trial with a few queries. The next best option costs `rival` a query."""

    def collecting(self, k: int, rounds: float) -> float:
        """The cost of a query's hits, if its k best are replaced `rounds` times, and of verifying them."""
        return 100 + k * (HIT_COST * rounds + 10 + 2 * self.source.measure_cost)

    def float_cost(self) -> float:
        """The cost of one axis of one pair in a full float32 tile."""
        assert self.source.space
        norm = self.source.space.norm
        return 0.01 * 512 / self.isa.vector_bits * (max(1, norm.degree / 2) if norm.multiplies else 12)


class DirectOption(Option):
    precision = 4

    def build(self, threads: int) -> Searcher:
        return Direct(self.source)

    def build_cost(self) -> float:
        return 0

    def cost(self, k: int, queries: int) -> float:
        rows = len(self.source)
        return queries * (rows * (self.source.measure_cost + 1) + 15 * k * math.log2(2 * rows / k))


class ScanOption(Option):
    def __init__(self, source: Source, isa: InstructionSet, dtype: np.dtype) -> None:
        super().__init__(source, isa)
        self.dtype = dtype
        self.precision = 1 if dtype == BYTES else 2
        self.nbytes = len(source) * (source.width * dtype.itemsize + 16)
        self.axis_cost = self.float_cost() / (isa.product.group if dtype == BYTES else 1)

    def build(self, threads: int) -> Searcher:
        return Scan(self.source, self.isa, self.dtype, threads)

    def build_cost(self) -> float:
        fixed, per_value = (400_000, 0.7) if self.dtype == BYTES else (50_000, 1.5)
        return fixed + len(self.source) * (20 + per_value * self.source.width)

    def cost(self, k: int, queries: int) -> float:
        rows = len(self.source)
        rounds = math.log2(2 * rows / k) * (1.5 if self.dtype == BYTES else 1)
        each = rows * (0.025 + self.axis_cost * self.source.width) + self.collecting(k, rounds)
        return _FILTER_CALL + 0.025 * self.nbytes + queries * each


class SketchOption(ScanOption):
    def __init__(self, source: Source, isa: InstructionSet) -> None:
        super().__init__(source, isa, BYTES)
        assert source.space
        self.precision = 0
        self.axes = sketch_axes(source.width, source.space.norm.p)
        self.nbytes += len(source) * (self.axes + 128)
        self._sketcher: Sketcher | None = None
        self._pass_ratio = 0.0  # until it is tried

    def build(self, threads: int) -> Searcher:
        return SketchScan(self.source, self.isa, self._sketcher or Sketcher(self.source, self.isa), threads)

    def build_cost(self) -> float:
        learning = 0 if self._sketcher else 4e7 + 60 * self.source.width**2
        return (
            learning
            + super().build_cost()
            + len(self.source) * self.source.width * self.axes * self.axis_cost
        )

    def cost(self, k: int, queries: int) -> float:
        rows = len(self.source)
        rounds = math.log2(2 * rows / k)
        looks = min(rows, k * rounds * self._pass_ratio / 2) * second_look_cost(self.source.width)
        each = rows * (0.015 + self.axis_cost * self.axes) + looks + self.collecting(k, rounds)
        return 3 * _FILTER_CALL + 0.025 * rows * self.axes + queries * each

    def is_sure(self, k: int) -> bool:
        return self._pass_ratio > 0

    def try_out(self, queries: np.ndarray, k: int, rival: float) -> None:
        if self.source.effective_rank > self.axes:  # most of each distance would fall outside the sketch
            self._pass_ratio = math.inf
            return
        points = self.source.place(queries, self.source.metric.facts(queries))
        with one_blas_thread():
            self._sketcher = Sketcher(self.source, self.isa)
            self._pass_ratio = self._sketcher.pass_ratio(self.source, points)


class TreeOption(Option):
    def __init__(self, source: Source, isa: InstructionSet, dtype: np.dtype) -> None:
        super().__init__(source, isa)
        self.dtype = dtype
        self.precision = 2 if dtype == SINGLE else 3
        self.nbytes = len(source) * (source.width * dtype.itemsize * 1.07 + 16)
        # A leaf serves one query at a time, so its reading costs as much as its arithmetic.
        reading = (0.007 if self.nbytes < 32 << 20 else 0.04) * dtype.itemsize
        self.visit_cost = 16 + LEAF_ROWS * source.width * (self.float_cost() * dtype.itemsize / 4 + reading)
        self._visits: dict[int, float] = {}  # of a query to nodes and leaves, by the size of k

    def build(self, threads: int) -> Searcher:
        return Tree(self.source, self.isa, self.dtype, threads)

    def build_cost(self) -> float:
        rows, width = len(self.source), self.source.width
        fixed = 150_000 if self.dtype == SINGLE else 1_000_000
        return fixed + rows * (30 + 3 * width + 3 * math.log2(1 + rows / LEAF_ROWS))

    def cost(self, k: int, queries: int) -> float:
        visits = self._visits.get(k.bit_length(), 5 + k / 8)
        return _FILTER_CALL + queries * (
            visits * self.visit_cost + self.collecting(k, 3 + self.source.width**0.5)
        )

    def serves(self, precision: int) -> bool:
        is_last_resort = self.dtype == DOUBLE and not self.searcher
        return precision == self.precision if is_last_resort else super().serves(precision)

    def is_sure(self, k: int) -> bool:
        return k.bit_length() in self._visits

    def try_out(self, queries: np.ndarray, k: int, rival: float) -> None:
        self._visits[k.bit_length()] = self._estimate_visits(queries, k, rival / self.visit_cost)

    def _estimate_visits(self, queries: np.ndarray, k: int, affordable: float) -> float:
        """Search trees of growing samples, until it is plain whether the visits will be `affordable`."""
        rows, width = len(self.source), self.source.width
        if width <= 4 or rows < 2048:
            return 3 + min(rows / LEAF_ROWS, (1 + k / 16) * 1.7 ** min(width, 50))
        if width > _MOST_TREE_RANK and self.source.effective_rank > _MOST_TREE_RANK:
            return rows / LEAF_ROWS
        facts, room = self.source.metric.facts(queries), np.empty((2, len(queries) * k), np.int64)
        order = np.arange(len(queries))
        task = Task(Queries(queries, facts, order), Results(k, room[0], room[1], order), None, math.inf)
        size, before = max(768, rows // 128, 4 * k), 0.0
        while True:
            sample = self.source.sample(size)
            visits = Tree(sample, self.isa, self.dtype, 1).search_counting(task)[2] / len(queries)
            share = min(1.0, visits * LEAF_ROWS / len(sample))
            # Visits grow as a power of the rows, which falls with the share of the tree that a query meets.
            # The constants follow normal data of 6 to 13 dimensions.
            growth = 0.65 * math.log(visits / before, _SAMPLE_GROWTH) if before else 0.5 * share**0.8
            likely, worst = (
                visits * (rows / len(sample)) ** power
                for power in (max(growth, 0.1) + 0.2 * share**8, max(0.7, share))
            )
            if not likely < affordable < worst or size * _SAMPLE_GROWTH > rows / 4:
                return likely
            size, before = size * _SAMPLE_GROWTH, visits


class Planner:
    def __init__(self, source: Source, isa: InstructionSet) -> None:
        self.source, self.isa = source, isa
        self.direct = DirectOption(source, isa)
        self.direct.searcher = self.direct.build(1)
        self.allowance = 5 * source.rows.size + 28 * len(source.rows) - source.facts.nbytes + (48 << 20)
        self._trivial_queries = _FILTER_CALL // self.direct.cost(1, 1)
        self._filters: list[Option] | None = None
        self._locks: dict[int, threading.RLock] = {}  # by process: a fork may copy one that is held

    def choose(
        self, queries: np.ndarray, places: np.ndarray, k: int, threads: int, precision: int
    ) -> tuple[Option, Searcher]:
        """Pick, and build if need be, the cheapest way with at least this precision."""
        k, count = k or min(_TYPICAL_MATCHES, len(self.source)), len(places)
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            options = [option for option in self.options() if option.serves(precision)]
            while True:
                costs = {option: option.cost(k, count) for option in options}
                best = min(options, key=lambda option: costs[option] + self._owing(option))
                if best.is_sure(k):
                    break
                rival = min(costs[option] for option in options if option.is_sure(k)) / count
                best.try_out(queries[places[scattered(count, _TRIAL_QUERIES)]], k, rival)
            for option in options:
                if not option.searcher:
                    option.rent += max(0.0, costs[best] - costs[option])
            if not best.searcher:
                self._make_room(best)
                best.searcher = best.build(threads)
            return best, best.searcher

    def is_trivial(self, queries: int) -> bool:
        """Whether measuring every row costs less than calling a filter."""
        return queries <= self._trivial_queries

    def budget(self, option: Option, k: int) -> float:
        """What a query may spend on hits and verifying before a more precise option takes it over."""
        if option is self.direct:
            return math.inf
        k, many = k or min(_TYPICAL_MATCHES, len(self.source)), 1000
        # A hopeful cost counts only between trees: where one prunes well, so does the other.
        finer = [
            other.cost(k, many) / many
            for other in self.options()
            if other.precision > option.precision and (other.is_sure(k) or type(other) is type(option))
        ]
        return min(finer) + _LEAST_BUDGET + 3 * option.collecting(k, 10)

    def options(self) -> list[Option]:
        if self._filters is None:
            self._filters = [option for option in self._applicable() if option.nbytes <= self.allowance]
        return [*self._filters, self.direct]

    def _applicable(self) -> list[Option]:
        source, isa = self.source, self.isa
        if source.space is None:
            return []
        options = [
            ScanOption(source, isa, SINGLE),
            TreeOption(source, isa, SINGLE),
            TreeOption(source, isa, DOUBLE),
        ]
        if source.space.norm.p in (1, 2) and source.width <= WIDEST_BYTES:
            options.append(ScanOption(source, isa, BYTES))
            if source.width in _SKETCHED_WIDTHS:
                options.append(SketchOption(source, isa))
        return options

    @staticmethod
    def _owing(option: Option) -> float:
        # Building is never quite free, so that of two equal options the one that is built stays.
        return 0.0 if option.searcher else max(1.0, option.build_cost() - option.rent)

    def _make_room(self, wanted: Option) -> None:
        built = sorted(
            (option for option in self.options() if option.searcher), key=lambda option: option.nbytes
        )
        while sum(option.nbytes for option in built) + wanted.nbytes > self.allowance:
            dropped = built.pop()
            dropped.searcher, dropped.rent = None, 0.0
