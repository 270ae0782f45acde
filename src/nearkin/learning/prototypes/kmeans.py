"""A rough k-means of all classes at once. scikit-learn's is slower, and its result depends on the cores.

Points are float32, padded to whole LANES. Centres are sorted by their `owners`, the classes.
"""

import numpy as np

from nearkin.learning.prototypes.routines import CALL_VALUES, Assign
from nearkin.runtime.threads import spans
from nearkin.simd.routine import compiled

_SEEDS_TRIED, _AMPLE_TRIES = 8, 256  # for each centre, and for a class: among many, a poor one matters less


def assign(
    points: np.ndarray, centres: np.ndarray, labels: np.ndarray, owners: np.ndarray, apart: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's nearest centre of its class and their squared distance, and each centre's sum of points.

    With `apart`, a centre on top of the point is passed over.
    """
    nearest, gaps, sums = np.empty_like(labels), np.empty(len(points), np.float32), np.zeros_like(centres)
    firsts = owners.searchsorted(np.arange(owners[-1] + 2))
    for span in spans(len(points), CALL_VALUES // centres.size + 1):
        some, found = points[span], (nearest[span], gaps[span], sums)
        compiled(Assign())(some, *some.shape, labels[span], centres, firsts, apart, *found)
    return nearest, gaps, sums


def pick_seeds(
    points: np.ndarray, labels: np.ndarray, shares: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """So many points of each class, far apart. Points come distinct, and shuffled within sorted classes."""
    classes, bounds = np.arange(len(shares)), labels.searchsorted(np.arange(len(shares) + 1))
    seeds = [bounds[:-1]]
    gaps = assign(points, points[seeds[0]], labels, classes)[1]
    # Far points are likelier to be tried, and the best one is taken.
    tries = np.clip(_AMPLE_TRIES // shares.max(), 1, _SEEDS_TRIED)
    for draws in random.random((shares.max() - 1, tries, len(shares))):
        edges = np.append(0, np.cumsum(gaps, dtype=np.float64))
        tried = edges.searchsorted(edges[bounds[:-1]] + draws * np.diff(edges[bounds]), "right")
        tried = np.minimum(tried, bounds[1:]) - 1
        options = np.minimum(gaps, [assign(points, points[each], labels, classes)[1] for each in tried])
        best = np.add.reduceat(options, bounds[:-1], axis=1).argmin(axis=0)
        seeds, gaps = [*seeds, tried[best, classes]], options[best[labels], np.arange(len(points))]
    return points[np.transpose(seeds)[np.arange(len(seeds)) < shares[:, None]]]


def settle(
    points: np.ndarray, centres: np.ndarray, labels: np.ndarray, owners: np.ndarray, rounds: int
) -> np.ndarray:
    """Move each centre, so many times, to the mean of the points that have it nearest."""
    for _ in range(rounds):
        nearest, _, sums = assign(points, centres, labels, owners)
        sizes = np.bincount(nearest, minlength=len(centres))[:, None]
        centres = np.divide(sums, sizes, out=centres.copy(), where=sizes > 0)
    return centres
