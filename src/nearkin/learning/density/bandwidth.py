"""Chooses a kernel's bandwidth: by Scott's or Silverman's rule, or by the leave-one-out likelihood."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.density.estimates import Parzen, as_shares, merge_duplicates
from nearkin.learning.density.kernels import Kernel
from nearkin.learning.density.tree_sums import TreeSums
from nearkin.metrics import CompiledMetric
from nearkin.search import Index, build_index, find_duplicates, scattered

RULES = ("scott", "silverman")
_SCORED_ROWS = 10_000
_SEARCH_TOLERANCE = 1e-3  # a bound on the error of a kernel sum, which in practice is far smaller
_GRID_STEPS = 8  # grid cells to a bandwidth. Merging the rows of a cell narrows a window by 0.1%.
_OUTLIER = 3  # a row this many typical distances from all others would alone widen every window


def rule_of_thumb(rule: str, index: Index, sample_weights: np.ndarray) -> float:
    """The rule's factor, times the root mean variance of the columns as the metric sees them."""
    shares, width = as_shares(sample_weights), index.shape[1]
    effective_rows = 1 / (shares @ shares)
    factor = (effective_rows * (1 if rule == "scott" else (width + 2) / 4)) ** (-1 / (width + 4))
    return float(factor * (_spread(index, shares) or 1.0))


def _spread(index: Index, shares: np.ndarray) -> float:
    """The root mean variance of the columns, or for other metrics an estimate from typical distances."""
    metric, rows, width = index.metric, index.rows, index.shape[1]
    if (
        not isinstance(metric, CompiledMetric)
        or not (space := metric.space(rows))
        or space.squared
        or space.packed
    ):
        return _typical_distance(index) / math.sqrt(2 * width)
    points = _transformed(rows, metric)
    points -= points[0].copy()
    unit, correction = np.abs(points).max(), 1 - shares @ shares
    if not unit or correction <= 0:
        return 0.0
    points /= unit  # so that squares stay in range
    points -= shares @ points
    return unit * math.sqrt((shares @ np.square(points, out=points)).sum() / (width * correction))


def _transformed(rows: np.ndarray, metric: Any) -> np.ndarray:
    """A copy of the rows, as the metric sees them."""
    transform = metric.space(rows).transform
    return (transform(rows, metric.row_statistics(rows)).values if transform else rows).astype(np.float64)


def _typical_distance(index: Index) -> float:
    """The median distance between distinct rows of a small sample."""
    sample = index.rows[scattered(index.shape[0], 64)]
    distances = build_index(sample, index.metric).nearest(sample, len(sample)).distances
    return float(np.median(distances[distances > 0])) if (distances > 0).any() else 0.0


def likeliest_bandwidth(index: Index, sample_weights: np.ndarray, kernel: Kernel, threads: int = 1) -> float:
    """Maximise the likelihood of each row under the windows of the others.

    A row's duplicates are left out with it, since on rounded data they would drive the bandwidth to 0. The
    bandwidth is doubled until the loss has risen twice, and then refined by Brent's method.
    """
    from scipy.optimize import minimize_scalar

    distinct, merged = merge_duplicates(index, sample_weights / sample_weights.max(), threads)
    if not (typical := _typical_distance(distinct)):
        return rule_of_thumb("scott", index, sample_weights)
    own = np.sort(np.random.default_rng(0).permutation(len(merged))[:_SCORED_ROWS])
    nearest = distinct.nearest_others(1, threads, own).distances[:, 0]
    own, nearest = own[nearest <= _OUTLIER * typical], nearest[nearest <= _OUTLIER * typical]
    # The narrowest to try. A compact kernel must reach each row's nearest neighbour.
    least = (
        nearest.max() * 1.001 if kernel.compact else np.average(nearest, weights=merged[own]) / index.shape[1]
    )
    narrowest, scored = float(least) or typical / len(merged), _LeaveOneOut(distinct, merged, own)

    def loss(doublings: float, scored: _LeaveOneOut) -> float:
        windows = Parzen(
            scored.rows, scored.sample_weights, kernel, narrowest * 2**doublings, _SEARCH_TOLERANCE
        )
        return -float(np.average(windows.log_density(None, threads, scored.own), weights=merged[own]))

    losses, samples = [loss(0, scored)], [scored]
    while len(losses) <= np.argmin(losses) + 2:  # from below, since wide windows cost most
        step = narrowest * 2 ** len(losses) / _GRID_STEPS
        # A moved row could leave a compact window.
        dense = step > 2 * np.median(nearest) and not kernel.compact
        samples.append(samples[-1].on_grid(step, threads) if dense else scored)
        losses.append(loss(len(losses), samples[-1]))
    best = int(np.argmin(losses))
    bounds = max(best - 1, 0), best + 1
    refined = minimize_scalar(loss, bounds=bounds, args=(samples[best],), options={"xatol": 0.01})
    return narrowest * 2 ** float(refined.x if refined.fun < losses[best] else best)


class _LeaveOneOut(NamedTuple):
    """Rows, of which those at the positions `own` are left out in turn."""

    rows: Index
    sample_weights: np.ndarray
    own: np.ndarray

    def on_grid(self, step: float, threads: int) -> "_LeaveOneOut":
        """Speed up wide windows: replace the unscored rows in each grid cell by their weighted mean."""
        metric: Any = self.rows.metric
        if len(self.sample_weights) < 2 * len(self.own) or not TreeSums.supports(self.rows):
            return self
        rows, sample_weights = (
            np.delete(part, self.own, axis=0) for part in (self.rows.rows, self.sample_weights)
        )
        firsts, grid_cells = find_duplicates(np.floor(_transformed(rows, metric) / step), ordered=True)
        totals = np.bincount(grid_cells, sample_weights)
        centres = np.column_stack(
            [np.bincount(grid_cells, column * (sample_weights / totals[grid_cells])) for column in rows.T]
        )
        # Longitudes of -10° and 350° share a cell, but their mean lies far outside it.
        wrapped = (
            np.abs(_transformed(centres, metric) - _transformed(rows[firsts], metric)).max(axis=1) > 2 * step
        )
        centres[wrapped] = rows[firsts[wrapped]]
        index = build_index(np.vstack([self.rows.rows[self.own], centres]), metric, threads)
        return _LeaveOneOut(index, np.append(self.sample_weights[self.own], totals), np.arange(len(self.own)))
