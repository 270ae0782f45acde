"""Small array helpers that several layers share."""

import numpy as np


def evenly_spaced(size: int, most: int) -> slice:
    """Pick at most `most` of `size` items, at even steps from the first."""
    return slice(None, None, -(-size // most))


def shares_of(amounts: np.ndarray) -> np.ndarray:
    """Each amount as a share of their sum. If that is 0, so are the shares."""
    return amounts / (amounts.sum() or 1)
