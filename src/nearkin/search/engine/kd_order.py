"""Builds an implicit kd-tree: an order of the points in which every node of the tree is a contiguous run.

With groups of g points, each aligned run of g, 2 g, 4 g, ... points is a *cell* of the tree. The order only
affects speed, so it may be approximate.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nearkin.runtime.jit import inlined, kernel
from nearkin.runtime.threads import run_tasks, spans
from nearkin.simd.emit import F32, I32, I64, Code, Value, Variable, element_of
from nearkin.simd.intrinsics import bits_of_float, call
from nearkin.simd.routine import compiled

_MOST_ROUNDS = 40  # of quickselect
_SAMPLED = 256  # the most points of a cell that choose its axis
_SMALLEST_SHARED_CELL, _CELL_IN_CACHE = 1 << 13, 1 << 15  # one thread finishes a cell between these sizes


def kd_order(points: np.ndarray, group: int, threads: int) -> np.ndarray:
    """Split cells along their widest axis until they hold `group` points. Returns the order, as int32."""
    # A sort key in the high half, a point's number in the low.
    entries = np.arange(len(points), dtype=np.int64)
    size = group
    while size < len(points):
        size *= 2
    own_cell = max(_SMALLEST_SHARED_CELL, min(_CELL_IN_CACHE, len(points) // threads + 1))
    choose_axis = compiled(WidestAxis(points.dtype)).address
    while size > group:
        last = group if size <= own_cell else size // 2
        cells = [entries[span] for span in spans(len(points), size)]
        run_tasks(partial(_split, points, choose_axis, size, last), cells, threads)
        size = last
    return entries.astype(np.int32)


@kernel
def _split(points: np.ndarray, choose_axis: int, size: int, last: int, entries: np.ndarray) -> None:
    """Halve cells of `size`, each along its most varied axis, until they are of size `last`."""
    while size > last:
        for start in range(0, len(entries) - size // 2, size):
            cell = entries[start : start + size]
            step = max(1, len(cell) // _SAMPLED, len(cell) // 32 if size < 1024 else 0)
            column = points[:, call(choose_axis, points, points.shape[1], cell, len(cell), step)]
            centre = column[np.uint32(cell[0])]
            for at in range(len(cell)):
                number = np.uint32(cell[at])
                bits = bits_of_float(np.float32(column[number] - centre))
                # Flipping the bits of a negative float makes floats sort as integers.
                cell[at] = (bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32 | number
            _put_lowest_first(cell, size // 2)
        size //= 2


@inlined
def _put_lowest_first(keys: np.ndarray, count: int) -> None:
    """Quickselect, with no branch on the keys. It may stop short, which costs only speed."""
    for _ in range(_MOST_ROUNDS):
        if not count:
            return
        # The median of three, at odd fractions: evenly spaced picks could all be alike in periodic data.
        first, second, third = keys[len(keys) * 9 // 37], keys[len(keys) // 2], keys[len(keys) * 31 // 41]
        pivot, below = max(min(first, second), min(max(first, second), third)), np.uint64(0)
        for at in range(len(keys)):
            key = keys[at]
            keys[at], keys[below] = keys[below], key
            below += np.uint64(key < pivot)
        split = int(np.int64(below))
        keys, count = (keys[split:], count - split) if split <= count else (keys[:split], count)


@dataclass(frozen=True)
class WidestAxis:
    """The routine that chooses the axis on which to split a cell."""

    dtype: np.dtype

    def write(self, code: Code, points: Value, width: Value, cell: Value, count: Value, step: Value) -> Value:
        """The axis on which every `step`-th point of the cell varies most."""
        element, best = element_of(self.dtype), Variable(code.constant(0, I64, 8))

        def compare_axes(axes: Value, mask: Value | None) -> None:
            def point(at: Value | int) -> Value:
                number = code.load(cell, I64, at=at) & 0xFFFFFFFF
                return code.load(points, element, 8, number * width + axes, mask)

            first, at = point(0), Variable(code.constant(0))
            sums, squares, seen = (Variable(first.like(0)) for _ in range(3))
            with code.repeat(lambda: at.get() < count):
                offsets = point(at.get()) - first
                for total, term in ((sums, offsets), (squares, offsets * offsets), (seen, 1.0)):
                    total.set(total.get() + term)
                at.set(at.get() + step)
            spreads = (squares.get() - sums.get() * (sums.get() / seen.get())).maximum(0.0).to(F32)
            # Among equal variances the lowest axis wins, so that a padding lane never does.
            keys = spreads.view(I32).to(I64) << 32 | (2**31 - (code.lane_numbers(8, I64) + axes))
            best.set(best.get().maximum(keys))

        code.over_lanes(width, 8, compare_axes)
        return 2**31 - (best.get().fold(Value.maximum) & 0xFFFFFFFF)
