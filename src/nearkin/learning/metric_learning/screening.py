"""Univariate screening, which gives a wide table's features their initial weights.

With few rows for each feature, gradient descent finds so many chance patterns that it misses the real ones.
So features that pass an F-test on their own, at a bounded false discovery rate, start with a weight of 1, and
the others lower. None is dropped.
"""

import numpy as np

_ROWS_PER_FEATURE = 10  # with this many, all features start alike
_FALSE_DISCOVERY_RATE = 0.1
_STANDARD_ERRORS = 3  # by which the other features must together exceed chance, to count


def initial_weights(
    positions: np.ndarray, testable: np.ndarray, targets: np.ndarray, classifying: bool
) -> np.ndarray:
    """Give each feature a weight of up to 1, from its (rows, features) positions, if it is `testable`."""
    rows, features = positions.shape
    weights, least = np.ones(features), rows / (_ROWS_PER_FEATURE * features)
    degrees = len(np.unique(targets)) - 1 if classifying else 1
    if least >= 1 or not 0 < degrees < rows - 2 or not testable.any():
        return weights
    from scipy.special import betainc

    straight = _standardised(positions[:, testable].astype(float))
    explained = np.array(
        [_explained(it, targets, classifying) for it in (straight, _standardised(straight**2))]
    )
    p_values = 2 * betainc((rows - 1 - degrees) / 2, degrees / 2, (1 - explained.max(axis=0)).clip(0, 1))
    passed = _benjamini_hochberg(p_values)
    if passed.all() or not passed.any():
        return weights
    # Many weak features, as in gene expression, can matter together though each fails its test.
    by_chance, others = degrees / (rows - 1), explained[0, ~passed]
    weak = others.mean() - by_chance - _STANDARD_ERRORS * others.std() / np.sqrt(len(others))
    strong = explained.max(axis=0)[passed].mean() - by_chance
    weights[np.flatnonzero(testable)[~passed]] = np.clip(np.sqrt(max(weak, 0) / strong), least, 1)
    return weights


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)


def _explained(values: np.ndarray, targets: np.ndarray, classifying: bool) -> np.ndarray:
    """The share of each standardised column's variance that the classes, or a line in the target, explain."""
    if not classifying:
        return (np.einsum("rf,r->f", values, _standardised(targets)) / len(values)) ** 2
    order = np.argsort(targets, kind="stable")
    _, starts, sizes = np.unique(targets[order], return_index=True, return_counts=True)
    return (np.add.reduceat(values[order], starts) ** 2 / sizes[:, None]).sum(axis=0) / len(values)


def _benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    """Mark the tests that pass."""
    ordered = np.sort(p_values)
    limits = _FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / len(ordered)
    return p_values <= ordered[ordered <= limits].max(initial=-1)
