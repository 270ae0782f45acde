"""Chooses a bandwidth: by a rule of thumb on the rows' spread, or by leave-one-out."""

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
_SEARCH_TOLERANCE = 1e-3  # a bound, which the real loss stays far below
_GRID_STEPS = 8  # to a bandwidth. Rows that share a square are summed as one, which narrows a window by 0.1%.
_STRAY = 3  # a row this many usual distances from all others would widen every window by itself


def rule_of_thumb(rule: str, index: Index, sample_weights: np.ndarray) -> float:
    """The rule's factor, times the root mean variance of the columns as the metric sees them."""
    shares, width = as_shares(sample_weights), index.shape[1]
    effective_rows = 1 / (shares @ shares)
    factor = (effective_rows * (1 if rule == "scott" else (width + 2) / 4)) ** (-1 / (width + 4))
    return float(factor * (_spread(index, shares) or 1.0))


def _spread(index: Index, shares: np.ndarray) -> float:
    metric, rows, width = index.metric, index.rows, index.shape[1]
    if (
        not isinstance(metric, CompiledMetric)
        or not (space := metric.space(rows))
        or space.squared
        or space.packed
    ):
        return _usual_distance(index) / math.sqrt(2 * width)
    points = _place(rows, metric)
    points -= points[0].copy()
    unit, correction = np.abs(points).max(), 1 - shares @ shares
    if not unit or correction <= 0:
        return 0.0
    points /= unit  # so that squares stay in range
    points -= shares @ points
    return unit * math.sqrt((shares @ np.square(points, out=points)).sum() / (width * correction))


def _place(rows: np.ndarray, metric: Any) -> np.ndarray:
    """A copy of the rows, as the metric sees them."""
    transform = metric.space(rows).transform
    return (transform(rows, metric.row_statistics(rows)).values if transform else rows).astype(np.float64)


def _usual_distance(index: Index) -> float:
    sample = index.rows[scattered(index.shape[0], 64)]
    distances = build_index(sample, index.metric).nearest(sample, len(sample)).distances
    return float(np.median(distances[distances > 0])) if (distances > 0).any() else 0.0


def likeliest_bandwidth(index: Index, sample_weights: np.ndarray, kernel: Kernel, threads: int = 1) -> float:
    """Maximise the likelihood of each row under the windows of the others.

    A row's copies leave with it: on rounded data, they would drive the bandwidth to 0.
    """
    from scipy.optimize import minimize_scalar

    distinct, merged = merge_duplicates(index, sample_weights / sample_weights.max(), threads)
    if not (usual := _usual_distance(distinct)):
        return rule_of_thumb("scott", index, sample_weights)
    own = np.sort(np.random.default_rng(0).permutation(len(merged))[:_SCORED_ROWS])
    gaps = distinct.nearest_others(1, threads, own).distances[:, 0]
    own, gaps = own[gaps <= _STRAY * usual], gaps[gaps <= _STRAY * usual]
    # A bump must reach each row's nearest. An endless window narrower than this is too narrow for most rows.
    least = gaps.max() * 1.001 if kernel.bump else np.average(gaps, weights=merged[own]) / index.shape[1]
    narrowest, scored = float(least) or usual / len(merged), _Scored(distinct, merged, own)

    def loss(doublings: float, scored: _Scored) -> float:
        windows = Parzen(
            scored.rows, scored.sample_weights, kernel, narrowest * 2**doublings, _SEARCH_TOLERANCE
        )
        return -float(np.average(windows.log_density(None, threads, scored.own), weights=merged[own]))

    losses, levels = [loss(0, scored)], [scored]
    while len(losses) <= np.argmin(losses) + 2:  # from below, since wide windows cost most
        step = narrowest * 2 ** len(losses) / _GRID_STEPS
        crowded = step > 2 * np.median(gaps) and not kernel.bump  # a row that moves may leave a bump
        levels.append(levels[-1].on_grid(step, threads) if crowded else scored)
        losses.append(loss(len(losses), levels[-1]))
    best = int(np.argmin(losses))
    bounds = max(best - 1, 0), best + 1
    refined = minimize_scalar(loss, bounds=bounds, args=(levels[best],), options={"xatol": 0.01})
    return narrowest * 2 ** float(refined.x if refined.fun < losses[best] else best)


class _Scored(NamedTuple):
    """Rows, of which those at the positions `own` are left out in turn."""

    rows: Index
    sample_weights: np.ndarray
    own: np.ndarray

    def on_grid(self, step: float, threads: int) -> "_Scored":
        """Replace the other rows in each square of a grid by their centre of mass."""
        metric: Any = self.rows.metric
        if len(self.sample_weights) < 2 * len(self.own) or not TreeSums.take(self.rows):
            return self
        rows, sample_weights = (
            np.delete(part, self.own, axis=0) for part in (self.rows.rows, self.sample_weights)
        )
        firsts, squares = find_duplicates(np.floor(_place(rows, metric) / step), ordered=True)
        totals = np.bincount(squares, sample_weights)
        centres = np.column_stack(
            [np.bincount(squares, column * (sample_weights / totals[squares])) for column in rows.T]
        )
        # Longitudes of -10° and 350° share a square, but their mean lies far outside it.
        astray = np.abs(_place(centres, metric) - _place(rows[firsts], metric)).max(axis=1) > 2 * step
        centres[astray] = rows[firsts[astray]]
        index = build_index(np.vstack([self.rows.rows[self.own], centres]), metric, threads)
        return _Scored(index, np.append(self.sample_weights[self.own], totals), np.arange(len(self.own)))
