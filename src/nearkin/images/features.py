"""Describes an image twice: by a short summary for the engine, and by its gradients for the re-ranking."""

import functools
from typing import Any, NamedTuple

import numpy as np

from nearkin.images.canvas import TASK_IMAGES, redraw
from nearkin.images.distortion import SIDE, blank_slopes
from nearkin.images.gradients import DIRECTIONS, Describe, scratch_vectors
from nearkin.runtime.threads import run_tasks, spans
from nearkin.simd.networks import LANES
from nearkin.simd.routine import aligned_empty, compiled

_USUAL_LEVEL = 48  # of a summary's bytes, which leaves room for five times as much
_COVERED = 6 / 7  # of a straightened canvas, whose rim is mostly blank
_USUAL_DISTORTION = 2e6  # between handwritten neighbours. These two bring the distances to one scale.
_USUAL_SUMMARY_GAP = 120.0


class Settings(NamedTuple):
    """How images are compared."""

    straighten: bool = False
    side: int = SIDE  # of the canvas
    cells: int = 6  # the summary has cells x cells parts
    tone: float = 0.0  # from 0, for edges alone, to 1, for brightness and colour alone
    signed: bool = True  # whether an edge from dark to light differs from its reverse
    distortion: float = 0.0  # the distortion model's share in the final distance

    def blend(self, gaps: Any, costs: Any) -> np.ndarray:
        """The squared distance, from the summaries' mean squared gap and the distortion model's cost."""
        return (1 - self.distortion) / _USUAL_SUMMARY_GAP * gaps + self.distortion / _USUAL_DISTORTION * costs


class Features(NamedTuple):
    summaries: np.ndarray  # (n, cells * cells * parts) bytes
    slopes: np.ndarray  # for the distortion model; without it, empty


def describe(images: np.ndarray, settings: Settings, threads: int = 1) -> Features:
    """Take (n, height, width, channels) bytes."""
    (count, _, _, channels), (straighten, side, cells, tone, signed, distortion) = images.shape, settings
    if side < SIDE or (distortion and side > SIDE):  # only a damaged model has these
        raise ValueError(f"Images cannot be compared with {settings}.")
    # For each cell, the strength of edges in each direction and the mean colour.
    summaries = np.empty((count, cells**2 * (DIRECTIONS * (tone < 1) + channels * (tone > 0))), np.uint8)
    slopes = blank_slopes(count if distortion else 0)
    bells = _bells(side, cells, _COVERED if straighten else 1.0)
    gains = np.array([1 - tone, tone]) / max(tone, 1 - tone) * (_USUAL_LEVEL, 1)

    def work(span: slice) -> None:
        some = redraw(images[span], side, straighten)
        scratch = aligned_empty((scratch_vectors(channels, side, cells), LANES), np.float32)
        results = summaries[span], slopes[span] if distortion else None
        compiled(Describe())(some, len(some), channels, side, signed, cells, *bells, gains, scratch, *results)

    run_tasks(work, spans(count, TASK_IMAGES), threads)
    return Features(summaries, slopes)


@functools.lru_cache
def _bells(side: int, cells: int, covered: float) -> tuple[np.ndarray, np.ndarray]:
    """How much each row of pixels counts in each row of cells, and the range of those that count.

    The weights are overlapping bells that sum to 1.
    """
    places = ((np.arange(side) + 0.5) / side - 0.5) * cells / covered
    bells = np.exp(-2 * (places - (np.arange(cells)[:, None] - (cells - 1) / 2)) ** 2)
    bells[bells < 1e-3] = 0
    used = np.array([(places[0], places[-1] + 1) for places in map(np.flatnonzero, bells)], np.int64)
    return (bells / bells.sum(axis=1, keepdims=True)).astype(np.float32), used
