"""Exact search by filter and refine: float32 bounds rule out most rows, and float64 ranks the rest."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from nearkin.runtime.threads import spans
from nearkin.tensorflow.distances import Distance
from nearkin.tensorflow.graph import Assumptions, as_variable, in_blocks, table

BLOCK_PAIRS = 1 << 21  # in one block: pairs of a query and a row, or of a query and a column
_BLOCK_VALUES = 1 << 20
_MIN_BLOCK = 64  # queries that share one pass over the rows
_MEDIAN_ROWS = 1000  # sampled to find the median
_LARGEST_GROUP = 64
_CLIP = 1e9  # queries are clipped to this, so no square overflows. Every row then passes.
_SCORE_RANGE = 1e11  # per column: more than any two rows' scores differ
_PADDING = 1e14  # the coordinates of the rows that pad the last group, which never pass
_UNDERFLOW_ERROR = 1e-30  # per column
_ROUNDING_ERROR = 2.0**-22  # per column, relative to both points' norms: four times float32's


class CandidateRows(NamedTuple):
    """Each query's candidates, in the order of the rows. Short lists end in infinite distances."""

    distances: tf.Tensor
    rows: tf.Tensor


class Filter(tf.Module):
    """Similarity scores with an error bound, from a centred float32 copy scaled to the unit cube.

    Let D be the distance in that copy, and z the query's distance from the centre, both squared for L2. The
    score is -D for L1, and z - D for L2. With relative rounding error e, it is off by at most e times the sum
    of both points' norms, and so by at most e (3 z + 2 D).
    """

    def __init__(self, distance: Distance, group: int) -> None:
        super().__init__()
        self.distance, count = distance, distance.rows.shape[0]
        some = distance.prepared_rows(np.arange(0, count, count // _MEDIAN_ROWS + 1))
        self.centre, width = np.median(some, axis=0), some.shape[1]
        blocks = [np.arange(span.start, span.stop) for span in spans(count, _BLOCK_VALUES // width + 1)]
        widest = max(float(tf.reduce_max(tf.abs(self._centred(distance.prepared_rows(b))))) for b in blocks)
        self.unit = max(widest or 1.0, 1e-270)
        points = [self._to_unit_cube(distance.prepared_rows(block)) for block in blocks]
        points = tf.concat([*points, tf.fill([-count % group, width], _PADDING)], axis=0)
        if distance.norm == 2:
            # An extra column makes the product 2 q.x - |x|². Transposing in each call takes 5 times as long.
            points = tf.transpose(tf.concat([2 * points, -self._norms(points)], axis=1))
        self.points, self.padded = table(points.numpy()), count + -count % group
        error = (width + 8) * _ROUNDING_ERROR
        floor = min(distance.resolution / self.unit, _CLIP) ** distance.norm + _UNDERFLOW_ERROR * width
        self.floor, error = min(floor if error < 0.1 else math.inf, _SCORE_RANGE * width), min(error, 0.1)
        self.gain = (1 + 2 * error) / (1 - 2 * error)
        self.margin = 3 * error * (self.gain + 1) + (self.gain - 1) * (distance.norm - 1)

    def _centred(self, prepared: tf.Tensor) -> tf.Tensor:
        return self.distance.weight_columns(prepared - self.centre)

    def _to_unit_cube(self, prepared: tf.Tensor) -> tf.Tensor:
        scaled = tf.cast(self._centred(prepared) * (1 / self.unit), tf.float32)
        return tf.raw_ops.ClipByValue(t=scaled, clip_value_min=-_CLIP, clip_value_max=_CLIP)

    def _norms(self, points: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.square(points) if self.distance.norm == 2 else tf.abs(points), 1, True)

    def scores(self, prepared: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return scores of shape (n_queries, n_padded_rows), and each query's slack for rounding.

        If a row scores s, every row that is truly as near scores at least `gain` * s - slack.
        """
        queries = self._to_unit_cube(prepared)
        slack = self.margin * self._norms(queries) + self.floor
        if self.distance.norm == 2:
            return tf.matmul(tf.pad(queries, [[0, 0], [0, 1]], constant_values=1), self.points), slack

        points = tf.convert_to_tensor(self.points)

        def measure(span: slice) -> tf.Tensor:
            return -tf.reduce_sum(tf.abs(points[span][:, None] - queries), axis=2)

        # A slice that starts on a multiple of 16 rows is aligned, so it is not copied.
        step = 16 * (_BLOCK_VALUES // (16 * tf.maximum(1, tf.size(queries))) + 1)
        scores = in_blocks(measure, self.padded, step, tf.TensorSpec([None], tf.float32), parallel=4)
        return tf.transpose(scores), slack


class SearchModule(tf.Module):
    """Finds candidates that include the k nearest rows, the nearest of total weight k, and all ties."""

    def __init__(self, distance: Distance, k: int, sample_weights: np.ndarray | None) -> None:
        super().__init__()
        count, width = distance.rows.shape
        self.listed = self.max_neighbors = min(k, count)
        if sample_weights is not None:
            lightest = np.cumsum(np.sort(sample_weights[sample_weights > 0]))
            self.max_neighbors = min(len(lightest), int(np.searchsorted(lightest, k)) + 1)
        self.depth = max(self.listed, self.max_neighbors)
        # Rows are first filtered in groups by their best score: a maximum is far quicker than `top_k`.
        most = count // self.depth
        self.group = min(_LARGEST_GROUP, most, 1 << (most.bit_length() + 1) // 2)
        self.distance, self.filter = distance, Filter(distance, self.group)
        self.ceilings = None  # caps on the scores, which rank rows of weight 0 last
        if sample_weights is not None and not sample_weights.all():
            voting = np.pad(sample_weights > 0, (0, -count % self.group)).reshape(-1, self.group)
            self.ceilings = as_variable(np.where(voting, np.inf, -10 * _SCORE_RANGE * width), tf.float32)
        # With many rows, a block's scores take no more memory than the float32 copy.
        self.block = max(fitting := BLOCK_PAIRS // self.filter.padded, min(width, _MIN_BLOCK))
        self.fast_path_pairs = max(4 * distance.block, self.depth)
        self.first_block = max(1, min(fitting, self.fast_path_pairs // (4 * self.depth)))

    def __call__(self, queries: tf.Tensor, assumptions: Assumptions) -> CandidateRows:
        """Return all queries' candidates, or the first few queries' if long ties would fill the memory."""
        queries = self.distance.prepare(queries, assumptions)
        scores, slack = self.filter.scores(queries)
        scores = tf.reshape(scores, [-1, self.filter.padded // self.group, self.group])
        best = best_weighted = tf.reduce_max(scores, axis=2)
        if self.ceilings is not None:
            best_weighted = tf.reduce_max(tf.minimum(scores, self.ceilings), axis=2)
        # The best rows of the best groups are enough to answer, so the worst of them sets the threshold.
        threshold = tf.math.top_k(best_weighted, self.depth).values[:, -1:] * self.filter.gain - slack
        passing = best >= threshold
        if assumptions is None:
            longest = tf.reduce_max(tf.math.count_nonzero(passing, axis=1))
            threshold = threshold[: BLOCK_PAIRS // self.group // tf.maximum(longest, 1) + 1]
            passing = passing[: tf.size(threshold)]
        groups = tf.where(passing)
        pairs = tf.where(tf.gather_nd(scores, groups) >= tf.gather(threshold, groups[:, 0]))
        if assumptions is not None:
            assumptions.append(tf.size(pairs) <= 2 * self.fast_path_pairs)
            pairs = pairs[: self.fast_path_pairs]
        found, positions = tf.unstack(pairs, axis=1)
        query_indices, numbers = tf.unstack(tf.gather(groups, found), axis=1)
        rows, count = numbers * self.group + positions, tf.size(threshold, tf.int64)
        distances = self.distance(queries, query_indices, rows, assumptions)
        return CandidateRows(
            _padded_lists(distances, query_indices, count, np.inf),
            _padded_lists(rows, query_indices, count, 0),
        )


def _padded_lists(values: tf.Tensor, query_indices: tf.Tensor, count: tf.Tensor, padding: float) -> tf.Tensor:
    """Arrange values as one padded row for each query. `tf.RaggedTensor` would add twenty operations."""
    return tf.raw_ops.RaggedTensorToTensor(
        shape=np.int64(-1),
        values=values,
        default_value=tf.constant(padding, values.dtype),
        row_partition_tensors=[count, query_indices],
        row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
    )


def smallest(values: tf.Tensor, k: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's k smallest values, and their positions. Of equal values, the earlier comes first."""
    padded = tf.pad(-values, [[0, 0], [0, k]], constant_values=-np.inf)  # an empty batch has no columns
    scores, positions = tf.math.top_k(padded, k)
    return -scores, positions
