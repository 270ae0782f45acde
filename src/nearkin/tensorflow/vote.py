"""The vote of `nearkin.learning.voting.counting`, on all of a block's queries at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nearkin.learning.calibration.probabilities import TemperatureScaling
from nearkin.learning.voting.counting import OFF_PEAK, PEAKED, POWER, REACH
from nearkin.learning.voting.local_linear import CENTRED, RIDGE, SOLVED, STEPS
from nearkin.learning.voting.vote import VoteRule
from nearkin.search.index import TIE_BAND
from nearkin.tensorflow.graph import Assumptions, as_variable, checked
from nearkin.tensorflow.search import CandidateRows, smallest


def _inverse(distances: tf.Tensor, nearest: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    return tf.where(distances == nearest, tf.ones_like(distances), nearest / distances)


def _linear(distances: tf.Tensor, nearest: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    return REACH - distances / tf.maximum(kth, 1e-300)


def _exponential(distances: tf.Tensor, nearest: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    # Where all neighbours tie, none is nearer.
    nearest = tf.where(nearest < kth * (1 - TIE_BAND), nearest, kth)
    return tf.exp((nearest - distances) / bandwidth)


def _power(distances: tf.Tensor, nearest: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    return _inverse(distances, nearest, kth, bandwidth) ** (1 / bandwidth)


def _peaked(distances: tf.Tensor, nearest: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    distance_weights = _exponential(distances, nearest, kth, bandwidth)
    return tf.where((nearest == 0) & (distances > 0), OFF_PEAK * distance_weights, distance_weights)


_WEIGHTINGS: dict[Any, Callable[..., tf.Tensor]] = {
    "uniform": lambda *_: 1.0,
    "distance": _inverse,
    "inverse_square": lambda *arguments: tf.square(_inverse(*arguments)),
    "linear": _linear,
    "quadratic": lambda *arguments: tf.square(_linear(*arguments)),
    "exponential": _exponential,
    PEAKED: _peaked,
    POWER: _power,
}
_WEIGHTINGS |= {centred: _WEIGHTINGS[plain] for plain, centred in CENTRED.items()}


def _centring_factors(offsets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Factors on the weights that move the neighbours' mean towards the query: a local linear fit.

    `offsets` lead from each query to its neighbours. The ridge system is solved by conjugate gradients, as in
    the engine.
    """
    shares = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, axis=1, keepdims=True))
    direction = residual = -tf.einsum("qr,qra->qa", shares, offsets)
    offsets, factors = offsets + residual[:, None], tf.ones_like(shares)

    def dot(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(first * second, axis=1, keepdims=True)

    for _ in range(STEPS):
        along, before = tf.einsum("qra,qa->qr", offsets, direction), dot(residual, residual)
        product = tf.einsum("qr,qra->qa", shares * along, offsets) + RIDGE * direction
        step = before / (dot(product, direction) + SOLVED)
        factors, residual = factors + step * along, residual - step * product
        direction = residual + dot(residual, residual) / (before + SOLVED) * direction
    return tf.maximum(factors, 0)


class BlockVotes(NamedTuple):
    """Each candidate's vote, in tensors of shape (n_queries, n_candidates)."""

    rows: tf.Tensor
    amounts: tf.Tensor  # proportional to the row's share of k, times its distance weight
    distances: tf.Tensor  # the k-th distance for all that tie with it, and infinity beyond


class VoteWeights(tf.Module):
    """Weights each candidate. The nearest count in full, up to a total weight of k; ties share the rest."""

    def __init__(self, rule: VoteRule, sample_weights: np.ndarray | None, max_neighbors: int) -> None:
        super().__init__()
        assert rule.k is not None
        self.k, (weights, bandwidth, self.members), self.max_neighbors = rule.k, rule.weighting, max_neighbors
        if weights not in _WEIGHTINGS:
            named = "a Python function" if callable(weights) else repr(weights)
            raise ValueError(f"its weights are {named}. The graph has {', '.join(_WEIGHTINGS)}.")
        self.weigh, self.centred = _WEIGHTINGS[weights], weights in CENTRED.values()
        self.sample_weights = None if sample_weights is None else as_variable(sample_weights)
        self.whole = sample_weights is None and weights == "uniform"  # the amounts are then whole numbers
        self.bandwidth = as_variable(bandwidth or 1.0, tf.float64)

    def __call__(
        self, found: CandidateRows, nearest: tf.Tensor, order: tf.Tensor, queries: Any, points: Any
    ) -> BlockVotes:
        """`nearest` are the k smallest distances of `found`, and `order` their positions in it."""
        distances, kth, sample_weights = found.distances, nearest[:, -1:], 1.0
        if self.sample_weights is not None:
            sample_weights = tf.gather(self.sample_weights, found.rows)
            distances = tf.where(sample_weights > 0, distances, np.inf)
            nearest, order = smallest(distances, self.max_neighbors)
            before = tf.cumsum(tf.gather(sample_weights, order, batch_dims=1), axis=1, exclusive=True)
            filling = (before < self.k * (1 - TIE_BAND)) & (nearest < np.inf)
            kth = tf.reduce_max(tf.where(filling, nearest, 0), axis=1, keepdims=True)
        inside, voting = distances < kth * (1 - TIE_BAND), distances <= kth * (1 + TIE_BAND)
        whole = tf.cast(inside, tf.float64) * sample_weights
        tied = tf.cast(voting, tf.float64) * sample_weights - whole
        left, sharing = self.k - tf.reduce_sum(whole, 1, True), tf.reduce_sum(tied, 1, True)
        shares_of_k = (
            whole * sharing + tied * left if self.whole else whole + tied * tf.minimum(left / sharing, 1)
        )
        distance_weights = self.weigh(tf.where(inside, distances, kth), nearest[:, :1], kth, self.bandwidth)
        if self.centred:
            # Fit on the nearest only: a long tie may make the candidates many.
            counts, plain, rows = (
                tf.gather(it, order, batch_dims=1) for it in (whole, distance_weights, found.rows)
            )
            offsets = tf.gather(points, rows) - queries[: tf.shape(rows)[0], None]
            members = tf.split(offsets * self.members, self.members, axis=2)
            total = tf.reduce_sum(counts * plain, axis=1, keepdims=True)
            centred = tf.add_n([self._centred(each, counts) for each in members]) * total / self.members
            cells = tf.stack([tf.cumsum(tf.ones_like(order), exclusive=True), order], axis=2)
            centred = tf.scatter_nd(cells, centred, tf.shape(distances))
            distance_weights = tf.where(inside, centred, distance_weights)
        return BlockVotes(
            found.rows, shares_of_k * distance_weights, tf.where(voting, tf.minimum(distances, kth), np.inf)
        )

    def _centred(self, offsets: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
        """One member's centred weights, for neighbours that count so many times each."""
        distances = tf.where(counts > 0, tf.reduce_sum(tf.abs(offsets), axis=2), np.inf)
        nearest = tf.reduce_min(distances, axis=1, keepdims=True)
        weights = self.weigh(distances, nearest, tf.constant(np.inf, tf.float64), self.bandwidth)
        weights = tf.where(counts > 0, weights, 0)
        weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights * counts, axis=1, keepdims=True))
        return weights * _centring_factors(offsets, weights * counts)


class WeightedMean(tf.Module):
    """Regression: the weighted mean of the neighbours' targets."""

    def __init__(self, targets: Any) -> None:
        super().__init__()
        self.targets = targets

    def __call__(self, votes: BlockVotes, assumptions: Assumptions) -> tf.Tensor:
        total = tf.reduce_sum(votes.amounts * tf.gather(self.targets, votes.rows), axis=1)
        return total / tf.reduce_sum(votes.amounts, axis=1)


class ClassVote(tf.Module):
    """Classification: sums the votes for each class, and picks the winner."""

    def __init__(self, targets: Any, class_weights: np.ndarray, rule: VoteRule, whole: bool) -> None:
        super().__init__()
        self.targets, self.class_weights = targets, class_weights
        self.nearest_wins = rule.tie_break == "nearest"
        # Totals that are whole numbers of this size tie only where they are equal, and are never all 0.
        self.plain = whole and (class_weights == 1).all() and rule.k * targets.shape[0] < 0.5 / TIE_BAND

    def __call__(self, votes: BlockVotes, assumptions: Assumptions) -> tuple[tf.Tensor, tf.Tensor]:
        """The winning class codes, and the probabilities."""
        codes, classes = tf.gather(self.targets, votes.rows), len(self.class_weights)
        totals = tf.raw_ops.DenseBincount(input=codes, size=classes, weights=votes.amounts)
        if not self.plain:
            totals = _level_ties(totals * self.class_weights, assumptions)
            voted = tf.reduce_max(totals, axis=1) > 0
            totals = checked(totals, voted, "All neighbours of a row have a class weight of 0.", assumptions)
        top, winners = tf.reduce_max(totals, axis=1, keepdims=True), tf.argmax(totals, 1, tf.int32)
        if self.nearest_wins:
            distances = tf.where(
                tf.gather(totals == top, codes, axis=1, batch_dims=1), votes.distances, np.inf
            )
            leading = distances <= tf.reduce_min(distances, axis=1, keepdims=True) * (1 + TIE_BAND)
            winners = tf.reduce_min(tf.where(leading, codes, classes - 1), axis=1)
        return winners, totals / tf.reduce_sum(totals, axis=1, keepdims=True)


class DecisionLayer(tf.Module):
    """Applies temperature scaling and the decision threshold to a classifier's probabilities."""

    def __init__(
        self, temperature: TemperatureScaling | None, sought: tuple[np.ndarray, float] | None
    ) -> None:
        super().__init__()
        self.temperature = None if temperature is None else as_variable(np.array(temperature))
        self.sought = None if sought is None else as_variable(sought[0])
        self.threshold = None if sought is None else as_variable(sought[1] * (1 - TIE_BAND), tf.float64)

    def __call__(
        self, winners: tf.Tensor, probabilities: tf.Tensor, temperature: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """`temperature` is a power and a smoothing to use in place of the model's own."""
        if (temperature := self.temperature if temperature is None else temperature) is not None:
            raised, smoothing = probabilities ** temperature[0], temperature[1]
            probabilities = raised * ((1 - smoothing) / tf.reduce_sum(raised, axis=1, keepdims=True))
            probabilities += smoothing / tf.cast(tf.shape(probabilities)[1], tf.float64)
        if self.sought is not None:
            together = tf.reduce_sum(tf.where(self.sought, probabilities, 0), axis=1, keepdims=True)
            eligible = tf.where(tf.equal(self.sought, together >= self.threshold), probabilities, -1)
            winners = tf.argmax(eligible, 1, tf.int32)
        return winners, probabilities


def _level_ties(totals: tf.Tensor, assumptions: Assumptions) -> tf.Tensor:
    """Make class totals that differ only by rounding equal, working from the highest down."""
    if assumptions is not None:
        ranked = tf.math.top_k(totals, totals.shape[1]).values
        above, below = ranked[:, :-1], ranked[:, 1:]
        assumptions.append(tf.reduce_all((below == above) | (below < above * (1 - TIE_BAND))))
        return totals

    def level_top(left: tf.Tensor, levelled: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        top = tf.reduce_max(left, axis=1, keepdims=True)
        tied = (left >= top * (1 - TIE_BAND)) & (left > 0)
        return tf.where(tied, tf.zeros_like(left), left), tf.where(tied, top, levelled)

    return tf.while_loop(lambda left, _: tf.reduce_any(left > 0), level_top, (totals, totals))[1]
