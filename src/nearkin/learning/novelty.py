"""Tells which queries lie far from every training row."""

import math
from typing import Any

import numpy as np

from nearkin.learning.density.estimates import merge_duplicates
from nearkin.metrics import CompiledMetric, ForeignMetric
from nearkin.search import Index, scattered

_SAMPLED_ROWS, _RARE = 2000, 0.995  # ten gaps lie beyond this quantile
_MANY_COPIES = 0.25  # of the rows. More would hide the gaps between distinct rows.


def far_limit(index: Index, threads: int = 1) -> float:
    """The distance to the nearest training row beyond which a query is unlike them all.

    It lies well past the gaps from training rows to their own nearest, and is infinite if they show none.
    """
    gaps = _gaps(index, threads)
    crowded = np.count_nonzero(gaps == 0) > _MANY_COPIES * len(gaps)
    if (
        crowded
        and isinstance(index.metric, CompiledMetric | ForeignMetric)
        and isinstance(index.rows, np.ndarray)
    ):
        gaps = _gaps(merge_duplicates(index, None, threads)[0], threads)
    gaps = gaps[(gaps > 0) & (gaps < math.inf)]
    if len(gaps) < 2:
        return math.inf
    usual, rare = np.quantile(gaps, [0.5, _RARE])
    # Few rows show less of the tail. On a grid all gaps are equal, and the next step out is no stranger.
    return float(rare + max((rare - usual) * (1 + 20 / len(gaps)), rare / 4))


def far_rows(index: Index, points: Any, limit: float, threads: int = 1) -> np.ndarray:
    """Mark the queries, given in the index's own space, that are over `limit` from every training row."""
    return index.nearest(points, 1, threads).distances[:, 0] > limit


def _gaps(index: Index, threads: int) -> np.ndarray:
    if index.shape[0] < 2:
        return np.empty(0)
    return index.nearest_others(1, threads, np.sort(scattered(index.shape[0], _SAMPLED_ROWS))).distances[:, 0]
