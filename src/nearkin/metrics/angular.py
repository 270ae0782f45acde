"""Metrics on directions: cosine, correlation and haversine.

Each is a function of the chord between two unit vectors, so filters can treat it as Euclidean. Cosine
distance is computed as half the squared chord, which unlike 1 - x·y keeps its precision for near neighbours.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.metrics.approximations import polynomial, quarter_sine
from nearkin.metrics.base import CompiledMetric, Points, Space
from nearkin.metrics.minkowski import NormOfDifference
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import ColumnLoader, Measure, Pair, PairColumns
from nearkin.metrics.sparse_pair import SparseMeasure
from nearkin.simd.emit import F64, Value, Variable
from nearkin.simd.routine import compiled

PARALLEL_BELOW = 1e-28  # a smaller cosine distance is rounding error between parallel vectors, and becomes 0
_EUCLIDEAN = Norm(2.0)


def inverse_lengths(lengths: np.ndarray) -> np.ndarray:
    """1 / length, or 0 for a zero row."""
    if lengths.min(initial=1) >= 1e-300:
        return 1 / lengths
    if np.any((lengths > 0) & (lengths < 1e-300)):
        raise ValueError("A row is shorter than 1e-300, which is outside the range that has a direction.")
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def _lengths(rows: Any) -> np.ndarray:
    """Measure dense or sparse rows as distances from the origin, so that both give the same bits."""
    count, formula, nothing = rows.shape[0], NormOfDifference(_EUCLIDEAN), np.empty((0, 0))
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
    """Subtracts statistics 1 to `shifts` from a row, and multiplies by statistic 0 to get its unit vector."""

    shifts: int

    def __call__(self, pair: Pair) -> Value:
        row_factor, query_factor = pair.statistic(0)
        shifts = [pair.statistic(1 + number) for number in range(self.shifts)]

        def term(columns: PairColumns) -> Value:
            row, query = columns.row, columns.query
            for row_shift, query_shift in shifts:
                row, query = row - row_shift, query - query_shift
            return _EUCLIDEAN.term(row * row_factor - query * query_factor)

        distance = Variable(pair.code.constant(1, F64))
        with pair.code.when(row_factor.minimum(query_factor) > 0, likely=True):
            half = pair.fold(term) * 0.5
            distance.set((half >= PARALLEL_BELOW).select(half, 0.0))
        return distance.get()


def _unit_vectors(rows: np.ndarray, statistics: np.ndarray) -> Points:
    for shift in statistics.T[1:]:
        rows = rows - shift[:, None]
    return Points(rows * statistics[:, :1], clipped=statistics[:, 0] == 0)


class Cosine(CompiledMetric):
    """1 - the cosine of the angle. A zero row has no direction, and is at distance 1 from every row."""

    name = "cosine"
    formula = _HalfSquaredChord(shifts=0)

    def row_statistics(self, rows: np.ndarray) -> np.ndarray:
        return inverse_lengths(_lengths(rows))[:, None]

    def equidistant(self, queries: Any) -> np.ndarray | None:
        if hasattr(queries, "tocsr"):
            queries = queries.tocsr(copy=True)  # comparing would sort the user's matrix in place
        elif isinstance(queries, np.ndarray):
            queries = np.asarray(queries)
        else:  # such as a tensor on a GPU, which is searched like any query
            return None
        if queries.ndim != 2 or 0 in queries.shape or queries.dtype.kind not in "biuf":
            return None  # the index refuses these, or has nothing to do
        marks = self._lacks_direction(queries)
        return marks if marks.any() else None

    def _lacks_direction(self, rows: Any) -> np.ndarray:
        if isinstance(rows, np.ndarray):
            return np.logical_not(rows.any(axis=1))
        return np.diff((rows != 0).indptr) == 0

    def space(self, rows: np.ndarray) -> Space:
        error, scaled = 4 * math.sqrt(PARALLEL_BELOW), not self.formula.shifts
        return Space(_EUCLIDEAN, _unit_vectors, error, math.sqrt(2), squared=True, scaled=scaled)

    def column_terms(self, queries: np.ndarray, rows: np.ndarray, unit: Any) -> np.ndarray:
        return np.square(self._directions(rows) - self._directions(queries))

    def _directions(self, rows: np.ndarray) -> np.ndarray:
        lengths = np.hypot.reduce(rows, axis=-1, keepdims=True, initial=0, dtype=np.float64)
        return rows / np.where(lengths > 0, lengths, 1)


class Correlation(Cosine):
    """The cosine distance of centred rows. A constant row is at distance 1 from every row."""

    name = "correlation"
    formula = _HalfSquaredChord(shifts=2)

    def row_statistics(self, rows: np.ndarray) -> np.ndarray:
        # Subtracting the first value keeps the precision under a large offset, and makes a constant row 0.
        first = rows[:, :1].astype(np.float64)
        shifted = rows - first
        mean = shifted.mean(axis=1, keepdims=True)
        return np.hstack([super().row_statistics(shifted - mean), first, mean])

    def _lacks_direction(self, rows: Any) -> np.ndarray:
        if isinstance(rows, np.ndarray):
            return (rows == rows[:, :1]).all(axis=1)
        return np.ravel(rows.min(axis=1).toarray() == rows.max(axis=1).toarray())

    def _directions(self, rows: np.ndarray) -> np.ndarray:
        return super()._directions(rows - rows.mean(axis=-1, keepdims=True, dtype=np.float64))


def _great_circle(pair: Pair) -> Value:
    """The haversine formula. Statistic 0 is the cosine of the latitude."""
    latitude, longitude = (
        _EUCLIDEAN.term(((column.row - column.query) * 0.5).apply("sin"))
        for column in map(pair.column, (0, 1))
    )
    row_cosine, query_cosine = pair.statistic(0)
    half_chord = (latitude + row_cosine * query_cosine * longitude).maximum(0.0).minimum(1.0).apply("sqrt")
    return pair.code.call("asin", F64, half_chord) * 2.0


def _great_circles(
    rows: ColumnLoader, query: ColumnLoader, width: Value, constants: Value, scale: Value
) -> Value:
    """The same for a vector of rows, with polynomials in place of the sine and the arcsine."""
    turns = [(rows(column) - query(column)) * (0.5 / math.pi) for column in (0, 1)]
    north, east = (quarter_sine((part - part.apply("rint")) * 2.0) for part in turns)
    square = (north * north + rows(2) * query(2) * east * east).maximum(0.0).minimum(1.0)
    least = square.minimum(1.0 - square)  # beyond a quarter turn, measure from the antipode
    series = polynomial(least * 2.0, lambda x: 2 * np.arcsin(np.sqrt(x / 2)) / np.sqrt(x / 2), 0, degree=18)
    arc = least.apply("sqrt") * series
    return (square > 0.5).select(math.pi - arc, arc) * scale


def _on_the_globe(rows: np.ndarray, statistics: np.ndarray) -> Points:
    """Turn latitudes and longitudes into unit vectors in three dimensions."""
    # One tangent of the half angle gives both sine and cosine, several times as fast.
    tangents = np.tan(np.multiply(rows.T, 0.5, dtype=np.float64, order="C"))
    doubled = 2 / (1 + tangents * tangents)
    sines, cosine = tangents * doubled, statistics[:, 0]
    return Points(np.stack([cosine * (doubled[1] - 1), cosine * sines[1], sines[0]], axis=1))


class Haversine(CompiledMetric):
    """The great-circle distance on the unit sphere, between (latitude, longitude) pairs in radians."""

    name = "haversine"
    formula, batch_formula = staticmethod(_great_circle), staticmethod(_great_circles)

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

    def row_statistics(self, rows: np.ndarray) -> np.ndarray:
        return np.cos(rows[:, :1].astype(np.float64))

    def cost(self, width: int) -> float:
        return 35

    def space(self, rows: np.ndarray) -> Space:
        return Space(_EUCLIDEAN, _on_the_globe, rounding_error=1e-11)  # a chord is no longer than its arc
