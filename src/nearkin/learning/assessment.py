"""Scores of predictions on held-out rows, with 95% confidence intervals."""

import math

import numpy as np

_QUANTILE = 0.975  # for a two-sided interval of 95%
_MOST_EVENTS_BEHIND_ONE = 5.57  # the upper confidence limit of a Poisson mean, after a count of 1
_MANY_UNITS = 30
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # as in scikit-learn
# The interval of R² allows for a row that is this many times rarer than the most extreme test row. With 7,
# simulated log-normal targets are covered 90 to 99 times in 100.
_RARER = 7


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
    errors, deviations = _residuals(true, predicted)
    return float(1 - np.mean(errors**2) / np.mean(deviations**2))


def r2_interval(true: np.ndarray, predicted: np.ndarray, groups: np.ndarray | None = None) -> list[float]:
    """A confidence interval for R², by the jackknife on the logarithm of 1 - R², over rows or `groups`."""
    score = r2(true, predicted)
    if math.isnan(score) or (groups is not None and not np.ptp(groups)):
        return [math.nan, math.nan]
    if score == 1:
        return [score, score]
    errors, deviations = _residuals(true, predicted)
    units = np.arange(len(true)) if groups is None else np.unique(groups, return_inverse=True)[1]
    with np.errstate(all="ignore"):
        factor = np.exp(_jackknife_margin(errors, deviations, units))
        low, high = 1 - (1 - score) * factor, 1 - (1 - score) / factor
    if not math.isfinite(low):
        return [math.nan, math.nan]
    return [min(float(low), _r2_with_rarer_row(errors, deviations)), float(high)]


def _jackknife_margin(errors: np.ndarray, deviations: np.ndarray, units: np.ndarray) -> float:
    """Half the width of the interval of log(1 - R²). It is NaN if one unit holds all of the variance."""
    # Each of these is a sum over all units but one.
    rows, squared_errors, sums, squares = (
        values.sum() - np.bincount(units, values)
        for values in (np.ones(len(units)), errors**2, deviations, deviations**2)
    )
    # Where one unit holds all of the error, the others count as almost perfect.
    squared_errors = np.maximum(squared_errors, errors @ errors / len(units) ** 2)
    estimates = np.log(squared_errors / (squares - sums**2 / rows))
    spreads, count = (estimates - estimates.mean()) ** 2, len(estimates)
    # Satterthwaite's degrees of freedom are few where a few units make most of the variance.
    freedom = min(count - 1, 2 * spreads.sum() ** 2 / (spreads @ spreads))
    margin = _critical_t(freedom) * np.sqrt(spreads.sum() * (count - 1) / count)
    # At worst, all of the error is one rare event among many units. Student's t overstates that case.
    return float(np.minimum(margin, math.log(_MOST_EVENTS_BEHIND_ONE)) if count >= _MANY_UNITS else margin)


def _r2_with_rarer_row(errors: np.ndarray, deviations: np.ndarray) -> float:
    """R² with one more row, which is more extreme than any test row but gets the same prediction.

    Such rows decide the R² of a long-tailed target, and most test sets lack them. The row's size follows
    from Hill's estimate of the tail.
    """
    extreme = np.argsort(-np.abs(deviations))[: math.isqrt(len(deviations)) + 1]
    sizes = np.abs(deviations[extreme])
    tail = min(1.0, np.log(sizes[:-1] / sizes[-1]).mean()) if sizes[-1] else 1.0
    deviation = deviations[extreme[0]] * _RARER**tail
    error = errors[extreme[0]] + deviation - deviations[extreme[0]]
    return float(1 - (errors @ errors + error**2) / (deviations @ deviations + deviation**2))


def log_loss(probabilities: np.ndarray) -> float:
    """The mean of -log(p), given the probability p of each row's true class."""
    return float(0 - np.log(np.maximum(probabilities, _LEAST_PROBABILITY)).mean())


def _residuals(true: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's error, and its deviation from the mean, in a unit that keeps their squares finite."""
    unit = np.ptp(true)
    return (true - predicted) / unit, (true - true.mean()) / unit


def _standard_error(deviations: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The cluster-robust standard error of a mean, and the critical value of Student's t for it."""
    sums = np.bincount(groups, deviations)[np.bincount(groups) > 0]
    error = math.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(deviations)
    return error, _critical_t(len(sums) - 1)


def _critical_t(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit  # slow to import, and the usual interval of an accuracy needs none

    return float(stdtrit(degrees_of_freedom, _QUANTILE))
