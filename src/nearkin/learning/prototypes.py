"""Learns a few points for each class, placed so that a soft vote among them gets the training rows right.

They start as k-means centres, which `prototypes_descent` then moves.
"""

import heapq

import numpy as np

from nearkin.learning.condensing import SQUARED
from nearkin.learning.distinct import find_copies
from nearkin.learning.prototypes_descent import Prototypes, refine
from nearkin.runtime.threads import one_blas_thread, spans
from nearkin.search import build_index

_CLUSTERED_ROWS = 100  # for each centre
_SEEDS_TRIED, _CLUSTERING_ROUNDS = 4, 8  # the descent does the rest
_BLOCK_PAIRS = 1 << 18  # of a point and a centre: they fit the cache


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
    """Learn `count` prototypes for centred float32 points, or fewer if the distinct points are fewer.

    With `own_axes`, the axes are the data's columns: each gets a weight, and stays inside its class's range.
    """
    members = _split(labels, labels.max() + 1)
    distinct = [rows[find_copies(points[rows])[0]] for rows in members]
    shares = share_out(count, np.array([len(rows) for rows in distinct]))
    with one_blas_thread():  # which gives the same result on any number of cores
        centres = [
            _centres(points[rows], share, random) for rows, share in zip(distinct, shares, strict=True)
        ]
    limits = None
    if own_axes:
        ranges = np.array([(points[rows].min(axis=0), points[rows].max(axis=0)) for rows in members])
        limits = np.repeat(ranges, shares, axis=0).swapaxes(0, 1)
    owners = np.repeat(np.arange(len(shares)), shares)
    return refine(points, labels, np.concatenate(centres), owners, limits, random)


def find_followers(
    centres: np.ndarray, owners: np.ndarray, points: np.ndarray, labels: np.ndarray, threads: int
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """For each prototype, the rows of its class that have it nearest, and their count.

    One that has no such rows is given its own nearest row, and a count of 0.
    """
    followers, counts, classes = {}, np.zeros(len(owners), np.int64), labels.max() + 1
    for rows, own in zip(_split(labels, classes), _split(owners, classes), strict=True):
        members = points[rows]
        nearest = build_index(centres[own], SQUARED, threads).nearest(members, 1, threads).rows[:, 0]
        for prototype, some in zip(own, _split(nearest, len(own)), strict=True):
            counts[prototype] = len(some)
            if not len(some):
                some = np.square(members - centres[prototype]).sum(axis=1).argmin(keepdims=True)
            followers[prototype] = rows[some]
    return followers, counts


def _split(numbers: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of each number below `count`."""
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers, minlength=count))[:-1])


def _centres(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """A rough k-means of distinct points. scikit-learn's is slower, and its result depends on the cores."""
    if count == len(points):
        return points
    points = points[random.permutation(len(points))[: _CLUSTERED_ROWS * count]]
    points = points - (middle := points.mean(axis=0))  # so that float32 can hold the products
    lengths, seeds = np.vecdot(points, points), [0]
    nearest = np.square(points - points[0]).sum(axis=1)
    # Far points are likelier to be tried, and the best one is taken.
    for draws in random.random((count - 1, _SEEDS_TRIED)):
        edges = np.cumsum(nearest)
        tried = np.searchsorted(edges, draws * edges[-1])
        gaps = np.minimum(nearest, np.abs(lengths - 2 * points[tried] @ points.T + lengths[tried, None]))
        best = gaps.sum(axis=1).argmin()
        seeds, nearest = [*seeds, tried[best]], gaps[best]
    centres, places = points[seeds], np.arange(count)[:, None]
    for _ in range(_CLUSTERING_ROUNDS):
        sums, sizes, halves = np.zeros_like(centres), np.zeros_like(places), np.vecdot(centres, centres) / 2
        for span in spans(len(points), _BLOCK_PAIRS // count + 1):
            members = (points[span] @ centres.T - halves).argmax(axis=1) == places
            sums += members.astype(np.float32) @ points[span]
            sizes += members.sum(axis=1, keepdims=True)
        np.divide(sums, sizes, out=centres, where=sizes > 0)
    return centres + middle
