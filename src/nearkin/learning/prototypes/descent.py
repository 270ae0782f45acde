"""Moves prototypes, and weighs the axes, down the gradient of a soft vote's log loss.

This is robust soft learning vector quantisation, with a margin.
"""

from typing import NamedTuple

import numpy as np

from nearkin.learning.prototypes.kmeans import assign, settle
from nearkin.learning.prototypes.routines import (
    BATCH,
    CALL_VALUES,
    GRADIENT,
    LEAST,
    MOST,
    SQUARE_GAIN,
    TILE,
    VALUE,
    Steps,
)
from nearkin.runtime.threads import spans
from nearkin.simd.routine import aligned_empty, compiled

_EPOCHS, _FEWEST_STEPS, _TRIAL_STEPS = 20, 200, 100
_AMPLE_STEPS, _STEPS_EACH, _MOST_STEPS = 1000, 32, 20_000  # more prototypes need more steps
_PLANNED_STEPS = 120  # at a time
_STEP, _WEIGHT_STEP = 0.06, 0.08
_JITTER = 0.3  # added to each row, along the directions in which the data varies
_ABSENT = 0.1  # the share of prototypes that sit out each step, so that none is relied on alone
_TESTED_ROWS = 2000
_AMPLE_ROWS = 100  # with so many for each prototype, no trial is needed
_TRUSTED = -2, 1  # gains, in standard errors, at which none of the way is gone, and all of it


class Descent(NamedTuple):
    """Takes padded points, in units of the usual distance to the nearest centre."""

    points: np.ndarray
    labels: np.ndarray
    owners: np.ndarray
    start: np.ndarray  # a row for each prototype, and a last one with the axes' squared weights
    limits: np.ndarray | None  # each prototype's least and greatest values; without them, weights stay

    def refine(self, random: np.random.Generator) -> np.ndarray:
        """Go as far as held-out rows bear out: on few rows of round clusters, k-means is the better model."""
        if not self.owners[-1]:
            return self.start
        rows, count = random.permutation(len(self.points)), len(self.owners)
        fewest = _FEWEST_STEPS * (1 if self.limits is None else 2)  # weights take longer
        most = min(_AMPLE_STEPS + _STEPS_EACH * count, _MOST_STEPS)
        steps = min(max(_EPOCHS * len(rows) // BATCH, fewest), most)
        share = self._trust(rows, steps, random) if len(rows) < _AMPLE_ROWS * count else 1.0
        return self.start + share * (self._descend(rows, steps if share else 0, random) - self.start)

    def _trust(self, rows: np.ndarray, steps: int, random: np.random.Generator) -> float:
        """Descend a little on each half of the rows, and count the errors on the other half."""
        gain = changes = 0
        for seen, held in ((rows[::2], rows[1::2][:_TESTED_ROWS]), (rows[1::2], rows[::2][:_TESTED_ROWS])):
            start = self.start.copy()  # the centres first forget the held rows
            start[:-1] = settle(self.points[seen], start[:-1], self.labels[seen], self.owners, 2)
            end = self._replace(start=start)._descend(seen, max(_TRIAL_STEPS, steps // 8), random)
            before, after = (self._hits(each, held) for each in (start, end))
            gain, changes = gain + after.sum() - before.sum(), changes + np.sum(before != after)
            if gain > changes**0.5:
                break
        return float(np.interp(gain / max(1, changes) ** 0.5, _TRUSTED, (0, 1)))

    def _hits(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        scales = np.sqrt(values[-1])
        nearest = assign(self.points[rows] * scales, values[:-1] * scales, 0 * rows, 0 * self.owners)[0]
        return self.owners[nearest] == self.labels[rows]

    def _descend(self, rows: np.ndarray, steps: int, random: np.random.Generator) -> np.ndarray:
        points, labels, owners, start, limits = self
        count, width = len(owners), points.shape[1]
        planes = aligned_empty((GRADIENT + 1, (count + TILE) & -TILE, width), np.float32)
        scratch = aligned_empty((2 * (width + planes.shape[1]), BATCH), np.float32)
        planes[:], planes[VALUE, : count + 1] = 0, start
        planes[LEAST, :count], planes[MOST, :count] = (-np.inf, np.inf) if limits is None else limits
        squares = np.square(points[random.choice(rows, 2 * BATCH)])  # their median length scales the jitter
        forfeits = np.float32(20 * (np.bincount(owners)[owners] > 3))  # in a small class, none sits out
        for span in spans(steps, min(_PLANNED_STEPS, CALL_VALUES // start.size + 1)):
            done = np.arange(span.start, span.stop)
            learning_rate = (1 - done / steps) * np.sqrt(
                1 - (1 - SQUARE_GAIN) ** (done + 1)
            )  # Adam starts at 0
            plan = np.empty((len(done), 3 + count), np.float32)
            plan[:, 0] = _JITTER / (np.sort(np.vecdot(squares, planes[VALUE, count]))[BATCH] ** 0.5 + 0.5)
            plan[:, 1], plan[:, 2] = (
                _STEP * learning_rate,
                _WEIGHT_STEP * learning_rate * (limits is not None),
            )
            plan[:, 3:] = (random.random((len(done), count), np.float32) < _ABSENT) * forfeits
            drawn = random.choice(rows, (len(done), BATCH, 2))
            compiled(Steps())(points, labels, width, planes, owners, count, len(done), drawn, plan, scratch)
        return planes[VALUE, : count + 1]
