"""Redraws images on a square canvas: either plainly resized, or centred, deskewed and of one size."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from nearkin.simd.emit import F32, F64, I8, I16, I32, I64, Code, Value, Variable, concatenate
from nearkin.simd.networks import LANES
from nearkin.simd.routine import compiled

TASK_IMAGES = 128  # their canvases fit the cache

_SPREAD = 0.2  # the ink's standard deviation along its longer axis, as a share of the canvas
_USUAL_ASPECT = 0.8  # of a character's width to its height
_SLANT_REMOVED = 0.75  # some slant belongs to the shape, as in a 7 or a slash
_STEEPEST_SLANT = 1.0
_NOISE_LEVEL = 0.1  # of the strongest ink: anything fainter is taken for the paper's noise


def redraw(images: np.ndarray, side: int, straighten: bool) -> np.ndarray:
    """Turn (n, height, width, channels) bytes into (n, channels, side, side) float32 from 0 to 255."""
    count, height, width, channels = images.shape
    canvases = np.zeros((count, channels, side, side), np.float32)
    # Pad with the paper's colour: one pixel before, and more after for the interpolation to read.
    sheets = np.empty((count, channels, height + 3, (width + 2 + LANES) & -LANES), np.uint8)
    sheets[:] = paper_colours(images).astype(np.uint8)[:, :, None, None]
    sheets[:, :, 1:-2, 1 : width + 1] = images.transpose(0, 3, 1, 2)
    compiled(_Redraw())(sheets, *sheets.shape, width, side, bool(straighten), canvases)
    return canvases


def borders(images: np.ndarray) -> np.ndarray:
    """The outermost pixels of each image, as (n, pixels, channels)."""
    return np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], axis=1)


def paper_colours(images: np.ndarray) -> np.ndarray:
    """The median of each image's border, as (n, channels)."""
    border = borders(images).astype(np.float32)  # NumPy sorts these with vector instructions
    border.sort(axis=1)
    return border[:, border.shape[1] // 2].copy()


@dataclass(frozen=True)
class _Redraw:
    """Resamples the part of each padded sheet that its pose selects, by bilinear interpolation."""

    def write(
        self,
        code: Code,
        sheets: Value,
        count: Value,
        channels: Value,
        lines: Value,
        stride: Value,
        width: Value,
        side: Value,
        straighten: Value,
        canvases: Value,
    ) -> None:
        bottom, right = (lines - 2).to(F64), (width + 1).to(F64)
        least = (1 - straighten).to(F64)  # plain resizing never reads the padding
        with code.loop(count) as number:
            sheet = sheets + number * channels * lines * stride
            pose = [Variable(it) for it in (bottom / 2, right / 2, bottom - 1, right - 1, right.like(0))]
            with code.when(straighten > 0):
                _find_pose(sheet, channels, lines, stride, pose)
            middle_y, middle_x, tall, wide, slant = (part.get() for part in pose)
            # Supersample where the image shrinks, so that thin lines are not lost.
            samples = (tall.maximum(wide) / side.to(F64) - 0.4).apply("ceil").maximum(1)
            fine, share, each = side.to(F64) * samples, samples.like(1) / (samples * samples), samples.to(I64)
            with code.loop(channels) as channel, code.loop(side) as row, code.loop(each) as step:
                down = (((row * each + step).to(F64) + 0.5) / fine - 0.5) * tall
                y = (middle_y + down).maximum(least).minimum(bottom - least)
                line = sheet + (channel * lines + y.to(I64)) * stride
                with code.loop(each) as sample, code.loop(side, LANES) as first:
                    columns = code.lane_numbers(LANES) + first.to(I32)
                    start = middle_x + slant * down + ((sample.to(F64) + 0.5) / fine - 0.5) * wide
                    x = columns.to(F64) * (wide / side.to(F64)) + start
                    x = x.maximum(least).minimum(right - least)
                    upper, lower = (_gather(it, x.to(I32)) for it in (line, line + stride))
                    level = _lerp(_lerp(upper[0], lower[0], y), _lerp(upper[1], lower[1], y), x)
                    at = ((number * channels + channel) * side + row) * side + first
                    inside = columns < side.to(I32)
                    drawn = code.load(canvases, F32, LANES, at, inside).to(F64) + level * share
                    code.store(canvases, drawn.to(F32), at, inside)


def _gather(line: Value, columns: Value) -> list[Value]:
    """The pixels in some columns, and those to their right."""
    code, spilled = line.code, line.code.spill(columns)
    pairs = [code.load(line + code.load(spilled, I32, at=it).to(I64), I16, 1) for it in range(LANES)]
    return [((concatenate(pairs).to(I32) >> shift) & 255).to(F64) for shift in (0, 8)]


def _lerp(low: Value, high: Value, position: Value) -> Value:
    """Interpolate linearly, by the fractional part of `position`."""
    return low + (high - low) * (position - position.apply("floor"))


def _find_pose(sheet: Value, channels: Value, lines: Value, stride: Value, pose: list[Variable]) -> None:
    """Set `pose` to the part that should fill the canvas: its centre (y, x), height, width and slant.

    These follow from the image moments of the ink, which is each pixel's contrast with the paper.
    """
    code = sheet.code

    @contextmanager
    def each_vector() -> Iterator[tuple[Value, Value, Value]]:
        with code.loop(channels) as channel, code.loop(lines) as row, code.loop(stride, LANES) as first:
            plane = sheet + channel * lines * stride
            pixels = code.load(plane, I8, LANES, row * stride + first).to(I32, signed=False).to(F64)
            contrast = abs(pixels - code.load(plane, I8).to(I32, signed=False).to(F64))
            yield contrast, row.to(F64), (code.lane_numbers(LANES) + first.to(I32)).to(F64)

    peaks, *sums = (Variable(code.constant(0, F64, LANES)) for _ in range(7))
    with each_vector() as (contrast, _, _):
        peaks.set(peaks.get().maximum(contrast))
    strongest = peaks.get().fold(Value.maximum)
    with each_vector() as (contrast, y, x):
        ink = (contrast - (strongest * _NOISE_LEVEL).apply("floor")).maximum(0)
        for total, factor in zip(sums, (1, y, x, y * y, x * x, x * y), strict=True):
            total.set(total.get() + ink * factor)
    y, x, yy, xx, xy = (total.get().fold() / sums[0].get().fold() for total in sums[1:])
    var_y, var_x = yy - y * y + 1 / 12, xx - x * x + 1 / 12  # a pixel is a square, with a variance of its own
    cross = xy - x * y
    slant = (cross / var_y).maximum(-_STEEPEST_SLANT).minimum(_STEEPEST_SLANT) * _SLANT_REMOVED
    tall, wide = (it.apply("sqrt") for it in (var_y, var_x - 2 * slant * cross + slant * slant * var_y))
    # The shorter axis is stretched only halfway, so that a 1 stays narrower than a 0.
    longer = tall.maximum(wide)
    tall, wide = (it.apply("sqrt") / _SPREAD for it in (tall * longer, wide * longer / _USUAL_ASPECT))
    with code.when(strongest > 0):
        for part, value in zip(pose, (y, x, tall, wide, slant), strict=True):
            part.set(value)
