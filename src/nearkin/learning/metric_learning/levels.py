"""Target statistics of a category's levels, which initialise and regularise metric learning."""

import math

import numpy as np

_SHRINKAGE = 10  # each level's mean target is shrunk as if it had this many more rows of the overall mean
_HARMLESS_LEVELS = 10  # so few levels have no more parameters than a number's curve


def initial_level_positions(sample_weights: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Place the levels on a line by target encoding, once without each fold.

    A level's position is its mean target, centred and shrunk. For classes, that is a vector of class shares,
    projected on its first principal axis. Takes the (folds, levels) sums of sample weights, and the (folds,
    levels, classes or 1) sums of targets. Returns (folds, levels) positions with a variance of 1.
    """
    # Entry 0 sums all folds, and entry f + 1 all but fold f. Entry 0 gives every fold the same direction.
    sample_weights, sums = (
        part.sum(axis=0) - np.insert(part, 0, 0, axis=0) for part in (sample_weights, sums)
    )
    sample_weights = sample_weights.clip(min=0)[:, :, None]
    shares = sample_weights / (sample_weights.sum(axis=1, keepdims=True) + 1e-300)
    profiles = (sums - shares * sums.sum(axis=1, keepdims=True)) / (sample_weights + _SHRINKAGE)
    direction = np.linalg.svd(profiles[0] * np.sqrt(shares[0]), full_matrices=False)[2][0]
    positions = profiles[1:] @ direction
    return positions / (np.sqrt((shares[1:, :, 0] * positions**2).sum(axis=1, keepdims=True)) + 1e-9)


def spurious_levels(levels: np.ndarray, targets: np.ndarray, classifying: bool) -> float:
    """Count the levels beyond _HARMLESS_LEVELS, unless a chi-squared test shows that they matter.

    Many levels can fit their few rows by chance, which lowers the training loss. The count sets a penalty on
    the feature's weight. It falls to 0 as the test statistic goes from 2 to 5 standard deviations above
    chance. Regression targets must be standardised.
    """
    if levels.max() <= _HARMLESS_LEVELS:
        return 0.0
    _, levels, counts = np.unique(levels, return_inverse=True, return_counts=True)
    degrees = len(counts) - 1
    if classifying:
        _, labels, sizes = np.unique(targets, return_inverse=True, return_counts=True)
        cells, cell_counts = np.unique(levels * len(sizes) + labels, return_counts=True)
        ratios = cell_counts**2 / (counts[cells // len(sizes)] * sizes[cells % len(sizes)])
        statistic, by_chance = len(targets) * (ratios.sum() - 1), degrees * (len(sizes) - 1)
    else:
        statistic, by_chance = (np.bincount(levels, targets) ** 2 / counts).sum(), degrees
    deviations = (statistic - by_chance) / math.sqrt(2 * max(by_chance, 1))
    return max(degrees - _HARMLESS_LEVELS, 0) * float(np.interp(deviations, (2, 5), (1, 0)))
