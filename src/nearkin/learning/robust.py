"""Keeps a few extreme targets, such as typing errors, from deciding what a regressor learns."""

import numpy as np

_TAIL = 0.01  # the share of the rows, at each end, that may be extreme
_FEWEST_ROWS = 12
# How far beyond the range of the other targets, in widths of that range, a target is clipped, and is wild.
_CLIPPED, _WILD = 0.5, 20


def winsorised(targets: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Clip the targets that lie far beyond the others. The sample `usual` sets the limits."""
    return targets.clip(*_fences(usual, _CLIPPED))


def wild_rows(targets: np.ndarray, sample_weights: np.ndarray | None) -> np.ndarray:
    """The rows with a vote whose targets are so extreme as to suggest an error, the worst first."""
    rows = np.arange(len(targets)) if sample_weights is None else np.flatnonzero(sample_weights)
    excess = np.abs(targets[rows] - targets[rows].clip(*_fences(targets[rows], _WILD)))
    return rows[excess > 0][np.argsort(-excess[excess > 0], kind="stable")]


def _fences(targets: np.ndarray, widths: float) -> tuple[float, float]:
    """Tails are counted among distinct values, so that a target that is mostly 0 keeps its other values."""
    distinct = np.unique(targets)
    if len(distinct) < _FEWEST_ROWS:
        return -np.inf, np.inf
    tail = max(1, int(_TAIL * len(distinct)))
    low, high = float(distinct[tail]), float(distinct[-1 - tail])
    return low - widths * (high - low), high + widths * (high - low)
