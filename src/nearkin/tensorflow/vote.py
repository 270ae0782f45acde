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
from nearkin.tensorflow.graph import checked, kept
from nearkin.tensorflow.search import Found, nearest


def _inverse(distances: tf.Tensor, least: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    return tf.where(distances == least, tf.ones_like(distances), least / distances)


def _linear(distances: tf.Tensor, least: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    return REACH - distances / tf.maximum(kth, 1e-300)


def _exponential(distances: tf.Tensor, least: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    return tf.exp((least - distances) / bandwidth)


def _peaked(distances: tf.Tensor, least: tf.Tensor, kth: tf.Tensor, bandwidth: tf.Tensor) -> tf.Tensor:
    strengths = _exponential(distances, least, kth, bandwidth)
    return tf.where((least == 0) & (distances > 0), OFF_PEAK * strengths, strengths)


_WEIGHTINGS: dict[Any, Callable[..., tf.Tensor]] = {
    "uniform": lambda distances, *_: tf.ones_like(distances),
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
    amounts: tf.Tensor  # its places, times the weight of its distance
    distances: tf.Tensor  # the k-th distance for all that tie with it, and infinity beyond


class Ballot(tf.Module):
    """Shares out the k places."""

    def __init__(self, rule: Rule, masses: np.ndarray, most_voters: int) -> None:
        super().__init__()
        assert rule.k is not None
        self.k, (weights, bandwidth), self.most_voters = rule.k, rule.weighting, most_voters
        if weights not in _WEIGHTINGS:
            named = "a Python function" if callable(weights) else repr(weights)
            raise ValueError(f"its weights are {named}. The graph has {', '.join(_WEIGHTINGS)}.")
        self.weigh, self.centred = _WEIGHTINGS[weights], weights in CENTRED.values()
        self.masses, self.bandwidth = kept(masses), kept(bandwidth or 1.0, tf.float64)

    def __call__(self, found: Found, queries: tf.Tensor, points: tf.Variable) -> Votes:
        masses = tf.gather(self.masses, found.rows)
        distances = tf.where(masses > 0, found.distances, np.inf)
        first = nearest(Found(distances, found.rows), self.most_voters)
        before = tf.cumsum(tf.gather(self.masses, first.rows), axis=1, exclusive=True)
        filling = (before < self.k * (1 - TIE_BAND)) & (first.distances < np.inf)
        kth = tf.reduce_max(tf.where(filling, first.distances, 0), axis=1, keepdims=True)
        inside, voting = distances < kth * (1 - TIE_BAND), distances <= kth * (1 + TIE_BAND)
        whole, tied = tf.where(inside, masses, 0), tf.where(voting & ~inside, masses, 0)
        left = self.k - tf.reduce_sum(whole, axis=1, keepdims=True)
        places = whole + tied * tf.minimum(left / tf.reduce_sum(tied, axis=1, keepdims=True), 1)
        strengths = self.weigh(tf.where(inside, distances, kth), first.distances[:, :1], kth, self.bandwidth)
        if self.centred:
            # Only the nearest can lie inside, and a long tie makes the candidates many.
            order = tf.math.top_k(-distances, self.most_voters).indices
            weights = tf.gather(tf.where(inside, masses * strengths, 0), order, batch_dims=1)
            tilts = _tilts(tf.gather(points, first.rows) - queries[:, None], weights)
            cells = order + tf.shape(distances)[1] * tf.range(tf.shape(order)[0])[:, None]
            tilts = tf.reshape(
                tf.math.unsorted_segment_sum(tilts, cells, tf.size(distances)), tf.shape(distances)
            )
            strengths = tf.where(inside, strengths * tilts, strengths)
        return Votes(found.rows, places * strengths, tf.where(voting, tf.minimum(distances, kth), np.inf))


class Mean(tf.Module):
    def __init__(self, targets: np.ndarray) -> None:
        super().__init__()
        self.targets = kept(targets)

    def __call__(self, votes: Votes) -> tf.Tensor:
        total = tf.reduce_sum(votes.amounts * tf.gather(self.targets, votes.rows), axis=1)
        return total / tf.reduce_sum(votes.amounts, axis=1)


class Election(tf.Module):
    def __init__(self, targets: np.ndarray, class_weights: np.ndarray, tie_break: str) -> None:
        super().__init__()
        self.targets, self.class_weights = kept(targets.astype(np.int32)), kept(class_weights, tf.float64)
        self.nearest_wins = tie_break == "nearest"

    def __call__(self, votes: Votes) -> tuple[tf.Tensor, tf.Tensor]:
        """The winning class numbers, and the probabilities."""
        count, classes = tf.shape(votes.rows)[0], self.class_weights.shape[0]
        cells = tf.gather(self.targets, votes.rows) + classes * tf.range(count)[:, None]
        totals = tf.reshape(
            tf.math.unsorted_segment_sum(votes.amounts, cells, count * classes), [-1, classes]
        )
        totals *= self.class_weights
        top = tf.reduce_max(totals, axis=1, keepdims=True)
        top = checked(top, top > 0, "All neighbours of a row have a class weight of 0.")
        leading = totals >= top * (1 - TIE_BAND)
        if self.nearest_wins:
            gaps = tf.math.unsorted_segment_min(votes.distances, cells, count * classes)
            gaps = tf.where(leading, tf.reshape(gaps, [-1, classes]), np.inf)
            leading = gaps <= tf.reduce_min(gaps, axis=1, keepdims=True) * (1 + TIE_BAND)
        winners = tf.reduce_min(tf.where(leading, tf.range(classes), classes), axis=1)
        levelled = _level_ties(totals)
        return winners, levelled / tf.reduce_sum(levelled, axis=1, keepdims=True)


class Judgement(tf.Module):
    """What a classifier does after the count: see `nearkin.learning.chances`."""

    def __init__(self, tempering: Tempering | None, sought: tuple[np.ndarray, float] | None) -> None:
        super().__init__()
        self.tempering = None if tempering is None else kept(np.array(tempering))
        self.sought = None if sought is None else kept(sought[0])
        self.threshold = None if sought is None else kept(sought[1] * (1 - TIE_BAND), tf.float64)

    def __call__(self, winners: tf.Tensor, chances: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        classes = tf.shape(chances)[1]
        if self.tempering is not None:
            raised, doubt = chances ** self.tempering[0], self.tempering[1]
            chances = raised * ((1 - doubt) / tf.reduce_sum(raised, axis=1, keepdims=True))
            chances += doubt / tf.cast(classes, tf.float64)
        if self.sought is not None:
            together = tf.reduce_sum(tf.where(self.sought, chances, 0), axis=1, keepdims=True)
            open_to = tf.where(tf.equal(self.sought, together >= self.threshold), chances, -1)
            leading = open_to == tf.reduce_max(open_to, axis=1, keepdims=True)
            winners = tf.reduce_min(tf.where(leading, tf.range(classes), classes), axis=1)
        return winners, chances


def _level_ties(totals: tf.Tensor) -> tf.Tensor:
    """Raise each group of tied totals, from the top down, to its highest."""

    def level_top(left: tf.Tensor, levelled: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        top = tf.reduce_max(left, axis=1, keepdims=True)
        tied = (left >= top * (1 - TIE_BAND)) & (left > 0)
        return tf.where(tied, tf.zeros_like(left), left), tf.where(tied, top, levelled)

    return tf.while_loop(lambda left, _: tf.reduce_any(left > 0), level_top, (totals, totals))[1]
