"""Calibrates vote shares into probabilities by temperature scaling, and applies a decision threshold."""

from typing import NamedTuple

import numpy as np

from nearkin.search.index import TIE_BAND

# The values to try. The grids are so fine that values between would gain nothing.
_POWERS = 2 ** np.linspace(-2, 1, 19)
_SMOOTHINGS = np.append(np.geomspace(1e-5, 0.1, 13), np.linspace(0.2, 0.9, 8))
# Two priors, which matter when rows are few.
_POWER_SPREAD = 0.25  # the standard deviation of log(power) around 0
_UNFORESEEN_ROWS = 0.5  # imagined rows whose class got no vote, which keep the smoothing above 0


class ClassShares(NamedTuple):
    """The entries above 0 of a (queries, classes) table of vote shares, for labelled queries."""

    shape: tuple[int, int]
    queries: np.ndarray
    shares: np.ndarray
    is_true_class: np.ndarray

    def of_true_class(self) -> np.ndarray:
        """Each query's share for its true class."""
        return np.bincount(self.queries, self.shares * self.is_true_class, self.shape[0])

    def brier_scores(self) -> np.ndarray:
        """Each query's squared error, summed over the classes."""
        others = np.bincount(self.queries, np.square(self.shares) * ~self.is_true_class, self.shape[0])
        return others + np.square(1 - self.of_true_class())


class TemperatureScaling(NamedTuple):
    """Raises vote shares to a power (1 / temperature), then mixes in a uniform distribution.

    `smoothing` is the weight of that distribution. The classes keep their order.
    """

    power: float = 1.0
    smoothing: float = 0.0

    def apply(self, shares: np.ndarray) -> np.ndarray:
        probabilities = shares**self.power
        probabilities *= (1 - self.smoothing) / probabilities.sum(axis=1, keepdims=True)
        return probabilities + self.smoothing / shares.shape[1]


def fit_temperature(votes: ClassShares, weights: np.ndarray | None, distinct_rows: int) -> TemperatureScaling:
    """Minimise the log loss of leave-one-out votes by a grid search.

    The votes have `weights`, and against the priors they count as `distinct_rows` independent observations.
    """
    count, classes = votes.shape
    rows, logs, true_shares = votes.queries, np.log(votes.shares), votes.of_true_class()
    weights = np.ones(count) if weights is None else weights
    weights = weights * (distinct_rows / weights.sum())
    losses = np.empty((len(_POWERS), len(_SMOOTHINGS)))
    for step, power in enumerate(_POWERS):
        totals = np.bincount(rows, np.exp(power * logs), count)
        probabilities = np.outer(1 - _SMOOTHINGS, true_shares**power / np.where(totals > 0, totals, 1))
        losses[step] = -np.einsum("dr,r->d", np.log(probabilities + _SMOOTHINGS[:, None] / classes), weights)
    losses += (np.log(_POWERS)[:, None] / _POWER_SPREAD) ** 2 / 2 - _UNFORESEEN_ROWS * np.log(_SMOOTHINGS)
    step, level = divmod(int(np.argmin(losses)), len(_SMOOTHINGS))
    return TemperatureScaling(float(_POWERS[step]), float(_SMOOTHINGS[level]))


def decide(probabilities: np.ndarray, favoured: np.ndarray, threshold: float) -> np.ndarray:
    """Pick the likeliest `favoured` class where those together reach the threshold, or else another."""
    reached = probabilities[:, favoured].sum(axis=1) >= threshold * (1 - TIE_BAND)
    return np.where(favoured == reached[:, None], probabilities, -1).argmax(axis=1)
