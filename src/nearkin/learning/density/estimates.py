"""Log densities of an index's rows: by Parzen windows, and by the distance to the k-th neighbour."""

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.learning.density.kernels import Kernel, Windows
from nearkin.learning.density.list_sums import ListSums
from nearkin.learning.density.tree_sums import TreeSums
from nearkin.learning.voting.counting import measure_lists
from nearkin.metrics import Ball, Metric
from nearkin.runtime.threads import spans
from nearkin.search import TIE_BAND, Index, build_index, find_duplicates
from nearkin.search.values import accept_queries

TOLERANCE = 1e-11  # the share of a density that all skipped rows together may hold
_BATCH_MATCHES = 1 << 21

# Like an index's filters, its layout is built on first use and never saved.
_layouts: WeakKeyDictionary[Index, tuple[np.ndarray, TreeSums | ListSums]] = WeakKeyDictionary()


class Parzen(NamedTuple):
    """Windows on `rows`, whose `sample_weights` are above 0."""

    rows: Index
    sample_weights: np.ndarray
    kernel: Kernel
    bandwidth: float
    tolerance: float = TOLERANCE

    def log_density(self, queries: Any, threads: int, own: np.ndarray | None = None) -> np.ndarray:
        """With `queries=None`, the rows `own` are the queries, and each is left out of its own sum."""
        index, kernel, bandwidth, layout = self.rows, self.kernel, self.bandwidth, self._layout(threads)
        queries = accept_queries(queries, index.rows, index.metric) if own is None else index.rows[own]
        count, width = queries.shape
        reach, lifts, least = np.ones(count), np.zeros(count), np.zeros(count)
        with np.errstate(divide="ignore", over="ignore"):
            if kernel.power:  # terms are relative to the nearest row's, so a far tail does not underflow
                gaps, rows = (
                    index.nearest(queries, 1, threads)
                    if own is None
                    else index.nearest_others(1, threads, own)
                )
                lifts, least = kernel.fall(gaps[:, 0] / bandwidth), layout.shares[rows[:, 0]]
                reach = kernel.reach(lifts - np.log(least) - math.log(self.tolerance))
            radii = reach * bandwidth * (1 + TIE_BAND)
            windows = Windows(
                kernel, bandwidth, queries, radii, lifts, np.full(count, -1) if own is None else own
            )
            logs = np.log(np.maximum(layout.sums(index, windows, threads), least)) - lifts
        if own is not None:
            logs -= np.log1p(-np.minimum(layout.shares[own], 1 - 1e-16))
        return logs - (
            log_unit_volume(index.metric, width) + kernel.log_integral(width) + width * math.log(bandwidth)
        )

    def _layout(self, threads: int) -> TreeSums | ListSums:
        index = self.rows
        if index not in _layouts or _layouts[index][0] is not self.sample_weights:
            kind = TreeSums if TreeSums.take(index) else ListSums
            _layouts[index] = self.sample_weights, kind(index, as_shares(self.sample_weights), threads)
        return _layouts[index][1]


def log_unit_volume(metric: Metric, width: int) -> float:
    """A metric with no ball of its own takes the Euclidean one."""
    return (metric.unit_ball(width) or Ball(2, np.ones(width))).log_volume()


def as_shares(sample_weights: np.ndarray) -> np.ndarray:
    shares = sample_weights / sample_weights.max()  # or their sum might overflow
    return shares / shares.sum()


def merge_duplicates(
    index: Index, sample_weights: np.ndarray | None, threads: int
) -> tuple[Index, np.ndarray]:
    """Index the distinct rows, in an order that the given one does not change, each with its copies' mass."""
    firsts, copies = find_duplicates(index.rows, ordered=True)
    return build_index(index.rows[firsts], index.metric, threads), np.bincount(copies, sample_weights).astype(
        np.float64
    )


def _kth_distances(
    index: Index, sample_weights: np.ndarray, queries: Any, k: int, width: int, threads: int
) -> np.ndarray:
    """Fetch `width` rows, and twice as many where those hold too little mass."""
    radii, needs, width = (
        np.empty(len(queries)),
        np.empty(len(queries), np.int64),
        min(width, len(sample_weights)),
    )
    for span in spans(len(queries), _BATCH_MATCHES // width + 1):
        found, some = index.nearest(queries[span], width, threads), radii[span]
        measure_lists(*found, sample_weights, float(k), some, needs)
        if width == len(sample_weights):  # rounding can leave the sum of all masses just short of k
            np.fmin(some, found.distances[:, -1], out=some)
        elif (short := np.isnan(some)).any():
            del found  # or every doubling would hold a batch
            some[short] = _kth_distances(index, sample_weights, queries[span][short], k, 2 * width, threads)
    return radii


def neighbour_log_density(
    index: Index, sample_weights: np.ndarray, queries: Any, k: int, threads: int = 1
) -> np.ndarray:
    """The share of the mass that k is, over the volume of the smallest ball that holds it.

    Where k copies of a query leave that ball no volume, they all count, in a ball up to the next row.
    """
    queries, total = accept_queries(queries, index.rows, index.metric), sample_weights.sum()
    if k * (1 - TIE_BAND) > total:
        raise ValueError(f"n_neighbors = {k} is more than the training rows' weight (n_samples = {total:g}).")
    radii = _kth_distances(
        index, sample_weights, queries, k, math.ceil(k * len(sample_weights) / total), threads
    )
    held = np.full(len(queries), float(k))
    if (crowded := radii == 0).any():
        distinct, merged = merge_duplicates(index, sample_weights, threads)
        if len(merged) > 1:
            found = distinct.nearest(queries[crowded], 2, threads)
            radii[crowded], held[crowded] = found.distances[:, 1], merged[found.rows[:, 0]]
    with np.errstate(divide="ignore"):
        volumes = log_unit_volume(index.metric, index.shape[1]) + index.shape[1] * np.log(radii)
    return np.log(held / total) - volumes
