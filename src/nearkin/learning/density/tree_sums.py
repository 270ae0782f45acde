"""Sums a kernel over the rows near each query with a two-level k-d tree, without listing those rows.

Rows are sorted into k-d order, and cut into *leaves* of LANES rows. A run of leaves that fits the cache is a
*cell*. Both have bounding boxes, and a query skips any box beyond its radius. All queries of a task visit one
cell before the next. The order of a query's sum does not depend on the task, so neither does its rounding.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from nearkin.learning.density.kernels import Kernel, Windows
from nearkin.metrics.minkowski import Minkowski
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import BatchFormula
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search import Index, kd_order, round_up
from nearkin.simd.emit import F64, I32, I64, Code, Value, Variable
from nearkin.simd.routine import aligned_empty, compiled

LANES = 32  # rows of a leaf, and boxes or queries tested in one step
_WIDEST_FOR_LONG_CELLS = 12  # columns, with which 128 leaves fit the second-level cache
_TASK_VALUES = 1 << 28  # were nothing skipped, a tenth of a second
_LEAST_TASK_VALUES = 1 << 20  # less is not worth waking a thread
_FEWEST_TO_ORDER = 1024  # fewer rows are summed sooner than they are ordered


class TreeSums:
    """The tree of an index's rows, each of which has a share of the total weight.

    If the metric has a `batch_formula`, as haversine does, the boxes lie in its transformed space, and the
    formula measures the rows inside them.
    """

    @staticmethod
    def supports(index: Index) -> bool:
        metric: Any = index.metric
        if isinstance(metric, Minkowski):
            return metric.norm.multiplies
        return getattr(metric, "batch_formula", None) is not None and metric.space(index.rows) is not None

    def __init__(self, index: Index, shares: np.ndarray, threads: int) -> None:
        self.metric, self.shares = cast(Any, index.metric), shares
        self.formula, self.space = self.metric.batch_formula, self.metric.space(index.rows)
        rows, width = self._columns(index.rows)
        count, columns = rows.shape
        self.scales = (
            np.ones(width) if self.formula or not len(self.metric.constants) else self.metric.constants
        )
        order = _order(rows[:, :width], self.scales, threads)
        # Each row's position in k-d order. The last entry maps "no row", -1, to itself.
        self.slots = np.append(np.empty(count, np.int64), -1)
        self.slots[order] = np.arange(count)
        self.cell_leaves = LANES * (4 if width <= _WIDEST_FOR_LONG_CELLS else 1)
        padded = np.pad(order, (0, -count % LANES), "edge")
        # A leaf has a vector for each column, and a last one with the rows' shares.
        self.leaves = aligned_empty((len(padded) // LANES, columns + 1, LANES), np.float64)
        # Each leaf's lower and upper bounds. Padding has empty boxes, which no query is near.
        ends = np.empty((round_up(len(self.leaves), self.cell_leaves), width, 2))
        ends[len(self.leaves) :] = np.inf, -np.inf

        def pack(span: slice) -> None:
            ids, leaves = padded[span.start * LANES : span.stop * LANES], self.leaves[span]
            leaves[:, :-1] = rows.take(ids, axis=0).reshape(-1, LANES, columns).transpose(0, 2, 1)
            leaves[:, -1] = shares[ids].reshape(-1, LANES)
            ends[span, :, 0], ends[span, :, 1] = leaves[:, :width].min(axis=2), leaves[:, :width].max(axis=2)

        run_tasks(pack, spans(len(self.leaves), 4096 // width + 1), threads)
        self.leaves[-1, -1, (count - 1) % LANES + 1 :] = 0  # padding rows have no share
        self.leaf_boxes = np.ascontiguousarray(ends.reshape(-1, LANES, width, 2).transpose(0, 2, 3, 1))
        runs = ends.reshape(-1, self.cell_leaves, width, 2)
        self.cell_boxes = np.stack([runs[..., 0].min(axis=1), runs[..., 1].max(axis=1)], axis=2)

    def _columns(self, rows: np.ndarray) -> tuple[np.ndarray, int]:
        """Give the columns to store (the boxes' axes, then what a formula reads) and the number of axes."""
        if self.formula is None:
            return rows, rows.shape[1]
        statistics = self.metric.row_statistics(rows)
        points = self.space.transform(rows, statistics).values
        return np.hstack([points, rows, statistics]), points.shape[1]

    def sums(self, index: Index, windows: Windows, threads: int) -> np.ndarray:
        queries, width = self._columns(windows.queries)
        radii, totals = windows.radii, np.zeros(len(windows.own))
        if self.formula:
            radii = radii + 4 * self.space.rounding_error * (radii + np.abs(queries[:, :width]).sum(axis=1))
        # In units of a power of two near the bandwidth, differences stay exact and their powers in range.
        mantissa, exponent = math.frexp(windows.bandwidth)
        constants = np.concatenate(
            [[mantissa], np.ldexp(self.scales, -exponent), self.metric.constants.ravel()]
        )
        with np.errstate(over="ignore"):
            limits = np.minimum(np.ldexp(radii, -exponent) ** self.space.norm.degree, np.finfo(float).max)
        routine = compiled(_CellSums(self.space.norm, self.formula, windows.kernel, self.cell_leaves))
        rows = self.leaves, self.leaf_boxes, self.cell_boxes, len(self.cell_boxes), width, queries.shape[1]
        slots = self.slots[windows.own]

        def add(span: slice) -> None:
            count = span.stop - span.start
            table = np.full((2 + queries.shape[1], round_up(count, LANES)), -1.0)
            table[:, :count] = np.vstack([limits[span], windows.log_offsets[span], queries[span].T])
            routine(*rows, constants, table, table.shape[1], slots[span], totals[span])

        step = min(_TASK_VALUES // self.leaves.size, -(-len(queries) // (4 * threads)), 4096)
        run_tasks(add, spans(len(queries), max(step, 8, _LEAST_TASK_VALUES // self.leaves.size)), threads)
        return totals


def _order(rows: np.ndarray, scales: np.ndarray, threads: int) -> np.ndarray:
    """The rows' k-d order, found on a centred and rescaled float32 copy."""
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
    """Emit a loop over the numbers of the lanes that are true."""
    code, left = chosen.code, Variable(chosen.bitmask())
    with code.repeat(lambda: left.get().differs(0)):
        lane = left.get().apply("cttz", code.constant(1, chosen.element))
        left.set(left.get() & (left.get() - 1))
        yield lane


@dataclass(frozen=True)
class _CellSums:
    """The routine that adds each query's kernel sum to `out`."""

    norm: Norm
    formula: BatchFormula | None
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
        columns: Value,
        constants: Value,
        table: Value,
        count: Value,
        own: Value,
        out: Value,
    ) -> None:
        """`table` has rows of `count` queries: their radii (to the norm's power), log offsets, and columns.

        `constants` has the bandwidth, a scale for each axis, then the metric's own.
        """
        norm, zeros = self.norm, code.constant(0, F64, LANES)
        if not self.kernel.compact:  # at the edge of a compact kernel, the last bit of a distance decides
            code.allow_fused_multiply_add()
        bandwidth = code.load(constants, F64)
        inverse = bandwidth.like(1.0) / bandwidth

        def total_of(difference: Callable[[Value], Value]) -> Value:
            total = Variable(zeros)
            with code.loop(width) as axis:
                scaled = difference(axis) * code.load(constants, F64, at=axis + 1)
                total.set(norm.combine(total.get(), norm.term(scaled)))
            return total.get()

        def point(query: Value, axis: Value, lanes: int = 0) -> Value:
            return zeros.like(code.load(table, F64, lanes, at=(axis + 2) * count + query))

        def to_boxes(boxes: Value, box: Value, box_lanes: int, query: Value) -> Value:
            """Unrooted distances from a query to a vector of boxes, or from a vector of queries to a box."""

            def difference(axis: Value) -> Value:
                first, coordinate = (box * width + axis) * 2, point(query, axis, LANES - box_lanes)
                low, high = (
                    zeros.like(code.load(boxes, F64, box_lanes, at=(first + side) * max(box_lanes, 1)))
                    for side in (0, 1)
                )
                return (low - coordinate).maximum(coordinate - high).maximum(0.0)

            return total_of(difference)

        def terms(leaf: Value, query: Value) -> Value:
            def line(column: Value) -> Value:
                return code.load(leaves, F64, LANES, at=(leaf * (columns + 1) + column) * LANES)

            if self.formula:
                distance = self.formula(
                    lambda at: line(width + at),
                    lambda at: point(query, width + at),
                    width,
                    constants + 8 * (width + 1),
                    code.load(constants, F64, at=1),
                )
                square = distance * distance
            else:
                total = total_of(lambda axis: line(axis) - point(query, axis))
                distance = norm.root(total)
                square = total if norm.p == 2 else distance * distance
            height = self.kernel.height(
                distance, square, bandwidth, inverse, code.load(table, F64, at=count + query)
            )
            others = code.lane_numbers(LANES).differs((code.load(own, I64, at=query) - leaf * LANES).to(I32))
            return height * others.select(line(columns), 0.0)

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
