"""Learns how characters are set in the training images: on what paper, in what ink, how large and where."""

from typing import NamedTuple

import numpy as np

from nearkin.images.canvas import borders, paper_colours

_SAME_COLOUR = 32  # of 255
_STUDIED_IMAGES = 1000


class Style(NamedTuple):
    """Colours run from 0 to 255, and lengths are in pixels."""

    paper: np.ndarray
    ink: np.ndarray
    ink_varies: bool  # in hue, which may then tell the classes apart
    extent: float  # the longer side of the box around the ink
    centre: np.ndarray  # row and column
    by_mass: bool  # whether that is the centre of the ink, or of its box
    stroke: float  # the usual width of a line
    thin_stroke: float  # few are thinner


def learn_style(images: np.ndarray) -> Style | None:
    """None unless the (n, height, width, channels) bytes show shapes on one plain background."""
    if len(images) > _STUDIED_IMAGES:
        images = images[_evenly(images)]
    papers = paper_colours(images)
    paper = np.median(papers, axis=0)
    plain_borders = np.abs(borders(images) - paper).max(axis=2) < _SAME_COLOUR
    if np.mean(np.abs(papers - paper).max(axis=1) < _SAME_COLOUR) < 0.9 or plain_borders.mean() < 0.65:
        return None
    strength = np.abs(images - paper).max(axis=3)
    peaks = strength.max(axis=(1, 2), keepdims=True)
    inked = peaks[:, 0, 0] >= _SAME_COLOUR
    if not inked.any():
        return None
    images, coverage = images[inked], strength[inked] / peaks[inked]
    strongest = coverage.reshape(len(images), -1).argmax(axis=1)
    inks = images.reshape(len(images), -1, images.shape[3])[np.arange(len(images)), strongest] - paper
    hues = inks / np.linalg.norm(inks, axis=1, keepdims=True)
    boxes = np.array([ink_box(each > 0.3) for each in coverage])
    centres = [boxes.mean(axis=2), np.array([centre_of_mass(each) for each in coverage])]
    by_mass = bool(centres[1].var(axis=0).sum() < centres[0].var(axis=0).sum())
    strokes = [stroke_width(each) for each in coverage]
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


def _evenly(images: np.ndarray) -> np.ndarray:
    """A sample that does not depend on the order of the images."""
    rows = images.reshape(len(images), -1)
    order = np.argsort(np.ascontiguousarray(rows).view(f"V{rows.shape[1]}").ravel())
    return order[np.linspace(0, len(order) - 1, _STUDIED_IMAGES).astype(np.intp)]


def ink_box(inked: np.ndarray) -> np.ndarray:
    """[[top, bottom], [left, right]], as edges of pixels."""
    used = [np.flatnonzero(inked.any(axis=axis)) for axis in (1, 0)]
    return np.array([[places[0], places[-1] + 1] for places in used])


def centre_of_mass(coverage: np.ndarray) -> np.ndarray:
    profiles = [coverage.sum(axis=axis) for axis in (1, 0)]
    return np.array([profile @ (np.arange(len(profile)) + 0.5) / profile.sum() for profile in profiles])


def stroke_width(coverage: np.ndarray) -> float:
    """Twice the ink's area over the length of its outline."""
    padded = np.zeros(np.add(coverage.shape, 2))
    padded[1:-1, 1:-1] = coverage
    outline = np.hypot(np.diff(padded, axis=0)[:, :-1], np.diff(padded, axis=1)[:-1]).sum()
    return float(2 * coverage.sum() / outline)
