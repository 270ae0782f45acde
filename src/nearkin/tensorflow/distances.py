"""The metrics, summed in the engine's order, so that rows which tie there tie here too."""

from typing import Any

import numpy as np
import tensorflow as tf

from nearkin.metrics import Metric
from nearkin.metrics.angular import PARALLEL_BELOW, Cosine
from nearkin.metrics.minkowski import Minkowski, SquaredEuclidean
from nearkin.metrics.pair import SAFE_TOTALS, SUM_LANES
from nearkin.tensorflow.graph import Hopes, checked, in_blocks, kept, table

_BLOCK_VALUES = 1 << 18
_SHORTEST = 1e-300  # of the rows that have a direction
_ORDINARY = 1e60  # with values and weights from its inverse up to it, or 0, every sum of squares is safe


class Distance(tf.Module):
    """Measures queries against training rows, which it keeps in their own type: here, by sums of squares.

    It also places both where a norm, 1 or 2, orders the rows as the metric does, down to `resolution`.
    """

    def __init__(self, rows: np.ndarray, metric: Any) -> None:
        super().__init__()
        if rows.dtype == np.float32 and _has_below(np.abs(rows), np.finfo(np.float32).tiny):
            rows = rows.astype(np.float64)  # TensorFlow reads a subnormal number as 0
        self.rows, self.largest, self.norm = table(rows), metric.largest, 2
        self.resolution = SAFE_TOTALS[0] ** 0.5  # smaller squares may vanish
        self.block = max(1, _BLOCK_VALUES // max(SUM_LANES, rows.shape[1]))  # pairs
        self.is_ordinary = _is_ordinary(rows)

    def prepare(self, queries: tf.Tensor, hopes: Hopes) -> tf.Tensor:
        if hopes is None:
            message = f"The input holds NaN, infinity, or a number beyond {self.largest:.0e}."
            return checked(queries, tf.abs(queries) <= self.largest, message, None)
        ordinary = tf.abs(queries + tf.math.reciprocal_no_nan(queries)) <= min(_ORDINARY, self.largest)
        hopes.append(tf.reduce_all(ordinary) if self.is_ordinary else tf.size(queries) == 0)
        return tf.math.multiply_no_nan(queries, tf.cast(ordinary, tf.float64))  # `where` is far slower

    def __call__(self, queries: tf.Tensor, owners: tf.Tensor, rows: tf.Tensor, hopes: Hopes) -> tf.Tensor:
        """For each pair, the distance from the prepared query `owners[i]` to the training row `rows[i]`."""

        def measure(owners: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
            return self._measure(self.stretch(self.prepared_rows(rows) - tf.gather(queries, owners)), hopes)

        if hopes is not None:
            return measure(owners, rows)
        item = tf.TensorSpec((), tf.float64)
        return in_blocks(lambda span: measure(owners[span], rows[span]), tf.size(rows), self.block, item, 4)

    def prepared_rows(self, rows: Any) -> tf.Tensor:
        return tf.cast(tf.gather(self.rows, rows), tf.float64)

    def stretch(self, gaps: tf.Tensor) -> tf.Tensor:
        return gaps

    def _measure(self, gaps: tf.Tensor, hopes: Hopes) -> tf.Tensor:
        return _total(tf.square(gaps))


class _NormOfDifference(Distance):
    def __init__(self, rows: np.ndarray, metric: Minkowski) -> None:
        super().__init__(rows, metric)
        self.norm, self.is_ordinary = int(metric.norm.p), self.is_ordinary and _is_ordinary(metric.constants)
        self.factors, self.resolution = kept(metric.constants) if len(metric.constants) else None, 0.0

    def stretch(self, gaps: tf.Tensor) -> tf.Tensor:
        return gaps if self.factors is None else gaps * self.factors

    def _measure(self, gaps: tf.Tensor, hopes: Hopes) -> tf.Tensor:
        return _total(tf.abs(gaps)) if self.norm == 1 else _length(gaps, hopes)


class _Cosine(Distance):
    """Zero queries and zero rows each point along an axis of their own, square to all else."""

    def __init__(self, rows: np.ndarray, metric: Cosine) -> None:
        super().__init__(rows, metric)
        self.inverse_lengths, self.resolution = kept(metric.row_statistics(rows)), (4 * PARALLEL_BELOW) ** 0.5

    def prepare(self, queries: tf.Tensor, hopes: Hopes) -> tf.Tensor:
        lengths = _length(queries := super().prepare(queries, hopes), hopes)[:, None]
        message = f"A row is shorter than {_SHORTEST}, which is outside the range that has a direction."
        lengths = checked(lengths, (lengths == 0) | (lengths >= _SHORTEST), message, hopes)
        return _directions(queries, tf.math.reciprocal_no_nan(lengths), [1, 0])

    def prepared_rows(self, rows: Any) -> tf.Tensor:
        return _directions(super().prepared_rows(rows), tf.gather(self.inverse_lengths, rows), [0, 1])

    def _measure(self, gaps: tf.Tensor, hopes: Hopes) -> tf.Tensor:
        half, directed = 0.5 * _total(tf.square(gaps[:, :-2])), tf.reduce_all(gaps[:, -2:] == 0, axis=1)
        return tf.where(directed, tf.where(half >= PARALLEL_BELOW, half, 0), 1)


def _directions(rows: tf.Tensor, inverse_lengths: tf.Tensor, spare_axes: list[int]) -> tf.Tensor:
    return tf.concat([rows * inverse_lengths, tf.cast(inverse_lengths == 0, tf.float64) * spare_axes], axis=1)


def restate_metric(metric: Metric) -> type[Distance]:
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
    sizes = np.abs(values) if values.dtype == np.float64 else np.empty(0)  # other types cannot be extreme
    return not (np.any(sizes > _ORDINARY) or _has_below(sizes, 1 / _ORDINARY))


def _has_below(sizes: np.ndarray, least: Any) -> bool:
    return bool(np.any((sizes > 0) & (sizes < least)))


def _total(terms: tf.Tensor) -> tf.Tensor:
    """`reduce_sum` adds in no fixed order, so each lane is a running sum, and the lanes fold by halves."""
    width = terms.shape[1]
    halves = min(SUM_LANES - 1, width - 1).bit_length()
    steps, spare = -(-width >> halves), -width % (1 << halves)
    sums = tf.reshape(tf.pad(terms, [[0, 0], [0, spare]]) if spare else terms, [-1, steps, *[2] * halves])
    sums = tf.transpose(sums, [1, 0, *range(2, 2 + halves)])
    sums = tf.math.unsorted_segment_sum(sums, np.zeros(steps, np.int32), 1)  # far quicker than `cumsum`
    for _ in range(halves):
        sums = tf.reduce_sum(sums, axis=2)
    return tf.squeeze(sums, 0)


def _length(gaps: tf.Tensor, hopes: Hopes) -> tf.Tensor:
    """Where squares leave the range of float64, a vector is measured again in units of its widest gap."""
    totals = _total(tf.square(gaps))
    if hopes is not None:
        return tf.sqrt(totals)
    unsafe = tf.where((totals < SAFE_TOTALS[0]) | (totals > SAFE_TOTALS[1]))
    extreme = tf.gather(gaps, unsafe[:, 0])
    widest = tf.reduce_max(tf.abs(extreme), axis=1)
    again = widest * tf.sqrt(_total(tf.square(tf.math.divide_no_nan(extreme, widest[:, None]))))
    return tf.tensor_scatter_nd_update(tf.sqrt(totals), unsafe, again)
