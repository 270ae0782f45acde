"""Prediction intervals for regression, by normalised conformal prediction.

An interval reaches to each side by the spread of the neighbours' targets, times a factor. The factor is a
quantile of residual / spread over leave-one-out predictions of the training rows.
"""

import copy
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.learning.tuning.leave_one_out import sample_rows
from nearkin.learning.voting.counting import NeighborBatch, ResultArrays
from nearkin.learning.voting.encoded_targets import NOTHING, EncodedTargets
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import NO_PROBABILITIES, VoteRule, count_by_rule
from nearkin.search.index import Index

_SPREAD_ROWS = 30  # enough neighbours for a steady spread
_MISSES_IN_A_BIN, _MOST_BINS = 25, 10  # a bin's rate of misses is then known to about a fifth of itself
_LARGEST_TARGET = 1e150  # sums of its squares stay finite
_FLOOR = 0.1  # of the typical spread, so that neighbours that agree by chance do not give a width of 0


class Estimates(NamedTuple):
    predictions: np.ndarray  # (outputs, queries)
    spreads: np.ndarray  # the root mean square difference between a prediction and its neighbours' targets


class Calibration(NamedTuple):
    """What the leave-one-out predictions showed about the size of errors."""

    floors: np.ndarray  # (outputs, 1), added to each spread
    predictions: np.ndarray  # (outputs, rows), for the left-out rows
    ratios: np.ndarray  # (outputs, rows): each left-out row's absolute residual over its spread
    weights: np.ndarray  # (rows,)
    rows: np.ndarray | None = None  # their positions among the training rows


def calibrate(
    index: Index,
    encoded: EncodedTargets,
    rule: VoteRule,
    threads: int = 1,
    groups: np.ndarray | None = None,
    most: float = math.inf,
) -> Calibration:
    """Calibrate by leave-one-out, on all training rows or a large sample, of at `most` so many."""
    own, weights = sample_rows(encoded, most)
    estimates = estimate(NeighborQuery(index, encoded, None, threads, own, groups), rule)
    answered = ~np.isnan(estimates.predictions).any(axis=0)
    if not answered.any():
        raise ValueError("No training row has a neighbour, so there are no residuals to base intervals on.")
    rows, (predictions, spreads) = own[answered], (it[:, answered] for it in estimates)
    residuals = np.abs(encoded.values[:, rows] - predictions)
    typical = np.maximum(np.median(spreads, axis=1), np.mean(residuals, axis=1))
    floors = np.maximum(_FLOOR * typical, np.finfo(float).tiny)[:, None]
    weights = np.ones(len(rows)) if weights is None else weights[answered]
    return Calibration(floors, predictions, residuals / (spreads + floors), weights, rows)


def bounds(estimates: Estimates, calibration: Calibration, coverage: float) -> np.ndarray:
    """Give bounds of shape (queries, outputs, 2) that hold a share `coverage` of true targets."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9. Got {coverage}.")
    rows = len(calibration.weights)
    if coverage > rows / (rows + 1):
        raise ValueError(
            f"{rows} training rows allow a coverage of at most {rows}/{rows + 1}, not {coverage}."
        )
    predictions, spreads = estimates
    factors = [_factors(calibration, output, coverage, some) for output, some in enumerate(predictions)]
    margins = np.array(factors) * (spreads + calibration.floors)
    return np.stack([(predictions - margins).T, (predictions + margins).T], axis=2)


def _factors(calibration: Calibration, output: int, coverage: float, predictions: np.ndarray) -> np.ndarray:
    """Give each prediction's factor: the conformal quantile of the ratios of similar predictions.

    Spreads alone give too little coverage at high values. So the calibration rows are binned by their
    prediction, and the bins' quantiles are interpolated.
    """
    known, ratios = calibration.predictions[output], calibration.ratios[output]
    bins = int(np.clip(len(known) * (1 - coverage) / _MISSES_IN_A_BIN, 1, _MOST_BINS))
    middles, factors = [], []
    for members in np.array_split(np.argsort(known, kind="stable"), bins):
        # The finite-sample correction: the query is one more row, and may have the largest ratio.
        level = min(1, coverage * (len(members) + 1) / len(members))
        factors.append(
            np.quantile(ratios[members], level, weights=calibration.weights[members], method="inverted_cdf")
        )
        middles.append(np.median(known[members]))
    knots, knot_of_bin = np.unique(middles, return_inverse=True)  # bins with equal medians are averaged
    return np.interp(predictions, knots, np.bincount(knot_of_bin, factors) / np.bincount(knot_of_bin))


def require_squarable(targets: np.ndarray) -> None:
    if (largest := np.abs(targets).max()) > _LARGEST_TARGET:
        raise ValueError(
            f"A target of size {largest:.3g} is too large to square, which errors and intervals need. "
            f"Give the targets in a unit that keeps them below {_LARGEST_TARGET:g}."
        )


def estimate(query: NeighborQuery, rule: VoteRule) -> Estimates:
    """Give the predictions and their spreads from one search.

    The targets' first and second moments are voted on as further outputs, by a uniform vote of nearby rows.
    """
    encoded, outputs = query.encoded, len(query.encoded.outputs)
    require_squarable(encoded.values)
    centres = np.median(encoded.values, axis=1, keepdims=True)  # keeps the squares small
    centred = encoded.values - centres
    moments = EncodedTargets(
        np.concatenate([encoded.values, centred, centred**2]), None, encoded.sample_weights
    )
    query = copy.copy(query)
    query.encoded = moments
    available = encoded.weight_without_one(query.groups)
    spread_k = max(1, int(min(_SPREAD_ROWS * encoded.typical_weight, available)))
    rules = [rule] * outputs + [VoteRule(spread_k)] * 2 * outputs
    answers = np.empty((3 * outputs, query.size, 1))

    def count(numbers: range, batch: NeighborBatch) -> None:
        for number in numbers:
            results = ResultArrays(answers[number], NO_PROBABILITIES, NOTHING)
            count_by_rule(query, batch, moments.outputs[number], rules[number], results)

    if rule.k is None:  # a radius needs a search of its own
        query.within(rule.radius, partial(count, range(outputs)))
        query.nearest(spread_k, partial(count, range(outputs, 3 * outputs)))
    else:
        query.nearest(max(spread_k, rule.k), partial(count, range(3 * outputs)))
    predictions, means, squares = np.split(answers[:, :, 0], 3)
    variances = np.maximum(squares - means**2, 0)
    return Estimates(predictions, np.sqrt(variances + (means + centres - predictions) ** 2))
