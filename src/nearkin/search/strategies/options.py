"""Each way to search, with what it costs to build and to use.

Costs are nanoseconds on one core with 512-bit vectors. Only their ratios matter.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from nearkin.runtime.threads import lazy, one_blas_thread
from nearkin.search.engine.collector import HIT_COST, Results
from nearkin.search.engine.quantizer import BYTES, DOUBLE, SHORTS, SINGLE
from nearkin.search.engine.rows import Queries, Source, round_up
from nearkin.search.engine.strategy import Direct, Searcher, Task
from nearkin.search.strategies.row_scan import Glance, can_glance
from nearkin.search.strategies.scan import WIDEST_BYTES, CodeScan
from nearkin.search.strategies.shortlist import (
    MOST_SHORTLISTED_ROWS,
    SPARE_PLACES,
    TableShortlist,
    TreeShortlist,
)
from nearkin.search.strategies.sketch import Sketcher, SketchScan, second_look_cost, sketch_axes
from nearkin.search.strategies.tree import Tree
from nearkin.simd.isa import InstructionSet
from nearkin.simd.tile import LEAF_ROWS

FILTER_CALL = 40_000  # encoding the queries of a call, however few
_SCAN_BUILDING = {BYTES: (250_000, 0.55), SHORTS: (150_000, 0.65), SINGLE: (50_000, 0.7)}  # once; a value
_COLUMN_FITTING = 80  # of a grid
_CACHED_BYTES = 8 << 20
_SAMPLE_GROWTH = 8
_LONGEST_TREE_SHORTLIST = 48  # every row that enters passes the whole list
_MOST_TREE_RANK = 32  # with more independent directions than this, no box rules anything out
_SKETCHED_WIDTHS = {1: range(128, 1601), 2: range(128, 4097)}  # by p; wider takes too much memory to learn


class Option(ABC):
    """One way to search: what it would cost, and the searcher once it is built."""

    precision: int  # a query that one option gives up goes to one of higher precision
    has_budget = True
    nbytes = build_cost = 0.0
    searcher: Searcher | None = None

    def __init__(self, source: Source, isa: InstructionSet) -> None:
        self.source, self.isa = source, isa

    @abstractmethod
    def build(self, threads: int) -> Searcher: ...

    @abstractmethod
    def cost(self, k: int, queries: int) -> float: ...

    def searcher_for(self, k: int, queries: int) -> Searcher:
        assert self.searcher
        return self.searcher

    def serves(self, precision: int, k: int) -> bool:
        return self.precision >= precision

    def is_sure(self, k: int) -> bool:
        """False while the cost is only the best that one could hope for."""
        return True

    def try_out(self, queries: np.ndarray, k: int, rival: float) -> None:  # noqa: B027
        """Make the cost sure, by a trial with a few queries. The next best option costs `rival` a query."""

    def collecting(self, k: int, rounds: float) -> float:
        """The cost of a query's hits, if its k best are replaced `rounds` times, and of verifying them."""
        return 200 + self.source.width / 4 + k * (HIT_COST * rounds + 10 + 2 * self.source.measure_cost)

    @lazy
    def float_cost(self) -> float:
        """The cost of one axis of one pair in a full float32 tile."""
        assert self.source.space
        norm = self.source.space.norm
        return 0.01 * 512 / self.isa.vector_bits * (max(1, norm.degree / 2) if norm.multiplies else 12)


class DirectOption(Option):
    precision, has_budget = 6, False
    searcher: Direct

    def __init__(self, source: Source, isa: InstructionSet) -> None:
        super().__init__(source, isa)
        self.searcher = Direct(source)

    def build(self, threads: int) -> Searcher:
        return self.searcher

    def cost(self, k: int, queries: int) -> float:
        rows = self.source.count
        reading = 0.025 * self.source.rows.nbytes * (self.source.rows.nbytes > _CACHED_BYTES)
        return reading + queries * (
            rows * (1.3 * self.source.measure_cost + 1) + 15 * k * math.log2(2 * rows / k)
        )


class ScanOption(Option):
    def __init__(self, source: Source, isa: InstructionSet, dtype: np.dtype) -> None:
        super().__init__(source, isa)
        self.dtype = dtype
        self.precision = {BYTES: 1, SHORTS: 2, SINGLE: 4}[dtype]
        self.nbytes = source.count * (source.width * dtype.itemsize + 16)
        fixed, per_value = _SCAN_BUILDING[dtype]
        self.build_cost = (
            fixed + _COLUMN_FITTING * source.width + source.count * (20 + per_value * source.width)
        )

    def build(self, threads: int) -> Searcher:
        return CodeScan(self.source, self.isa, self.dtype, threads)

    @lazy
    def axis_cost(self) -> float:
        return self.float_cost / {BYTES: self.isa.product.group, SHORTS: 1.9, SINGLE: 1}[self.dtype]

    def cost(self, k: int, queries: int) -> float:
        rows = self.source.count
        rounds = math.log2(2 * rows / k) * (1.5 if self.dtype == BYTES else 1)
        each = rows * (0.025 + self.axis_cost * self.source.width) + self.collecting(k, rounds)
        return FILTER_CALL + 0.025 * self.nbytes + queries * (each + self._wasted(k))

    def _wasted(self, k: int) -> float:
        """The cost of rows that pass only by rounding. That grows with the width, while distances bunch."""
        if self.dtype != BYTES or self.source.has_few_values:
            return 0.0
        passing = min(self.source.count, k * math.exp(0.08 * self.source.width**0.5))
        return (passing - k) * 2 * self.source.measure_cost


class GlanceOption(Option):
    precision = 3  # it cannot centre the rows

    def __init__(self, source: Source, isa: InstructionSet) -> None:
        super().__init__(source, isa)
        self.nbytes, self.build_cost = 5 * source.count, 20_000 + source.count

    def build(self, threads: int) -> Searcher:
        return Glance(self.source, self.isa)

    def cost(self, k: int, queries: int) -> float:
        rows, lanes = self.source.count, self.isa.vector_bits // 32
        pair = 0.5 + 1.5 * self.float_cost * round_up(self.source.width, lanes)
        each = rows * pair + self.collecting(k, math.log2(2 * rows / k))
        return FILTER_CALL + 0.025 * self.source.rows.nbytes + queries * each


class ShortlistOption(Option):
    precision, has_budget = 0, False  # it gives up on ties, which any other option can take

    def __init__(self, source: Source, isa: InstructionSet) -> None:
        super().__init__(source, isa)
        self.build_cost = 25_000 + _COLUMN_FITTING * source.width + source.count * (10 + 0.4 * source.width)

    def build(self, threads: int) -> Searcher:
        return TableShortlist(self.source, self.isa)

    def cost(self, k: int, queries: int) -> float:
        ranking = 0.012 * 512 / self.isa.vector_bits * (k + SPARE_PLACES + 1)
        sweep = self.source.count * (1.15 * self.float_cost * self.source.width + ranking)
        return 0.6 * FILTER_CALL + round_up(queries, 32) * sweep + queries * (self.collecting(k, 0) - 160)

    def serves(self, precision: int, k: int) -> bool:
        return k > 0 and not precision


class SketchOption(ScanOption):
    def __init__(self, source: Source, isa: InstructionSet) -> None:
        super().__init__(source, isa, BYTES)
        assert source.space
        self.precision = 0
        self.axes = sketch_axes(source.width, source.space.norm.p)
        self.nbytes += source.count * (self.axes + 128)
        self._learning_cost = 4e7 + 60 * source.width**2
        self.build_cost += self._learning_cost + source.count * source.width * self.axes * self.axis_cost
        self._sketcher: Sketcher | None = None
        self._pass_ratio = 0.0  # until it is tried

    def build(self, threads: int) -> Searcher:
        return SketchScan(self.source, self.isa, self._sketcher or Sketcher(self.source, self.isa), threads)

    def cost(self, k: int, queries: int) -> float:
        rows = self.source.count
        rounds = math.log2(2 * rows / k)
        looks = min(rows, k * rounds * self._pass_ratio / 4) * second_look_cost(self.source.width)
        each = rows * (0.015 + self.axis_cost * self.axes) + looks + self.collecting(k, rounds)
        return 3 * FILTER_CALL + 0.025 * rows * self.axes + queries * each

    def is_sure(self, k: int) -> bool:
        return self._pass_ratio > 0

    def try_out(self, queries: np.ndarray, k: int, rival: float) -> None:
        if self.source.effective_rank > self.axes:  # most of each distance would fall outside the sketch
            self._pass_ratio = math.inf
            return
        points = self.source.place(queries, self.source.metric.row_statistics(queries))
        with one_blas_thread():
            self._sketcher = Sketcher(self.source, self.isa)
            self._pass_ratio = self._sketcher.pass_ratio(self.source, points)
        self.build_cost -= self._learning_cost


class TreeOption(Option):
    def __init__(self, source: Source, isa: InstructionSet, dtype: np.dtype) -> None:
        super().__init__(source, isa)
        self.dtype = dtype
        self.precision = 4 if dtype == SINGLE else 5
        rows, width, fixed = source.count, source.width, 150_000 if dtype == SINGLE else 1_000_000
        self.nbytes = rows * (width * dtype.itemsize * 1.07 + 16)
        self.build_cost = fixed + rows * (30 + 3 * width + 3 * math.log2(1 + rows / LEAF_ROWS))
        self._needs_trial = width > 4 and rows >= 2048
        self._visits: dict[int, float] = {}  # of a query to nodes and leaves, by the size of k

    def build(self, threads: int) -> Searcher:
        return Tree(self.source, self.isa, self.dtype, threads)

    def cost(self, k: int, queries: int) -> float:
        collecting = self.collecting(k, 3 + self.source.width**0.5) / (
            4 if self._suits_shortlists(k, queries) else 1
        )
        return FILTER_CALL + queries * (self._visits_for(k) * self._visit_cost() + collecting)

    def searcher_for(self, k: int, queries: int) -> Searcher:
        assert isinstance(self.searcher, Tree)
        return TreeShortlist(self.searcher) if self._suits_shortlists(k, queries) else self.searcher

    def _suits_shortlists(self, k: int, queries: int) -> bool:
        """Whether queries lie so thick that a panel of them meets few more leaves than one does."""
        thick = queries > 256 + self.source.count * self._visits_for(k) ** 2 / 6000
        return thick and 0 < k <= _LONGEST_TREE_SHORTLIST and self.dtype == SINGLE

    def _visits_for(self, k: int) -> float:
        if self._needs_trial:
            return self._visits.get(k.bit_length(), 5 + k / 8)
        return 3 + min(self.source.count / LEAF_ROWS, (1 + k / 16) * 1.7 ** min(self.source.width, 50))

    def _visit_cost(self) -> float:
        """A leaf serves one query at a time, so its reading costs as much as its arithmetic."""
        reading = 0.007 if self.nbytes < 32 << 20 else 0.04
        return 16 + LEAF_ROWS * self.source.width * self.dtype.itemsize * (self.float_cost / 4 + reading)

    def serves(self, precision: int, k: int) -> bool:
        is_last_resort = self.dtype == DOUBLE and not self.searcher
        return precision == self.precision if is_last_resort else super().serves(precision, k)

    def is_sure(self, k: int) -> bool:
        return not self._needs_trial or k.bit_length() in self._visits

    def try_out(self, queries: np.ndarray, k: int, rival: float) -> None:
        self._visits[k.bit_length()] = self._estimate_visits(queries, k, rival / self._visit_cost())

    def _estimate_visits(self, queries: np.ndarray, k: int, affordable: float) -> float:
        """Search trees of growing samples, until it is plain whether the visits will be `affordable`."""
        rows, width = self.source.count, self.source.width
        if width <= 12 and rows <= 50_000 and self.source.effective_rank <= 4:
            return 5 + k / 2  # a trial would cost a tenth of the job, and a tree cannot lose by much
        if width > _MOST_TREE_RANK and self.source.effective_rank > _MOST_TREE_RANK:
            return rows / LEAF_ROWS
        facts, room = self.source.metric.row_statistics(queries), np.empty((2, len(queries) * k), np.int64)
        order = np.arange(len(queries))
        task = Task(Queries(queries, facts, order), Results(k, room[0], room[1], order), None, math.inf)
        size, before = max(768, rows // 128, 4 * k), 0.0
        while True:
            sample = self.source.sample(size)
            visits = Tree(sample, self.isa, self.dtype, 1).search_counting(task)[2] / len(queries)
            share = min(1.0, visits * LEAF_ROWS / sample.count)
            # Visits grow as a power of the rows, which falls with the share of the tree that a query meets.
            # The constants follow normal data of 6 to 13 dimensions.
            growth = 0.65 * math.log(visits / before, _SAMPLE_GROWTH) if before else 0.5 * share**0.8
            likely, worst = (
                visits * (rows / sample.count) ** power
                for power in (max(growth, 0.1) + 0.2 * share**8, max(0.7, share))
            )
            if not likely < affordable < worst or size * _SAMPLE_GROWTH > rows / 4:
                return likely
            size, before = size * _SAMPLE_GROWTH, visits


def filter_options(source: Source, isa: InstructionSet) -> list[Option]:
    if source.space is None:
        return []
    if source.space.packed:
        return [ScanOption(source, isa, BYTES)]
    options = [
        ScanOption(source, isa, SINGLE),
        TreeOption(source, isa, SINGLE),
        TreeOption(source, isa, DOUBLE),
    ]
    if can_glance(source):
        options.append(GlanceOption(source, isa))
    if source.count <= MOST_SHORTLISTED_ROWS and source.members is None:  # tables of copies are full of ties
        options.append(ShortlistOption(source, isa))
    if source.space.norm.p in (1, 2) and source.width <= WIDEST_BYTES:
        options.append(ScanOption(source, isa, BYTES))
        if source.space.norm.p == 2:
            options.append(ScanOption(source, isa, SHORTS))
        if source.width in _SKETCHED_WIDTHS[int(source.space.norm.p)]:
            options.append(SketchOption(source, isa))
    return options
