"""Learns a few points for each class, placed so that a soft vote among them gets the training rows right.

They start as k-means centres, which `prototypes_descent` then moves.
"""

import heapq
from typing import NamedTuple

import numpy as np

from nearkin.learning.prototypes.descent import Descent
from nearkin.learning.prototypes.kmeans import assign, pick_seeds, settle
from nearkin.learning.prototypes.routines import LANES, TEMPERATURE

_CLUSTERED_ROWS = 40  # for each centre
_CLUSTERING_ROUNDS = 8  # the descent does the rest
_MEASURED_ROWS = 512
_FINEST = 1e-6  # of the points' squared lengths: a smaller squared gap drowns in the descent's float32


class Prototypes(NamedTuple):
    """A prototype's vote is exp(-sum((weights * gaps)²) / bandwidth)."""

    points: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    bandwidth: float
    nearest: np.ndarray  # each row's, among the prototypes of its class


def share_out(count: int, sizes: np.ndarray) -> np.ndarray:
    """Give each class a prototype, and the others by the square root of its size, up to one a row."""
    shares = np.ones(len(sizes), np.int64)
    waiting = [(1.5 / size**0.5, label) for label, size in enumerate(sizes.tolist()) if size > 1]
    heapq.heapify(waiting)
    for _ in range(min(count, sizes.sum()) - len(sizes)):
        _, label = heapq.heappop(waiting)
        shares[label] += 1
        if shares[label] < sizes[label]:
            heapq.heappush(waiting, ((shares[label] + 0.5) / sizes[label] ** 0.5, label))
    return shares


def learn_prototypes(
    points: np.ndarray, labels: np.ndarray, count: int, random: np.random.Generator, own_axes: bool
) -> Prototypes:
    """Learn `count` prototypes for centred points, or fewer if the distinct points are fewer.

    With `own_axes`, the axes are the data's columns: each gets a weight, and stays inside its class's range.
    """
    axes, classes = points.shape[1], labels.max() + 1
    given, points = points, np.zeros((len(points), axes + -axes % LANES), np.float32)
    points[:, :axes] = given
    blends = np.vecdot(points, random.random(points.shape[1])) + labels  # equal only for copies
    distinct = random.permutation(np.unique(blends, return_index=True)[1])
    members = [distinct[places] for places in split(labels[distinct], classes)]
    shares = share_out(count, np.array([len(rows) for rows in members]))
    owners = np.repeat(np.arange(classes), shares)
    sample = np.concatenate([rows[: _CLUSTERED_ROWS * it] for rows, it in zip(members, shares, strict=True)])
    seeds = pick_seeds(points[sample], labels[sample], shares, random)
    centres = settle(points[sample], seeds, labels[sample], owners, _CLUSTERING_ROUNDS)
    some = distinct[:_MEASURED_ROWS]
    gaps = assign(points[some], centres, 0 * some, 0 * owners, apart=True)[1]
    usual = np.median(gaps[gaps < np.inf]) if gaps.min() < np.inf else 1
    unit = float(max(usual, _FINEST * np.vecdot(points, points).mean())) ** 0.5
    points /= unit
    start, limits = np.vstack([centres / unit, np.arange(points.shape[1]) < axes]), None
    if own_axes:
        ranges = np.array([(it.min(axis=0), it.max(axis=0)) for it in (points[rows] for rows in members)])
        limits = ranges[owners].swapaxes(0, 1)
    end = Descent(points, labels, owners, start, limits).refine(random)
    weights = np.sqrt(end[-1])
    nearest = assign(points * weights, end[:-1] * weights, labels, owners)[0]
    return Prototypes(end[:-1, :axes] * unit, owners, weights[:axes], TEMPERATURE * unit**2, nearest)


def find_followers(
    nearest: np.ndarray, centres: np.ndarray, owners: np.ndarray, points: np.ndarray, labels: np.ndarray
) -> list[np.ndarray]:
    """For each prototype, the rows that have it `nearest` or else its own nearest row of its class."""
    followers = split(nearest, len(owners))
    for prototype, rows in enumerate(followers):
        if not len(rows):
            own = np.flatnonzero(labels == owners[prototype])
            followers[prototype] = own[[np.square(points[own] - centres[prototype]).sum(axis=1).argmin()]]
    return followers


def split(numbers: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of each number below `count`."""
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers, minlength=count))[:-1])
