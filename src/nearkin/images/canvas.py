"""Redraws images on a square canvas: as they are, or centred, upright and of one size."""

import math

import numpy as np

from nearkin.runtime.jit import kernel, subroutine
from nearkin.runtime.threads import run_tasks, spans

TASK_IMAGES = 128  # their canvases fit the cache

_SPREAD = 0.2  # the ink's standard deviation along its longer axis, as a share of the canvas
_USUAL_ASPECT = 0.8  # of a character's width to its height
_SLANT_REMOVED = 0.75  # some slant belongs to the shape, as in a 7 or a slash
_STEEPEST_SLANT = 1.0
_FAINT = 0.1  # of the strongest ink: below it lies the paper's own grain


def redraw(images: np.ndarray, side: int, straighten: bool, threads: int = 1) -> np.ndarray:
    """Turn (n, height, width, channels) bytes into (n, channels, side, side) float32 from 0 to 255."""
    count, height, width, channels = images.shape
    canvases = np.zeros((count, channels, side, side), np.float32)

    def work(span: slice) -> None:
        # Paper lies around each image: a pixel of it before, and two after for the interpolation to read.
        sheets = np.empty((span.stop - span.start, channels, height + 3, width + 3), np.uint8)
        sheets[:] = paper_colours(images[span])[:, :, None, None]
        sheets[:, :, 1:-2, 1:-2] = np.moveaxis(images[span], 3, 1)
        _redraw(sheets, straighten, np.empty(width + 3), canvases[span])

    run_tasks(work, spans(count, TASK_IMAGES), threads)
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
def _redraw(sheets: np.ndarray, straighten: bool, line: np.ndarray, canvases: np.ndarray) -> None:
    height, width, side = sheets.shape[2] - 3, sheets.shape[3] - 3, canvases.shape[2]
    least = 0.0 if straighten else 1.0  # a plain redrawing stays off the paper around the image
    for number in range(len(sheets)):
        pose = (height + 1) / 2, (width + 1) / 2, 1.0 * height, 1.0 * width, 0.0
        middle_y, middle_x, tall, wide, slant = _find_pose(sheets[number], pose) if straighten else pose
        # Where the image shrinks, several samples a pixel keep thin lines from slipping through.
        samples = max(1, math.ceil(max(tall, wide) / side - 0.4))
        fine, share = side * samples, 1 / (samples * samples)
        for channel in range(sheets.shape[1]):
            sheet, canvas = sheets[number, channel], canvases[number, channel]
            for row in range(fine):
                down = ((row + 0.5) / fine - 0.5) * tall
                y = min(max(middle_y + down, least), height + 1 - least)
                upper, lower, drawn = sheet[int(y)], sheet[int(y) + 1], canvas[row // samples]
                for column in range(len(line)):
                    line[column] = upper[column] + (y - int(y)) * (1.0 * lower[column] - upper[column])
                for sample in range(samples):
                    start = middle_x + slant * down + ((sample + 0.5) / fine - 0.5) * wide
                    for column in range(side):
                        x = min(max(start + column * (wide / side), least), width + 1 - least)
                        left, right = line[np.uint32(int(x))], line[np.uint32(int(x) + 1)]
                        drawn[column] += (left + (x - int(x)) * (right - left)) * share


Pose = tuple[float, float, float, float, float]  # the centre's row and column, height, width and slant


@subroutine
def _find_pose(sheet: np.ndarray, if_blank: Pose) -> Pose:
    """The part of an image that should fill the canvas."""
    channels, height, width = sheet.shape
    strongest = 0
    for channel in range(channels):
        paper = np.int64(sheet[channel, 0, 0])
        for row in range(height):
            for column in range(width):
                strongest = max(strongest, abs(sheet[channel, row, column] - paper))
    if strongest == 0:
        return if_blank
    faint = int(_FAINT * strongest)
    mass = sum_y = sum_x = sum_yy = sum_xx = sum_xy = 0
    for channel in range(channels):
        paper = np.int64(sheet[channel, 0, 0])
        for row in range(height):
            inked = moment = 0
            for column in range(width):
                ink = max(0, abs(sheet[channel, row, column] - paper) - faint)
                inked, moment, sum_xx = inked + ink, moment + ink * column, sum_xx + ink * column * column
            mass, sum_y, sum_yy = mass + inked, sum_y + inked * row, sum_yy + inked * row * row
            sum_x, sum_xy = sum_x + moment, sum_xy + moment * row
    y, x = sum_y / mass, sum_x / mass
    var_y = sum_yy / mass - y * y + 1 / 12  # a pixel is a square, with a variance of its own
    var_x = sum_xx / mass - x * x + 1 / 12
    cross = sum_xy / mass - x * y
    slant = _SLANT_REMOVED * min(max(cross / var_y, -_STEEPEST_SLANT), _STEEPEST_SLANT)
    tall, wide = math.sqrt(var_y), math.sqrt(var_x - 2 * slant * cross + slant * slant * var_y)
    # The shorter axis is stretched only halfway, so that a 1 stays narrower than a 0.
    longer = max(tall, wide)
    return y, x, math.sqrt(tall * longer) / _SPREAD, math.sqrt(wide * longer / _USUAL_ASPECT) / _SPREAD, slant
