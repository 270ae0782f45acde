"""Chooses a bandwidth: by a rule of thumb on the rows' spread, or by leave-one-out."""

import math

import numpy as np

from nearkin.learning.density import Parzen, merge_copies
from nearkin.learning.density_kernels import Kernel
from nearkin.metrics import CompiledMetric
from nearkin.search import Index, build_index
from nearkin.search.source import scattered

RULES = ("scott", "silverman")
_SCORED_ROWS = 10_000
_SEARCH_TOLERANCE = 1e-6  # plenty for comparing scores
_STRAY = 3  # a row this many usual distances from all others would widen every window by itself


def rule_of_thumb(rule: str, index: Index, masses: np.ndarray) -> float:
    """The rule's factor, times the root mean variance of the columns as the metric sees them."""
    shares, width = masses / masses.max(), index.shape[1]
    shares /= shares.sum()
    effective_rows = 1 / (shares @ shares)
    factor = (effective_rows * (1 if rule == "scott" else (width + 2) / 4)) ** (-1 / (width + 4))
    return float(factor * (_spread(index, shares) or 1.0))


def _spread(index: Index, shares: np.ndarray) -> float:
    metric, rows, width = index.metric, index.rows, index.shape[1]
    if not isinstance(metric, CompiledMetric) or not (space := metric.space(rows)) or space.rooted:
        return _usual_distance(index) / math.sqrt(2 * width)
    points = (space.place(rows, metric.facts(rows)).values if space.place else rows).astype(np.float64)
    points -= points[0].copy()
    unit, correction = np.abs(points).max(), 1 - shares @ shares
    if not unit or correction <= 0:
        return 0.0
    points /= unit  # so that squares stay in range
    points -= shares @ points
    return unit * math.sqrt((shares @ np.square(points, out=points)).sum() / (width * correction))


def _usual_distance(index: Index) -> float:
    sample = index.rows[scattered(index.shape[0], 64)]
    distances = build_index(sample, index.metric).nearest(sample, len(sample)).distances
    return float(np.median(distances[distances > 0])) if (distances > 0).any() else 0.0


def likeliest_bandwidth(index: Index, masses: np.ndarray, kernel: Kernel, threads: int = 1) -> float:
    """Maximise the likelihood of each row under the windows of the others.

    A row's copies leave with it: on rounded data, they would drive the bandwidth to 0.
    """
    from scipy.optimize import minimize_scalar

    distinct, merged = merge_copies(index, masses / masses.max(), threads)
    if not (usual := _usual_distance(distinct)):
        return rule_of_thumb("scott", index, masses)
    own = np.sort(np.random.default_rng(0).permutation(len(merged))[:_SCORED_ROWS])
    gaps = distinct.nearest_others(1, threads, own).distances[:, 0]
    own, gaps = own[gaps <= _STRAY * usual], gaps[gaps <= _STRAY * usual]
    windows = Parzen(distinct, merged, kernel, None, threads, own)
    losses: dict[float, float] = {}

    def loss(doublings: float) -> float:
        logs = windows.log_density(narrowest * 2**doublings, _SEARCH_TOLERANCE)
        losses[doublings] = -float(np.average(logs, weights=merged[own]))
        return losses[doublings]

    # A bump must reach each row's nearest. An endless window narrower than this is too narrow for most rows.
    least = gaps.max() * 1.001 if kernel.bump else np.average(gaps, weights=merged[own]) / index.shape[1]
    narrowest, best, step = float(least) or usual / len(merged), 0, 0
    while step <= best + 2:  # from below, since wide windows cost most
        best, step = step if loss(step) < losses[best] else best, step + 1
    minimize_scalar(loss, bounds=(max(best - 1, 0), best + 1), method="bounded", options={"xatol": 0.01})
    return narrowest * 2 ** float(min(losses, key=losses.__getitem__))
