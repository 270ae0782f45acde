"""Keeps a few extreme targets, such as typing errors, from deciding what a regressor learns and predicts."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from nearkin.learning.voting.encoded_targets import EncodedTargets
    from nearkin.search import Index

_TAIL = 0.01  # the share of the rows, at each end, that may be extreme
_FEWEST_ROWS = 12
# Distances beyond the range of the other targets, in widths of that range.
_CLIPPED = 0.5  # a target is winsorised here
_WILD = 20  # a target beyond this is *wild*: an outlier that may be an error
# A wild target keeps its weight if one of so many neighbours lies at least this share as far from the median.
_NEIGHBORS, _NEIGHBOR_SHARE = 5, 0.1


def winsorised(targets: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Clip the targets that lie far beyond the others. The sample `usual` sets the limits."""
    return targets.clip(*_fences(usual, _CLIPPED))


def standardised(targets: np.ndarray) -> np.ndarray:
    """Give the targets a mean of 0 and a variance of 1."""
    targets = targets / (np.abs(targets).max() or 1)  # keeps the squares finite
    return (targets - targets.mean()) / (targets.std() or 1)


def wild_rows(targets: np.ndarray, sample_weights: np.ndarray | None) -> np.ndarray:
    """The rows with a vote whose targets are so extreme as to suggest an error, the worst first."""
    rows = np.arange(len(targets)) if sample_weights is None else np.flatnonzero(sample_weights)
    excess = np.abs(targets[rows] - targets[rows].clip(*_fences(targets[rows], _WILD)))
    return rows[excess > 0][np.argsort(-excess[excess > 0], kind="stable")]


def with_wild_targets_damped(encoded: "EncodedTargets", index: "Index", threads: int) -> "EncodedTargets":
    """Lower the sample weight of each wild row whose neighbours in `index` are all ordinary.

    It then adds as much to a variance as its clipped target would, and almost nothing to a mean.
    """
    from nearkin.learning.voting.encoded_targets import EncodedTargets  # reading a file needs no Numba

    targets = encoded.values[0]
    if not len(wild := wild_rows(targets, encoded.sample_weights)):
        return encoded
    weights = np.ones(encoded.size) if encoded.sample_weights is None else encoded.sample_weights.copy()
    usual = targets[weights > 0]
    deviations = np.where(weights > 0, targets - (median := np.median(usual)), 0)
    neighbors = index.nearest_others(_NEIGHBORS, threads, wild).rows
    wild = wild[(deviations[neighbors] / deviations[wild, None]).max(axis=1) < _NEIGHBOR_SHARE]
    if not len(wild):
        return encoded
    limits = np.square((winsorised(targets[wild], usual) - median) / deviations[wild])
    # A limit, unlike a factor, does not lower a weight again in a later fit. 0 would mean no target.
    weights[wild] = np.minimum(weights[wild], limits.clip(np.finfo(np.float32).tiny))
    return EncodedTargets(encoded.values, None, weights)


def _fences(targets: np.ndarray, widths: float) -> tuple[float, float]:
    """Tails are counted among distinct values, so that a target that is mostly 0 keeps its other values."""
    distinct = np.unique(targets)
    if len(distinct) < _FEWEST_ROWS:
        return -np.inf, np.inf
    tail = max(1, int(_TAIL * len(distinct)))
    low, high = float(distinct[tail]), float(distinct[-1 - tail])
    return low - widths * (high - low), high + widths * (high - low)
