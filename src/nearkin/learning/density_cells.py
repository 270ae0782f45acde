"""Sums a kernel over the rows near each query, for the p-norms, without listing those rows.

The rows lie in kd order, in boxed leaves of one vector each. A run of leaves that fits the cache is a cell,
and all the queries of a task meet one cell before the next. A query's sum has one order, whatever the task.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.learning.density_kernels import Kernel
from nearkin.metrics.minkowski import Minkowski
from nearkin.metrics.norms import Norm
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.kd_order import kd_order
from nearkin.search.source import round_up
from nearkin.simd.emit import F64, I32, I64, Code, Value, Variable
from nearkin.simd.routine import aligned_empty, compiled

LANES = 32  # rows of a leaf, and boxes or queries tested in one step
_WIDEST_FOR_LONG_CELLS = 12
_TASK_VALUES = 1 << 28  # were nothing skipped, a tenth of a second
_LEAST_TASK_VALUES = 1 << 20  # less is not worth waking a thread
_FEWEST_TO_ORDER = 1024


class Windows(NamedTuple):
    """What each query sums."""

    radii: np.ndarray  # rows beyond may be skipped
    lifts: np.ndarray  # see Kernel.height
    own: np.ndarray  # a row to leave out, or -1


class Cells:
    def __init__(self, rows: np.ndarray, masses: np.ndarray, metric: Minkowski, threads: int) -> None:
        count, width = rows.shape
        self.norm = metric.norm
        self.scales = metric.constants if len(metric.constants) else np.ones(width)
        order = _order(rows, self.scales, threads)
        self.slots = np.append(np.empty(count, np.int64), -1)
        self.slots[order] = np.arange(count)
        self.cell_leaves = LANES * (4 if width <= _WIDEST_FOR_LONG_CELLS else 1)
        padded = np.pad(order, (0, -count % LANES), "edge")
        self.leaves = aligned_empty((len(padded) // LANES, width + 1, LANES), np.float64)
        # Spare boxes are inside out, so that nothing is near them.
        ends = np.empty((round_up(len(self.leaves), self.cell_leaves), width, 2))
        ends[len(self.leaves) :] = np.inf, -np.inf

        def pack(span: slice) -> None:
            ids, leaves = padded[span.start * LANES : span.stop * LANES], self.leaves[span]
            leaves[:, :-1] = rows.take(ids, axis=0).reshape(-1, LANES, width).transpose(0, 2, 1)
            leaves[:, -1] = masses[ids].reshape(-1, LANES)
            ends[span, :, 0], ends[span, :, 1] = leaves[:, :-1].min(axis=2), leaves[:, :-1].max(axis=2)

        run_tasks(pack, spans(len(self.leaves), 4096 // width + 1), threads)
        self.leaves[-1, -1, (count - 1) % LANES + 1 :] = 0
        self.leaf_boxes = np.ascontiguousarray(ends.reshape(-1, LANES, width, 2).transpose(0, 2, 3, 1))
        runs = ends.reshape(-1, self.cell_leaves, width, 2)
        self.cell_boxes = np.stack([runs[..., 0].min(axis=1), runs[..., 1].max(axis=1)], axis=2)

    def sums(
        self, queries: np.ndarray, kernel: Kernel, bandwidth: float, windows: Windows, threads: int
    ) -> np.ndarray:
        width, totals = len(self.scales), np.zeros(len(queries))
        # In units of a power of two near the bandwidth, gaps stay exact and their powers stay in range.
        mantissa, exponent = math.frexp(bandwidth)
        constants = np.concatenate([[mantissa], np.ldexp(self.scales, -exponent)])
        with np.errstate(over="ignore"):
            limits = np.minimum(np.ldexp(windows.radii, -exponent) ** self.norm.degree, np.finfo(float).max)
        routine = compiled(_CellSums(self.norm, kernel, self.cell_leaves))
        rows = self.leaves, self.leaf_boxes, self.cell_boxes, len(self.cell_boxes), width
        slots = self.slots[windows.own]

        def add(span: slice) -> None:
            count = span.stop - span.start
            table = np.full((width + 2, round_up(count, LANES)), -1.0)
            table[0, :count], table[1, :count], table[2:, :count] = (
                limits[span],
                windows.lifts[span],
                queries[span].T,
            )
            routine(*rows, constants, table, table.shape[1], slots[span], totals[span])

        step = min(_TASK_VALUES // self.leaves.size, -(-len(queries) // (4 * threads)), 4096)
        run_tasks(add, spans(len(queries), max(step, 8, _LEAST_TASK_VALUES // self.leaves.size)), threads)
        return totals


def _order(rows: np.ndarray, scales: np.ndarray, threads: int) -> np.ndarray:
    if len(rows) < _FEWEST_TO_ORDER:
        return np.arange(len(rows))
    sample = rows[:: len(rows) // 256].astype(np.float64)
    centre = np.median(sample, axis=0)
    factors = scales / (np.abs((sample - centre) * scales).max() or 1.0)
    codes = np.empty(rows.shape, np.float32)

    def encode(span: slice) -> None:
        with np.errstate(over="ignore"):
            codes[span] = np.clip((rows[span] - centre) * factors, -1e15, 1e15)

    run_tasks(encode, spans(len(rows), (1 << 16) // len(scales) + 1), threads)
    return kd_order(codes, LANES, threads)


@contextmanager
def _each_lane(chosen: Value) -> Iterator[Value]:
    code, left = chosen.code, Variable(chosen.bitmask())
    with code.repeat(lambda: left.get().differs(0)):
        lane = left.get().apply("cttz", code.constant(1, chosen.element))
        left.set(left.get() & (left.get() - 1))
        yield lane


@dataclass(frozen=True)
class _CellSums:
    norm: Norm
    kernel: Kernel
    cell_leaves: int

    def write(
        self,
        code: Code,
        leaves: Value,
        leaf_boxes: Value,
        cell_boxes: Value,
        cells: Value,
        width: Value,
        constants: Value,
        table: Value,
        count: Value,
        own: Value,
        out: Value,
    ) -> None:
        """`table` has rows of `count` queries: limits, lifts, then axes. `constants`: bandwidth, scales."""
        norm, zeros = self.norm, code.constant(0, F64, LANES)
        if not self.kernel.bump:  # at the edge of a bump, the last bit of a distance decides
            code.allow_fused_multiply_add()
        bandwidth = code.load(constants, F64)
        inverse = bandwidth.like(1.0) / bandwidth

        def total_of(gap: Callable[[Value], Value]) -> Value:
            total = Variable(zeros)
            with code.loop(width) as axis:
                scaled = gap(axis) * code.load(constants, F64, at=axis + 1)
                total.set(norm.combine(total.get(), norm.term(scaled)))
            return total.get()

        def point(query: Value, axis: Value, lanes: int = 0) -> Value:
            return zeros.like(code.load(table, F64, lanes, at=(axis + 2) * count + query))

        def to_boxes(boxes: Value, box: Value, box_lanes: int, query: Value) -> Value:
            """From a query to a vector of boxes, or from a vector of queries to a box."""

            def gap(axis: Value) -> Value:
                first, place = (box * width + axis) * 2, point(query, axis, LANES - box_lanes)
                low, high = (
                    zeros.like(code.load(boxes, F64, box_lanes, at=(first + side) * max(box_lanes, 1)))
                    for side in (0, 1)
                )
                return (low - place).maximum(place - high).maximum(0.0)

            return total_of(gap)

        def terms(leaf: Value, query: Value) -> Value:
            def line(axis: Value) -> Value:
                return code.load(leaves, F64, LANES, at=(leaf * (width + 1) + axis) * LANES)

            total = total_of(lambda axis: line(axis) - point(query, axis))
            distance, lift = norm.root(total), code.load(table, F64, at=count + query)
            square = total if norm.p == 2 else distance * distance
            others = code.lane_numbers(LANES).differs((code.load(own, I64, at=query) - leaf * LANES).to(I32))
            return self.kernel.height(distance, square, bandwidth, inverse, lift) * others.select(
                line(width), 0.0
            )

        with code.loop(cells) as cell, code.loop(count, LANES) as first:
            near = to_boxes(cell_boxes, cell, 0, first) <= code.load(table, F64, LANES, at=first)
            with _each_lane(near) as lane:
                query, total = first + lane, Variable(zeros)
                with code.loop(code.constant(self.cell_leaves // LANES)) as step:
                    box = cell * (self.cell_leaves // LANES) + step
                    near = to_boxes(leaf_boxes, box, LANES, query) <= code.load(table, F64, at=query)
                    with _each_lane(near) as leaf:
                        total.set(total.get() + terms(box * LANES + leaf, query))
                code.store(out, code.load(out, F64, at=query) + total.get().fold(), query)
