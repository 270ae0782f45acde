"""Describes an image twice: by a short summary for the engine, and by its gradients for the re-ranking."""

import functools
from typing import Any, NamedTuple

import numpy as np

from nearkin.images.canvas import TASK_IMAGES, redraw
from nearkin.images.distortion import SIDE, blank_slopes, inside
from nearkin.images.gradients import (
    DIRECTIONS,
    LANES,
    find_gradients,
    from_lanes,
    into_lanes,
    soften,
    sum_by_cell,
)
from nearkin.runtime.threads import run_tasks, spans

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


def describe(
    images: np.ndarray, settings: Settings, threads: int = 1, drawn: np.ndarray | None = None
) -> Features:
    """Take (n, height, width, channels) bytes and, if it is at hand, what `redraw` makes of them."""
    parts = DIRECTIONS * (settings.tone < 1) + images.shape[3] * (settings.tone > 0)
    summaries = np.empty((len(images), settings.cells**2 * parts), np.uint8)
    slopes = blank_slopes(len(images) if settings.distortion else 0)

    def work(span: slice) -> None:
        some = redraw(images[span], settings.side, settings.straighten) if drawn is None else drawn[span]
        canvases, count = into_lanes(some), len(some)
        gradients = find_gradients(canvases, settings.signed)
        summaries[span] = from_lanes(_summarise(canvases, gradients, settings), count)
        if settings.distortion:
            inside(slopes[span])[:] = from_lanes(soften(gradients), count)

    run_tasks(work, spans(len(images), TASK_IMAGES), threads)
    return Features(summaries, slopes)


def _summarise(canvases: np.ndarray, gradients: np.ndarray, settings: Settings) -> np.ndarray:
    """For each cell, the strength of edges in each direction and the mean colour: (groups, bytes, LANES)."""
    (groups, channels, side), cells, tone = canvases.shape[:3], settings.cells, settings.tone
    bells, parts = _bells(side, cells, _COVERED if settings.straighten else 1.0), []
    edge_gain, tone_gain = np.array([1 - tone, tone]) / max(tone, 1 - tone)
    if edge_gain:
        sums = sum_by_cell(gradients, bells, by_direction=True)
        totals = sums.sum(axis=(1, 2, 3), dtype=np.float64, keepdims=True) + 1e-9
        np.sqrt(sums, out=sums)
        sums *= np.float32(edge_gain * _USUAL_LEVEL * np.sqrt(DIRECTIONS * cells**2 / totals))
        parts.append(sums)
    if tone_gain:
        sums = sum_by_cell(canvases.reshape(-1, side, side, LANES), bells, by_direction=False)
        parts.append(
            np.moveaxis(sums.reshape(groups, channels, cells, cells, LANES), 1, 3) * np.float32(tone_gain)
        )
    levels = np.concatenate(parts, axis=3).reshape(groups, -1, LANES)
    return np.minimum(levels + 0.5, 255).astype(np.uint8)


@functools.lru_cache
def _bells(side: int, cells: int, covered: float) -> np.ndarray:
    """How much each row of pixels counts in each row of cells: overlapping bells that sum to 1."""
    places = ((np.arange(side) + 0.5) / side - 0.5) * cells / covered
    bells = np.exp(-2 * (places - (np.arange(cells)[:, None] - (cells - 1) / 2)) ** 2)
    bells[bells < 1e-3] = 0
    return (bells / bells.sum(axis=1, keepdims=True)).astype(np.float32)
