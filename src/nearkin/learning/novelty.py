"""Novelty detection: marks the queries that lie far from every training row."""

import math
from typing import Any

import numpy as np

from nearkin.learning.density.estimates import merge_duplicates
from nearkin.metrics import CompiledMetric, ForeignMetric
from nearkin.search import Index, scattered

_SAMPLED_ROWS, _TAIL_QUANTILE = 2000, 0.995  # ten sampled distances lie beyond this quantile
_MANY_DUPLICATES = 0.25  # a larger share of the rows would hide the distances between distinct rows


def far_limit(index: Index, threads: int = 1) -> float:
    """The distance to the nearest training row beyond which a query is unlike them all.

    It lies well beyond the training rows' distances to their own nearest neighbours, and is infinite if too
    few of those are above 0.
    """
    distances = _nearest_distances(index, threads)
    many_duplicates = np.count_nonzero(distances == 0) > _MANY_DUPLICATES * len(distances)
    if (
        many_duplicates
        and isinstance(index.metric, CompiledMetric | ForeignMetric)
        and isinstance(index.rows, np.ndarray)
    ):
        distances = _nearest_distances(merge_duplicates(index, None, threads)[0], threads)
    distances = distances[(distances > 0) & (distances < math.inf)]
    if len(distances) < 2:
        return math.inf
    median, tail = np.quantile(distances, [0.5, _TAIL_QUANTILE])
    # The margin is wider for few rows, which show less of the tail. The second term is for rows on a
    # grid, whose distances are all equal.
    return float(tail + max((tail - median) * (1 + 20 / len(distances)), tail / 4))


def far_rows(index: Index, points: Any, limit: float, threads: int = 1) -> np.ndarray:
    """Mark the queries, given in the index's own space, that are over `limit` from every training row."""
    return index.nearest(points, 1, threads).distances[:, 0] > limit


def _nearest_distances(index: Index, threads: int) -> np.ndarray:
    if index.shape[0] < 2:
        return np.empty(0)
    return index.nearest_others(1, threads, np.sort(scattered(index.shape[0], _SAMPLED_ROWS))).distances[:, 0]
