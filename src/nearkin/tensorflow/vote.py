"""The vote of `nearkin.learning.counting`, on all of a block's queries at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nearkin.learning.centring import CENTRED, RIDGE, SOLVED, STEPS
from nearkin.learning.chances import Tempering
from nearkin.learning.counting import OFF_PEAK, PEAKED, REACH
from nearkin.learning.vote import Rule
from nearkin.search.index import TIE_BAND
from nearkin.tensorflow.graph import Hopes, checked, kept
from nearkin.tensorflow.search import Found, smallest


def _inverse(distances: tf.Tensor, least: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    return tf.where(distances == least, tf.ones_like(distances), least / distances)


def _linear(distances: tf.Tensor, least: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    return REACH - distances / tf.maximum(kth, 1e-300)


def _exponential(distances: tf.Tensor, least: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    least = tf.where(least < kth * (1 - TIE_BAND), least, kth)  # where all voters tie, none is nearer
    return tf.exp((least - distances) / bandwidth)


def _peaked(distances: tf.Tensor, least: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    strengths = _exponential(distances, least, kth, bandwidth)
    return tf.where((least == 0) & (distances > 0), OFF_PEAK * strengths, strengths)


_WEIGHTINGS: dict[Any, Callable[..., tf.Tensor]] = {
    "uniform": lambda *_: 1.0,
    "distance": _inverse,
    "inverse_square": lambda *facts: tf.square(_inverse(*facts)),
    "linear": _linear,
    "quadratic": lambda *facts: tf.square(_linear(*facts)),
    "exponential": _exponential,
    PEAKED: _peaked,
}
_WEIGHTINGS |= {centred: _WEIGHTINGS[plain] for plain, centred in CENTRED.items()}


def _tilts(gaps: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """See `nearkin.learning.centring`. `gaps` lead from each query to its candidates."""
    shares = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, axis=1, keepdims=True))
    way = left = -tf.einsum("qr,qra->qa", shares, gaps)
    gaps, tilts = gaps + left[:, None], tf.ones_like(shares)

    def dot(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(first * second, axis=1, keepdims=True)

    for _ in range(STEPS):
        along, before = tf.einsum("qra,qa->qr", gaps, way), dot(left, left)
        pushed = tf.einsum("qr,qra->qa", shares * along, gaps) + RIDGE * way
        step = before / (dot(pushed, way) + SOLVED)
        tilts, left = tilts + step * along, left - step * pushed
        way = left + dot(left, left) / (before + SOLVED) * way
    return tf.maximum(tilts, 0)


class Votes(NamedTuple):
    """For each query and candidate."""

    rows: tf.Tensor
    amounts: tf.Tensor  # in proportion to its places, times the weight of its distance
    distances: tf.Tensor  # the k-th distance for all that tie with it, and infinity beyond


class Ballot(tf.Module):
    """Shares out the k places."""

    def __init__(self, rule: Rule, masses: np.ndarray | None, most_voters: int) -> None:
        super().__init__()
        assert rule.k is not None
        self.k, (weights, bandwidth), self.most_voters = rule.k, rule.weighting, most_voters
        if weights not in _WEIGHTINGS:
            named = "a Python function" if callable(weights) else repr(weights)
            raise ValueError(f"its weights are {named}. The graph has {', '.join(_WEIGHTINGS)}.")
        self.weigh, self.centred = _WEIGHTINGS[weights], weights in CENTRED.values()
        self.masses = None if masses is None else kept(masses)
        self.whole = masses is None and weights == "uniform"  # the amounts are then whole numbers
        self.bandwidth = kept(bandwidth or 1.0, tf.float64)

    def __call__(self, found: Found, least: tf.Tensor, order: tf.Tensor, queries: Any, points: Any) -> Votes:
        """`least` are the k smallest distances of `found`, and `order` their places in it."""
        distances, kth, masses = found.distances, least[:, -1:], 1.0
        if self.masses is not None:
            masses = tf.gather(self.masses, found.rows)
            distances = tf.where(masses > 0, distances, np.inf)
            least, order = smallest(distances, self.most_voters)
            before = tf.cumsum(tf.gather(masses, order, batch_dims=1), axis=1, exclusive=True)
            filling = (before < self.k * (1 - TIE_BAND)) & (least < np.inf)
            kth = tf.reduce_max(tf.where(filling, least, 0), axis=1, keepdims=True)
        inside, voting = distances < kth * (1 - TIE_BAND), distances <= kth * (1 + TIE_BAND)
        whole = tf.cast(inside, tf.float64) * masses
        tied = tf.cast(voting, tf.float64) * masses - whole
        left, sharing = self.k - tf.reduce_sum(whole, 1, True), tf.reduce_sum(tied, 1, True)
        places = whole * sharing + tied * left if self.whole else whole + tied * tf.minimum(left / sharing, 1)
        strengths = self.weigh(tf.where(inside, distances, kth), least[:, :1], kth, self.bandwidth)
        if self.centred:
            # Only the nearest can lie inside, and a long tie makes the candidates many.
            weights, rows = (tf.gather(it, order, batch_dims=1) for it in (whole * strengths, found.rows))
            tilts = _tilts(tf.gather(points, rows) - queries[: tf.shape(rows)[0], None], weights)
            cells = tf.stack([tf.cumsum(tf.ones_like(order), exclusive=True), order], axis=2)
            tilts = tf.scatter_nd(cells, tilts, tf.shape(distances))
            strengths = tf.where(inside, strengths * tilts, strengths)
        return Votes(found.rows, places * strengths, tf.where(voting, tf.minimum(distances, kth), np.inf))


class Mean(tf.Module):
    def __init__(self, targets: Any) -> None:
        super().__init__()
        self.targets = targets

    def __call__(self, votes: Votes, hopes: Hopes) -> tf.Tensor:
        total = tf.reduce_sum(votes.amounts * tf.gather(self.targets, votes.rows), axis=1)
        return total / tf.reduce_sum(votes.amounts, axis=1)


class Election(tf.Module):
    def __init__(self, targets: Any, class_weights: np.ndarray, rule: Rule, whole: bool) -> None:
        super().__init__()
        self.targets, self.class_weights = targets, class_weights
        self.nearest_wins = rule.tie_break == "nearest"
        # Totals that are whole numbers of this size tie only where they are equal, and are never all 0.
        self.plain = whole and (class_weights == 1).all() and rule.k * targets.shape[0] < 0.5 / TIE_BAND

    def __call__(self, votes: Votes, hopes: Hopes) -> tuple[tf.Tensor, tf.Tensor]:
        """The winning class numbers, and the probabilities."""
        numbers, classes = tf.gather(self.targets, votes.rows), len(self.class_weights)
        totals = tf.raw_ops.DenseBincount(input=numbers, size=classes, weights=votes.amounts)
        if not self.plain:
            totals = _level_ties(totals * self.class_weights, hopes)
            voted = tf.reduce_max(totals, axis=1) > 0
            totals = checked(totals, voted, "All neighbours of a row have a class weight of 0.", hopes)
        top, winners = tf.reduce_max(totals, axis=1, keepdims=True), tf.argmax(totals, 1, tf.int32)
        if self.nearest_wins:
            gaps = tf.where(tf.gather(totals == top, numbers, axis=1, batch_dims=1), votes.distances, np.inf)
            leading = gaps <= tf.reduce_min(gaps, axis=1, keepdims=True) * (1 + TIE_BAND)
            winners = tf.reduce_min(tf.where(leading, numbers, classes - 1), axis=1)
        return winners, totals / tf.reduce_sum(totals, axis=1, keepdims=True)


class Judgement(tf.Module):
    """What a classifier does after the count: see `nearkin.learning.chances`."""

    def __init__(self, tempering: Tempering | None, sought: tuple[np.ndarray, float] | None) -> None:
        super().__init__()
        self.tempering = None if tempering is None else kept(np.array(tempering))
        self.sought = None if sought is None else kept(sought[0])
        self.threshold = None if sought is None else kept(sought[1] * (1 - TIE_BAND), tf.float64)

    def __call__(self, winners: tf.Tensor, chances: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if self.tempering is not None:
            raised, doubt = chances ** self.tempering[0], self.tempering[1]
            chances = raised * ((1 - doubt) / tf.reduce_sum(raised, axis=1, keepdims=True))
            chances += doubt / tf.cast(tf.shape(chances)[1], tf.float64)
        if self.sought is not None:
            together = tf.reduce_sum(tf.where(self.sought, chances, 0), axis=1, keepdims=True)
            open_to = tf.where(tf.equal(self.sought, together >= self.threshold), chances, -1)
            winners = tf.argmax(open_to, 1, tf.int32)
        return winners, chances


def _level_ties(totals: tf.Tensor, hopes: Hopes) -> tf.Tensor:
    """Raise each group of tied totals, from the top down, to its highest."""
    if hopes is not None:
        ranked = tf.math.top_k(totals, totals.shape[1]).values
        above, below = ranked[:, :-1], ranked[:, 1:]
        hopes.append(tf.reduce_all((below == above) | (below < above * (1 - TIE_BAND))))
        return totals

    def level_top(left: tf.Tensor, levelled: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        top = tf.reduce_max(left, axis=1, keepdims=True)
        tied = (left >= top * (1 - TIE_BAND)) & (left > 0)
        return tf.where(tied, tf.zeros_like(left), left), tf.where(tied, top, levelled)

    return tf.while_loop(lambda left, _: tf.reduce_any(left > 0), level_top, (totals, totals))[1]
