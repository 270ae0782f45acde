"""Moves prototypes, and weighs the axes, down the gradient of a soft vote's log loss.

This is robust soft learning vector quantisation, with a margin.
"""

from typing import NamedTuple

import numpy as np

from nearkin.learning.prototypes_clusters import assign, settle
from nearkin.learning.prototypes_routines import BATCH, LEAST, MOST, SLOPE, SQUARE_GAIN, TILE, VALUE, Steps
from nearkin.runtime.threads import spans
from nearkin.simd.routine import aligned_empty, compiled

_EPOCHS, _FEWEST_STEPS, _TRIAL_STEPS = 20, 350, 100
_AMPLE_STEPS, _STEPS_EACH, _MOST_STEPS = 1000, 32, 20_000  # more prototypes need more steps
_PLANNED_STEPS = 120  # at a time
_STEP, _WEIGHT_STEP = 0.06, 0.08
_JITTER = 0.3  # added to each row, along the directions in which the data varies
_ABSENT = 0.1  # the share of prototypes that sit out each step, so that none is relied on alone
_TESTED_ROWS = 1000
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
        rows = random.permutation(len(self.points))
        gains, halves = np.empty(0), (rows[::2], rows[1::2])
        for seen, held in (halves, halves[::-1]):
            gains = np.append(gains, self._try(seen[: _TRIAL_STEPS * BATCH], held[:_TESTED_ROWS], random))
            share = float(np.interp(gains.sum() / max(1, np.linalg.norm(gains)), _TRUSTED, (0, 1)))
            if share == 1:
                break
        ample = min(_AMPLE_STEPS + _STEPS_EACH * len(self.owners), _MOST_STEPS)
        steps = min(max(_EPOCHS * len(self.points) // BATCH, _FEWEST_STEPS), ample) if share else 0
        return self.start + share * (self._descend(rows, steps, random) - self.start)

    def _try(self, seen: np.ndarray, held: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """For each held row, 1 where a short descent puts it right, and -1 where it puts it wrong."""
        start, hits = self.start.copy(), []  # the centres first forget the held rows
        start[:-1] = settle(self.points[seen], start[:-1], self.labels[seen], self.owners, 2)
        for each in (start, self._replace(start=start)._descend(seen, _TRIAL_STEPS, random)):
            scales = np.sqrt(each[-1])
            nearest = assign(self.points[held] * scales, each[:-1] * scales, 0 * held, 0 * self.owners)[0]
            hits.append(self.owners[nearest] == self.labels[held])
        return np.subtract(hits[1], hits[0], dtype=int)

    def _descend(self, rows: np.ndarray, steps: int, random: np.random.Generator) -> np.ndarray:
        points, labels, owners, start, limits = self
        count, width = len(owners), points.shape[1]
        planes = aligned_empty((SLOPE + 1, (count + TILE) & -TILE, width), np.float32)
        scratch = aligned_empty((2 * (width + planes.shape[1]), BATCH), np.float32)
        planes[:], planes[VALUE, : count + 1] = 0, start
        planes[LEAST, :count], planes[MOST, :count] = (-np.inf, np.inf) if limits is None else limits
        squares, spared = np.square(points[random.choice(rows, 2 * BATCH)]), np.bincount(owners)[owners] > 3
        for span in spans(steps, _PLANNED_STEPS):
            done = np.arange(span.start, span.stop)
            pace = (1 - done / steps) * np.sqrt(1 - (1 - SQUARE_GAIN) ** (done + 1))  # Adam starts at 0
            plan = np.empty((len(done), 3 + count), np.float32)
            plan[:, 0] = _JITTER / (np.sort(np.vecdot(squares, planes[VALUE, count]))[BATCH] ** 0.5 + 0.5)
            plan[:, 1], plan[:, 2] = _STEP * pace, _WEIGHT_STEP * pace * (limits is not None)
            plan[:, 3:] = (random.random((len(done), count), np.float32) < _ABSENT) * np.float32(20 * spared)
            drawn = random.choice(rows, (len(done), BATCH, 2))
            compiled(Steps())(points, labels, width, planes, owners, count, len(done), drawn, plan, scratch)
        return planes[VALUE, : count + 1]
