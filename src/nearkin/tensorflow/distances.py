"""The metrics, summed in the engine's order, so that rows which tie there tie here too."""

from typing import Any

import numpy as np
import tensorflow as tf

from nearkin.metrics import Metric
from nearkin.metrics.angular import PARALLEL_BELOW, Cosine
from nearkin.metrics.minkowski import Minkowski, SquaredEuclidean
from nearkin.metrics.pair import SAFE_TOTALS, SUM_LANES
from nearkin.tensorflow.graph import Assumptions, as_variable, checked, in_blocks, table

_BLOCK_VALUES = 1 << 18
_MIN_NORM = 1e-300  # a shorter nonzero row cannot be normalised
_ORDINARY = 1e60  # if nonzero values and weights lie from 1e-60 to this, no square leaves float64


class Distance(tf.Module):
    """The squared Euclidean distance to training rows kept in their own dtype. Subclasses give other metrics.

    For the float32 filter, `prepare`, `prepared_rows` and `weight_columns` map rows to a space where the L1
    or L2 norm (`norm`) orders them as the metric does. Differences below `resolution` may count as 0.
    """

    def __init__(self, rows: np.ndarray, metric: Any) -> None:
        super().__init__()
        if rows.dtype == np.float32 and _has_below(np.abs(rows), np.finfo(np.float32).tiny):
            rows = rows.astype(np.float64)  # TensorFlow reads a subnormal number as 0
        self.rows, self.largest, self.norm = table(rows), metric.largest, 2
        self.resolution = SAFE_TOTALS[0] ** 0.5  # smaller squares may vanish
        self.block = max(1, _BLOCK_VALUES // max(SUM_LANES, rows.shape[1]))  # pairs
        self.is_ordinary = _is_ordinary(rows)

    def prepare(self, queries: tf.Tensor, assumptions: Assumptions) -> tf.Tensor:
        """Check the queries' range. The fast path also assumes that no value is extreme."""
        if assumptions is None:
            message = f"The input holds NaN, infinity, or a number beyond {self.largest:.0e}."
            return checked(queries, tf.abs(queries) <= self.largest, message, None)
        ordinary = tf.abs(queries + tf.math.reciprocal_no_nan(queries)) <= min(_ORDINARY, self.largest)
        assumptions.append(tf.reduce_all(ordinary) if self.is_ordinary else tf.size(queries) == 0)
        return tf.math.multiply_no_nan(queries, tf.cast(ordinary, tf.float64))  # `where` is far slower

    def __call__(
        self, queries: tf.Tensor, query_indices: tf.Tensor, rows: tf.Tensor, assumptions: Assumptions
    ) -> tf.Tensor:
        """For each i, the distance from prepared query `query_indices[i]` to training row `rows[i]`."""

        def measure(query_indices: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
            return self.between(self.prepared_rows(rows), tf.gather(queries, query_indices), assumptions)

        if assumptions is not None:
            return measure(query_indices, rows)
        item = tf.TensorSpec((), tf.float64)
        return in_blocks(
            lambda span: measure(query_indices[span], rows[span]), tf.size(rows), self.block, item, 4
        )

    def between(self, points: tf.Tensor, queries: tf.Tensor, assumptions: Assumptions) -> tf.Tensor:
        return self._measure(self.weight_columns(points - queries), assumptions)

    def prepared_rows(self, rows: Any) -> tf.Tensor:
        return tf.cast(tf.gather(self.rows, rows), tf.float64)

    def weight_columns(self, differences: tf.Tensor) -> tf.Tensor:
        return differences

    def _measure(self, differences: tf.Tensor, assumptions: Assumptions) -> tf.Tensor:
        return _ordered_sum(tf.square(differences))


class _NormOfDifference(Distance):
    """Manhattan or Euclidean distance, with optional column weights."""

    def __init__(self, rows: np.ndarray, metric: Minkowski) -> None:
        super().__init__(rows, metric)
        self.norm, self.is_ordinary = int(metric.norm.p), self.is_ordinary and _is_ordinary(metric.constants)
        self.factors, self.resolution = as_variable(metric.constants) if len(metric.constants) else None, 0.0

    def weight_columns(self, differences: tf.Tensor) -> tf.Tensor:
        return differences if self.factors is None else differences * self.factors

    def _measure(self, differences: tf.Tensor, assumptions: Assumptions) -> tf.Tensor:
        return _ordered_sum(tf.abs(differences)) if self.norm == 1 else _l2_norm(differences, assumptions)


class _Cosine(Distance):
    """Cosine distance, as half the squared distance between unit vectors.

    Zero queries and zero rows each get an extra axis, so that they are orthogonal to everything else.
    """

    def __init__(self, rows: np.ndarray, metric: Cosine) -> None:
        super().__init__(rows, metric)
        self.inverse_lengths, self.resolution = (
            as_variable(metric.row_statistics(rows)),
            (4 * PARALLEL_BELOW) ** 0.5,
        )

    def prepare(self, queries: tf.Tensor, assumptions: Assumptions) -> tf.Tensor:
        lengths = _l2_norm(queries := super().prepare(queries, assumptions), assumptions)[:, None]
        message = f"A row is shorter than {_MIN_NORM}, which is outside the range that has a direction."
        lengths = checked(lengths, (lengths == 0) | (lengths >= _MIN_NORM), message, assumptions)
        return _unit_vectors(queries, tf.math.reciprocal_no_nan(lengths), [1, 0])

    def prepared_rows(self, rows: Any) -> tf.Tensor:
        return _unit_vectors(super().prepared_rows(rows), tf.gather(self.inverse_lengths, rows), [0, 1])

    def _measure(self, differences: tf.Tensor, assumptions: Assumptions) -> tf.Tensor:
        half, nonzero = (
            0.5 * _ordered_sum(tf.square(differences[:, :-2])),
            tf.reduce_all(differences[:, -2:] == 0, axis=1),
        )
        return tf.where(nonzero, tf.where(half >= PARALLEL_BELOW, half, 0), 1)


def _unit_vectors(rows: tf.Tensor, inverse_lengths: tf.Tensor, zero_axes: list[int]) -> tf.Tensor:
    return tf.concat([rows * inverse_lengths, tf.cast(inverse_lengths == 0, tf.float64) * zero_axes], axis=1)


def convert_metric(metric: Metric) -> type[Distance]:
    """Return the class that computes a metric in the graph, or raise if there is none."""
    if isinstance(metric, Minkowski) and metric.norm.p in (1, 2):
        return _NormOfDifference
    if type(metric) in (SquaredEuclidean, Cosine):
        return _Cosine if type(metric) is Cosine else Distance
    name = f"minkowski with p={metric.norm.p:g}" if metric.name == "minkowski" else metric.name  # type: ignore[attr-defined]
    raise ValueError(
        f"its metric is {'a Python function' if callable(name) else name}. The graph has euclidean and "
        "manhattan (with column weights too), seuclidean, sqeuclidean and cosine."
    )


def _is_ordinary(values: np.ndarray) -> bool:
    # Other types cannot be extreme.
    magnitudes = np.abs(values) if values.dtype == np.float64 else np.empty(0)
    return not (np.any(magnitudes > _ORDINARY) or _has_below(magnitudes, 1 / _ORDINARY))


def _has_below(magnitudes: np.ndarray, least: Any) -> bool:
    return bool(np.any((magnitudes > 0) & (magnitudes < least)))


def _ordered_sum(terms: tf.Tensor) -> tf.Tensor:
    """Sum each row as the engine does: a running sum for each SIMD lane, and then the lanes pairwise.

    `reduce_sum` adds in no fixed order, and so would round differently.
    """
    width = terms.shape[1]
    halves = min(SUM_LANES - 1, width - 1).bit_length()
    steps, spare = -(-width >> halves), -width % (1 << halves)
    sums = tf.reshape(tf.pad(terms, [[0, 0], [0, spare]]) if spare else terms, [-1, steps, *[2] * halves])
    sums = tf.transpose(sums, [1, 0, *range(2, 2 + halves)])
    sums = tf.math.unsorted_segment_sum(sums, np.zeros(steps, np.int32), 1)  # far quicker than `cumsum`
    for _ in range(halves):
        sums = tf.reduce_sum(sums, axis=2)
    return tf.squeeze(sums, 0)


def _l2_norm(differences: tf.Tensor, assumptions: Assumptions) -> tf.Tensor:
    """Each row's L2 norm. Where squares overflow or underflow, the row is rescaled by its largest value."""
    totals = _ordered_sum(tf.square(differences))
    if assumptions is not None:
        return tf.sqrt(totals)
    unsafe = tf.where((totals < SAFE_TOTALS[0]) | (totals > SAFE_TOTALS[1]))
    extreme = tf.gather(differences, unsafe[:, 0])
    largest = tf.reduce_max(tf.abs(extreme), axis=1)
    rescaled = largest * tf.sqrt(_ordered_sum(tf.square(tf.math.divide_no_nan(extreme, largest[:, None]))))
    return tf.tensor_scatter_nd_update(tf.sqrt(totals), unsafe, rescaled)
