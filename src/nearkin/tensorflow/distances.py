"""The metrics, summed in the engine's order, so that rows which tie there tie here too."""

from typing import Any

import numpy as np
import tensorflow as tf

from nearkin.metrics import Metric
from nearkin.metrics.angular import PARALLEL_BELOW, Cosine
from nearkin.metrics.minkowski import Minkowski, SquaredEuclidean
from nearkin.metrics.pair import SAFE_TOTALS, SUM_LANES
from nearkin.tensorflow.graph import checked, in_blocks, kept

_BLOCK_VALUES = 1 << 18
_SHORTEST = 1e-300  # of the rows that have a direction


class Distance(tf.Module):
    """Measures queries against training rows, which it keeps in their own type.

    It also places both in a space where a filter's norm, 1 or 2, is at most `reach(distance)`.
    """

    norm = 2

    def __init__(self, rows: np.ndarray, metric: Any) -> None:
        super().__init__()
        self.rows, self.largest = kept(rows), metric.largest

    def prepare(self, queries: tf.Tensor) -> tf.Tensor:
        message = f"The input holds NaN, infinity, or a number beyond {self.largest:.0e}."
        return checked(queries, tf.abs(queries) <= self.largest, message)

    def __call__(self, queries: tf.Tensor, owners: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """For each pair, the distance from the prepared query `owners[i]` to the training row `rows[i]`."""

        def measure(span: slice) -> tf.Tensor:
            return self._measure(tf.gather(queries, owners[span]), self.prepared_rows(rows[span]))

        pairs = max(1, _BLOCK_VALUES // max(SUM_LANES, self.rows.shape[1]))
        return in_blocks(measure, tf.size(rows), pairs, tf.TensorSpec((), tf.float64), together=4)

    def prepared_rows(self, rows: Any) -> tf.Tensor:
        return tf.cast(tf.gather(self.rows, rows), tf.float64)

    def stretch(self, gaps: tf.Tensor) -> tf.Tensor:
        return gaps

    def reach(self, distances: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _measure(self, queries: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


class _NormOfGap(Distance):
    def __init__(self, rows: np.ndarray, metric: Minkowski) -> None:
        super().__init__(rows, metric)
        self.norm = int(metric.norm.p)
        self.factors = kept(metric.constants) if len(metric.constants) else None

    def stretch(self, gaps: tf.Tensor) -> tf.Tensor:
        return gaps if self.factors is None else gaps * self.factors

    def reach(self, distances: tf.Tensor) -> tf.Tensor:
        return distances

    def _measure(self, queries: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        gaps = self.stretch(rows - queries)
        return _total(tf.abs(gaps)) if self.norm == 1 else _length(gaps)


class _Squared(Distance):
    def reach(self, distances: tf.Tensor) -> tf.Tensor:
        return tf.sqrt(distances + SAFE_TOTALS[0])  # smaller squares may have vanished

    def _measure(self, queries: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return _total(tf.square(rows - queries))


class _Cosine(Distance):
    def __init__(self, rows: np.ndarray, metric: Cosine) -> None:
        super().__init__(rows, metric)
        self.inverse_lengths = kept(metric.facts(rows))

    def prepare(self, queries: tf.Tensor) -> tf.Tensor:
        lengths = _length(super().prepare(queries))[:, None]
        message = f"A row is shorter than {_SHORTEST}, which is outside the range that has a direction."
        lengths = checked(lengths, (lengths == 0) | (lengths >= _SHORTEST), message)
        return queries * tf.math.reciprocal_no_nan(lengths)

    def prepared_rows(self, rows: Any) -> tf.Tensor:
        return super().prepared_rows(rows) * tf.gather(self.inverse_lengths, rows)

    def reach(self, distances: tf.Tensor) -> tf.Tensor:
        return tf.sqrt(2 * (distances + PARALLEL_BELOW))

    def _measure(self, queries: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        half = 0.5 * _total(tf.square(rows - queries))
        directed = tf.reduce_any(rows != 0, axis=1) & tf.reduce_any(queries != 0, axis=1)
        return tf.where(directed, tf.where(half >= PARALLEL_BELOW, half, 0), 1)


def restate_metric(metric: Metric) -> type[Distance]:
    if isinstance(metric, Minkowski) and metric.norm.p in (1, 2):
        return _NormOfGap
    if type(metric) in (SquaredEuclidean, Cosine):
        return _Cosine if type(metric) is Cosine else _Squared
    name = f"minkowski with p={metric.norm.p:g}" if metric.name == "minkowski" else metric.name  # type: ignore[attr-defined]
    raise ValueError(
        f"its metric is {'a Python function' if callable(name) else name}. The graph has euclidean and "
        "manhattan (with column weights too), seuclidean, sqeuclidean and cosine."
    )


def _total(terms: tf.Tensor) -> tf.Tensor:
    """`reduce_sum` adds in no fixed order, so each lane is a running sum, and the lanes fold by halves."""
    width = terms.shape[1]
    lanes = min(SUM_LANES, 1 << (width - 1).bit_length())
    sums = tf.pad(terms, [[0, 0], [0, -width % lanes]])
    if width > lanes:
        sums = tf.cumsum(tf.reshape(sums, [-1, sums.shape[1] // lanes, lanes]), axis=1)[:, -1]
    while lanes := lanes // 2:
        sums = sums[:, :lanes] + sums[:, lanes:]
    return sums[:, 0]


def _length(gaps: tf.Tensor) -> tf.Tensor:
    """Where squares leave the range of float64, a vector is measured again in units of its widest gap."""
    totals = _total(tf.square(gaps))
    unsafe = tf.where((totals < SAFE_TOTALS[0]) | (totals > SAFE_TOTALS[1]))
    extreme = tf.gather(gaps, unsafe[:, 0])
    widest = tf.reduce_max(tf.abs(extreme), axis=1)
    again = widest * tf.sqrt(_total(tf.square(tf.math.divide_no_nan(extreme, widest[:, None]))))
    return tf.tensor_scatter_nd_update(tf.sqrt(totals), unsafe, again)
