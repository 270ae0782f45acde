"""Learns how characters are set in the training images: on what paper, in what ink, how large and where."""

import functools
from typing import NamedTuple

import numpy as np

from nearkin.images.canvas import borders, paper_colours
from nearkin.runtime.arrays import evenly_spaced
from nearkin.search import find_duplicates

_SAME_COLOUR = 32  # colours that differ by less than this, of 255, count as the same
_STUDIED_IMAGES = 80


class Style(NamedTuple):
    """Colours run from 0 to 255, and lengths are in pixels."""

    paper: np.ndarray
    ink: np.ndarray
    ink_varies: bool  # in hue, which may then tell the classes apart
    extent: float  # the longer side of the box around the ink
    centre: np.ndarray  # row and column
    by_mass: bool  # whether that is the centre of the ink, or of its box
    stroke: float  # the usual width of a line
    thin_stroke: float  # a tenth of the images have thinner lines


def learn_style(images: np.ndarray) -> Style | None:
    """None unless the (n, height, width, channels) bytes show shapes on one plain background."""
    papers, firsts = paper_colours(images), find_duplicates(images, ordered=True)[0]
    paper = np.median(papers, axis=0)
    images = images[firsts[evenly_spaced(len(firsts), _STUDIED_IMAGES)]]  # whatever order they came in
    if (
        np.mean(_contrast(papers, paper) < _SAME_COLOUR) < 0.9
        or np.mean(_contrast(borders(images), paper) < _SAME_COLOUR) < 0.65
    ):
        return None
    strength = _contrast(images, paper)
    peaks = strength.max(axis=(1, 2), keepdims=True)
    inked = peaks[:, 0, 0] >= _SAME_COLOUR
    if not inked.any():
        return None
    coverage = strength[inked] / peaks[inked]
    strongest = coverage.reshape(len(coverage), -1).argmax(axis=1)
    inks = images.reshape(len(images), -1, images.shape[3])[inked, strongest] - paper
    hues = inks / np.linalg.norm(inks, axis=1, keepdims=True)
    boxes, strokes = ink_box(coverage > 0.3), stroke_width(coverage)
    centres = [boxes.mean(axis=2), centre_of_mass(coverage)]
    by_mass = bool(centres[1].var(axis=0).sum() < centres[0].var(axis=0).sum())
    return Style(
        paper=paper,
        ink=paper + inks[np.argmin(np.abs(inks - np.median(inks, axis=0)).sum(axis=1))],
        ink_varies=bool(np.linalg.norm(hues.mean(axis=0)) < 0.95),
        extent=float(np.median(np.diff(boxes).max(axis=1))),
        centre=np.median(centres[by_mass], axis=0),
        by_mass=by_mass,
        stroke=float(np.median(strokes)),
        thin_stroke=float(np.quantile(strokes, 0.1)),
    )


def _contrast(colours: np.ndarray, paper: np.ndarray) -> np.ndarray:
    """How far the channel that differs most is from the paper."""
    return functools.reduce(np.maximum, (np.abs(colours[..., at] - level) for at, level in enumerate(paper)))


def ink_box(inked: np.ndarray) -> np.ndarray:
    """The bounding box [[top, bottom], [left, right]], as edges of pixels, of one mask or a stack."""
    used = [np.asarray(inked.any(axis=axis)) for axis in (-1, -2)]
    ends = [np.stack([it.argmax(axis=-1), it.shape[-1] - it[..., ::-1].argmax(axis=-1)], -1) for it in used]
    return np.stack(ends, -2)


def centre_of_mass(coverage: np.ndarray) -> np.ndarray:
    profiles = [coverage.sum(axis=axis) for axis in (-1, -2)]
    return np.stack([np.vecdot(it, np.arange(it.shape[-1]) + 0.5) / it.sum(axis=-1) for it in profiles], -1)


def stroke_width(coverage: np.ndarray) -> np.ndarray:
    """Twice the ink's area over the length of its outline."""
    padded = np.pad(coverage, [(0, 0)] * (coverage.ndim - 2) + [(1, 1)] * 2)
    down, across = (part - padded[..., :-1, :-1] for part in (padded[..., 1:, :-1], padded[..., :-1, 1:]))
    return 2 * coverage.sum(axis=(-2, -1)) / np.sqrt(down * down + across * across).sum(axis=(-2, -1))
