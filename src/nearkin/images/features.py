"""Describes an image twice: by a short summary for the engine, and by its gradients for the re-ranking."""

import functools
import math
from typing import NamedTuple

import numpy as np

from nearkin.images.canvas import TASK_IMAGES, redraw
from nearkin.images.distortion import SIDE, STRONGEST, blank_slopes, inside
from nearkin.runtime.jit import kernel, subroutine
from nearkin.runtime.threads import run_tasks, spans

_DIRECTIONS = 8
_USUAL_LEVEL = 48  # of a summary's bytes, which leaves room for five times as much
_SOFTENING = 0.25  # gradients above this share of the strongest count by their square root
_WEAKEST_PEAK = 16.0  # an image flatter than this is not stretched further: it holds little but rounding
_COVERED = 6 / 7  # of a straightened canvas, whose rim is mostly blank


class Settings(NamedTuple):
    """How images are compared."""

    straighten: bool = False
    side: int = SIDE  # of the canvas
    cells: int = 6  # the summary has cells x cells parts
    tone: float = 0.0  # from 0, for edges alone, to 1, for brightness and colour alone
    signed: bool = True  # whether an edge from dark to light differs from its reverse
    distortion: float = 0.0  # the distortion model's share in the final distance


class Features(NamedTuple):
    summaries: np.ndarray  # (n, cells * cells * parts) bytes
    slopes: np.ndarray  # for the distortion model; without it, empty


def describe(images: np.ndarray, settings: Settings, threads: int = 1) -> Features:
    """Take (n, height, width, channels) bytes."""
    count, cells, tone = len(images), settings.cells, settings.tone
    parts = _DIRECTIONS * (tone < 1) + images.shape[3] * (tone > 0)
    summaries = np.empty((count, cells, cells, parts), np.uint8)
    slopes = blank_slopes(count if settings.distortion else 0)
    pooling = _pooling(settings.side, cells, _COVERED if settings.straighten else 1.0)
    gains = np.array([1 - tone, tone]) / max(tone, 1 - tone)

    def work(span: slice) -> None:
        canvases = redraw(images[span], settings.side, settings.straighten)
        gradients = np.empty((3, settings.side, settings.side), np.float32)
        sums = np.empty((cells + 1, parts * cells), np.float32)
        planes = np.empty((len(canvases), 2, settings.side, settings.side), np.int8)
        _describe(canvases, settings.signed, pooling, gains, gradients, sums, summaries[span], planes)
        if settings.distortion:
            inside(slopes[span])[:] = planes

    run_tasks(work, spans(count, TASK_IMAGES), threads)
    return Features(summaries.reshape(count, cells * cells * parts), slopes)


@functools.lru_cache
def _pooling(side: int, cells: int, covered: float) -> np.ndarray:
    """How much each row of pixels counts in each row of cells: overlapping bells that sum to 1."""
    places = ((np.arange(side) + 0.5) / side - 0.5) * cells / covered
    bells = np.exp(-2 * (places[:, None] - (np.arange(cells) - (cells - 1) / 2)) ** 2)
    bells[bells < 1e-3] = 0
    return (bells / bells.sum(axis=0)).astype(np.float32)


@kernel
def _describe(
    canvases: np.ndarray,
    signed: bool,
    pooling: np.ndarray,
    gains: np.ndarray,
    gradients: np.ndarray,
    sums: np.ndarray,
    summaries: np.ndarray,
    planes: np.ndarray,
) -> None:
    side, cells, parts = canvases.shape[1], summaries.shape[1], summaries.shape[3]
    edges = _DIRECTIONS if gains[0] else 0
    for number in range(len(canvases)):
        peak = np.float32(max(_find_gradients(canvases[number], signed, gradients), _WEAKEST_PEAK))
        softening = np.float32(_SOFTENING) * peak
        unit = np.float32(STRONGEST - 0.75) * np.sqrt(peak + softening) / peak  # 0.75 is for the rounding
        for row in range(side):
            for column in range(side):
                gain = unit / np.sqrt(gradients[2, row, column] + softening)
                planes[number, 0, row, column] = np.rint(gradients[0, row, column] * gain)
                planes[number, 1, row, column] = np.rint(gradients[1, row, column] * gain)
        _pool(canvases[number], gradients, edges, parts, pooling, sums)
        total = 1e-9
        for down in range(cells):
            for place in range(edges * cells):
                total += sums[down, place]
        level = np.float32(gains[0] * _USUAL_LEVEL * math.sqrt(edges * cells * cells / total))
        for down in range(cells):
            for part in range(parts):
                for across in range(cells):
                    value = sums[down, part * cells + across]
                    value = np.sqrt(value) * level if part < edges else value * np.float32(gains[1])
                    summaries[number, down, across, part] = min(value + 0.5, 255.0)


@subroutine
def _find_gradients(canvas: np.ndarray, signed: bool, gradients: np.ndarray) -> np.float32:
    """Write Sobel's gradient of the channel that changes most: across, down and length. Returns the peak."""
    side, _, channels = canvas.shape
    two, peak = np.float32(2), np.float32(0)
    for row in range(side):
        up, low = np.uint64(max(row - 1, 0)), np.uint64(min(row + 1, side - 1))
        for column in range(side):
            left, right = np.uint64(max(column - 1, 0)), np.uint64(min(column + 1, side - 1))
            across = down = squared = np.float32(0)
            for channel in range(channels):
                falling = canvas[low, right, channel] - canvas[up, left, channel]
                rising = canvas[up, right, channel] - canvas[low, left, channel]
                x = falling + rising + two * (canvas[row, right, channel] - canvas[row, left, channel])
                y = falling - rising + two * (canvas[low, column, channel] - canvas[up, column, channel])
                if x * x + y * y > squared:
                    across, down, squared = x, y, x * x + y * y
            length = np.sqrt(squared)
            if not signed and length > 0:  # twice the angle is the same for an edge and its reverse
                across, down = (across * across - down * down) / length, two * across * down / length
            gradients[0, row, column], gradients[1, row, column] = across, down
            gradients[2, row, column] = length
            peak = max(peak, length)
    return peak


@subroutine
def _pool(
    canvas: np.ndarray, gradients: np.ndarray, edges: int, parts: int, pooling: np.ndarray, sums: np.ndarray
) -> None:
    """Sum each direction's gradients, and each channel's values, into sums[down, part * cells + across]."""
    side, cells = pooling.shape
    line = sums[cells]
    sums[:] = 0
    for row in range(side):
        line[:] = 0
        for column in range(side):
            if edges and gradients[2, row, column] > 0:
                # A gradient is split between the axis and the diagonal on either side of it.
                across, down = gradients[0, row, column], gradients[1, row, column]
                wide, tall = abs(across), abs(down)
                axis = np.uint64(cells * (0 + (across < 0) if wide > tall else 2 + (down < 0)))
                diagonal = np.uint64(cells * (4 + (across < 0) + 2 * (down < 0)))
                straight, slanted = abs(wide - tall), np.float32(math.sqrt(2)) * min(wide, tall)
                for cell in range(cells):
                    line[axis + np.uint64(cell)] += straight * pooling[column, cell]
                    line[diagonal + np.uint64(cell)] += slanted * pooling[column, cell]
            for part in range(edges, parts):
                for cell in range(cells):
                    line[part * cells + cell] += canvas[row, column, part - edges] * pooling[column, cell]
        for cell in range(cells):
            weight = pooling[row, cell]
            if weight > 0:
                for place in range(len(line)):
                    sums[cell, place] += weight * line[place]
