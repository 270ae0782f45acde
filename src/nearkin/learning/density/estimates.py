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

# For each index, the sample weights and the structure that sums over it. Built on first use, never saved.
_summers: WeakKeyDictionary[Index, tuple[np.ndarray, TreeSums | ListSums]] = WeakKeyDictionary()


class Parzen(NamedTuple):
    """A kernel density estimate: a Parzen window on each of `rows`, whose `sample_weights` are above 0."""

    rows: Index
    sample_weights: np.ndarray
    kernel: Kernel
    bandwidth: float
    tolerance: float = TOLERANCE

    def log_density(self, queries: Any, threads: int, own: np.ndarray | None = None) -> np.ndarray:
        """With `queries=None`, the rows `own` are the queries, and each is left out of its own sum."""
        index, kernel, bandwidth, summer = self.rows, self.kernel, self.bandwidth, self._summer(threads)
        queries = accept_queries(queries, index.rows, index.metric) if own is None else index.rows[own]
        count, width = queries.shape
        reach, log_offsets, least = np.ones(count), np.zeros(count), np.zeros(count)
        with np.errstate(divide="ignore", over="ignore"):
            if kernel.power:  # terms are relative to the nearest row's, so a far tail does not underflow
                nearest, rows = (
                    index.nearest(queries, 1, threads)
                    if own is None
                    else index.nearest_others(1, threads, own)
                )
                log_offsets, least = kernel.decay(nearest[:, 0] / bandwidth), summer.shares[rows[:, 0]]
                # All rows beyond this reach add less than `tolerance` times the nearest row's term.
                reach = kernel.reach(log_offsets - np.log(least) - math.log(self.tolerance))
            radii = reach * bandwidth * (1 + TIE_BAND)
            windows = Windows(
                kernel, bandwidth, queries, radii, log_offsets, np.full(count, -1) if own is None else own
            )
            logs = np.log(np.maximum(summer.sums(index, windows, threads), least)) - log_offsets
        if own is not None:  # the other rows' shares must sum to 1
            logs -= np.log1p(-np.minimum(summer.shares[own], 1 - 1e-16))
        return logs - (
            log_unit_volume(index.metric, width) + kernel.log_integral(width) + width * math.log(bandwidth)
        )

    def _summer(self, threads: int) -> TreeSums | ListSums:
        index = self.rows
        if index not in _summers or _summers[index][0] is not self.sample_weights:
            kind = TreeSums if TreeSums.supports(index) else ListSums
            _summers[index] = self.sample_weights, kind(index, as_shares(self.sample_weights), threads)
        return _summers[index][1]


def log_unit_volume(metric: Metric, width: int) -> float:
    """The log volume of the metric's unit ball, or of the Euclidean one if that is unknown."""
    return (metric.unit_ball(width) or Ball(2, np.ones(width))).log_volume()


def as_shares(sample_weights: np.ndarray) -> np.ndarray:
    shares = sample_weights / sample_weights.max()  # or their sum might overflow
    return shares / shares.sum()


def merge_duplicates(
    index: Index, sample_weights: np.ndarray | None, threads: int
) -> tuple[Index, np.ndarray]:
    """Index the distinct rows, in an order set by their values, and sum each one's sample weights."""
    firsts, duplicate_of = find_duplicates(index.rows, ordered=True)
    merged = np.bincount(duplicate_of, sample_weights).astype(np.float64)
    return build_index(index.rows[firsts], index.metric, threads), merged


def _kth_distances(
    index: Index, sample_weights: np.ndarray, queries: Any, k: int, width: int, threads: int
) -> np.ndarray:
    """The distance at which sample weights add up to k. Fetches `width` rows, or more if needed."""
    radii, needed_lengths, width = (
        np.empty(len(queries)),
        np.empty(len(queries), np.int64),
        min(width, len(sample_weights)),
    )
    for span in spans(len(queries), _BATCH_MATCHES // width + 1):
        found, some = index.nearest(queries[span], width, threads), radii[span]
        measure_lists(*found, sample_weights, float(k), some, needed_lengths)
        if width == len(sample_weights):  # rounding can leave the total weight just short of k
            np.fmin(some, found.distances[:, -1], out=some)
        elif (short := np.isnan(some)).any():
            del found  # or every doubling would hold a batch
            some[short] = _kth_distances(index, sample_weights, queries[span][short], k, 2 * width, threads)
    return radii


def neighbour_log_density(
    index: Index, sample_weights: np.ndarray, queries: Any, k: int, threads: int = 1
) -> np.ndarray:
    """The k-NN density estimate: log(k / (n V)), with V the volume of the ball that holds k rows.

    If k rows equal the query, that ball has no volume. Then all equal rows count, in a ball up to the next
    row.
    """
    queries, total = accept_queries(queries, index.rows, index.metric), sample_weights.sum()
    if k * (1 - TIE_BAND) > total:
        raise ValueError(f"n_neighbors = {k} is more than the training rows' weight (n_samples = {total:g}).")
    radii = _kth_distances(
        index, sample_weights, queries, k, math.ceil(k * len(sample_weights) / total), threads
    )
    enclosed = np.full(len(queries), float(k))
    if (no_volume := radii == 0).any():
        distinct, merged = merge_duplicates(index, sample_weights, threads)
        if len(merged) > 1:
            found = distinct.nearest(queries[no_volume], 2, threads)
            radii[no_volume], enclosed[no_volume] = found.distances[:, 1], merged[found.rows[:, 0]]
    with np.errstate(divide="ignore"):
        volumes = log_unit_volume(index.metric, index.shape[1]) + index.shape[1] * np.log(radii)
    return np.log(enclosed / total) - volumes
