"""Log densities of an index's rows: by Parzen windows, and by the distance to the k-th neighbour."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.learning.density_balls import log_unit_volume
from nearkin.learning.density_cells import Cells, Windows
from nearkin.learning.density_kernels import Kernel
from nearkin.learning.density_lists import Ruler, listed_sums
from nearkin.metrics.minkowski import Minkowski
from nearkin.runtime.threads import spans
from nearkin.search import TIE_BAND, Index, build_index
from nearkin.search.values import accept_queries

TOLERANCE = 1e-11  # the share of a density that all skipped rows together may hold
_BATCH_MATCHES = 1 << 21

# Like an index's filters, its layout is built on first use and never saved.
_layouts: WeakKeyDictionary[Index, tuple[np.ndarray, "_Layout"]] = WeakKeyDictionary()


class _Layout:
    def __init__(self, index: Index, masses: np.ndarray, threads: int) -> None:
        shares = masses / masses.max()
        self.shares = shares / shares.sum()
        self.log_volume = log_unit_volume(index.metric, index.shape[1])
        if isinstance(index.metric, Minkowski) and index.metric.norm.multiplies:
            self.rows: Cells | Ruler = Cells(index.rows, self.shares, index.metric, threads)
        else:
            self.rows = Ruler(index.rows, index.metric, threads)


class Parzen:
    """Windows on rows of `masses` above 0, seen from some queries, at any bandwidth.

    With `queries=None`, the rows `own` are the queries, and each is left out of its own sum.
    """

    def __init__(
        self,
        index: Index,
        masses: np.ndarray,
        kernel: Kernel,
        queries: Any,
        threads: int = 1,
        own: np.ndarray | None = None,
    ) -> None:
        if index not in _layouts or _layouts[index][0] is not masses:
            _layouts[index] = masses, _Layout(index, masses, threads)
        self.index, self.layout, self.kernel, self.threads = index, _layouts[index][1], kernel, threads
        self.queries = accept_queries(queries, index.rows, index.metric) if own is None else index.rows[own]
        self.own = own
        if kernel.power:
            found = (
                index.nearest(self.queries, 1, threads)
                if own is None
                else index.nearest_others(1, threads, own)
            )
            self.gaps, self.nearest_shares = found.distances[:, 0], self.layout.shares[found.rows[:, 0]]

    def log_density(self, bandwidth: float, tolerance: float = TOLERANCE) -> np.ndarray:
        kernel, count, width = self.kernel, len(self.queries), self.index.shape[1]
        reach, lifts, least = np.ones(count), np.zeros(count), np.zeros(count)
        with np.errstate(divide="ignore", over="ignore"):
            if kernel.power:
                # Terms are relative to the nearest row's, so a far tail does not underflow.
                lifts, least = kernel.fall(self.gaps / bandwidth), self.nearest_shares
                reach = kernel.reach(lifts - np.log(least) - math.log(tolerance))
            own = np.full(count, -1) if self.own is None else self.own
            windows = Windows(reach * bandwidth * (1 + TIE_BAND), lifts, own)
            if isinstance(self.layout.rows, Cells):
                sums = self.layout.rows.sums(self.queries, kernel, bandwidth, windows, self.threads)
            else:
                sums = listed_sums(
                    self.index,
                    self.layout.rows,
                    self.layout.shares,
                    self.queries,
                    kernel,
                    bandwidth,
                    windows,
                    self.threads,
                )
            logs = np.log(np.maximum(sums, least)) - lifts
        if self.own is not None:
            logs -= np.log1p(-np.minimum(self.layout.shares[self.own], 1 - 1e-16))
        return logs - (self.layout.log_volume + kernel.log_integral(width) + width * math.log(bandwidth))


def merge_copies(index: Index, masses: np.ndarray | None, threads: int) -> tuple[Index, np.ndarray]:
    """Index the distinct rows, in an order that the given one does not change, each with its copies' mass."""
    rows = np.ascontiguousarray(index.rows + 0)  # which makes -0.0 into 0.0
    as_bytes = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, firsts, copies = np.unique(as_bytes, return_index=True, return_inverse=True)
    return build_index(rows[firsts], index.metric, threads), np.bincount(copies, masses).astype(np.float64)


def neighbour_log_density(
    index: Index, masses: np.ndarray, queries: Any, k: int, threads: int = 1
) -> np.ndarray:
    """The share of the mass that k is, over the volume of the smallest ball that holds it.

    Where k copies of a query leave that ball no volume, they all count, in a ball up to the next row.
    """
    queries, total = accept_queries(queries, index.rows, index.metric), masses.sum()
    if k * (1 - TIE_BAND) > total:
        raise ValueError(f"n_neighbors = {k} is more than the training rows' weight (n_samples = {total:g}).")
    radii, held = np.empty(len(queries)), np.full(len(queries), float(k))
    waiting, width = np.arange(len(queries)), math.ceil(k * len(masses) / total)
    while len(waiting):
        width, short = min(width, len(masses)), []
        for span in spans(len(waiting), _BATCH_MATCHES // width + 1):
            found = index.nearest(queries[waiting[span]], width, threads)
            kth = (np.cumsum(masses[found.rows], axis=1) < k * (1 - TIE_BAND)).sum(axis=1)
            radii[waiting[span]] = found.distances[np.arange(len(kth)), np.minimum(kth, width - 1)]
            short.append(waiting[span][(kth == width) & (width < len(masses))])
        waiting, width = np.concatenate(short), 2 * width
    if (crowded := radii == 0).any():
        distinct, merged = merge_copies(index, masses, threads)
        if len(merged) > 1:
            found = distinct.nearest(queries[crowded], 2, threads)
            radii[crowded], held[crowded] = found.distances[:, 1], merged[found.rows[:, 0]]
    with np.errstate(divide="ignore"):
        volumes = log_unit_volume(index.metric, index.shape[1]) + index.shape[1] * np.log(radii)
    return np.log(held / total) - volumes
