"""The register tile: a few queries against a panel of rows, with every running total in a register.

A panel holds its rows side by side: for each step along the columns, one word of every row.
"""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol

import numpy as np
from llvmlite import ir

from nearkin.runtime.interned import Interned
from nearkin.simd.emit import F32, F64, I32, I64, Code, Value, Variable, concatenate, element_of, transpose
from nearkin.simd.isa import IntegerStep
from nearkin.simd.networks import LANES

MOST_LANES = 64
# What a tile writes for each (query, panel) with a score under the query's gate.
HIT = np.dtype([("scores", "f4", MOST_LANES), ("mask", "i8"), ("panel", "i4"), ("query", "i4")])
BRANCHES = LANES  # boxes in a node of the tree
LEAF_ROWS = 2 * BRANCHES


class Arithmetic(ABC):
    """How a tile scores one kind of value. A score is weight * total + the query's offset."""

    lanes: int  # rows in a vector
    row_word: int  # bytes of a row in one step
    query_word: int
    starts = 0  # bytes a row, at the head of a panel, that its total starts from

    @abstractmethod
    def start(self, code: Code, address: Value) -> Value: ...

    @abstractmethod
    def rows(self, code: Code, address: Value) -> Value: ...

    @abstractmethod
    def query(self, code: Code, address: Value) -> Value: ...

    @abstractmethod
    def add(self, total: Value, rows: Value, query: Value) -> Value: ...

    @abstractmethod
    def highest_totals(self, gates: Value, offsets: Value) -> Value: ...

    @abstractmethod
    def scores(self, totals: Value, offset: Value) -> Value: ...


class Integers(Arithmetic, Interned):
    """Exact integer sums of gaps or, with `squared`, of their squares rounded down to the offset's parity."""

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

    def highest_totals(self, gates: Value, offsets: Value) -> Value:
        highest = (gates.to(F64) - offsets.to(F64)) * (0.5 if self.squared else 1.0)
        whole = highest.maximum(-(2.0**31)).minimum(2.0**31 - 1).to(I32)  # rounds to 0: never too low
        return whole.to(ir.IntType(self.step.total_bits))

    def scores(self, totals: Value, offset: Value) -> Value:
        totals = totals.to(I32)
        return ((totals + totals + offset).maximum(0) if self.squared else totals).to(F32)


class GapSum(Protocol):
    @property
    def combine(self) -> Callable[[Value, Value], Value]: ...

    def __call__(self, total: Value, gap: Value) -> Value: ...


class Floats(Arithmetic, Interned):
    """Rounded sums over direct differences, so that the error is relative to the distance itself."""

    add_gap: GapSum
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
        return self.add_gap(total, rows - query)

    def highest_totals(self, gates: Value, offsets: Value) -> Value:
        return gates.to(element_of(self.dtype))

    def scores(self, totals: Value, offset: Value) -> Value:
        return totals.to(F32)


class Tile(Interned):
    arithmetic: Arithmetic
    queries: int
    panel_rows: int

    @property
    def padding(self) -> int:
        """A code is a multiple of so many bytes."""
        return self.arithmetic.row_word

    def write(
        self,
        code: Code,
        panels: Value,
        panel_count: Value,
        steps: Value,
        words: Value,
        offsets: Value,
        gates: Value,
        hits: Value,
    ) -> Value:
        """Sweep the panels with `queries` rows of `words`. Returns the number of HIT records written."""
        code.allow_fused_multiply_add()
        kind = self.arithmetic
        vectors = range(0, self.panel_rows, kind.lanes)
        highest = kind.highest_totals(
            code.load(gates, F32, self.queries), code.load(offsets, I32, self.queries)
        )
        bars = [highest[query].splat(kind.lanes) for query in range(self.queries)]
        hit_count = Variable(code.constant(0))

        with code.loop(panel_count) as number:
            totals = self.totals(code, panels, number, steps, words)
            passing = [
                functools.reduce(Value.minimum, own) <= bar for own, bar in zip(totals, bars, strict=True)
            ]
            with code.when(functools.reduce(operator.or_, passing).bitmask().differs(0), likely=False):
                # Every query writes a record, and only one with a hit keeps it: no branch to mispredict.
                for number_in_tile, (own, bar) in enumerate(zip(totals, bars, strict=True)):
                    hit = hits + hit_count.get() * HIT.itemsize
                    offset = code.load(offsets, I32, at=number_in_tile)
                    for first, total in zip(vectors, own, strict=True):
                        code.store(hit, kind.scores(total, offset), at=first)
                    mask = concatenate([total <= bar for total in own]).bitmask()
                    code.store(hit + 4 * MOST_LANES, mask)
                    code.store(hit + 4 * MOST_LANES, number | (number_in_tile << 32), at=1)
                    hit_count.set(hit_count.get() + mask.differs(0).to(I64, signed=False))
        return hit_count.get()

    def totals(
        self, code: Code, panels: Value, number: Value, steps: Value, words: Value
    ) -> list[list[Value]]:
        """For each query, the vectors of its totals with the rows of one panel."""
        kind = self.arithmetic
        vectors = range(0, self.panel_rows, kind.lanes)
        head_bytes, step_bytes = self.panel_rows * kind.starts, self.panel_rows * kind.row_word
        query_words = [words + steps * (query * kind.query_word) for query in range(self.queries)]
        panel = panels + number * (steps * step_bytes + head_bytes)
        starts = [kind.start(code, panel + first * kind.starts) for first in vectors]
        running = [[Variable(start) for start in starts] for _ in query_words]
        with code.loop(steps) as step:
            column = panel + step * step_bytes + head_bytes
            rows = [kind.rows(code, column + first * kind.row_word) for first in vectors]
            for address, variables in zip(query_words, running, strict=True):
                query = kind.query(code, address + step * kind.query_word)
                for variable, row in zip(variables, rows, strict=True):
                    variable.set(kind.add(variable.get(), row, query))
        return [[total.get() for total in variables] for variables in running]


class Interleave(Interned):
    """Writes rows of words, or their `picks`, into panels. Spare slots repeat a row, so widen no box."""

    word_bytes: int
    panel_rows: int

    def write(
        self,
        code: Code,
        rows: Value,
        picks: Value,
        count: Value,
        steps: Value,
        panels: Value,
        panel_bytes: Value,
    ) -> None:
        word, panel = ir.IntType(8 * self.word_bytes), Variable(panels)
        side = min(self.panel_rows, 16, 64 // self.word_bytes)  # a square of words turns in registers
        squared = steps & -side
        with code.loop(count, self.panel_rows) as first:
            with code.loop(code.constant(self.panel_rows), side) as slot:
                numbers = [Variable((first + slot + lane).minimum(count - 1)) for lane in range(side)]
                with code.when(picks.differs(0)):
                    for number in numbers:
                        number.set(code.load(picks, I32, at=number.get()).to(I64))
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


class RowScore(Interned):
    """The tile's arithmetic along one row, for the few rows that pass a cheaper test."""

    arithmetic: Integers

    def write(self, code: Code, row: Value, words: Value, width: Value, start: Value, offset: Value) -> Value:
        """`width` is a whole number of pairs of vectors. Returns the score as an integer."""
        kind = self.arithmetic
        span = kind.lanes * kind.row_word
        halves = [Variable(kind.zeros(code)) for _ in range(2)]  # two chains hide the latency
        with code.loop(width, 2 * span) as first:
            for number, half in enumerate(halves):
                at = first + number * span
                query = code.load(words, element_of(np.dtype(kind.step.query_dtype)), span, at)
                half.set(kind.add(half.get(), kind.rows(code, row + at), query))
        total = (halves[0].get() + halves[1].get()).fold().to(I64) + start
        return (total + total + offset).maximum(0) if kind.squared else total


def box_gap(node: Value, axis: Value, values: Value, boxes: int) -> Value:
    """On one axis, from `values` to the first `boxes` boxes of a node; with 0, from each to the first box."""
    low, high = (node.code.load(node, values.element, boxes, (axis * 2 + side) * BRANCHES) for side in (0, 1))
    return values.maximum(low).minimum(high) - values


class BoxScores(Interned):
    """The least score that a row inside each of a node's boxes can have."""

    arithmetic: Floats

    def write(self, code: Code, node: Value, width: Value, query: Value, keys: Value) -> None:
        """Write keys: float32 scores whose last four bits are replaced by the number of the box."""
        code.allow_fused_multiply_add()
        element = element_of(self.arithmetic.dtype)
        total = Variable(code.constant(0, element, BRANCHES))
        with code.loop(width) as axis:
            value = code.load(query, element, at=axis).splat(BRANCHES)
            total.set(self.arithmetic.add_gap(total.get(), box_gap(node, axis, value, BRANCHES)))
        code.store(keys, total.get().to(F32).view(I32) & -BRANCHES | code.lane_numbers(BRANCHES))


class BoxFitter(Interned):
    """Fills nodes with the box around each child: a leaf, or a node of the level below."""

    dtype: np.dtype

    def write(self, code: Code, children: Value, count: Value, width: Value, nodes: Value) -> None:
        """Either kind of child has 32 values for each axis. Spare boxes repeat the last child's."""
        element = element_of(self.dtype)
        with code.loop((count + (BRANCHES - 1)) & -BRANCHES) as box, code.loop(width) as axis:
            values = code.load(
                children, element, 2 * BRANCHES, (box.minimum(count - 1) * width + axis) * 2 * BRANCHES
            )
            low = ((box & -BRANCHES) * width + axis * BRANCHES) * 2 + (box & (BRANCHES - 1))
            code.store(nodes, values.fold(Value.minimum), low)
            code.store(nodes, values.fold(Value.maximum), low + BRANCHES)
