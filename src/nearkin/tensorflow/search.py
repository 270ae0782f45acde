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
        self.sizes = kept(tf.concat([self._sizes(block) for block in points], axis=0))
        self.points = kept(tf.concat(points, axis=0))

    def _centred(self, prepared: tf.Tensor) -> tf.Tensor:
        return self.distance.stretch(prepared - self.centre)

    def _place(self, prepared: tf.Tensor) -> tf.Tensor:
        return tf.cast(
            tf.clip_by_value(self._centred(prepared) / self.unit, -_FARTHEST, _FARTHEST), tf.float32
        )

    def _sizes(self, points: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.abs(points) if self.distance.norm == 1 else tf.square(points), axis=1)

    def bounds(self, prepared: tf.Tensor) -> tf.Tensor:
        """(queries, rows), in the units of `limits`."""
        queries, (count, width) = self._place(prepared), self.points.shape
        sizes, slack = self._sizes(queries)[:, None] + self.sizes, (width + 8) * _ROUNDING
        if self.distance.norm == 2:
            products = tf.matmul(2 * queries, self.points, transpose_b=True)
            return sizes * (1 - slack - _GPU_PRODUCT_ROUNDING) - products

        def measure(span: slice) -> tf.Tensor:
            return tf.reduce_sum(tf.abs(self.points[span][:, None] - queries), axis=2)

        # A slice that starts on a multiple of 16 rows is aligned, so it is not copied.
        step = 16 * (_BLOCK_VALUES // (16 * width * tf.maximum(1, tf.shape(queries)[0])) + 1)
        totals = in_blocks(measure, count, step, tf.TensorSpec([None], tf.float32), together=4)
        return tf.transpose(totals) - slack * sizes

    def limits(self, radii: tf.Tensor) -> tf.Tensor:
        """No row within a radius has a bound above its limit."""
        reach = (self.distance.reach(radii) / self.unit) ** self.distance.norm
        return tf.cast(reach * (1 + _ROUNDING) + _VANISHED * self.points.shape[1], tf.float32)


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
            self.has_vote = kept(masses > 0)

    def __call__(self, queries: tf.Tensor) -> Found:
        queries = self.distance.prepare(queries)
        bounds, count = self.filter.bounds(queries), tf.shape(queries)[0]
        # The rows with the lowest bounds are enough to answer, so no row beyond them is needed.
        scores = -bounds
        probes = tf.math.top_k(scores, self.listed, sorted=False).indices
        if self.has_vote is not None:
            voters = tf.math.top_k(tf.where(self.has_vote, scores, -np.inf), self.most_voters, sorted=False)
            probes = tf.concat([probes, voters.indices], axis=1)
        probed = self.distance(
            queries, tf.range(tf.size(probes)) // probes.shape[1], tf.reshape(probes, [-1])
        )
        radii = tf.reduce_max(tf.reshape(probed, [-1, probes.shape[1]]), axis=1, keepdims=True)
        pairs = tf.cast(tf.where(bounds <= self.filter.limits(radii * (1 + 2 * TIE_BAND))), tf.int32)
        owners, rows = pairs[:, 0], pairs[:, 1]
        ranks = tf.range(tf.size(rows)) - tf.gather(tf.searchsorted(owners, tf.range(count)), owners)
        shape = [count, tf.maximum(tf.reduce_max(ranks) + 1, max(self.listed, self.most_voters))]
        places, nowhere = tf.stack([owners, ranks], axis=1), tf.fill(shape, np.float64(np.inf))
        distances = tf.tensor_scatter_nd_update(nowhere, places, self.distance(queries, owners, rows))
        return Found(distances, tf.scatter_nd(places, rows, shape))


def nearest(found: Found, k: int) -> Found:
    """Sorted by distance and then by row: of equal values, `top_k` takes the earlier."""
    scores, places = tf.math.top_k(-found.distances, k)
    return Found(-scores, tf.gather(found.rows, places, batch_dims=1))
