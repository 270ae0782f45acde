"""Moves prototypes, and weighs the axes, down the gradient of a soft vote's log loss.

This is robust soft learning vector quantisation, with a margin.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.metrics.norms import exp2
from nearkin.runtime.threads import one_blas_thread, spans
from nearkin.simd.emit import F32, I32, Code, Value, Variable
from nearkin.simd.routine import compiled

BATCH, _EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 256, 20, 200, 5000
_DRAWN_VALUES = 1 << 17  # batches are drawn several at a time, as many as fit the cache
_LANES = 64
# Lengths are in units of the usual distance from a row to its nearest prototype.
_TEMPERATURE = 0.25
_STEP = 0.05
_JITTER = 0.3  # added to each row, along the directions in which the data varies
MARGIN = 1.0  # the log odds by which the right class should win
_ABSENT = 0.1  # the share of prototypes that sit out each step, so that none is relied on alone
_WEIGHT_STEP = 0.08
# A vote's log is held within this of the strongest: less would end as slow subnormal numbers.
_FAINTEST = 18.0


class Prototypes(NamedTuple):
    """A prototype's vote is exp(-sum((weights * gaps)²) / bandwidth)."""

    points: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    bandwidth: float


def refine(
    points: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    owners: np.ndarray,
    limits: np.ndarray | None,
    random: np.random.Generator,
) -> Prototypes:
    """With `limits`, the least and greatest values of each prototype, the axes get weights too."""
    centres, weights = centres.copy(), np.ones(points.shape[1], np.float32)  # the weights are squared
    steps = min(max(_EPOCHS * len(points) // BATCH, _FEWEST_STEPS), _MOST_STEPS) if owners[-1] else 1
    labels, classes, ones = labels.astype(np.int32), owners.astype(np.int32), np.ones(BATCH, np.float32)
    spared = np.bincount(owners)[owners] > 3
    for_centres, for_weights = _Adam(), _Adam()
    with one_blas_thread():  # which gives the same result on any number of cores
        unit = _usual_distance(points[random.permutation(len(points))[: 2 * BATCH]], centres)

    def batches(count: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Rows, their labels, and what the prototypes that sit out lose of their scores."""
        drawn, others = random.integers(len(points), size=(2, count, BATCH))
        rows = points.take(others, axis=0)
        rows *= _JITTER * unit / (float(np.median(np.square(rows[0]) @ weights)) ** 0.5 + unit / 2)
        rows += points.take(drawn, axis=0)
        absences = ((random.random((count, len(owners))) < _ABSENT) & spared) * np.float32(20)
        return zip(rows, labels[drawn], absences, strict=True)

    for span in spans(steps, _DRAWN_VALUES // (BATCH * len(weights)) + 1):
        with one_blas_thread():  # not for the whole descent, since other threads wait for it
            for step, (rows, truth, absences) in enumerate(batches(span.stop - span.start), span.start):
                slopes = centres * (weights * (2 / (_TEMPERATURE * unit**2)))
                pushes = slopes @ rows.T
                find_pushes(pushes, -0.5 * np.vecdot(slopes, centres) - absences, classes, truth)
                pushed_rows = pushes @ rows
                gradient, pace = pushed_rows - (pushes @ ones)[:, None] * centres, 1 - step / steps
                if limits is not None:
                    by_weight = np.vecdot(centres.T, (pushed_rows + gradient).T) * (weights / unit**2)
                    weights *= np.exp(-_WEIGHT_STEP * pace * for_weights.direction(by_weight[:, None])[:, 0])
                    weights *= len(weights) / weights.sum()
                scales = np.sqrt(weights)
                direction = for_centres.direction(gradient * (scales / unit))
                centres -= direction * (_STEP * pace * unit / np.maximum(scales, 0.3))
                if limits is not None:
                    np.minimum(np.maximum(centres, limits[0], out=centres), limits[1], out=centres)
    return Prototypes(centres, owners, np.sqrt(weights), _TEMPERATURE * unit**2)


def _usual_distance(rows: np.ndarray, centres: np.ndarray) -> float:
    """From a row to the nearest prototype that is not on top of it."""
    rows, centres = rows.astype(np.float64), centres.astype(np.float64)
    lengths = np.vecdot(rows, rows)[:, None]
    squared = lengths - 2 * rows @ centres.T + np.vecdot(centres, centres)
    nearest = squared.min(axis=1, where=squared > 1e-9 * lengths, initial=np.inf)
    return math.sqrt(np.median(nearest[nearest < np.inf])) if (nearest < np.inf).any() else 1.0


class _Adam:
    """Adam, with one step size along the last axis, so that the direction of a step is the gradient's."""

    def __init__(self) -> None:
        self.mean, self.power, self.steps = np.zeros((), np.float32), np.zeros((), np.float32), 0

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.power = 0.99 * self.power + 0.01 * np.vecdot(gradient, gradient)
        return self.mean / (np.sqrt(self.power / (1 - 0.99**self.steps)) + 1e-6)[:, None]


def find_pushes(scores: np.ndarray, offsets: np.ndarray, classes: np.ndarray, truth: np.ndarray) -> None:
    """Turn (prototypes, BATCH) scores into the loss's gradient: shares of all votes, less those of a class.

    Each prototype has a float32 offset to its scores and an int32 class, and each row its true class.
    """
    compiled(_Pushes())(scores, offsets, classes, len(classes), truth)


def _exp(x: Value) -> Value:
    """To 1e-5, for float32 lanes."""
    return exp2(x.maximum(-_FAINTEST).minimum(3 * _FAINTEST) * math.log2(math.e), degree=4)


@dataclass(frozen=True)
class _Pushes:
    """Each lane holds a row. The votes of its own class, and the others, are relative to their strongest."""

    def write(
        self, code: Code, scores: Value, offsets: Value, classes: Value, count: Value, truth: Value
    ) -> None:
        def pair(initial: float) -> list[Variable]:
            return [Variable(code.constant(initial, F32, _LANES)) for _ in range(2)]

        with code.loop(code.constant(BATCH), _LANES) as first:
            labels, tops, totals = code.load(truth, I32, _LANES, first), pair(-1e30), pair(0)

            def read(prototype: Value) -> tuple[Value, Value]:
                own = labels.equals(code.load(classes, I32, at=prototype))
                return own, code.load(scores, F32, _LANES, prototype * BATCH + first)

            with code.loop(count) as prototype:
                own, score = read(prototype)
                score += code.load(offsets, F32, at=prototype)
                tops[0].set(own.select(tops[0].get().maximum(score), tops[0].get()))
                tops[1].set(own.select(tops[1].get(), tops[1].get().maximum(score)))
            with code.loop(count) as prototype:
                own, score = read(prototype)
                vote = _exp(
                    score + code.load(offsets, F32, at=prototype) - own.select(*(top.get() for top in tops))
                )
                totals[0].set(own.select(totals[0].get() + vote, totals[0].get()))
                totals[1].set(own.select(totals[1].get(), totals[1].get() + vote))
                code.store(scores, vote, prototype * BATCH + first)
            ours, theirs, odds = (
                totals[0].get(),
                totals[1].get(),
                _exp(tops[1].get() - tops[0].get() + MARGIN),
            )
            away = odds / (ours + odds * theirs)
            towards = away * theirs / ours * -1.0
            with code.loop(count) as prototype:
                own, vote = read(prototype)
                code.store(scores, vote * own.select(towards, away), prototype * BATCH + first)
