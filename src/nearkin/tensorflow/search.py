"""The exact search: float32 rules out the rows that it can prove too far, and float64 measures the rest."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from nearkin.runtime.threads import spans
from nearkin.search.index import TIE_BAND
from nearkin.tensorflow.distances import Distance
from nearkin.tensorflow.graph import in_blocks, kept

_BLOCK_VALUES = 1 << 20
_CENTRED_ROWS = 1000
_GROUP = 64  # rows, whose best score stands for them all: `top_k` and `where` are far slower than a maximum
_LOWEST = -1e30  # the score of the rows that fill the last group
_FARTHEST = 1e9  # a query is drawn in to here, which only lowers its bounds, so that no square overflows
_VANISHED = 1e-30  # more than underflow can take from one axis
_ROUNDING = 2.0**-22  # for each axis, relative to the sizes of both points: four times float32's
_GPU_PRODUCT_ROUNDING = 2.0**-8  # a GPU's matrix product may keep only 10 bits of each factor


class Found(NamedTuple):
    """Each query's candidates, in the order of the rows. Short lists end in infinite distances."""

    distances: tf.Tensor
    rows: tf.Tensor


class Filter(tf.Module):
    """Lower bounds, from a float32 copy of the rows that is centred and fits the unit cube."""

    def __init__(self, distance: Distance) -> None:
        super().__init__()
        self.distance, (count, width) = distance, distance.rows.shape
        some = distance.prepared_rows(np.arange(0, count, count // _CENTRED_ROWS + 1))
        self.centre = kept(np.median(some, axis=0))
        blocks = [np.arange(span.start, span.stop) for span in spans(count, _BLOCK_VALUES // width + 1)]
        widest = max(float(tf.reduce_max(tf.abs(self._centred(distance.prepared_rows(b))))) for b in blocks)
        self.unit = kept(widest or 1.0, tf.float64)
        points = [self._place(distance.prepared_rows(block)) for block in blocks]
        own, spare = [-self._least_part(block) for block in points], -count % _GROUP
        points, own = [*points, tf.zeros([spare, width])], [*own, tf.fill([spare, 1], _LOWEST)]
        if distance.norm == 2:  # the matrix product then adds each row's own part too
            self.points = kept(
                tf.concat([tf.concat(pair, axis=1) for pair in zip(points, own, strict=True)], 0)
            )
        else:
            self.points, self.own = kept(tf.concat(points, axis=0)), kept(tf.concat(own, axis=0))

    def _centred(self, prepared: tf.Tensor) -> tf.Tensor:
        return self.distance.stretch(prepared - self.centre)

    def _place(self, prepared: tf.Tensor) -> tf.Tensor:
        return tf.cast(
            tf.clip_by_value(self._centred(prepared) / self.unit, -_FARTHEST, _FARTHEST), tf.float32
        )

    def _least_part(self, points: tf.Tensor) -> tf.Tensor:
        """What each point alone adds to the lower bounds of its distances, less all rounding."""
        slack = (points.shape[1] + 8) * _ROUNDING
        if self.distance.norm == 1:
            return -slack * tf.reduce_sum(tf.abs(points), axis=1, keepdims=True)
        return (1 - slack - _GPU_PRODUCT_ROUNDING) * tf.reduce_sum(tf.square(points), axis=1, keepdims=True)

    def scores(self, prepared: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """(queries, padded rows), and the queries' parts. A part less a score is a lower bound."""
        queries, (count, width) = self._place(prepared), self.points.shape
        if self.distance.norm == 2:
            extended = tf.pad(2 * queries, [[0, 0], [0, 1]], constant_values=1)
            return tf.matmul(extended, self.points, transpose_b=True), self._least_part(queries)

        def measure(span: slice) -> tf.Tensor:
            return self.own[span] - tf.reduce_sum(tf.abs(self.points[span][:, None] - queries), axis=2)

        # A slice that starts on a multiple of 16 rows is aligned, so it is not copied.
        step = 16 * (_BLOCK_VALUES // (16 * width * tf.maximum(1, tf.shape(queries)[0])) + 1)
        scores = in_blocks(measure, count, step, tf.TensorSpec([None], tf.float32), together=4)
        return tf.transpose(scores), self._least_part(queries)

    def limits(self, radii: tf.Tensor) -> tf.Tensor:
        """No row within a radius has a lower bound above its limit."""
        reach = (self.distance.reach(radii) / self.unit) ** self.distance.norm
        return tf.cast(reach * (1 + _ROUNDING) + _VANISHED * self.points.shape[1], tf.float32)


class _Groups(NamedTuple):
    scores: tf.Tensor  # (queries, groups, _GROUP)
    best: tf.Tensor

    @classmethod
    def of(cls, scores: tf.Tensor, rows: int) -> "_Groups":
        grouped = tf.reshape(scores, [-1, rows // _GROUP, _GROUP])
        return cls(grouped, tf.reduce_max(grouped, axis=2))

    def top(self, k: int) -> tf.Tensor:
        """Each query's k best rows, which lie in its k best groups."""
        groups = tf.math.top_k(self.best, min(k, self.best.shape[1]), sorted=False).indices
        members = tf.reshape(tf.gather(self.scores, groups, batch_dims=1), [-1, groups.shape[1] * _GROUP])
        places = tf.math.top_k(members, k, sorted=False).indices
        return tf.gather(groups, places // _GROUP, batch_dims=1) * _GROUP + places % _GROUP

    def at_least(self, least: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The pairs of a query and a row that have such a score, in order."""
        groups = tf.cast(tf.where(self.best >= least), tf.int32)
        passing = tf.gather_nd(self.scores, groups) >= tf.gather(least, groups[:, 0])
        found, places = tf.unstack(tf.cast(tf.where(passing), tf.int32), axis=1)
        owners, numbers = tf.unstack(tf.gather(groups, found), axis=1)
        return owners, numbers * _GROUP + places


class Search(tf.Module):
    """Finds at least the k nearest rows, those that fill k places in a vote, and all that tie with them."""

    def __init__(self, distance: Distance, k: int, masses: np.ndarray | None) -> None:
        super().__init__()
        self.distance, self.filter = distance, Filter(distance)
        self.listed = self.most_voters = min(k, distance.rows.shape[0])
        self.has_vote = None
        if masses is not None:
            lightest = np.cumsum(np.sort(masses[masses > 0]))
            self.most_voters = min(len(lightest), int(np.searchsorted(lightest, k)) + 1)
            self.has_vote = kept(np.pad(masses > 0, (0, -len(masses) % _GROUP)))

    def __call__(self, queries: tf.Tensor) -> Found:
        queries = self.distance.prepare(queries)
        (scores, parts), count = self.filter.scores(queries), tf.shape(queries)[0]
        # The rows with the best scores are enough to answer, so no row beyond them is needed.
        groups = _Groups.of(scores, self.filter.points.shape[0])
        probes = groups.top(self.listed)
        if self.has_vote is not None:
            voters = _Groups.of(tf.where(self.has_vote, scores, _LOWEST), self.filter.points.shape[0])
            probes = tf.concat([probes, voters.top(self.most_voters)], axis=1)
        probed = self.distance(
            queries, tf.range(tf.size(probes)) // probes.shape[1], tf.reshape(probes, [-1])
        )
        radii = tf.reduce_max(tf.reshape(probed, [-1, probes.shape[1]]), axis=1, keepdims=True)
        least = parts - self.filter.limits(radii * (1 + 2 * TIE_BAND))
        owners, rows = groups.at_least(tf.maximum(least, _LOWEST / 2))
        ranks = tf.range(tf.size(rows)) - tf.gather(tf.searchsorted(owners, tf.range(count)), owners)
        shape = [count, tf.maximum(tf.reduce_max(ranks) + 1, max(self.listed, self.most_voters))]
        places, nowhere = tf.stack([owners, ranks], axis=1), tf.fill(shape, np.float64(np.inf))
        distances = tf.tensor_scatter_nd_update(nowhere, places, self.distance(queries, owners, rows))
        return Found(distances, tf.scatter_nd(places, rows, shape))


def nearest(found: Found, k: int) -> Found:
    """Sorted by distance and then by row: of equal values, `top_k` takes the earlier."""
    scores, places = tf.math.top_k(-found.distances, k)
    return Found(-scores, tf.gather(found.rows, places, batch_dims=1))
