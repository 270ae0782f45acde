"""Sums up an image, or the differences between two, in nine regions that an explanation can name."""

import numpy as np

REGIONS = [
    *("top left", "top", "top right"),
    *("left", "centre", "right"),
    *("bottom left", "bottom", "bottom right"),
]


def sums_by_region(maps: np.ndarray) -> np.ndarray:
    """(n, height, width) to (n, 9). A pixel on the line between regions is shared out."""
    down, across = (_shares(side) for side in maps.shape[1:])
    return (down @ maps @ across.T).reshape(len(maps), len(REGIONS))


def means_by_region(images: np.ndarray) -> np.ndarray:
    """(n, height, width, channels) to (n, 9)."""
    return sums_by_region(images.mean(axis=3)) * (len(REGIONS) / (images.shape[1] * images.shape[2]))


def _shares(side: int) -> np.ndarray:
    """The share of each pixel along a side that lies in each third of it."""
    before = np.clip(np.linspace(0, side, 4)[:, None] - np.arange(side), 0, 1)
    return np.diff(before, axis=0)
