"""From shares of a vote to probabilities, and from probabilities to decisions."""

from typing import NamedTuple

import numpy as np

from nearkin.search.index import TIE_BAND

# Grids so fine that the best of them is as good as any between.
_POWERS = 2 ** np.linspace(-2, 1, 19)
_DOUBTS = np.append(np.geomspace(1e-5, 0.1, 13), np.linspace(0.2, 0.9, 8))
# Two priors, which matter on few rows: a power near 1, and half a row that no vote foresaw.
_POWER_SPREAD, _SURPRISES = 0.25, 0.5


class ClassShares(NamedTuple):
    """The entries above 0 of a (queries, classes) table of vote shares, for rows whose class is known."""

    shape: tuple[int, int]
    queries: np.ndarray
    shares: np.ndarray
    is_true_class: np.ndarray

    def of_true_class(self) -> np.ndarray:
        return np.bincount(self.queries, self.shares * self.is_true_class, self.shape[0])

    def brier_scores(self) -> np.ndarray:
        """Each query's squared error, summed over the classes."""
        others = np.bincount(self.queries, np.square(self.shares) * ~self.is_true_class, self.shape[0])
        return others + np.square(1 - self.of_true_class())


class TemperatureScaling(NamedTuple):
    """Raises shares to a power, and spreads some probability evenly. The classes keep their order."""

    power: float = 1.0
    smoothing: float = 0.0

    def apply(self, shares: np.ndarray) -> np.ndarray:
        probabilities = shares**self.power
        probabilities *= (1 - self.smoothing) / probabilities.sum(axis=1, keepdims=True)
        return probabilities + self.smoothing / shares.shape[1]


def fit_temperature(votes: ClassShares, weights: np.ndarray | None, cases: int) -> TemperatureScaling:
    """Make the log loss of left-out votes least. They count as so many independent `cases`."""
    count, classes = votes.shape
    rows, logs, own = votes.queries, np.log(votes.shares), votes.of_true_class()
    weights = np.ones(count) if weights is None else weights
    weights = weights * (cases / weights.sum())
    losses = np.empty((len(_POWERS), len(_DOUBTS)))
    for step, power in enumerate(_POWERS):
        totals = np.bincount(rows, np.exp(power * logs), count)
        probabilities = np.outer(1 - _DOUBTS, own**power / np.where(totals > 0, totals, 1))
        losses[step] = -np.einsum("dr,r->d", np.log(probabilities + _DOUBTS[:, None] / classes), weights)
    losses += (np.log(_POWERS)[:, None] / _POWER_SPREAD) ** 2 / 2 - _SURPRISES * np.log(_DOUBTS)
    step, level = divmod(int(np.argmin(losses)), len(_DOUBTS))
    return TemperatureScaling(float(_POWERS[step]), float(_DOUBTS[level]))


def decide(probabilities: np.ndarray, sought: np.ndarray, threshold: float) -> np.ndarray:
    """Pick the likeliest of the `sought` classes where together they reach the threshold, or else another."""
    reached = probabilities[:, sought].sum(axis=1) >= threshold * (1 - TIE_BAND)
    return np.where(sought == reached[:, None], probabilities, -1).argmax(axis=1)
