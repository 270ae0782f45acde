"""Learns a linear map to few axes that preserves most of each distance, for `strategies/sketch.py`.

For Euclidean distance it spans the principal subspace. For Manhattan distance it sums groups of columns.
"""

import numpy as np


def learn_projection(sample: np.ndarray, axes: int, p: float) -> np.ndarray:
    """An (axes, columns) int8 matrix, for distances in the 1-norm or the 2-norm."""
    centred = sample - sample.mean(axis=0, dtype=np.float32)
    if p == 1:
        weights = _column_groups(centred, axes)
    else:
        weights = (_principal_axes if 2 * axes > sample.shape[1] else _principal_subspace)(centred, axes)
    return np.rint(weights * (127 / max(np.abs(weights).max(), 1e-30))).astype(np.int8)


def largest_stretch(weights: np.ndarray, p: float) -> float:
    """The map's operator norm: the largest factor by which it lengthens any vector."""
    exact = weights.astype(np.float64)
    norm = np.linalg.eigvalsh(exact @ exact.T)[-1] ** 0.5 if p == 2 else np.abs(exact).sum(axis=0).max()
    return max(1.0, float(norm) * (1 + 1e-9))


def _principal_axes(centred: np.ndarray, axes: int) -> np.ndarray:
    """For so many axes that iteration would converge slowly. A random rotation evens out their variances."""
    leading = np.linalg.eigh((centred.T @ centred).astype(np.float64))[1][:, -axes:]
    return np.linalg.qr(np.random.default_rng(0).standard_normal((axes, axes)))[0] @ leading.T


def _principal_subspace(centred: np.ndarray, axes: int) -> np.ndarray:
    """Subspace iteration. Unlike principal axes, this basis spreads variance evenly, which suits bytes."""
    basis = centred[np.arange(axes) % len(centred)]
    for _ in range(2):
        grown = ((basis @ centred.T) @ centred).astype(np.float64)
        eigenvalues, rotation = np.linalg.eigh(grown @ grown.T)
        eigenvalues = np.maximum(eigenvalues, 1e-12 * eigenvalues[-1] + 1e-30)
        basis = ((rotation / np.sqrt(eigenvalues)) @ rotation.T @ grown).astype(np.float32)
    return basis


def _column_groups(centred: np.ndarray, axes: int) -> np.ndarray:
    """Cluster correlated columns agglomeratively, since |a + b| is then nearly |a| + |b|."""
    covariance = centred.T @ centred
    groups = np.arange(centred.shape[1])
    while (count := len(covariance)) > axes:
        variances = np.maximum(covariance.diagonal(), 0)
        spreads = np.sqrt(variances)
        joined = np.sqrt(np.maximum(variances + variances[:, None] + 2 * covariance, 0))
        loss = (spreads + spreads[:, None] - joined) * (1 + joined / (spreads.max() + 1e-9))
        np.fill_diagonal(loss, np.inf)
        # A round joins disjoint pairs, the cheapest first, and leaves the other groups for later.
        target, free = np.arange(count), np.ones(count, bool)
        left = min(count - axes, count // 4 + 1)
        for group in np.argsort(loss.min(axis=1)):
            if left and free[group]:
                partner = np.where(free, loss[group], np.inf).argmin()
                target[partner], free[group], free[partner], left = group, False, False, left - 1
        joiners, kept = np.flatnonzero(target != np.arange(count)), target == np.arange(count)
        covariance[target[joiners]] += covariance[joiners]
        covariance = covariance[kept].T.copy()
        covariance[target[joiners]] += covariance[joiners]
        covariance = covariance[kept]
        groups = (np.cumsum(kept) - 1)[target[groups]]
    return (groups == np.arange(axes)[:, None]).astype(np.float32)
