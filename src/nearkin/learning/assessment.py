"""Scores of predictions on unseen rows, and how far chance could move them."""

import math

import numpy as np
from scipy.special import stdtrit

_LEVEL = 0.975  # for an interval of 95%
_LEAST_CHANCE = float(np.finfo(np.float64).eps)  # as in scikit-learn


def accuracy_interval(right: np.ndarray, groups: np.ndarray | None = None) -> list[float]:
    """Wilson's interval. Where the rows of a group err together, they count as fewer."""
    share, rows, reach = float(right.mean()), float(len(right)), 1.96
    if groups is not None:
        if not np.ptp(groups):  # one group cannot show how groups differ
            return [math.nan, math.nan]
        error, reach = _standard_error(right - share, groups)
        rows = min(rows, share * (1 - share) / error**2) if error else len(np.unique(groups))
    pull = reach**2 / rows
    margin = math.sqrt(share * (1 - share) * pull + pull**2 / 4)
    return [min(1.0, max(0.0, (share + pull / 2 + side * margin) / (1 + pull))) for side in (-1, 1)]


def r2(true: np.ndarray, predicted: np.ndarray) -> float:
    """NaN where the true values are all equal."""
    if not np.ptp(true):
        return math.nan
    misses, spreads = _squares(true, predicted)
    return float(1 - misses.mean() / spreads.mean())


def r2_interval(true: np.ndarray, predicted: np.ndarray, groups: np.ndarray | None = None) -> list[float]:
    """By the delta method, on the logarithm of 1 - R²."""
    score = r2(true, predicted)
    if math.isnan(score) or (groups is not None and not np.ptp(groups)):
        return [math.nan, math.nan]
    if score == 1:
        return [score, score]
    misses, spreads = _squares(true, predicted)
    units = np.arange(len(true)) if groups is None else groups
    error, reach = _standard_error(misses / misses.mean() - spreads / spreads.mean(), units)
    return [1 - (1 - score) * math.exp(side * reach * error) for side in (1, -1)]


def log_loss(probabilities: np.ndarray) -> float:
    """From the probability that each row's true class was given."""
    return float(0 - np.log(np.maximum(probabilities, _LEAST_CHANCE)).mean())


def _squares(true: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    unit = np.ptp(true)  # keeps the squares of huge values finite
    return ((true - predicted) / unit) ** 2, ((true - true.mean()) / unit) ** 2


def _standard_error(deviations: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Of a mean over independent groups of rows, and how many of them an interval reaches to each side."""
    sums = np.bincount(groups, deviations)[np.bincount(groups) > 0]
    error = math.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(deviations)
    return error, float(stdtrit(len(sums) - 1, _LEVEL))
