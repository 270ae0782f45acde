"""A rough k-means of all classes at once. scikit-learn's is slower, and its result depends on the cores.

Points are float32, padded to a multiple of LANES. `owners` gives each centre's class, in rising order.
"""

import numpy as np

from nearkin.learning.prototypes.routines import CALL_VALUES, Assign
from nearkin.runtime.threads import spans
from nearkin.simd.routine import compiled

_SEEDS_TRIED, _AMPLE_TRIES = 8, 256  # candidates for each centre, and in all for a class with many centres


def assign(
    points: np.ndarray, centres: np.ndarray, labels: np.ndarray, owners: np.ndarray, apart: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's nearest centre of its class and their squared distance, and each centre's sum of points.

    With `apart`, a centre on top of the point is passed over.
    """
    nearest, squared, sums = np.empty_like(labels), np.empty(len(points), np.float32), np.zeros_like(centres)
    class_starts = owners.searchsorted(np.arange(owners[-1] + 2))
    for span in spans(len(points), CALL_VALUES // centres.size + 1):
        some, found = points[span], (nearest[span], squared[span], sums)
        compiled(Assign())(some, *some.shape, labels[span], centres, class_starts, apart, *found)
    return nearest, squared, sums


def pick_seeds(
    points: np.ndarray, labels: np.ndarray, counts: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Pick `counts` initial centres for each class, by greedy k-means++.

    The points must be distinct, sorted by class, and shuffled within each class.
    """
    classes, bounds = np.arange(len(counts)), labels.searchsorted(np.arange(len(counts) + 1))
    seeds = [bounds[:-1]]
    squared = assign(points, points[seeds[0]], labels, classes)[1]
    # Candidates are drawn in proportion to their squared distance. The one that lowers the sum most wins.
    tries = np.clip(_AMPLE_TRIES // counts.max(), 1, _SEEDS_TRIED)
    for draws in random.random((counts.max() - 1, tries, len(counts))):
        edges = np.append(0, np.cumsum(squared, dtype=np.float64))
        tried = edges.searchsorted(edges[bounds[:-1]] + draws * np.diff(edges[bounds]), "right")
        tried = np.minimum(tried, bounds[1:]) - 1
        outcomes = np.minimum(squared, [assign(points, points[each], labels, classes)[1] for each in tried])
        best = np.add.reduceat(outcomes, bounds[:-1], axis=1).argmin(axis=0)
        seeds, squared = [*seeds, tried[best, classes]], outcomes[best[labels], np.arange(len(points))]
    return points[np.transpose(seeds)[np.arange(len(seeds)) < counts[:, None]]]


def lloyd(
    points: np.ndarray, centres: np.ndarray, labels: np.ndarray, owners: np.ndarray, rounds: int
) -> np.ndarray:
    """Lloyd's algorithm: in each round, move each centre to the mean of the points nearest to it."""
    for _ in range(rounds):
        nearest, _, sums = assign(points, centres, labels, owners)
        sizes = np.bincount(nearest, minlength=len(centres))[:, None]
        centres = np.divide(sums, sizes, out=centres.copy(), where=sizes > 0)
    return centres
