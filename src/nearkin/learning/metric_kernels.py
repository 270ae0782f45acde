"""The compiled loops of metric learning.

A curve table has a row for each knot: its height on its feature's own axis, then on each shared axis. A point
has an axis for each feature, followed by the shared axes, to which all features add.
"""

import numpy as np

from nearkin.runtime.jit import kernel


@kernel
def add_curves(places: np.ndarray, curves: np.ndarray, points: np.ndarray) -> None:
    """Fill zeroed `points` by reading the curves at (rows, features) `places`."""
    features, last = places.shape[1], len(curves) - 1
    for row in range(len(places)):
        for feature in range(features):
            low = int(places[row, feature])
            high, part = min(low + 1, last), places[row, feature] - low
            points[row, feature] = curves[low, 0] + part * (curves[high, 0] - curves[low, 0])
            for axis in range(1, curves.shape[1]):
                points[row, np.uint64(features + axis - 1)] += curves[np.uint64(low), axis] + part * (
                    curves[np.uint64(high), axis] - curves[np.uint64(low), axis]
                )


@kernel
def add_slopes(places: np.ndarray, point_slopes: np.ndarray, slopes: np.ndarray) -> None:
    """Carry the loss's slopes back from the points to the curves: the transpose of `add_curves`."""
    features, last = places.shape[1], len(slopes) - 1
    for row in range(len(places)):
        for feature in range(features):
            low = int(places[row, feature])
            high, part = min(low + 1, last), places[row, feature] - low
            for axis in range(slopes.shape[1]):
                slope = point_slopes[row, np.uint64(features + axis - 1 if axis else feature)]
                slopes[np.uint64(low), axis] += slope - part * slope
                slopes[np.uint64(high), axis] += part * slope


@kernel
def add_distances(axes: np.ndarray, distances: np.ndarray) -> None:
    """Fill zeroed `distances` from the first points to all. `axes` is (a multiple of 4, points)."""
    for query in range(len(distances)):
        for axis in range(0, len(axes), 4):
            a, b = axes[axis, query], axes[axis + 1, query]
            c, d = axes[axis + 2, query], axes[axis + 3, query]
            for row in range(axes.shape[1]):
                distances[query, row] += (abs(a - axes[axis, row]) + abs(b - axes[axis + 1, row])) + (
                    abs(c - axes[axis + 2, row]) + abs(d - axes[axis + 3, row])
                )


@kernel
def add_pulls(points: np.ndarray, pair_slopes: np.ndarray, quantum: float, slopes: np.ndarray) -> None:
    """Carry slopes back from distances to points: `slopes[0]` as queries, and `slopes[1]` as neighbours.

    Most pairs have next to none. A systematic sample, one pair for each `quantum` of slope, stands for all.
    """
    owed = quantum / 2
    for query in range(len(pair_slopes)):
        for row in range(len(points)):
            owed += abs(pair_slopes[query, row])
            if owed < quantum:
                continue
            paid = quantum * int(owed / quantum)
            owed -= paid
            pull = np.float32(paid if pair_slopes[query, row] > 0 else -paid)
            for axis in range(points.shape[1]):
                gap = points[query, axis] - points[row, axis]
                slope = pull if gap > 0 else -pull if gap < 0 else np.float32(0)
                slopes[0, query, axis] += slope
                slopes[1, row, axis] -= slope
