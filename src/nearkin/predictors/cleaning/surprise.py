"""How surprising each cell of a column is, in natural logs.

Given the row's neighbours, it is the log of a likelihood ratio: how much likelier the value is in its
column as a whole than among them. That is the best test for a value that belongs to another row. It says
nothing against a value that no row should have, such as one in the wrong unit, so extreme numbers get a
surprise of their own.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

_DEGREES_OF_FREEDOM = 5  # of the Student's t distribution of a number around its neighbours' mean
_COMMON_SHARE = 0.05  # a value as common as this is judged half by the neighbours that equal it
# The share of cells that their neighbours say nothing about. It bounds the surprise, and is fitted.
_UNEXPLAINED_SHARES = np.geomspace(0.01, 1, 12)
_TAIL = 0.01  # the share of a column, at each end, that may be errors
_USUAL_EXCESS, _EXCESS_SURPRISE = 0.6, 15  # see `extremeness`. A normal tail ends within the first


class Voters(NamedTuple):
    """Each cell's nearest cells by the rest of their rows, as positions among the column's known cells."""

    rows: np.ndarray  # (cells, k), nearest first
    shares: np.ndarray  # (cells, k): their shares of the vote
    distances: np.ndarray  # (cells,): the mean of the nearest few


def normal_scores(codes: np.ndarray) -> np.ndarray:
    """The lower end, middle and upper end of each value's ranks, as quantiles of a normal distribution."""
    edges = np.append(0, np.cumsum(np.bincount(codes))) / len(codes)
    return ndtri([edges[:-1], (edges[:-1] + edges[1:]) / 2, edges[1:]])[:, codes]


def surprises(codes: np.ndarray, voters: Voters, is_class: bool) -> np.ndarray:
    """`codes` numbers the column's distinct values, in rising order if they are numbers."""
    frequencies = np.bincount(codes)[codes] / len(codes)
    likelihoods = (voters.shares * (codes[voters.rows] == codes[:, None])).sum(axis=1)
    if not is_class:
        by_equals = frequencies / (frequencies + _COMMON_SHARE)
        likelihoods = by_equals * likelihoods + (1 - by_equals) * _rank_likelihoods(codes, voters)
    ratios = likelihoods / frequencies
    return -max((np.log((1 - share) * ratios + share) for share in _UNEXPLAINED_SHARES), key=np.sum)


def _rank_likelihoods(codes: np.ndarray, voters: Voters) -> np.ndarray:
    """The probability of each value's ranks, under a distribution around the neighbours' mean."""
    (low, scores, high), (rows, shares, _) = normal_scores(codes), voters
    means = (shares * scores[rows]).sum(axis=1)
    errors, wider = np.abs(scores - means), np.sqrt(shares)
    # The spread is half that of the neighbours' values, and half that of their own errors.
    deviations = np.sqrt((shares * (scores[rows] - means[:, None]) ** 2).sum(axis=1))
    usual_errors = np.sqrt(np.pi / 2) * np.average(errors[rows], axis=1, weights=wider)
    spreads = (deviations + usual_errors) / 2 + 0.1 * errors.mean() + 1e-3
    below, up_to = (stdtr(_DEGREES_OF_FREEDOM, (end - means) / spreads) for end in (low, high))
    return up_to - below


def extremeness(numbers: np.ndarray) -> np.ndarray:
    """The surprise of numbers that lie far beyond the others. Positive quantities are compared by ratio."""
    excess, positive = _excess(numbers), numbers > 0
    if (numbers < 0).mean() < _TAIL and positive.sum() > 10:
        excess[positive] = _excess(np.log(numbers[positive]))
    return _EXCESS_SURPRISE * np.maximum(excess - _USUAL_EXCESS, 0)


def _excess(numbers: np.ndarray) -> np.ndarray:
    """How far each number lies beyond its tail's start, in distances from there to the median."""
    tail = max(2, int(_TAIL * len(numbers)))
    low, median, high = np.sort(numbers)[[tail, len(numbers) // 2, -1 - tail]]
    least = (high - low) / 4 or np.ptp(numbers) or 1
    return np.maximum(
        (numbers - high) / max(high - median, least), (low - numbers) / max(median - low, least)
    )
