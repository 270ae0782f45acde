"""A small t-SNE, in which each point has equal affinities to its nearest neighbours."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, issparse

_STEPS, _EARLY_STEPS = 250, 80
_EARLY_PULL, _LATE_PULL = 8.0, 1.5  # early exaggeration lets clusters form before they spread


def lay_out(points: Any, neighbours: np.ndarray) -> np.ndarray:
    """Give (n, 2) coordinates. `neighbours` holds each point's nearest others, or -1 for none."""
    count = len(neighbours)
    owners, ranks = np.nonzero(neighbours >= 0)
    affinities = coo_array(
        (np.ones(len(owners), np.float32), (owners, neighbours[owners, ranks])), (count, count)
    )
    affinities = (affinities + affinities.T).tocoo()
    strengths = affinities.data / affinities.data.sum()
    coordinates, velocity = _principal_plane(points), np.zeros((count, 2), np.float32)
    for step in range(_STEPS):
        early = step < _EARLY_STEPS
        pull = _EARLY_PULL if early else _LATE_PULL
        offsets = coordinates[affinities.col] - coordinates[affinities.row]
        offsets *= (pull * strengths / (1 + np.einsum("ij,ij->i", offsets, offsets)))[:, None]
        pulls = np.column_stack([np.bincount(affinities.row, along, count) for along in offsets.T])
        velocity = (0.5 if early else 0.85) * velocity + (pulls + _repulsion(coordinates)) * (count / pull)
        coordinates += velocity
    return coordinates


def _repulsion(coordinates: np.ndarray) -> np.ndarray:
    squares, ones = (
        np.einsum("ij,ij->i", coordinates, coordinates)[:, None],
        np.ones((len(coordinates), 1), np.float32),
    )
    closeness = np.hstack([coordinates, squares, ones]) @ np.hstack([-2 * coordinates, ones, squares + 1]).T
    np.reciprocal(closeness, out=closeness)
    total = (closeness @ ones).sum() - len(coordinates)
    sums = np.square(closeness, out=closeness) @ np.hstack([coordinates, ones])
    return (sums[:, 2:] * coordinates - sums[:, :2]) / max(total, 1e-3)


def _principal_plane(points: Any) -> np.ndarray:
    """Start from the first two principal components, scaled down, which keeps the clusters in order."""
    random = np.random.default_rng(0)
    if issparse(points):  # centring would fill them in, and their products have the same widest directions
        points = (points @ points.T).toarray()
    centred = np.nan_to_num(points.astype(np.float64))
    centred -= centred.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    plane = random.normal(size=(len(points), 2))
    for _ in range(8):
        plane = np.linalg.qr(centred @ (centred.T @ plane))[0]
    return (0.01 * (plane + random.normal(size=plane.shape) * 0.01 / len(points) ** 0.5)).astype(np.float32)
