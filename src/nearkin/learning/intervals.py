"""Prediction intervals: each query's local spread, times a factor from leave-one-out residuals."""

from typing import NamedTuple

import numpy as np

from nearkin.learning.poll import Poll
from nearkin.learning.tuning import sample_rows
from nearkin.learning.vote import Rule, vote
from nearkin.learning.voters import Voters
from nearkin.search.index import Index

_SPREAD_ROWS = 30  # enough neighbours for a steady spread
_FLOOR = 0.1  # of the usual spread: neighbours that happen to agree do not make an answer certain


class Estimates(NamedTuple):
    predictions: np.ndarray  # (outputs, queries)
    spreads: np.ndarray  # the root mean square gap between each prediction and the targets around it


class Calibration(NamedTuple):
    floors: np.ndarray  # (outputs, 1), added to each spread
    ratios: np.ndarray  # (outputs, rows): each left-out row's absolute residual over its spread
    weights: np.ndarray  # (rows,), with a mean of 1


def calibrate(index: Index, voters: Voters, rule: Rule, threads: int = 1) -> Calibration:
    """Calibrate by leave-one-out, on all training rows or a large sample."""
    own, weights = sample_rows(voters)
    estimates = estimate(Poll(index, voters, None, threads, own), rule)
    return calibration_from(estimates, voters.targets[:, own], weights)


def calibration_from(
    left_out: Estimates, truth: np.ndarray, weights: np.ndarray | None = None
) -> Calibration:
    """Measure the residuals of left-out rows, whose targets are `truth`, against their spreads."""
    answered = ~np.isnan(left_out.predictions).any(axis=0)
    if not answered.any():
        raise ValueError("No training row has a neighbour, so there are no residuals to base intervals on.")
    residuals, spreads = np.abs(truth - left_out.predictions)[:, answered], left_out.spreads[:, answered]
    usual = np.maximum(np.median(spreads, axis=1), np.mean(residuals, axis=1))
    floors = np.maximum(_FLOOR * usual, np.finfo(float).tiny)[:, None]
    weights = np.ones(answered.sum()) if weights is None else weights[answered]
    return Calibration(floors, residuals / (spreads + floors), weights / weights.mean())


def bounds(estimates: Estimates, calibration: Calibration, coverage: float) -> np.ndarray:
    """Give bounds of shape (queries, outputs, 2) that hold a share `coverage` of true targets."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9. Got {coverage}.")
    rows = len(calibration.weights)
    level = coverage * (rows + 1) / rows  # the query is one more case, and may be the worst
    if level > 1 + 1e-12:
        raise ValueError(
            f"{rows} training rows can vouch for a coverage of at most {rows}/{rows + 1}, not {coverage}."
        )
    factors = np.quantile(
        calibration.ratios, min(level, 1), axis=1, weights=calibration.weights, method="inverted_cdf"
    )
    predictions, spreads = estimates
    margins = factors[:, None] * (spreads + calibration.floors)
    return np.stack([(predictions - margins).T, (predictions + margins).T], axis=2)


def estimate(poll: Poll, rule: Rule) -> Estimates:
    voters = poll.voters
    predictions = vote(poll, rule).answers
    centres = np.median(voters.targets, axis=1, keepdims=True)  # keeps the squares small
    centred = voters.targets - centres
    moments = Voters(np.concatenate([centred, centred**2]), None, voters.masses)
    wanted = _SPREAD_ROWS * voters.total_mass / voters.size
    around = Rule(max(1, int(min(wanted, voters.places_without_one(poll.groups)))))
    nearby = Poll(poll.index, moments, poll.queries, poll.threads, poll.own, poll.groups)
    means, squares = np.split(vote(nearby, around).answers, 2)
    variances = np.maximum(squares - means**2, 0)
    return Estimates(predictions, np.sqrt(variances + (means + centres - predictions) ** 2))
