"""Generates the vector code that finds images' gradients and pools them by cell. A lane holds one image."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from nearkin.images.distortion import SIDE, SIZE, STRONGEST, gradient_offset
from nearkin.simd.emit import F32, F64, I8, I32, I64, Code, Value, Variable, concatenate, transpose
from nearkin.simd.networks import LANES

DIRECTIONS = 8

_SOFTENING = 0.25  # gradients above this share of the strongest count by their square root
_WEAKEST_PEAK = 16.0  # an image flatter than this is not stretched further: it holds little but rounding


def scratch_vectors(channels: int, side: int, cells: int) -> int:
    return (channels + 3) * side**2 + DIRECTIONS * (side * (cells + 1) + cells**2)


@dataclass(frozen=True)
class Describe:
    """Turns (count, channels, side, side) canvases into `summaries` and `quantized` gradients.

    A null `quantized` skips those. `pooling` (cells, side) has the weight of each pixel in each cell, and
    `used` the range of the weights above 0. `gains` has the typical level of an edge and the factor on
    colours. A part whose gain is 0 is left out. `planes` is scratch space of `scratch_vectors` vectors.
    """

    def write(
        self,
        code: Code,
        canvases: Value,
        count: Value,
        channels: Value,
        side: Value,
        signed: Value,
        cells: Value,
        pooling: Value,
        used: Value,
        gains: Value,
        planes: Value,
        summaries: Value,
        quantized: Value,
    ) -> None:
        pixels, vector = side * side, 4 * LANES
        gradients = planes + vector * channels * pixels
        sums = gradients + vector * 3 * pixels
        lines = sums + vector * DIRECTIONS * cells * cells
        edge_gain, tone_gain = (code.load(gains, F64, at=part) for part in (0, 1))
        edges = (edge_gain > 0).select(code.constant(DIRECTIONS), 0)
        parts = edges + (tone_gain > 0).select(channels, 0)

        def pool(read: Callable[[Value], Value], width: int) -> None:
            """Fill `sums` with each cell's weighted sum of `read(pixel)`: first across, then down.

            `lines` holds one row of pixels, then every row's sum for each column of cells.
            """

            def weighted_sum(line: Value | int, cell: Value) -> Value:
                first, stop = (code.load(used, I64, at=cell * 2 + end) for end in (0, 1))
                total = Variable(code.constant(0, F32, width))
                with code.loop(stop - first) as step:
                    pixel = code.load(lines, F32, width, (line * side + first + step) * width)
                    total.set(total.get() + pixel * code.load(pooling, F32, at=cell * side + first + step))
                return total.get()

            with code.loop(side) as row:
                with code.loop(side) as column:
                    code.store(lines, read(row * side + column), column * width)
                with code.loop(cells) as across:
                    code.store(lines, weighted_sum(0, across), ((across + 1) * side + row) * width)
            with code.loop(cells) as down, code.loop(cells) as across:
                code.store(sums, weighted_sum(across + 1, down), (down * cells + across) * width)

        with code.loop(count, LANES) as first:
            numbers = [(first + it).minimum(count - 1) for it in range(LANES)]  # the last fills spare lanes

            def scatter(out: Value, size: Value | int, at: Value, values: Value) -> None:
                lanes = code.spill(values.to(I32).to(I8))
                with code.loop((count - first).minimum(LANES)) as lane:
                    code.store(out, code.load(lanes, I8, at=lane), (first + lane) * size + at)

            def emit_level(cell: Value, part: Value, levels: Value) -> None:
                scatter(summaries, cells * cells * parts, cell * parts + part, (levels + 0.5).minimum(255.0))

            with code.loop(channels * pixels, LANES) as block:  # transpose, to give each image a lane
                at = block.minimum(channels * pixels - LANES)
                square = [code.load(canvases, F32, LANES, it * channels * pixels + at) for it in numbers]
                for step, values in enumerate(transpose(square)):
                    code.store(planes, values, (at + step) * LANES)
            _sobel(planes, channels, side, signed, gradients)
            with code.when(edge_gain > 0):
                pool(lambda pixel: _by_direction(gradients, pixel), DIRECTIONS * LANES)
                total = Variable(code.constant(0, F64, LANES))
                with code.loop(cells * cells * DIRECTIONS) as at:
                    total.set(total.get() + _load(sums, at).to(F64))
                entries = total.get().like((cells * cells * DIRECTIONS).to(F64))
                gain = ((entries / (total.get() + 1e-9)).apply("sqrt") * edge_gain).to(F32)
                with code.loop(cells * cells) as cell, code.loop(edges) as part:
                    emit_level(cell, part, _load(sums, cell * DIRECTIONS + part).apply("sqrt") * gain)
            with code.loop(parts - edges) as channel:
                pool(lambda pixel: _load(planes, channel * pixels + pixel), LANES)
                with code.loop(cells * cells) as cell:
                    emit_level(cell, edges + channel, _load(sums, cell) * tone_gain.to(F32))
            with code.when(quantized > 0):
                _soften(gradients, lambda at, values: scatter(quantized, SIZE, at, values))


def _load(array: Value, vector: Value) -> Value:
    return array.code.load(array, F32, LANES, vector * LANES)


def _sobel(planes: Value, channels: Value, side: Value, signed: Value, out: Value) -> None:
    """Store each pixel's Sobel gradient in the channel where it is largest: across, down and length."""
    code = planes.code
    with code.loop(side) as row, code.loop(side) as column:
        rows, columns = ([(at - 1).maximum(0), at, (at + 1).minimum(side - 1)] for at in (row, column))
        best = [Variable(code.constant(0, F32, LANES)) for _ in range(3)]
        with code.loop(channels) as channel:
            up, level, low = ([_load(planes, (channel * side + y) * side + x) for x in columns] for y in rows)
            falling, rising = low[2] - up[0], up[2] - low[0]
            across = falling + rising + (level[2] - level[0]) * 2.0
            down = falling - rising + (low[1] - up[1]) * 2.0
            squared = across * across + down * down
            stronger = squared > best[2].get()
            for held, value in zip(best, (across, down, squared), strict=True):
                held.set(stronger.select(value, held.get()))
        across, down, length = best[0].get(), best[1].get(), best[2].get().apply("sqrt")
        with code.when(signed.equals(0)):  # twice the angle is the same for an edge and its reverse
            best[0].set((length > 0).select((across * across - down * down) / length, 0.0))
            best[1].set((length > 0).select(across * 2.0 * down / length, 0.0))
        for part, value in enumerate((best[0].get(), best[1].get(), length)):
            code.store(out, value, ((row * side + column) * 3 + part) * LANES)


def _soften(gradients: Value, store: Callable[[Value, Value], None]) -> None:
    """Compress and quantize the gradients for the distortion model, and `store` each at its offset."""
    code = gradients.code
    peak = Variable(code.constant(_WEAKEST_PEAK, F32, LANES))
    with code.loop(code.constant(SIDE * SIDE)) as pixel:
        peak.set(peak.get().maximum(_load(gradients, pixel * 3 + 2)))
    softening, longest = peak.get() * _SOFTENING, STRONGEST - 0.75  # which leaves room to round
    unit = (peak.get() + softening).apply("sqrt") * longest / peak.get()
    with code.loop(code.constant(SIDE)) as row, code.loop(code.constant(SIDE)) as column:
        *parts, length = (_load(gradients, (row * SIDE + column) * 3 + part) for part in range(3))
        gain = unit / (length + softening).apply("sqrt")
        for part, value in enumerate(parts):
            store(gradient_offset(part, row, column), (value * gain).apply("rint"))


def _by_direction(gradients: Value, pixel: Value) -> Value:
    """Split a gradient into DIRECTIONS bins: it goes to the axis and the diagonal on either side."""
    across, down = _load(gradients, pixel * 3), _load(gradients, pixel * 3 + 1)
    wide, tall, back, up = abs(across), abs(down), 0.0 - across, 0.0 - down
    axes = across - tall, back - tall, down - wide, up - wide
    diagonals = [x.minimum(y) * math.sqrt(2) for y in (down, up) for x in (across, back)]
    return concatenate([part.maximum(0.0) for part in (*axes, *diagonals)])
