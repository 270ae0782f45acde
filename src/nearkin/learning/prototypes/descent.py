"""Refines prototypes and axis weights by gradient descent (Adam) on the log loss of a soft vote.

This is robust soft learning vector quantisation (RSLVQ), with a margin.
"""

from typing import NamedTuple

import numpy as np

from nearkin.learning.prototypes.kmeans import assign, lloyd
from nearkin.learning.prototypes.routines import (
    BATCH,
    CALL_VALUES,
    GRADIENT,
    LOWER,
    MOMENT_2_RATE,
    TILE,
    UPPER,
    VALUE,
    Steps,
)
from nearkin.runtime.threads import spans
from nearkin.simd.routine import aligned_empty, compiled

_EPOCHS, _FEWEST_STEPS, _TRIAL_STEPS = 20, 200, 100
_AMPLE_STEPS, _STEPS_A_PROTOTYPE, _MOST_STEPS = 1000, 32, 20_000  # more prototypes need more steps
_PLANNED_STEPS = 120  # steps in one call of the compiled routine
_PROTOTYPE_RATE, _WEIGHT_RATE = 0.06, 0.08
_JITTER = 0.3  # noise: a multiple of another row is added to each, so it follows the data's covariance
_DROPOUT = 0.1  # the share of prototypes that are left out of each step, against overfitting
_TESTED_ROWS = 2000
_AMPLE_ROWS = 100  # with this many rows for each prototype, the descent needs no validation
_GAIN_RANGE = -2, 1  # the validation gains, in standard errors, at which none and all of the descent is kept


class Descent(NamedTuple):
    """A training problem. `points` are padded, in units of the typical distance to the nearest centre."""

    points: np.ndarray
    labels: np.ndarray
    owners: np.ndarray  # each prototype's class
    start: np.ndarray  # a row for each prototype, and a last one with the axes' squared weights
    limits: np.ndarray | None  # each prototype's lower and upper bounds. With None, the weights stay fixed.

    def refine(self, random: np.random.Generator) -> np.ndarray:
        """Give the trained parameters, shrunk towards `start` if held-out rows do not confirm the gain.

        On few rows in round clusters, the k-means centres are the better model.
        """
        if not self.owners[-1]:  # only one class
            return self.start
        rows, count = random.permutation(len(self.points)), len(self.owners)
        fewest = _FEWEST_STEPS * (1 if self.limits is None else 2)  # weights take longer
        most = min(_AMPLE_STEPS + _STEPS_A_PROTOTYPE * count, _MOST_STEPS)
        steps = min(max(_EPOCHS * len(rows) // BATCH, fewest), most)
        share = self._validated_share(rows, steps, random) if len(rows) < _AMPLE_ROWS * count else 1.0
        return self.start + share * (self._descend(rows, steps if share else 0, random) - self.start)

    def _validated_share(self, rows: np.ndarray, steps: int, random: np.random.Generator) -> float:
        """The share of the descent to keep: train briefly on each half of the rows, and test on the other."""
        gain = changes = 0
        for seen, held in ((rows[::2], rows[1::2][:_TESTED_ROWS]), (rows[1::2], rows[::2][:_TESTED_ROWS])):
            start = self.start.copy()  # the centres are first refitted without the held-out rows
            start[:-1] = lloyd(self.points[seen], start[:-1], self.labels[seen], self.owners, 2)
            end = self._replace(start=start)._descend(seen, max(_TRIAL_STEPS, steps // 8), random)
            before, after = (self._hits(each, held) for each in (start, end))
            gain, changes = gain + after.sum() - before.sum(), changes + np.sum(before != after)
            if gain > changes**0.5:  # a gain of one standard error, by McNemar's test
                break
        return float(np.interp(gain / max(1, changes) ** 0.5, _GAIN_RANGE, (0, 1)))

    def _hits(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Whether the nearest prototype has each row's class."""
        scales = np.sqrt(values[-1])
        nearest = assign(self.points[rows] * scales, values[:-1] * scales, 0 * rows, 0 * self.owners)[0]
        return self.owners[nearest] == self.labels[rows]

    def _descend(self, rows: np.ndarray, steps: int, random: np.random.Generator) -> np.ndarray:
        """Train on some rows. `routines.Steps` describes `planes` and `plan`."""
        points, labels, owners, start, limits = self
        count, width = len(owners), points.shape[1]
        planes = aligned_empty((GRADIENT + 1, (count + TILE) & -TILE, width), np.float32)
        scratch = aligned_empty((2 * (width + planes.shape[1]), BATCH), np.float32)
        planes[:], planes[VALUE, : count + 1] = 0, start
        planes[LOWER, :count], planes[UPPER, :count] = (-np.inf, np.inf) if limits is None else limits
        squares = np.square(points[random.choice(rows, 2 * BATCH)])  # their median length scales the jitter
        # Classes of up to 3 have no dropout.
        dropout_penalties = np.float32(20 * (np.bincount(owners)[owners] > 3))
        for span in spans(steps, min(_PLANNED_STEPS, CALL_VALUES // start.size + 1)):
            done = np.arange(span.start, span.stop)
            # The rate falls linearly to 0, and has Adam's bias correction.
            learning_rate = (1 - done / steps) * np.sqrt(1 - (1 - MOMENT_2_RATE) ** (done + 1))
            plan = np.empty((len(done), 3 + count), np.float32)
            plan[:, 0] = _JITTER / (np.sort(np.vecdot(squares, planes[VALUE, count]))[BATCH] ** 0.5 + 0.5)
            plan[:, 1] = _PROTOTYPE_RATE * learning_rate
            plan[:, 2] = _WEIGHT_RATE * learning_rate * (limits is not None)
            plan[:, 3:] = (random.random((len(done), count), np.float32) < _DROPOUT) * dropout_penalties
            drawn = random.choice(rows, (len(done), BATCH, 2))
            compiled(Steps())(points, labels, width, planes, owners, count, len(done), drawn, plan, scratch)
        return planes[VALUE, : count + 1]
