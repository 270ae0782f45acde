"""The inner loop of a scan, built like the microkernel of a matrix product.

A *tile* compares a few queries with a panel of rows, and keeps every accumulator (*total*) in a register.
A *panel* is a block of rows, interleaved so that one vector load reads a word of each. A *word* is the few
columns that one instruction consumes, and a *step* handles one word. A *score* is the resulting estimate of
a distance, or of a power of it. A *hit* is a row whose score is within the query's threshold.
"""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from llvmlite import ir

from nearkin.simd.emit import F32, F64, I32, I64, Code, Value, Variable, concatenate, element_of, transpose
from nearkin.simd.isa import IntegerStep

MOST_LANES = 64
# What a tile writes for each (query, panel) that has a hit: `mask` has a bit for each.
HIT = np.dtype([("scores", "f4", MOST_LANES), ("mask", "i8"), ("panel", "i4"), ("query", "i4")])


class Arithmetic(ABC):
    """How a tile loads, accumulates and scores one type of value."""

    lanes: int  # rows in a vector
    row_word: int  # bytes of a row in one step
    query_word: int
    starts = 0  # bytes of a row's initial total, which are stored at the head of its panel

    @abstractmethod
    def start(self, code: Code, address: Value) -> Value:
        """Load the initial totals of a vector of rows."""

    @abstractmethod
    def rows(self, code: Code, address: Value) -> Value:
        """Load one word of each of `lanes` rows."""

    @abstractmethod
    def query(self, code: Code, address: Value) -> Value:
        """Load one word of a query, repeated for each row."""

    @abstractmethod
    def add(self, total: Value, rows: Value, query: Value) -> Value:
        """Accumulate one step."""

    @abstractmethod
    def highest_totals(self, thresholds: Value, offsets: Value) -> Value:
        """Convert thresholds on scores into thresholds on totals, which the inner loop can compare."""

    @abstractmethod
    def scores(self, totals: Value, offset: Value) -> Value:
        """Convert totals into float32 scores. `offset` is the term that depends on the query alone."""


@dataclass(frozen=True)
class Integers(Arithmetic):
    """Exact integer sums of absolute differences or, with `squared`, squared Euclidean distances.

    Those come from dot products, as 2 * total + offset. A row's initial total holds half of a squared
    norm, rounded down, so a score can be 1 too low.
    """

    step: IntegerStep
    vector_bits: int
    squared: bool

    def __post_init__(self) -> None:
        vars(self).update(
            lanes=self.vector_bits // self.step.total_bits,
            row_word=self.step.group * np.dtype(self.step.row_dtype).itemsize,
            query_word=self.step.group * np.dtype(self.step.query_dtype).itemsize,
            starts=4 * self.squared,
        )

    def start(self, code: Code, address: Value) -> Value:
        return code.load(address, I32, self.lanes) if self.squared else self.zeros(code)

    def zeros(self, code: Code) -> Value:
        return code.constant(0, ir.IntType(self.step.total_bits), self.lanes)

    def rows(self, code: Code, address: Value) -> Value:
        return code.load(address, element_of(np.dtype(self.step.row_dtype)), self.lanes * self.step.group)

    def query(self, code: Code, address: Value) -> Value:
        word = code.load(address, ir.IntType(8 * self.query_word))
        return word.splat(self.lanes).view(element_of(np.dtype(self.step.query_dtype)))

    def add(self, total: Value, rows: Value, query: Value) -> Value:
        return self.step.add(total, rows, query)

    def highest_totals(self, thresholds: Value, offsets: Value) -> Value:
        highest = (thresholds.to(F64) - offsets.to(F64)) * (0.5 if self.squared else 1.0)
        whole = highest.maximum(-(2.0**31)).minimum(2.0**31 - 1).to(I32)  # rounds to 0: never too low
        return whole.to(ir.IntType(self.step.total_bits))

    def scores(self, totals: Value, offset: Value) -> Value:
        totals = totals.to(I32)
        return ((totals + totals + offset).maximum(0) if self.squared else totals).to(F32)


class DifferenceSum(Protocol):
    """Adds one column's difference to a total. `combine` merges two totals."""

    @property
    def combine(self) -> Callable[[Value, Value], Value]: ...

    def __call__(self, total: Value, difference: Value) -> Value: ...


@dataclass(frozen=True)
class Floats(Arithmetic):
    """Float sums over differences. Unlike with dot products, the error is relative to the distance."""

    add_difference: DifferenceSum
    vector_bits: int
    dtype: np.dtype

    def __post_init__(self) -> None:
        size = self.dtype.itemsize
        vars(self).update(lanes=self.vector_bits // (8 * size), row_word=size, query_word=size)

    def start(self, code: Code, address: Value) -> Value:
        return code.constant(0, element_of(self.dtype), self.lanes)

    def rows(self, code: Code, address: Value) -> Value:
        return code.load(address, element_of(self.dtype), self.lanes)

    def query(self, code: Code, address: Value) -> Value:
        return code.load(address, element_of(self.dtype)).splat(self.lanes)

    def add(self, total: Value, rows: Value, query: Value) -> Value:
        return self.add_difference(total, rows - query)

    def highest_totals(self, thresholds: Value, offsets: Value) -> Value:
        return thresholds.to(element_of(self.dtype))

    def scores(self, totals: Value, offset: Value) -> Value:
        return totals.to(F32)


@dataclass(frozen=True)
class Tile:
    """The routine that scans panels of `panel_rows` rows for the hits of `queries` queries at once."""

    arithmetic: Arithmetic
    queries: int
    panel_rows: int

    @property
    def padding(self) -> int:
        """A quantized row is padded to a multiple of this many bytes."""
        return self.arithmetic.row_word

    def write(
        self,
        code: Code,
        panels: Value,
        panel_count: Value,
        steps: Value,
        words: Value,
        offsets: Value,
        thresholds: Value,
        hits: Value,
    ) -> Value:
        """Scan the panels for the queries in `words`. Returns the number of HIT records written."""
        code.allow_fused_multiply_add()
        limits, hit_count = self.load_limits(code, thresholds, offsets), Variable(code.constant(0))
        with code.loop(panel_count) as number:
            self.report_hits(
                self.totals(code, panels, number, steps, words), limits, number, offsets, hits, hit_count
            )
        return hit_count.get()

    def totals(
        self, code: Code, panels: Value, number: Value, steps: Value, words: Value
    ) -> list[list[Value]]:
        """For each query, the vectors of its totals with the rows of one panel."""
        addresses = [words + steps * (query * self.arithmetic.query_word) for query in range(self.queries)]
        panel = self.panel_address(panels, number, steps)
        return self.add_steps(
            [self.load_starts(panel)] * self.queries, panel, addresses, code.constant(0), steps
        )

    def panel_address(self, panels: Value, number: Value, steps: Value) -> Value:
        return panels + number * (steps * self.arithmetic.row_word + self.arithmetic.starts) * self.panel_rows

    def load_starts(self, address: Value) -> list[Value]:
        arithmetic = self.arithmetic
        vectors = range(0, self.panel_rows, arithmetic.lanes)
        return [arithmetic.start(address.code, address + first * arithmetic.starts) for first in vectors]

    def add_steps(
        self, totals: list[list[Value]], panel: Value, addresses: list[Value], start: Value, stop: Value
    ) -> list[list[Value]]:
        """Accumulate a range of steps, for the queries at `addresses`."""
        code, arithmetic = panel.code, self.arithmetic
        vectors = range(0, self.panel_rows, arithmetic.lanes)
        head_bytes, step_bytes = self.panel_rows * arithmetic.starts, self.panel_rows * arithmetic.row_word
        running = [[Variable(total) for total in query_totals] for query_totals in totals]
        with code.loop(stop, start=start) as step:
            column = panel + step * step_bytes + head_bytes
            rows = [arithmetic.rows(code, column + first * arithmetic.row_word) for first in vectors]
            for address, variables in zip(addresses, running, strict=True):
                query = arithmetic.query(code, address + step * arithmetic.query_word)
                for variable, row in zip(variables, rows, strict=True):
                    variable.set(arithmetic.add(variable.get(), row, query))
        return [[total.get() for total in variables] for variables in running]

    def load_limits(self, code: Code, thresholds: Value, offsets: Value) -> list[Value]:
        """Each query's highest total for a hit, in every lane."""
        highest = self.arithmetic.highest_totals(
            code.load(thresholds, F32, self.queries), code.load(offsets, I32, self.queries)
        )
        return [highest[query].splat(self.arithmetic.lanes) for query in range(self.queries)]

    def report_hits(
        self,
        totals: list[list[Value]],
        limits: list[Value],
        number: Value,
        offsets: Value,
        hits: Value,
        hit_count: Variable,
    ) -> None:
        """Write the HIT records of panel `number`."""
        code, arithmetic = hits.code, self.arithmetic
        with code.when(_any_within(totals, limits), likely=False):
            # Every query writes a record, and only one with a hit keeps it: no branch to mispredict.
            for number_in_tile, (query_totals, limit) in enumerate(zip(totals, limits, strict=True)):
                hit = hits + hit_count.get() * HIT.itemsize
                offset = code.load(offsets, I32, at=number_in_tile)
                for vector, total in enumerate(query_totals):
                    code.store(hit, arithmetic.scores(total, offset), at=vector * arithmetic.lanes)
                mask = concatenate([total <= limit for total in query_totals]).bitmask()
                code.store(hit + 4 * MOST_LANES, mask)
                code.store(hit + 4 * MOST_LANES, number | (number_in_tile << 32), at=1)
                hit_count.set(hit_count.get() + mask.differs(0).to(I64, signed=False))


def _any_within(totals: list[list[Value]], limits: list[Value]) -> Value:
    passing = [
        functools.reduce(Value.minimum, query_totals) <= limit
        for query_totals, limit in zip(totals, limits, strict=True)
    ]
    return functools.reduce(operator.or_, passing).bitmask().differs(0)


@dataclass(frozen=True)
class PrefixTile:
    """Runs a tile of squared distances, but leaves a panel once its first columns rule out every pair.

    The queries may lie anywhere in memory.
    """

    tile: Tile

    def write(
        self,
        code: Code,
        panels: Value,
        panel_count: Value,
        steps: Value,
        prefix_steps: Value,
        prefix_starts: Value,
        addresses: Value,
        offsets: Value,
        thresholds: Value,
        hits: Value,
    ) -> Value:
        """`offsets` has two lines: for all columns, and for the prefix. The rest is as in `Tile.write`."""
        tile, hit_count = self.tile, Variable(code.constant(0))
        words = [code.load(addresses, I64, at=query) for query in range(tile.queries)]
        prefix_limits = tile.load_limits(code, thresholds, offsets + 4 * tile.queries)
        with code.loop(panel_count) as number:
            panel = tile.panel_address(panels, number, steps)
            early = tile.load_starts(prefix_starts + number * (4 * tile.panel_rows))
            totals = tile.add_steps([early] * tile.queries, panel, words, code.constant(0), prefix_steps)
            with code.when(_any_within(totals, prefix_limits), likely=False):
                # Loaded again, so that no register had to hold them during the prefix.
                early = tile.load_starts(prefix_starts + number * (4 * tile.panel_rows))
                rest = list(map(operator.sub, tile.load_starts(panel), early))
                totals = [list(map(operator.add, query_totals, rest)) for query_totals in totals]
                totals = tile.add_steps(totals, panel, words, prefix_steps, steps)
                tile.report_hits(
                    totals, tile.load_limits(code, thresholds, offsets), number, offsets, hits, hit_count
                )
        return hit_count.get()


@dataclass(frozen=True)
class AllScores:
    """Runs a tile with no threshold, and writes a line of scores for each of its queries."""

    tile: Tile

    def write(
        self,
        code: Code,
        panels: Value,
        panel_count: Value,
        steps: Value,
        words: Value,
        offsets: Value,
        scores: Value,
    ) -> None:
        tile, arithmetic = self.tile, self.tile.arithmetic
        with code.loop(panel_count) as number:
            for query, totals in enumerate(tile.totals(code, panels, number, steps, words)):
                offset, first = code.load(offsets, I32, at=query), panel_count * query + number
                for vector, total in enumerate(totals):
                    at = first * tile.panel_rows + vector * arithmetic.lanes
                    code.store(scores, arithmetic.scores(total, offset), at)


@dataclass(frozen=True)
class Interleave:
    """Packs rows into panels: all of them, or those in `row_indices` if that is not 0.

    The last panel is filled up with copies of the last row, which leave its bounding box unchanged.
    """

    word_bytes: int
    panel_rows: int

    def write(
        self,
        code: Code,
        rows: Value,
        row_indices: Value,
        count: Value,
        steps: Value,
        panels: Value,
        panel_bytes: Value,
    ) -> None:
        word, panel = ir.IntType(8 * self.word_bytes), Variable(panels)
        side = min(self.panel_rows, 16, 64 // self.word_bytes)  # of a block that is transposed in registers
        squared = steps & -side
        with code.loop(count, self.panel_rows) as first:
            with code.loop(code.constant(self.panel_rows), side) as slot:
                numbers = [Variable((first + slot + lane).minimum(count - 1)) for lane in range(side)]
                with code.when(row_indices.differs(0)):
                    for number in numbers:
                        number.set(code.load(row_indices, I32, at=number.get()).to(I64))
                starts = [number.get() * steps for number in numbers]
                with code.loop(squared, side) as step:
                    square = transpose([code.load(rows, word, side, start + step) for start in starts])
                    for column, words in enumerate(square):
                        code.store(panel.get(), words, (step + column) * self.panel_rows + slot)
                with code.loop(steps - squared) as offset:
                    words = concatenate(
                        [code.load(rows, word, 1, start + squared + offset) for start in starts]
                    )
                    code.store(panel.get(), words, (squared + offset) * self.panel_rows + slot)
            panel.set(panel.get() + panel_bytes)


@dataclass(frozen=True)
class RowScore:
    """Scores one row as an integer tile would, for the few rows that pass a cheaper filter."""

    arithmetic: Integers

    def write(self, code: Code, row: Value, words: Value, width: Value, start: Value, offset: Value) -> Value:
        """Return the score as an integer. `width` must be a multiple of two vectors."""
        arithmetic = self.arithmetic
        span = arithmetic.lanes * arithmetic.row_word
        halves = [Variable(arithmetic.zeros(code)) for _ in range(2)]  # two accumulators hide latency
        with code.loop(width, 2 * span) as first:
            for number, half in enumerate(halves):
                at = first + number * span
                query = code.load(words, element_of(np.dtype(arithmetic.step.query_dtype)), span, at)
                half.set(arithmetic.add(half.get(), arithmetic.rows(code, row + at), query))
        total = (halves[0].get() + halves[1].get()).fold().to(I64) + start
        return (total + total + offset).maximum(0) if arithmetic.squared else total
