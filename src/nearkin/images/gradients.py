"""Vector code that finds the gradients of images, and sums them up by cell.

Each lane holds one image, so arrays have the shape (groups of images, ..., LANES).
"""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.images.distortion import STRONGEST
from nearkin.simd.emit import F32, I8, I64, Code, Value, Variable, concatenate
from nearkin.simd.routine import aligned_empty, compiled

LANES = 16
DIRECTIONS = 8

_SOFTENING = 0.25  # gradients above this share of the strongest count by their square root
_WEAKEST_PEAK = 16.0  # an image flatter than this is not stretched further: it holds little but rounding


def into_lanes(values: np.ndarray) -> np.ndarray:
    """(n, ...) to (groups, ..., LANES). Spare lanes repeat the last image."""
    if spare := -len(values) % LANES:
        values = np.concatenate([values, values[[-1] * spare]])
    groups = aligned_empty((len(values) // LANES, *values.shape[1:], LANES), values.dtype)
    groups[:] = np.moveaxis(values.reshape(-1, LANES, *values.shape[1:]), 1, -1)
    return groups


def from_lanes(groups: np.ndarray, count: int) -> np.ndarray:
    return np.moveaxis(groups, -1, 1).reshape(-1, *groups.shape[1:-1])[:count]


def find_gradients(canvases: np.ndarray, signed: bool) -> np.ndarray:
    """Sobel's gradient of the channel that changes most.

    (groups, channels, side, side, LANES) to (groups, side, side, 3, LANES): across, down and length.
    """
    groups, channels, side = canvases.shape[:3]
    gradients = aligned_empty((groups, side, side, 3, LANES), np.float32)
    compiled(_Sobel(signed))(canvases, groups, channels, side, gradients)
    return gradients


def soften(gradients: np.ndarray) -> np.ndarray:
    """Give whole numbers that fit the distortion model, as (groups, 2, side, side, LANES)."""
    groups, side = gradients.shape[:2]
    slopes = np.empty((groups, 2, side, side, LANES), np.int8)
    compiled(_Softener())(gradients, groups, side * side, slopes)
    return slopes


def sum_by_cell(values: np.ndarray, bells: np.ndarray, by_direction: bool) -> np.ndarray:
    """Sum the gradients in each direction, or else planes of shape (side, side, LANES).

    `bells` (cells, side) has the weight of each pixel. Gives (n, cells, cells, DIRECTIONS or 1, LANES).
    """
    (cells, side), parts = bells.shape, DIRECTIONS if by_direction else 1
    used = np.array([(places[0], places[-1] + 1) for places in map(np.flatnonzero, bells)], np.int64)
    sums = aligned_empty((len(values), cells, cells, parts, LANES), np.float32)
    scratch = aligned_empty((side * (cells + 1), parts, LANES), np.float32)
    compiled(_Pooler(by_direction))(values, len(values), bells, used, cells, side, scratch, sums)
    return sums


def _load(array: Value, vector: Value) -> Value:
    return array.code.load(array, F32, LANES, vector * LANES)


@dataclass(frozen=True)
class _Sobel:
    signed: bool

    def write(
        self, code: Code, canvases: Value, groups: Value, channels: Value, side: Value, out: Value
    ) -> None:
        with code.loop(groups) as group, code.loop(side) as row, code.loop(side) as column:
            rows, columns = ([(at - 1).maximum(0), at, (at + 1).minimum(side - 1)] for at in (row, column))
            best = [Variable(code.constant(0, F32, LANES)) for _ in range(3)]
            with code.loop(channels) as channel:
                top = (group * channels + channel) * side
                up, level, low = ([_load(canvases, (top + y) * side + x) for x in columns] for y in rows)
                falling, rising = low[2] - up[0], up[2] - low[0]
                across = falling + rising + (level[2] - level[0]) * 2.0
                down = falling - rising + (low[1] - up[1]) * 2.0
                squared = across * across + down * down
                stronger = squared > best[2].get()
                for held, value in zip(best, (across, down, squared), strict=True):
                    held.set(stronger.select(value, held.get()))
            across, down, length = best[0].get(), best[1].get(), best[2].get().apply("sqrt")
            if not self.signed:  # twice the angle is the same for an edge and its reverse
                doubled = across * across - down * down, across * 2.0 * down
                across, down = ((length > 0).select(part / length, 0.0) for part in doubled)
            for part, value in enumerate((across, down, length)):
                code.store(out, value, (((group * side + row) * side + column) * 3 + part) * LANES)


@dataclass(frozen=True)
class _Softener:
    def write(self, code: Code, gradients: Value, groups: Value, pixels: Value, out: Value) -> None:
        with code.loop(groups) as group:
            peak = Variable(code.constant(_WEAKEST_PEAK, F32, LANES))
            with code.loop(pixels) as pixel:
                peak.set(peak.get().maximum(_load(gradients, (group * pixels + pixel) * 3 + 2)))
            softening, longest = peak.get() * _SOFTENING, STRONGEST - 0.75  # which leaves room to round
            unit = (peak.get() + softening).apply("sqrt") * longest / peak.get()
            with code.loop(pixels) as pixel:
                *parts, length = (_load(gradients, (group * pixels + pixel) * 3 + part) for part in range(3))
                gain = unit / (length + softening).apply("sqrt")
                for part, value in enumerate(parts):
                    place = ((group * 2 + part) * pixels + pixel) * LANES
                    code.store(out, (value * gain).apply("rint").to(I8), place)


def _by_direction(across: Value, down: Value) -> Value:
    """Split a gradient between the axis and the diagonal on either side of it."""
    wide, tall, back, up = abs(across), abs(down), 0.0 - across, 0.0 - down
    axes = across - tall, back - tall, down - wide, up - wide
    diagonals = [x.minimum(y) * math.sqrt(2) for y in (down, up) for x in (across, back)]
    return concatenate([part.maximum(0.0) for part in (*axes, *diagonals)])


@dataclass(frozen=True)
class _Pooler:
    by_direction: bool

    def write(
        self,
        code: Code,
        values: Value,
        count: Value,
        bells: Value,
        used: Value,
        cells: Value,
        side: Value,
        scratch: Value,
        out: Value,
    ) -> None:
        """`scratch` holds one row of pixels, then the sums of every row for each column of cells."""
        width = LANES * (DIRECTIONS if self.by_direction else 1)

        def weighted_sum(line: Value, cell: Value) -> Value:
            first, stop = (code.load(used, I64, at=cell * 2 + end) for end in (0, 1))
            total = Variable(code.constant(0, F32, width))
            with code.loop(stop - first) as step:
                pixel = code.load(scratch, F32, width, (line * side + first + step) * width)
                total.set(total.get() + pixel * code.load(bells, F32, at=cell * side + first + step))
            return total.get()

        with code.loop(count) as number:
            with code.loop(side) as row:
                with code.loop(side) as column:
                    pixel = (number * side + row) * side + column
                    if self.by_direction:
                        parts = _by_direction(_load(values, pixel * 3), _load(values, pixel * 3 + 1))
                    else:
                        parts = _load(values, pixel)
                    code.store(scratch, parts, column * width)
                with code.loop(cells) as across:
                    code.store(
                        scratch, weighted_sum(code.constant(0), across), ((across + 1) * side + row) * width
                    )
            with code.loop(cells) as down, code.loop(cells) as across:
                code.store(
                    out, weighted_sum(across + 1, down), ((number * cells + down) * cells + across) * width
                )
