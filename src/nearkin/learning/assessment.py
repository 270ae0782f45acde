"""Scores of predictions on held-out rows, with 95% confidence intervals."""

import math

import numpy as np
from scipy.special import stdtrit

_QUANTILE = 0.975  # for a two-sided interval of 95%
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # as in scikit-learn


def accuracy_interval(right: np.ndarray, groups: np.ndarray | None = None) -> list[float]:
    """The Wilson score interval for the share of `right` predictions.

    With `groups` it uses the effective sample size, which is smaller where a group's rows err together.
    """
    share, rows, critical = float(right.mean()), float(len(right)), 1.96
    if groups is not None:
        if not np.ptp(groups):  # one group cannot show how groups differ
            return [math.nan, math.nan]
        error, critical = _standard_error(right - share, groups)
        rows = min(rows, share * (1 - share) / error**2) if error else len(np.unique(groups))
    z2_per_row = critical**2 / rows
    margin = math.sqrt(share * (1 - share) * z2_per_row + z2_per_row**2 / 4)
    return [
        min(1.0, max(0.0, (share + z2_per_row / 2 + side * margin) / (1 + z2_per_row))) for side in (-1, 1)
    ]


def r2(true: np.ndarray, predicted: np.ndarray) -> float:
    """The coefficient of determination, or NaN if the true values are all equal."""
    if not np.ptp(true):
        return math.nan
    errors, deviations = _squares(true, predicted)
    return float(1 - errors.mean() / deviations.mean())


def r2_interval(true: np.ndarray, predicted: np.ndarray, groups: np.ndarray | None = None) -> list[float]:
    """A confidence interval for R², by the delta method on the logarithm of 1 - R²."""
    score = r2(true, predicted)
    if math.isnan(score) or (groups is not None and not np.ptp(groups)):
        return [math.nan, math.nan]
    if score == 1:
        return [score, score]
    errors, deviations = _squares(true, predicted)
    units = np.arange(len(true)) if groups is None else groups
    error, critical = _standard_error(errors / errors.mean() - deviations / deviations.mean(), units)
    return [1 - (1 - score) * math.exp(side * critical * error) for side in (1, -1)]


def log_loss(probabilities: np.ndarray) -> float:
    """The mean of -log(p), given the probability p of each row's true class."""
    return float(0 - np.log(np.maximum(probabilities, _LEAST_PROBABILITY)).mean())


def _squares(true: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared error, and its squared deviation from the mean, in a common unit."""
    unit = np.ptp(true)  # keeps the squares of huge values finite
    return ((true - predicted) / unit) ** 2, ((true - true.mean()) / unit) ** 2


def _standard_error(deviations: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The cluster-robust standard error of a mean, and the critical value of Student's t for it."""
    sums = np.bincount(groups, deviations)[np.bincount(groups) > 0]
    error = math.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(deviations)
    return error, float(stdtrit(len(sums) - 1, _QUANTILE))
