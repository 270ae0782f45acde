"""Learns a few points for each class, placed so that a soft vote among them classifies the rows correctly.

They start as each class's k-means centres, which the module `descent` then refines.
"""

import heapq
from typing import NamedTuple

import numpy as np

from nearkin.learning.prototypes.descent import Descent
from nearkin.learning.prototypes.kmeans import assign, lloyd, pick_seeds
from nearkin.learning.prototypes.routines import LANES, TEMPERATURE

_CLUSTERED_ROWS = 40  # rows that k-means sees for each centre
_CLUSTERING_ROUNDS = 8  # the descent does the rest
_MEASURED_ROWS = 512  # on which the typical distance to the nearest centre is measured
_FINEST = 1e-6  # of the mean squared length of a point: a smaller squared distance is lost in float32


class Prototypes(NamedTuple):
    """Learned prototypes. One's vote on a point is exp(-|weights * (point - prototype)|² / bandwidth)."""

    points: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    bandwidth: float
    nearest: np.ndarray  # for each training row, the nearest prototype of its class


def allocate(count: int, sizes: np.ndarray) -> np.ndarray:
    """Divide `count` prototypes among classes, in proportion to the square roots of their sizes.

    This is the Sainte-Laguë method, with at least one for each class and at most one for each row.
    """
    counts = np.ones(len(sizes), np.int64)
    queue = [(1.5 / size**0.5, label) for label, size in enumerate(sizes.tolist()) if size > 1]
    heapq.heapify(queue)
    for _ in range(min(count, sizes.sum()) - len(sizes)):
        _, label = heapq.heappop(queue)
        counts[label] += 1
        if counts[label] < sizes[label]:
            heapq.heappush(queue, ((counts[label] + 0.5) / sizes[label] ** 0.5, label))
    return counts


def learn_prototypes(
    points: np.ndarray, labels: np.ndarray, count: int, random: np.random.Generator, own_axes: bool
) -> Prototypes:
    """Learn `count` prototypes for centred points, or fewer if the distinct points are fewer.

    With `own_axes`, the axes are the data's columns: each gets a weight, and stays inside its class's range.
    """
    axes, classes = points.shape[1], labels.max() + 1
    given, points = points, np.zeros((len(points), axes + -axes % LANES), np.float32)
    points[:, :axes] = given
    # A random projection, equal only for duplicates.
    hashes = np.vecdot(points, random.random(points.shape[1])) + labels
    distinct = random.permutation(np.unique(hashes, return_index=True)[1])
    members = [distinct[some_rows] for some_rows in positions_by_number(labels[distinct], classes)]
    counts = allocate(count, np.array([len(rows) for rows in members]))
    owners = np.repeat(np.arange(classes), counts)
    sample = np.concatenate([rows[: _CLUSTERED_ROWS * it] for rows, it in zip(members, counts, strict=True)])
    seeds = pick_seeds(points[sample], labels[sample], counts, random)
    centres = lloyd(points[sample], seeds, labels[sample], owners, _CLUSTERING_ROUNDS)
    # Rescale so that the typical distance to the nearest centre, of any class, is 1.
    some = distinct[:_MEASURED_ROWS]
    squared = assign(points[some], centres, 0 * some, 0 * owners, apart=True)[1]
    typical = np.median(squared[squared < np.inf]) if squared.min() < np.inf else 1
    unit = float(max(typical, _FINEST * np.vecdot(points, points).mean())) ** 0.5
    points /= unit
    start, limits = np.vstack([centres / unit, np.arange(points.shape[1]) < axes]), None
    if own_axes:
        ranges = np.array([(it.min(axis=0), it.max(axis=0)) for it in (points[rows] for rows in members)])
        limits = ranges[owners].swapaxes(0, 1)
    end = Descent(points, labels, owners, start, limits).refine(random)
    weights = np.sqrt(end[-1])
    nearest = assign(points * weights, end[:-1] * weights, labels, owners)[0]
    return Prototypes(end[:-1, :axes] * unit, owners, weights[:axes], TEMPERATURE * unit**2, nearest)


def find_members(
    nearest: np.ndarray, centres: np.ndarray, owners: np.ndarray, points: np.ndarray, labels: np.ndarray
) -> list[np.ndarray]:
    """For each prototype, the rows whose `nearest` it is or, if none, its nearest row of its class."""
    members = positions_by_number(nearest, len(owners))
    for prototype, rows in enumerate(members):
        if not len(rows):
            own = np.flatnonzero(labels == owners[prototype])
            members[prototype] = own[[np.square(points[own] - centres[prototype]).sum(axis=1).argmin()]]
    return members


def positions_by_number(numbers: np.ndarray, count: int) -> list[np.ndarray]:
    """For each number below `count`, the positions at which it occurs."""
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers, minlength=count))[:-1])
