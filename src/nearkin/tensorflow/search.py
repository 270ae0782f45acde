"""The exact search: float32 rules out the rows that it can prove too far, and float64 measures the rest."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from nearkin.runtime.threads import spans
from nearkin.tensorflow.distances import Distance
from nearkin.tensorflow.graph import Hopes, in_blocks, kept, table

BLOCK_PAIRS = 1 << 21  # of a query and a row, or of a query and a column
_BLOCK_VALUES = 1 << 20
_LEAST_BLOCK = 64  # queries that share one pass over the rows
_CENTRED_ROWS = 1000
_LARGEST_GROUP = 64
_FARTHEST = 1e9  # a query is drawn in to here, so that no square overflows. Every row then passes.
_HOPELESS = 1e11  # for each axis: more than any two rows' scores differ
_NOWHERE = 1e14  # where the rows lie that fill the last group: they never pass
_VANISHED = 1e-30  # more than underflow can take from one axis
_ROUNDING = 2.0**-22  # for each axis, relative to the sizes of both points: four times float32's


class Found(NamedTuple):
    """Each query's candidates, in the order of the rows. Short lists end in infinite distances."""

    distances: tf.Tensor
    rows: tf.Tensor


class Filter(tf.Module):
    """Scores that rise as rows get nearer, from a float32 copy that is centred and fits the unit cube.

    Let D be a distance there, and z the query's from the centre, both squared for the norm 2. A score is -D,
    or z - D for the norm 2. It is off by at most e times the sizes of both points, so by e (3 z + 2 D).
    """

    def __init__(self, distance: Distance, group: int) -> None:
        super().__init__()
        self.distance, count = distance, distance.rows.shape[0]
        some = distance.prepared_rows(np.arange(0, count, count // _CENTRED_ROWS + 1))
        self.centre, width = np.median(some, axis=0), some.shape[1]
        blocks = [np.arange(span.start, span.stop) for span in spans(count, _BLOCK_VALUES // width + 1)]
        widest = max(float(tf.reduce_max(tf.abs(self._centred(distance.prepared_rows(b))))) for b in blocks)
        self.unit = max(widest or 1.0, 1e-270)
        points = [self._place(distance.prepared_rows(block)) for block in blocks]
        points = tf.concat([*points, tf.fill([-count % group, width], _NOWHERE)], axis=0)
        if distance.norm == 2:
            # The product adds each row's own part too. Transposing in it would take five times as long.
            points = tf.transpose(tf.concat([2 * points, -self._sizes(points)], axis=1))
        self.points, self.padded = table(points.numpy()), count + -count % group
        error = (width + 8) * _ROUNDING
        floor = min(distance.resolution / self.unit, _FARTHEST) ** distance.norm + _VANISHED * width
        self.floor, error = min(floor if error < 0.1 else math.inf, _HOPELESS * width), min(error, 0.1)
        self.gain = (1 + 2 * error) / (1 - 2 * error)
        self.margin = 3 * error * (self.gain + 1) + (self.gain - 1) * (distance.norm - 1)

    def _centred(self, prepared: tf.Tensor) -> tf.Tensor:
        return self.distance.stretch(prepared - self.centre)

    def _place(self, prepared: tf.Tensor) -> tf.Tensor:
        scaled = tf.cast(self._centred(prepared) * (1 / self.unit), tf.float32)
        return tf.raw_ops.ClipByValue(t=scaled, clip_value_min=-_FARTHEST, clip_value_max=_FARTHEST)

    def _sizes(self, points: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.square(points) if self.distance.norm == 2 else tf.abs(points), 1, True)

    def scores(self, prepared: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """(queries, padded rows), and each query's slack.

        A row that is as near as one of the score s, or ties with it, scores at least `gain` s - slack.
        """
        queries = self._place(prepared)
        slack = self.margin * self._sizes(queries) + self.floor
        if self.distance.norm == 2:
            return tf.matmul(tf.pad(queries, [[0, 0], [0, 1]], constant_values=1), self.points), slack

        points = tf.convert_to_tensor(self.points)

        def measure(span: slice) -> tf.Tensor:
            return -tf.reduce_sum(tf.abs(points[span][:, None] - queries), axis=2)

        # A slice that starts on a multiple of 16 rows is aligned, so it is not copied.
        step = 16 * (_BLOCK_VALUES // (16 * tf.maximum(1, tf.size(queries))) + 1)
        scores = in_blocks(measure, self.padded, step, tf.TensorSpec([None], tf.float32), together=4)
        return tf.transpose(scores), slack


class Search(tf.Module):
    """Finds at least the k nearest rows, those that fill k places in a vote, and all that tie with them."""

    def __init__(self, distance: Distance, k: int, masses: np.ndarray | None) -> None:
        super().__init__()
        count, width = distance.rows.shape
        self.listed = self.most_voters = min(k, count)
        if masses is not None:
            lightest = np.cumsum(np.sort(masses[masses > 0]))
            self.most_voters = min(len(lightest), int(np.searchsorted(lightest, k)) + 1)
        self.depth = max(self.listed, self.most_voters)
        # A group's best score stands for all its rows: `top_k` and `where` are far slower than a maximum.
        most = count // self.depth
        self.group = min(_LARGEST_GROUP, most, 1 << (most.bit_length() + 1) // 2)
        self.distance, self.filter = distance, Filter(distance, self.group)
        self.ceilings = None  # these put the rows without a vote behind all others
        if masses is not None and not masses.all():
            voting = np.pad(masses > 0, (0, -count % self.group)).reshape(-1, self.group)
            self.ceilings = kept(np.where(voting, np.inf, -10 * _HOPELESS * width), tf.float32)
        # Many rows' scores take no more room than their float32 copy.
        self.block = max(fitting := BLOCK_PAIRS // self.filter.padded, min(width, _LEAST_BLOCK))
        self.hoped_pairs = max(4 * distance.block, self.depth)
        self.first_block = max(1, min(fitting, self.hoped_pairs // (4 * self.depth)))

    def __call__(self, queries: tf.Tensor, hopes: Hopes) -> Found:
        """The lists of the first queries: of all, unless long ties would make them too large."""
        queries = self.distance.prepare(queries, hopes)
        scores, slack = self.filter.scores(queries)
        scores = tf.reshape(scores, [-1, self.filter.padded // self.group, self.group])
        best = voters_best = tf.reduce_max(scores, axis=2)
        if self.ceilings is not None:
            voters_best = tf.reduce_max(tf.minimum(scores, self.ceilings), axis=2)
        # Each of the best groups has a row that scores so well, and those rows are enough to answer.
        least = tf.math.top_k(voters_best, self.depth).values[:, -1:] * self.filter.gain - slack
        passing = best >= least
        if hopes is None:
            longest = tf.reduce_max(tf.math.count_nonzero(passing, axis=1))
            least = least[: BLOCK_PAIRS // self.group // tf.maximum(longest, 1) + 1]
            passing = passing[: tf.size(least)]
        groups = tf.where(passing)
        pairs = tf.where(tf.gather_nd(scores, groups) >= tf.gather(least, groups[:, 0]))
        if hopes is not None:
            hopes.append(tf.size(pairs) <= 2 * self.hoped_pairs)
            pairs = pairs[: self.hoped_pairs]
        found, places = tf.unstack(pairs, axis=1)
        owners, numbers = tf.unstack(tf.gather(groups, found), axis=1)
        rows, count = numbers * self.group + places, tf.size(least, tf.int64)
        distances = self.distance(queries, owners, rows, hopes)
        return Found(_lists(distances, owners, count, np.inf), _lists(rows, owners, count, 0))


def _lists(values: tf.Tensor, owners: tf.Tensor, count: tf.Tensor, filling: float) -> tf.Tensor:
    """`tf.RaggedTensor` would add twenty operations to this one."""
    return tf.raw_ops.RaggedTensorToTensor(
        shape=np.int64(-1),
        values=values,
        default_value=tf.constant(filling, values.dtype),
        row_partition_tensors=[count, owners],
        row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
    )


def smallest(values: tf.Tensor, k: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's k least values, and their places: of equal values, `top_k` takes the earlier."""
    padded = tf.pad(-values, [[0, 0], [0, k]], constant_values=-np.inf)  # an empty batch has no columns
    scores, places = tf.math.top_k(padded, k)
    return -scores, places
