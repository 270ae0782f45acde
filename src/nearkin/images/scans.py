"""Redraws a scan or photo of one character in the style of the training images."""

import math

import numpy as np
from scipy import ndimage

from nearkin.images.ink import find_ink, only_the_sheet
from nearkin.images.pixels import resized
from nearkin.images.style import Style, centre_of_mass, ink_box, stroke_width

# The sizes at which the character is looked for. On a smaller page, its lines would pass for noise.
_SMALLEST_PAGE, _LARGEST_PAGE = 28, 800
_DRAWN_EXTENT = 120  # at which its lines are thickened


def redraw_scan(scan: np.ndarray, style: Style, shape: tuple[int, ...], white: float) -> np.ndarray | None:
    """Turn (height, width, channels) values on any scale into floats from 0 to 255, of a training `shape`.

    `white` is the top of the scan's scale. It matters only for coloured ink. A blank page gives None.
    """
    longest = max(scan.shape[:2])
    zoom = min(max(longest, _SMALLEST_PAGE), _LARGEST_PAGE) / longest
    scan = only_the_sheet(resized(scan, *(max(1, round(zoom * side)) for side in scan.shape[:2])))
    coverage = find_ink(scan, style.stroke / style.extent)
    if coverage is None:
        return None
    ink = style.ink
    if style.ink_varies and scan.shape[2] >= shape[2]:
        own = np.median(scan[coverage > 0.8], axis=0)[: shape[2]] * (255 / white)
        if np.abs(own - style.paper).max() > 0.25 * np.abs(ink - style.paper).max():
            ink = own
    return style.paper + _normalised(coverage, style, shape)[..., None] * (ink - style.paper)


def _normalised(coverage: np.ndarray, style: Style, shape: tuple[int, ...]) -> np.ndarray:
    """Give the ink the training images' size, stroke width and position."""
    box = ink_box(coverage > 0.3)
    extent = np.diff(box).max()
    zoom = _DRAWN_EXTENT / extent
    coverage = _window(coverage, box.mean(axis=1), (2 * _DRAWN_EXTENT,) * 2, zoom)
    stroke, pixel = stroke_width(coverage), _DRAWN_EXTENT / style.extent
    if stroke < style.thin_stroke * pixel:
        share = min(style.stroke / style.extent, 0.3)
        growth = max(0.0, (share * _DRAWN_EXTENT - stroke) / (1 - share) / 2)
        outside = ndimage.distance_transform_edt(coverage < 0.35 * coverage.max())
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
