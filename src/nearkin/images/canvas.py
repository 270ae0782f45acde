"""Redraws images on a square canvas: as they are, or centred, upright and of one size."""

import math

import numpy as np

from nearkin.runtime.jit import inlined, kernel, subroutine
from nearkin.runtime.threads import run_tasks, spans

TASK_IMAGES = 256

_SPREAD = 0.2  # the ink's standard deviation along its longer axis, as a share of the canvas
_USUAL_ASPECT = 0.8
_SLANT_REMOVED = 0.75  # some slant belongs to the shape, as in a 7 or a slash
_STEEPEST_SLANT = 1.0
_FAINT = 0.1  # of the strongest ink: below it lies the paper's own grain


def redraw(images: np.ndarray, side: int, straighten: bool, threads: int = 1) -> np.ndarray:
    """Turn (n, height, width, channels) bytes into (n, side, side, channels) float32 from 0 to 255."""
    canvases = np.empty((len(images), side, side, images.shape[3]), np.float32)

    def work(span: slice) -> None:
        some = np.require(images[span], requirements=["C", "W"])
        _redraw(some, paper_colours(some), straighten, canvases[span])

    run_tasks(work, spans(len(images), TASK_IMAGES), threads)
    return canvases


def borders(images: np.ndarray) -> np.ndarray:
    """The outermost pixels of each image, as (n, pixels, channels)."""
    return np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], axis=1)


def paper_colours(images: np.ndarray) -> np.ndarray:
    """The median of each image's border, as (n, channels)."""
    border = borders(images).astype(np.float32)  # NumPy sorts these with vector instructions
    border.sort(axis=1)
    return border[:, border.shape[1] // 2].copy()


@kernel
def _redraw(images: np.ndarray, papers: np.ndarray, straighten: bool, canvases: np.ndarray) -> None:
    _, height, width, channels = images.shape
    side = canvases.shape[1]
    for number in range(len(images)):
        image, paper, canvas = images[number], papers[number], canvases[number]
        middle_y, middle_x, tall, wide, slant = (
            (height - 1) / 2,
            (width - 1) / 2,
            1.0 * height,
            1.0 * width,
            0.0,
        )
        if straighten:
            middle_y, middle_x, tall, wide, slant = _pose(image, paper)
        # Where the image shrinks, several samples a pixel keep thin lines from slipping through.
        samples = max(1, math.ceil(max(tall, wide) / side - 0.4))
        fine = side * samples
        canvas[:] = 0
        for sample in range(samples * samples):
            for row in range(side):
                down = ((row * samples + sample // samples + 0.5) / fine - 0.5) * tall
                start = middle_x + slant * down + ((sample % samples + 0.5) / fine - 0.5) * wide
                y = middle_y + down if straighten else min(max(middle_y + down, 0.0), height - 1.0)
                for channel in range(channels):
                    for column in range(side):
                        x = start + column * (wide / side)
                        x = x if straighten else min(max(x, 0.0), width - 1.0)
                        value = _between(image, y, x, channel, paper[channel])
                        canvas[row, column, channel] += value * (1 / (samples * samples))


@inlined
def _between(image: np.ndarray, y: float, x: float, channel: int, paper: float) -> float:
    top, left = math.floor(y), math.floor(x)
    upper, lower = _pixel(image, top, left, channel, paper), _pixel(image, top + 1, left, channel, paper)
    upper += (x - left) * (_pixel(image, top, left + 1, channel, paper) - upper)
    lower += (x - left) * (_pixel(image, top + 1, left + 1, channel, paper) - lower)
    return upper + (y - top) * (lower - upper)


@inlined
def _pixel(image: np.ndarray, row: int, column: int, channel: int, paper: float) -> float:
    y, x = np.uint64(row), np.uint64(column)  # a negative place becomes a huge one
    inside = y < np.uint64(image.shape[0]) and x < np.uint64(image.shape[1])
    return np.float64(image[y, x, np.uint64(channel)]) if inside else np.float64(paper)


@subroutine
def _pose(image: np.ndarray, paper: np.ndarray) -> tuple[float, float, float, float, float]:
    """The centre, height, width and slant of the part of an image that should fill the canvas."""
    height, width, channels = image.shape
    strongest = 0
    for channel in range(channels):
        blank = int(paper[channel])
        for row in range(height):
            for column in range(width):
                strongest = max(strongest, abs(int(np.int64(image[row, column, channel])) - blank))
    if strongest == 0:
        return (height - 1) / 2, (width - 1) / 2, 1.0 * height, 1.0 * width, 0.0
    faint = int(_FAINT * strongest)
    mass = sum_y = sum_x = sum_yy = sum_xx = sum_xy = 0
    for channel in range(channels):
        blank = int(paper[channel])
        for row in range(height):
            for column in range(width):
                ink = max(0, abs(int(np.int64(image[row, column, channel])) - blank) - faint)
                mass += ink
                sum_y += ink * row
                sum_x += ink * column
                sum_yy += ink * row * row
                sum_xx += ink * column * column
                sum_xy += ink * row * column
    y, x = sum_y / mass, sum_x / mass
    # A pixel is a square, with a variance of its own.
    var_y, var_x, cross = (
        sum_yy / mass - y * y + 1 / 12,
        sum_xx / mass - x * x + 1 / 12,
        sum_xy / mass - x * y,
    )
    slant = _SLANT_REMOVED * min(max(cross / var_y, -_STEEPEST_SLANT), _STEEPEST_SLANT)
    tall, wide = math.sqrt(var_y), math.sqrt(var_x - 2 * slant * cross + slant * slant * var_y)
    # The shorter axis is stretched only halfway, so that a 1 stays narrower than a 0.
    longer = max(tall, wide)
    return y, x, math.sqrt(tall * longer) / _SPREAD, math.sqrt(wide * longer / _USUAL_ASPECT) / _SPREAD, slant
