"""Separates the ink of one character from the page around it, by thresholding and morphology."""

import numpy as np
from scipy import ndimage

from nearkin.images.canvas import borders
from nearkin.images.pixels import resized
from nearkin.images.style import ink_box

_THUMBNAIL = 24  # pixels a side, at which the paper's colour is estimated
_INKED = 0.35  # a pixel with this share of the strongest ink is part of a stroke
# A page is blank unless its ink exceeds this multiple of the noise, plus this share of its own values.
_LEAST_SIGNAL, _LEAST_CONTRAST = 7, 0.02
_TROUGHS = 4  # noise reaches this many standard deviations below the paper
_TIGHT_CROP = 0.3  # ink that covers this share of a page has been cropped tightly
_SPECK = 0.02  # a patch with less than this share of the main patch's ink is dirt
_AT_THE_EDGE = 0.02  # a factor on a patch's ink for each edge that it touches, as shadows and ruled lines do
_RECTANGULAR = 0.86  # a sheet fills this share of the smallest rectangle around it. An oval fills 0.79.


def only_the_sheet(scan: np.ndarray) -> np.ndarray:
    """If a light sheet with a mark on it lies on a darker desk, crop to it and paint over the desk."""
    if scan.shape[2] in (2, 4) and np.ptp(scan[..., -1]):
        return scan
    grey = _smoothed(scan[..., :3].mean(axis=2))
    sheet, marked = _light_patch(grey, (grey.min() + grey.max()) / 2)
    if not (0.03 < sheet.mean() < 0.99 and marked < 0.25):
        return scan
    pencil = np.median(grey[sheet]) - 0.15 * np.ptp(grey)  # may be lighter than the desk
    if max(marked, _light_patch(grey, pencil)[1]) < 0.0005:
        return scan
    # The sheet must be a rectangle, and not a thin one. Its widths are measured every 2 degrees.
    outline = np.argwhere(sheet & ~ndimage.binary_erosion(sheet))
    angles = np.linspace(0, np.pi, 90, endpoint=False)
    widths = np.ptp(outline @ np.array([np.cos(angles), np.sin(angles)]), axis=0) + 1
    if sheet.sum() < _RECTANGULAR * (widths[:45] * widths[45:]).min() or widths.min() < 0.3 * widths.max():
        return scan
    inner = ndimage.minimum_filter(sheet, 3 + int(widths.min() / 30))
    (top, bottom), (left, right) = ink_box(inner)
    nearest = ndimage.distance_transform_edt(
        ~inner[top:bottom, left:right], return_distances=False, return_indices=True
    )
    return scan[top:bottom, left:right][tuple(nearest)]


def find_ink(scan: np.ndarray, boldness: float) -> np.ndarray | None:
    """How much of each pixel the character covers, from 0 to 1. None for a blank page.

    `boldness` is a line's usual width as a share of the character's size.
    """
    signal, tightly_cropped = _ink_signal(scan)
    smooth = _smoothed(signal)
    if tightly_cropped:
        strength, noise = smooth - np.quantile(smooth, 0.05), 0.0
    else:
        # A top-hat transform: the opening erases all lines, and leaves the lighting and shadows.
        window = 2 * round(max(signal.shape) * min(max(1.6 * boldness, 0.2), 1)) + 1
        smooth = _detrended(smooth)
        strength = smooth - ndimage.grey_opening(smooth, window)
        # On a noisy page the opening follows the lowest values, so the paper lies above it.
        noise = _noise(smooth)
        strength -= min(np.median(strength), _TROUGHS * noise)
    if strength.max() <= _LEAST_SIGNAL * noise + _LEAST_CONTRAST * np.abs(signal).max():
        return None
    character = _main_parts(strength, max(_INKED * strength.max(), 4 * noise))
    coverage = np.clip(strength / np.quantile(strength[character], 0.8), 0, 1)
    return np.where(ndimage.maximum_filter(character, 3) & (coverage > 0.1), coverage, 0)


def _smoothed(values: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(values, max(values.shape) / 800)


def _noise(values: np.ndarray) -> float:
    """The noise's standard deviation, from the smaller differences between pixels a little apart."""
    lag = 1 + max(values.shape) // 150
    steps = np.abs(values[lag:] - values[:-lag])
    return 2.2 * float(np.quantile(steps, 0.25)) if steps.size else 0.0


def _detrended(values: np.ndarray) -> np.ndarray:
    """Subtract a linear gradient of the lighting, which would leave a ridge along the brighter edge."""
    for _ in range(2):
        if lag := len(values) // 8:
            profile = np.median(values[:, ::4], axis=1)
            slope = np.median(profile[lag:] - profile[:-lag]) / lag
            values = values - slope * np.arange(len(values), dtype=np.float32)[:, None]
        values = values.T
    return values


def _light_patch(grey: np.ndarray, threshold: float) -> tuple[np.ndarray, float]:
    """The largest light patch with its holes filled, and their share of it."""
    parts = ndimage.label(grey > threshold)[0]
    light = parts == 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax()
    filled = (ndimage.label(np.pad(~light, 1, constant_values=True))[0] != 1)[1:-1, 1:-1]
    return filled, float((filled.sum() - light.sum()) / max(filled.sum(), 1))


def _ink_signal(scan: np.ndarray) -> tuple[np.ndarray, bool]:
    """Give one value a pixel that is high for ink, and whether the page is cropped tightly.

    Ink has the colour in which a few pixels stand out from those around them.
    """
    if scan.shape[2] in (2, 4):
        opacity, scan = scan[..., -1], scan[..., :-1]
        if np.ptp(opacity) > 0.5 * opacity.max():
            opaque = opacity > 0.5 * opacity.max()
            # An opaque part of one colour is the drawing. One of several is a sheet with the drawing on it.
            if np.ptp(scan[opaque], axis=0).max() <= 0.25 * opacity.max():
                return opacity, True
            scan = np.where(opaque[..., None], scan, np.median(scan[opaque], axis=0))
    thumbnail = resized(scan, _THUMBNAIL, _THUMBNAIL)
    paper = ndimage.median_filter(thumbnail, (_THUMBNAIL - 5, _THUMBNAIL - 5, 1))
    marks = (scan - resized(paper, *scan.shape[:2])).reshape(-1, scan.shape[2]).astype(np.float64)
    direction = np.einsum("pc,pc->p", marks, marks) @ marks
    signal = scan @ (direction / (np.linalg.norm(direction) or 1)).astype(np.float32)
    middle = (signal.min() + signal.max()) / 2
    high, clear = signal > middle, np.abs(signal - middle) > np.ptp(signal) / 4
    if not (_TIGHT_CROP < high.mean() < 1 - _TIGHT_CROP / 2 and clear.mean() > 0.6):
        return signal, False
    # Bold ink may cover most of a tight crop, but seldom its corners and its border.
    corners, border = high[np.ix_([0, -1], [0, -1])], borders(high[None])
    return (-signal if corners.mean() + border.mean() > 1 else signal), True


def _main_parts(strength: np.ndarray, threshold: float) -> np.ndarray:
    """Mark the heaviest patch of ink and those near it, such as the dot of an i."""
    parts, count = ndimage.label(strength > threshold, np.ones((3, 3)))
    inks = np.bincount(parts.ravel(), strength.ravel(), count + 1)[1:]
    boxes = np.array([[(span.start, span.stop) for span in box] for box in ndimage.find_objects(parts)])
    edges = np.sum(boxes[:, :, 0] == 0, axis=1) + np.sum(boxes[:, :, 1] == strength.shape, axis=1)
    # A character that is cropped tightly touches the edge too, but it surrounds or covers the middle.
    middle = np.divide(strength.shape, 2)
    edges *= ~((boxes[:, :, 0] < 1.2 * middle) & (boxes[:, :, 1] > 0.8 * middle)).all(axis=1)
    main = np.argmax(inks * _AT_THE_EDGE**edges)
    kept = np.arange(count) == main
    while True:
        starts, stops = boxes[kept, :, 0].min(axis=0), boxes[kept, :, 1].max(axis=0)
        separations = np.maximum(boxes[:, :, 0] - stops, starts - boxes[:, :, 1]).max(axis=1)
        extent = (stops - starts).max()
        alike = (inks < 2 * inks[main]) & (np.diff(boxes).max(axis=(1, 2)) < 1.5 * extent)
        joining = ~kept & (inks > _SPECK * inks[main]) & (separations < 0.4 * extent) & (alike | (edges == 0))
        if not joining.any():
            return np.append(False, kept)[parts]
        kept |= joining
