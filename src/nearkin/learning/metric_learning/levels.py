"""What the targets say about the levels of a category, before metric learning starts."""

import math

import numpy as np

_SHRINKAGE = 10  # rows of the mean target that join each level
_HARMLESS_LEVELS = 10  # no more freedom than a number's curve has


def lay_out_levels(sample_weights: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Set levels out along the direction in which their targets differ most, once without each fold.

    Takes the (folds, levels) masses of the rows, and the (folds, levels, classes or 1) sums of their targets.
    """
    # All folds together come first. They give the direction, so that no fold's levels are mirrored.
    sample_weights, sums = (
        part.sum(axis=0) - np.insert(part, 0, 0, axis=0) for part in (sample_weights, sums)
    )
    sample_weights = sample_weights.clip(min=0)[:, :, None]
    shares = sample_weights / (sample_weights.sum(axis=1, keepdims=True) + 1e-300)
    profiles = (sums - shares * sums.sum(axis=1, keepdims=True)) / (sample_weights + _SHRINKAGE)
    direction = np.linalg.svd(profiles[0] * np.sqrt(shares[0]), full_matrices=False)[2][0]
    positions = profiles[1:] @ direction
    return positions / (np.sqrt((shares[1:, :, 0] * positions**2).sum(axis=1, keepdims=True)) + 1e-9)


def chance_levels(levels: np.ndarray, targets: np.ndarray, classifying: bool) -> float:
    """Count a feature's levels past a few, unless a chi-squared test shows that their targets truly differ.

    Each level fits its own few rows by chance, which the loss alone would take for use.
    """
    if levels.max() <= _HARMLESS_LEVELS:
        return 0.0
    _, levels, counts = np.unique(levels, return_inverse=True, return_counts=True)
    free = len(counts) - 1
    if classifying:
        _, labels, sizes = np.unique(targets, return_inverse=True, return_counts=True)
        cells, filled = np.unique(levels * len(sizes) + labels, return_counts=True)
        ratios = filled**2 / (counts[cells // len(sizes)] * sizes[cells % len(sizes)])
        statistic, by_chance = len(targets) * (ratios.sum() - 1), free * (len(sizes) - 1)
    else:
        statistic, by_chance = (np.bincount(levels, targets) ** 2 / counts).sum(), free
    deviations = (statistic - by_chance) / math.sqrt(2 * max(by_chance, 1))
    return max(free - _HARMLESS_LEVELS, 0) * float(np.interp(deviations, (2, 5), (1, 0)))
