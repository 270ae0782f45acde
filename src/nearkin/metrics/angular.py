"""Metrics on directions. Each is a function of the chord between two unit vectors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.metrics.base import CompiledMetric, Points, Space
from nearkin.metrics.minkowski import NormOfGap
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import Axes, Measure, Pair
from nearkin.metrics.sparse_pair import SparseMeasure
from nearkin.simd.emit import F64, Value, Variable
from nearkin.simd.routine import compiled

PARALLEL_BELOW = 1e-28  # what rounding leaves of the cosine distance between parallel vectors
_EUCLIDEAN = Norm(2.0)


def inverse_lengths(lengths: np.ndarray) -> np.ndarray:
    """0 marks a row with no direction."""
    if lengths.min(initial=1) >= 1e-300:
        return 1 / lengths
    if np.any((lengths > 0) & (lengths < 1e-300)):
        raise ValueError("A row is shorter than 1e-300, which is outside the range that has a direction.")
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def _lengths(rows: Any) -> np.ndarray:
    count, formula, nothing = rows.shape[0], NormOfGap(_EUCLIDEAN), np.empty((0, 0))
    if isinstance(rows, np.ndarray):
        measure, origin = compiled(Measure(formula, rows.dtype)), np.zeros(rows.shape[1])
        table = Measure.describe(rows, nothing, nothing)
    else:
        measure, origin = compiled(SparseMeasure(formula, rows.dtype, rows.indices.dtype)), np.zeros(3)
        table = SparseMeasure.describe(rows, nothing)
    lengths = np.empty(count)
    measure(table, origin, 0, np.arange(count), count, lengths)
    return lengths


@dataclass(frozen=True)
class _HalfSquaredChord:
    """Fact 0 is the inverse length; any others are subtracted first."""

    shifts: int

    def __call__(self, pair: Pair) -> Value:
        row_factor, query_factor = pair.facts(0)
        shifts = [pair.facts(1 + number) for number in range(self.shifts)]

        def term(axes: Axes) -> Value:
            row, query = axes.row, axes.query
            for row_shift, query_shift in shifts:
                row, query = row - row_shift, query - query_shift
            return _EUCLIDEAN.term(row * row_factor - query * query_factor)

        distance = Variable(pair.code.constant(1, F64))
        with pair.code.when(row_factor.minimum(query_factor) > 0, likely=True):
            half = pair.fold(term) * 0.5
            distance.set((half >= PARALLEL_BELOW).select(half, 0.0))
        return distance.get()


def _unit_vectors(rows: np.ndarray, facts: np.ndarray) -> Points:
    for shift in facts.T[1:]:
        rows = rows - shift[:, None]
    return Points(rows * facts[:, :1], loose=facts[:, 0] == 0)


class Cosine(CompiledMetric):
    name = "cosine"
    formula = _HalfSquaredChord(shifts=0)

    def facts(self, rows: np.ndarray) -> np.ndarray:
        return inverse_lengths(_lengths(rows))[:, None]

    def equidistant(self, queries: Any) -> np.ndarray | None:
        queries = queries if hasattr(queries, "tocsr") else np.asarray(queries)
        if queries.ndim != 2 or 0 in queries.shape:  # the index will refuse them, or has nothing to do
            return None
        marks = self._lacks_direction(queries if isinstance(queries, np.ndarray) else queries.tocsr())
        return marks if marks.any() else None

    def _lacks_direction(self, rows: Any) -> np.ndarray:
        return ~rows.any(axis=1) if isinstance(rows, np.ndarray) else np.diff((rows != 0).indptr) == 0

    def space(self, rows: np.ndarray) -> Space:
        drift, scaled = 4 * math.sqrt(PARALLEL_BELOW), not self.formula.shifts
        return Space(_EUCLIDEAN, _unit_vectors, drift, math.sqrt(2), rooted=True, scaled=scaled)


class Correlation(Cosine):
    """The cosine distance of centred rows. A constant row, like a zero row there, is at 1 from all."""

    name = "correlation"
    formula = _HalfSquaredChord(shifts=2)

    def facts(self, rows: np.ndarray) -> np.ndarray:
        # Without its first value, a row keeps its precision under any offset, and a constant one is zero.
        first = rows[:, :1].astype(np.float64)
        shifted = rows - first
        mean = shifted.mean(axis=1, keepdims=True)
        return np.hstack([super().facts(shifted - mean), first, mean])

    def _lacks_direction(self, rows: Any) -> np.ndarray:
        if isinstance(rows, np.ndarray):
            return (rows == rows[:, :1]).all(axis=1)
        return np.ravel(rows.min(axis=1).toarray() == rows.max(axis=1).toarray())


def _great_circle(pair: Pair) -> Value:
    latitude, longitude = (
        _EUCLIDEAN.term(((axis.row - axis.query) * 0.5).apply("sin")) for axis in map(pair.axis, (0, 1))
    )
    row_cosine, query_cosine = pair.facts(0)
    half_chord = (latitude + row_cosine * query_cosine * longitude).maximum(0.0).minimum(1.0).apply("sqrt")
    return pair.code.call("asin", F64, half_chord) * 2.0


def _on_the_globe(rows: np.ndarray, facts: np.ndarray) -> Points:
    # One tangent of the half angle gives both sine and cosine, several times as fast.
    tangents = np.tan(np.multiply(rows.T, 0.5, dtype=np.float64, order="C"))
    doubled = 2 / (1 + tangents * tangents)
    sines, cosine = tangents * doubled, facts[:, 0]
    return Points(np.stack([cosine * (doubled[1] - 1), cosine * sines[1], sines[0]], axis=1))


class Haversine(CompiledMetric):
    name = "haversine"
    formula = staticmethod(_great_circle)

    def check(self, rows: Any) -> None:
        if rows.shape[1] != 2:
            raise ValueError(
                f"Haversine distance only valid in 2 dimensions (latitude, longitude), not {rows.shape[1]}."
            )
        rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
        # With a margin, because float32 rounds both limits up.
        outside = (np.abs(rows[:, 0], dtype=float) > np.pi / 2 + 1e-6) | (
            np.abs(rows[:, 1], dtype=float) > 2 * np.pi + 1e-6
        )
        if outside.any():
            row = outside.argmax()
            raise ValueError(
                f"The haversine metric takes (latitude, longitude) in radians, but row {row} of X is "
                f"({rows[row, 0]:g}, {rows[row, 1]:g}). These are not radians: use numpy.radians on degrees."
            )

    def facts(self, rows: np.ndarray) -> np.ndarray:
        return np.cos(rows[:, :1].astype(np.float64))

    def cost(self, width: int) -> float:
        return 35

    def space(self, rows: np.ndarray) -> Space:
        return Space(_EUCLIDEAN, _on_the_globe, drift=1e-11)  # a chord is no longer than its arc
