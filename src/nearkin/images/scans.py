"""Finds the one character in a scan or photo, and redraws it in the style of the training images."""

import math

import numpy as np
from scipy import ndimage

from nearkin.images.pixels import resized
from nearkin.images.style import Style, centre_of_mass, ink_box, stroke_width

_LONGEST_SIDE = 800  # at which the character is looked for
_DRAWN_EXTENT = 120  # at which its lines are thickened
_THUMBNAIL = 32
_INKED = 0.35  # of the strongest ink
_LEAST_SIGNAL = 7  # times the paper's grain
_SPECK = 0.02  # of the main part's ink
_AT_THE_EDGE = 0.02  # what ink counts for if it runs off the page, as a table's edge or a ruled line does


def redraw_scan(scan: np.ndarray, style: Style, shape: tuple[int, ...], white: float) -> np.ndarray:
    """Turn (height, width, channels) values on any scale into floats from 0 to 255, of a training `shape`.

    `white` is the top of the scan's scale. It matters only where the ink's colour does.
    """
    shrink = min(1.0, _LONGEST_SIDE / max(scan.shape[:2]))
    scan = resized(scan, *(max(1, round(shrink * side)) for side in scan.shape[:2]))
    coverage = _find_ink(scan, style)
    if coverage is None:
        return np.broadcast_to(style.paper, shape)
    ink = style.ink
    if style.ink_varies and scan.shape[2] >= shape[2]:
        own = np.median(scan[coverage > 0.8], axis=0)[: shape[2]] * (255 / white)
        if np.abs(own - style.paper).max() > 0.25 * np.abs(ink - style.paper).max():
            ink = own
    return style.paper + _place(coverage, style, shape)[..., None] * (ink - style.paper)


def _find_ink(scan: np.ndarray, style: Style) -> np.ndarray | None:
    """How much of each pixel the character covers, from 0 to 1. None for a blank page."""
    signal = _towards_ink(scan)
    # What is left of the page once all lines are rubbed out is its lighting, shadows included.
    window = 2 * round(max(signal.shape) * np.clip(1.6 * style.stroke / style.extent, 0.2, 1)) + 1
    smooth = ndimage.gaussian_filter(signal, max(signal.shape) / 800)
    strength = smooth - ndimage.grey_opening(smooth, window)
    # On a noisy page the lighting so found runs along the troughs, and the paper itself stands above it.
    low, middle = np.quantile(strength, [0.1, 0.3])
    grain = 1.3 * (middle - low)
    strength -= middle + 0.5 * grain
    if strength.max() <= _LEAST_SIGNAL * grain + 1e-4 * np.abs(signal).max():
        return None
    character = _main_parts(strength, max(_INKED * strength.max(), 4 * grain))
    nearby = ndimage.maximum_filter(character, 3)
    coverage = np.clip(strength / np.quantile(strength[character], 0.8), 0, 1)
    return np.where(nearby & (coverage > 0.1), coverage, 0)


def _towards_ink(scan: np.ndarray) -> np.ndarray:
    """One value a pixel, which is high for ink: the colour in which a few pixels stand out from the rest."""
    if scan.shape[2] in (2, 4):
        if np.ptp(scan[..., -1]) > 0.5 * scan[..., -1].max() and _is_drawing(scan[..., -1]):
            return scan[..., -1]
        scan = scan[..., :-1]
    thumbnail = resized(scan, _THUMBNAIL, _THUMBNAIL)
    # Repeating the border gives it more say: in a tight crop, bold ink can cover half of the inside.
    paper = ndimage.median_filter(thumbnail, (_THUMBNAIL - 7, _THUMBNAIL - 7, 1), mode="nearest")
    marks = (scan - resized(paper, *scan.shape[:2])).reshape(-1, scan.shape[2]).astype(np.float64)
    direction = np.einsum("pc,pc->p", marks, marks) @ marks
    return scan @ (direction / (np.linalg.norm(direction) or 1)).astype(np.float32)


def _is_drawing(opacity: np.ndarray) -> bool:
    """Whether the opaque part is a character, and not a sheet with one on it."""
    opaque = opacity > 0.5 * opacity.max()
    (top, bottom), (left, right) = ink_box(opaque)
    return bool(opaque[top:bottom, left:right].mean() < 0.75 or bottom - top > 3 * (right - left))


def _main_parts(strength: np.ndarray, threshold: float) -> np.ndarray:
    """Mark the heaviest patch of ink and those near it, such as the dot of an i."""
    parts, count = ndimage.label(strength > threshold, np.ones((3, 3)))
    masses = np.bincount(parts.ravel(), strength.ravel(), count + 1)[1:]
    boxes = np.array([[(span.start, span.stop) for span in box] for box in ndimage.find_objects(parts)])
    at_edge = ((boxes[:, :, 0] == 0) | (boxes[:, :, 1] == strength.shape)).any(axis=1)
    # A character that is cropped tightly touches the edge too, but it surrounds or covers the middle.
    middle = np.divide(strength.shape, 2)
    at_edge &= ~((boxes[:, :, 0] < 1.2 * middle) & (boxes[:, :, 1] > 0.8 * middle)).all(axis=1)
    main = np.argmax(masses * np.where(at_edge, _AT_THE_EDGE, 1))
    kept = np.arange(count) == main
    while True:
        starts, stops = boxes[kept, :, 0].min(axis=0), boxes[kept, :, 1].max(axis=0)
        gaps = np.maximum(boxes[:, :, 0] - stops, starts - boxes[:, :, 1]).max(axis=1)
        joining = ~kept & (masses > _SPECK * masses[main]) & (gaps < 0.4 * (stops - starts).max())
        joining &= ~at_edge | (masses < 2 * masses[main]) & (
            np.diff(boxes).max(axis=(1, 2)) < 1.5 * (stops - starts).max()
        )
        if not joining.any():
            return np.append(False, kept)[parts]
        kept |= joining


def _place(coverage: np.ndarray, style: Style, shape: tuple[int, ...]) -> np.ndarray:
    """Give the ink the training images' size, weight and place."""
    box = ink_box(coverage > 0.3)
    extent = np.diff(box).max()
    zoom = _DRAWN_EXTENT / extent
    coverage = _window(coverage, box.mean(axis=1), (2 * _DRAWN_EXTENT,) * 2, zoom)
    stroke, pixel = stroke_width(coverage), _DRAWN_EXTENT / style.extent
    if stroke < style.thin_stroke * pixel:
        share = min(style.stroke / style.extent, 0.3)
        growth = max(0.0, (share * _DRAWN_EXTENT - stroke) / (1 - share) / 2)
        outside = ndimage.distance_transform_edt(coverage < _INKED * coverage.max())
        coverage = np.clip(growth + 1 - outside, 0, 1)
    box = ink_box(coverage > 0.3 * coverage.max())
    sides = np.diff(box)[:, 0]
    zoom = min(style.extent / sides.max(), *(np.divide(shape[:2], sides)))
    centre = centre_of_mass(coverage) if style.by_mass else box.mean(axis=1)
    centre += (np.divide(shape[:2], 2) - style.centre) / zoom
    return np.clip(_window(coverage, centre, shape[:2], zoom), 0, 1)


def _window(values: np.ndarray, centre: np.ndarray, size: tuple[int, ...], zoom: float) -> np.ndarray:
    """Draw the surroundings of a point, with zeros beyond the edge."""
    half = np.divide(size, 2 * zoom)
    margin = math.ceil(max(0, *(half - centre), *(centre + half - values.shape))) + 1
    (top, left), (bottom, right) = centre + margin - half, centre + margin + half
    return resized(np.pad(values, margin)[..., None], size[0], size[1], (left, top, right, bottom))[..., 0]
