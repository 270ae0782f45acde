"""Computes an image's features: a short summary for the first search, and gradients for the re-ranking.

The summary is a histogram of oriented gradients (HOG) on a grid of cells, with each cell's mean colour.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from nearkin.images.canvas import TASK_IMAGES, redraw
from nearkin.images.distortion import SIDE, blank_gradients
from nearkin.images.gradients import DIRECTIONS, Describe, scratch_vectors
from nearkin.runtime.threads import run_tasks, spans
from nearkin.simd.networks import LANES
from nearkin.simd.routine import aligned_empty, compiled

_USUAL_LEVEL = 48  # the typical value of a summary's bytes, which leaves room for five times as much
_COVERED = 6 / 7  # of a straightened canvas, whose rim is mostly blank
# Typical values between handwritten neighbours, which bring the two distances to one scale.
_USUAL_DISTORTION, _USUAL_SUMMARY_ERROR = 2e6, 120.0


class Settings(NamedTuple):
    """How images are compared."""

    straighten: bool = False
    side: int = SIDE  # of the canvas
    cells: int = 6  # the summary has cells x cells parts
    tone: float = 0.0  # from 0, for edges alone, to 1, for brightness and colour alone
    signed: bool = True  # whether an edge from dark to light differs from its reverse
    distortion: float = 0.0  # the distortion model's share in the final distance

    def blend(self, summary_errors: Any, costs: Any) -> np.ndarray:
        """The squared distance, from the summaries' mean squared error and the distortion model's cost."""
        summary_part = (1 - self.distortion) / _USUAL_SUMMARY_ERROR * summary_errors
        return summary_part + self.distortion / _USUAL_DISTORTION * costs


class Features(NamedTuple):
    summaries: np.ndarray  # (n, cells * cells * parts) bytes
    gradients: np.ndarray  # for the distortion model; without it, empty


def describe(images: np.ndarray, settings: Settings, threads: int = 1) -> Features:
    """Compute the features of (n, height, width, channels) bytes."""
    (count, _, _, channels), (straighten, side, cells, tone, signed, distortion) = images.shape, settings
    if side < SIDE or (distortion and side > SIDE):  # only a damaged model has these
        raise ValueError(f"Images cannot be compared with {settings}.")
    # For each cell, the strength of edges in each direction and the mean colour.
    summaries = np.empty((count, cells**2 * (DIRECTIONS * (tone < 1) + channels * (tone > 0))), np.uint8)
    gradients = blank_gradients(count if distortion else 0)
    pooling = _pooling_weights(side, cells, _COVERED if straighten else 1.0)
    gains = np.array([1 - tone, tone]) / max(tone, 1 - tone) * (_USUAL_LEVEL, 1)

    def work(span: slice) -> None:
        some = redraw(images[span], side, straighten)
        scratch = aligned_empty((scratch_vectors(channels, side, cells), LANES), np.float32)
        results = summaries[span], gradients[span] if distortion else None
        compiled(Describe())(
            some, len(some), channels, side, signed, cells, *pooling, gains, scratch, *results
        )

    run_tasks(work, spans(count, TASK_IMAGES), threads)
    return Features(summaries, gradients)


@functools.lru_cache
def _pooling_weights(side: int, cells: int, covered: float) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each row of pixels in each row of cells, and the range of those above 0.

    The weights are overlapping Gaussians, each of which sums to 1.
    """
    positions = ((np.arange(side) + 0.5) / side - 0.5) * cells / covered
    pooling = np.exp(-2 * (positions - (np.arange(cells)[:, None] - (cells - 1) / 2)) ** 2)
    pooling[pooling < 1e-3] = 0
    used = np.array(
        [(positions[0], positions[-1] + 1) for positions in map(np.flatnonzero, pooling)], np.int64
    )
    return (pooling / pooling.sum(axis=1, keepdims=True)).astype(np.float32), used
