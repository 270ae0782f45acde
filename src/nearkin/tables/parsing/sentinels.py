"""Sentinels: numbers such as -999 that surveys and instruments write in place of a missing value."""

import re

import numpy as np

_ALL_NINES = re.compile(r"-99+\.(?:0|9+)")


def find_sentinel(values: np.ndarray) -> float | None:
    """The minimum, if it repeats, is all nines, and cannot be one of the column's measurements.

    A positive run of nines is left alone, since it often caps large values and so is informative.
    """
    if values.dtype.kind not in "if" or not len(values):
        return None
    lowest = np.fmin.reduce(values)  # ignores NaN
    # `str` gives the shortest decimal for the value's own precision, so a float32 -999.9 matches too.
    written = str(lowest) + ".0" * (values.dtype.kind == "i")
    if not _ALL_NINES.fullmatch(written) or np.count_nonzero(values == lowest) < 2:
        return None
    if not len(others := values[values > lowest]):
        return None
    low, high = float(others.min()), float(others.max())
    return float(written) if low >= 0 or low - float(lowest) > 2 * (high - low) else None
