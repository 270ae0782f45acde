"""Learns a few points for each class, placed so that a soft vote among them gets the training rows right.

They start as k-means centres, and then follow the gradient of the vote's log loss (robust soft learning
vector quantisation), together with a weight for each axis.
"""

import heapq
from typing import NamedTuple

import numpy as np

from nearkin.learning.condensing import SQUARED
from nearkin.search import build_index
from nearkin.search.index import ragged_range

_CLUSTERED_ROWS = 100  # for each centre
_BATCH, _EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 256, 20, 200, 5000
# Lengths are in units of the usual distance from a row to its nearest prototype.
_TEMPERATURE = 0.25
_STEP = 0.05
_JITTER = 0.3  # added to each row, along the directions in which the data varies
_MARGIN = 1.0  # the log odds by which the right class should win
_ABSENT = 0.1  # the share of prototypes that sit out each step, so that none is relied on alone
_WEIGHT_STEP = 0.08


class Prototypes(NamedTuple):
    """A prototype's vote is exp(-sum((weights * gaps)²) / bandwidth)."""

    points: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    bandwidth: float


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
    distinct = [_distinct(points, rows) for rows in members]
    shares = share_out(count, np.array([len(rows) for rows in distinct]))
    centres = [_centres(points, rows, share, random) for rows, share in zip(distinct, shares, strict=True)]
    limits = None
    if own_axes:
        ranges = np.array([(points[rows].min(axis=0), points[rows].max(axis=0)) for rows in members])
        limits = np.repeat(ranges, shares, axis=0).swapaxes(0, 1)
    return _refine(
        points, labels, np.concatenate(centres), np.repeat(np.arange(len(shares)), shares), limits, random
    )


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


def _distinct(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    some = points[rows] + 0.0  # -0.0 becomes 0.0
    return rows[np.unique(some.view(f"V{some[0].nbytes}").ravel(), return_index=True)[1]]


def _centres(points: np.ndarray, rows: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    if count == len(rows):
        return points[rows]
    if count == 1:
        return points[rows].mean(axis=0, keepdims=True)
    sample = points[random.permutation(rows)[: _CLUSTERED_ROWS * count]]
    from sklearn.cluster import KMeans  # takes half a second, which a prediction is spared

    return KMeans(count, max_iter=15, random_state=random.integers(2**31)).fit(sample).cluster_centers_


def _closeness(rows: np.ndarray, centres: np.ndarray, squared_weights: np.ndarray) -> np.ndarray:
    """Minus the squared distances, but for a term that is the same along each row."""
    weighted = centres * squared_weights
    closeness = rows @ (2 * weighted).T
    closeness -= np.einsum("pd,pd->p", weighted, centres)
    return closeness


def _usual_squared_distance(rows: np.ndarray, centres: np.ndarray, squared_weights: np.ndarray) -> float:
    """From a row to the nearest prototype that is not on top of it."""
    lengths = np.square(rows, dtype=np.float64) @ squared_weights
    squared = lengths[:, None] - _closeness(
        rows.astype(np.float64), centres.astype(np.float64), squared_weights
    )
    nearest = squared.min(axis=1, where=squared > 1e-9 * lengths[:, None], initial=np.inf)
    return float(np.median(nearest[nearest < np.inf])) if (nearest < np.inf).any() else 1.0


class _Adam:
    """Adam, with one step size along the last axis, so that the direction of a step is the gradient's."""

    def __init__(self) -> None:
        self.mean, self.power, self.steps = np.zeros((), np.float32), np.zeros((), np.float32), 0

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.power = 0.99 * self.power + 0.01 * np.square(gradient).sum(axis=-1, keepdims=True)
        return self.mean / (np.sqrt(self.power / (1 - 0.99**self.steps)) + 1e-6)


def _refine(
    points: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    owners: np.ndarray,
    limits: np.ndarray | None,
    random: np.random.Generator,
) -> Prototypes:
    weights = np.ones(points.shape[1], np.float32)  # squared
    steps = int(np.clip(_EPOCHS * len(points) / _BATCH, _FEWEST_STEPS, _MOST_STEPS)) if owners[-1] else 1
    probe = points[random.permutation(len(points))[: 2 * _BATCH]]
    for_centres, for_weights = _Adam(), _Adam()
    unit = _usual_squared_distance(probe, centres, weights) ** 0.5
    for step in range(steps):
        drawn, others = random.integers(len(points), size=(2, min(_BATCH, 2 * len(points))))
        noise = points[others]
        noise *= _JITTER * unit / (float(np.median(np.square(noise) @ weights)) ** 0.5 + unit / 2)
        rows = points[drawn] + noise
        scores = _closeness(rows, centres, weights / np.float32(_TEMPERATURE * unit**2))
        pushes = _score_gradient(scores, labels[drawn], owners, random.random(len(owners)) < _ABSENT)
        pushed_rows = pushes.T @ rows
        gradient = pushed_rows - pushes.sum(axis=0)[:, None] * centres
        pace = 1 - step / steps
        if limits is not None:
            by_weight = np.einsum("pd,pd->d", centres, pushed_rows + gradient) * weights
            weights *= np.exp(
                -_WEIGHT_STEP * pace * for_weights.direction(by_weight[:, None] / unit**2)[:, 0]
            )
            weights /= weights.mean()
        scales = np.sqrt(weights)
        centres = centres - for_centres.direction(gradient * (scales / unit)) * (
            _STEP * pace * unit / np.maximum(scales, 0.3)
        )
        if limits is not None:
            np.clip(centres, *limits, out=centres)
    return Prototypes(centres, owners, np.sqrt(weights), _TEMPERATURE * unit**2)


def _score_gradient(
    scores: np.ndarray, labels: np.ndarray, owners: np.ndarray, absent: np.ndarray
) -> np.ndarray:
    """The log loss's gradient by each score: a prototype's share of all votes, less that of its class's."""
    sizes = np.bincount(owners)
    starts = np.cumsum(sizes) - sizes
    scores -= np.where(absent & (sizes[owners] > 3), np.float32(20), np.float32(0))
    counts = sizes[labels]
    own = ragged_range(starts[labels] + np.arange(len(labels)) * len(owners), counts)
    firsts, flat = np.cumsum(counts) - counts, scores.reshape(-1)
    mine = flat[own]
    flat[own] = mine - _MARGIN
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(np.maximum(scores, -25, out=scores), out=scores)  # smaller values end as slow subnormal numbers
    scores /= scores.sum(axis=1, keepdims=True)
    mine = np.exp(np.maximum(mine - np.repeat(np.maximum.reduceat(mine, firsts), counts), -25))
    flat[own] -= mine / np.repeat(np.add.reduceat(mine, firsts), counts)
    return scores
