"""Scalar quantization: rounds points to 8-bit, 16-bit or float *codes*, and bounds the resulting error.

A code is (point - origin) / step, clipped to the range of its type and rounded. By the triangle inequality,
the distance of two points is within the sum of their quantization errors of the distance of their codes.
Clipping moves no two points apart, so a lower bound survives it. An upper bound does not, so clipped points
are marked. Every bound here is rounded outward.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.metrics import Points, Space
from nearkin.metrics.approximations import ROUGH_POWER_ERROR
from nearkin.metrics.norms import Norm
from nearkin.search.engine.collector import ErrorBounds
from nearkin.search.engine.rows import BLOCK_VALUES, TrainingRows
from nearkin.simd.quantize import SHORT_RADIUS, Quantize
from nearkin.simd.routine import compiled

BYTES, SHORTS, SINGLE, DOUBLE = map(np.dtype, (np.uint8, np.int16, np.float32, np.float64))
FITTING_COST = 80  # nanoseconds for each column
_MEDIAN_VALUES = 1 << 15
_STEP_RANGE = 1e-100, 1e100  # beyond these scales codes tell no rows apart, and the direct search takes over
_LEAST_STRETCH = 1e-6  # covers the rounding of the exact float64 distance, and that of a float32 score
_UNCLIPPED_SHARE = 0.99  # of the rows, on each side: a finer step for all is worth a few clipped rows


class Quantized(NamedTuple):
    """The codes of some points, with each point's errors in steps."""

    codes: np.ndarray
    quantization_error: np.ndarray  # for float codes, the point's length, to which the error is proportional
    clipping_error: np.ndarray  # how far clipping moved the point
    row_indices: np.ndarray | None = None  # int32. If given, the codes are codes[row_indices].

    def note_errors(self, states: np.ndarray) -> None:
        """Hand the errors of queries to the collector."""
        states["quantization_error"], states["clipping_error"] = self.quantization_error, self.clipping_error


class Quantizer:
    """One step for all axes, so that codes keep the shape of the points, and an origin for each axis."""

    def __init__(self, space: Space, dtype: np.dtype, origin: np.ndarray, step: float) -> None:
        self.space, self.dtype, self.width = space, dtype, len(origin)
        self.inverse_step = 1 / min(max(step, _STEP_RANGE[0]), _STEP_RANGE[1])
        self._parameters = np.concatenate(([self.inverse_step], origin))
        self._origin_length = min(float(np.abs(origin).sum()) * self.inverse_step, 1e300)
        # Errors are measured in a norm that is quick, and never less than the space's.
        p = space.norm.p
        self._error_norm = space.norm if p == math.inf else Norm(1.0 if p < 2 else 2.0)

    @classmethod
    def fit(cls, space: Space, dtype: np.dtype, sample: np.ndarray) -> "Quantizer":
        """Choose the origin and the step from a sample of points."""
        choose = {BYTES: _fit_bytes, SHORTS: _fit_shorts}.get(dtype, _fit_floats)
        return cls(space, dtype, *choose(sample.astype(np.float64)))

    @classmethod
    def for_rows(cls, training: TrainingRows, dtype: np.dtype) -> "Quantizer":
        """Fit on a sample that is small beside the rows. Packed bits are their own codes."""
        assert training.space
        if training.space.packed:
            return cls(training.space, dtype, np.zeros(training.width), 1.0)
        most, values = {BYTES: (1024, BLOCK_VALUES), SHORTS: (1024, 1 << 14)}.get(dtype, (17, 1 << 14))
        values = min(values, max(1 << 14, training.count * training.width // 16))
        count = min(most, max(9, values // training.width, min(256, training.count // 64)))
        return cls.fit(training.space, dtype, training.points(training.scattered(count)).values)

    def quantize(self, points: Points, out: np.ndarray | None = None) -> Quantized:
        """Write the codes into the first rows and columns of `out`, or into a new array."""
        values, clipped, row_indices, factors = points
        count = len(values if row_indices is None else row_indices)
        out = np.empty((count, self.width), self.dtype) if out is None else out
        errors = np.empty((2, count))
        routine = compiled(Quantize(values.dtype, self.dtype, self._error_norm))
        routine(values, row_indices, factors, count, self.width, self._parameters, out, out.shape[1], errors)
        if clipped is not None:
            errors[1, clipped] = np.inf
        return Quantized(out, errors[0], errors[1])

    def bounds(self, row_error: float = 0.0) -> ErrorBounds:
        """`row_error` is the largest quantization error of a training row. Float codes do not need it."""
        space = self.space
        rounding = 3 * space.rounding_error  # of a row's point, of a query's point, and of their distance
        stretch = 1 + _LEAST_STRETCH + rounding
        slack = 1e-30 + rounding * self._origin_length
        if self.dtype.kind != "f":
            score_error = 1.0 if space.norm.p == 2 else 0.0  # a tile halves a squared norm, and drops a bit
            # No code is longer than the first factor, which bounds the float64 rounding in computing it.
            slack += row_error + (256 * self.width + SHORT_RADIUS) * (rounding + (self.width + 8) * 1e-15)
            weight = 1.0
        else:
            score_error = self.width * 2.0**-124  # terms that underflow
            roundoff = float(np.finfo(self.dtype).eps) / 2
            stretch *= (1 + 1.01 * roundoff) ** (self.width / space.norm.degree + 8)
            stretch += 0 if space.norm.multiplies else ROUGH_POWER_ERROR
            # A row is no longer than the query plus their distance, so its error follows from those two.
            weight = 2.02 * roundoff + 1e-15 + rounding
        scale = space.expansion * self.inverse_step
        return ErrorBounds(
            float(space.norm.degree), score_error, stretch, scale, space.squared, slack, weight, rounding
        )


def _column_medians(sample: np.ndarray) -> np.ndarray:
    some = sample[: max(9, min(65, _MEDIAN_VALUES // sample.shape[1]))]
    return np.sort(some, axis=0)[len(some) // 2]


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.sort(values)[int(share * (len(values) - 1))])


def _fit_floats(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """Centre the points, and scale a typical one to about 1, far from overflow and underflow."""
    centre = _column_medians(sample)
    spreads = sorted(np.maximum.reduce(np.abs(sample - centre), axis=1).tolist())
    return centre, spreads[(len(spreads) - 1) // 2] or spreads[-1] or 1.0


def _fit_shorts(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit the points into the ball in which squared distances fit int32."""
    centre = _column_medians(sample)
    offsets = np.clip(sample - centre, -1e140, 1e140)
    lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    # Leave room for rows well beyond the sample's, unless that would cost ordinary rows their precision.
    radius = min(1.5 * _quantile(lengths, _UNCLIPPED_SHARE), 30 * _quantile(lengths, 0.5) or math.inf)
    return centre, (radius or float(lengths.max()) or 1.0) / SHORT_RADIUS


def _fit_bytes(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit the points into the box from 0 to 255."""
    lows, highs = sample.min(axis=0), sample.max(axis=0)
    span, whole_span = float((highs - lows).max()), float(highs.max() - lows.min())
    if span < _STEP_RANGE[0]:
        return lows - 128, 1.0

    # Whole numbers, and pixels divided by 255, can be quantized with no error at all.
    lowest = np.full_like(lows, lows.min())
    lattices = [(lowest, 1 / (255 // whole_span))] if 1 <= whole_span <= 255 else []
    if whole_span <= 2 * span:
        lattices.append((lowest, whole_span / 255))
    if 1 <= span <= 255:
        lattices.append((lows - (span - (highs - lows)) // 2, 1 / (255 // span)))
    for origin, step in lattices:
        codes = (sample[:32] - origin) / step
        if np.abs(codes - np.rint(codes)).max() < 1e-3:
            return origin, step

    centre = _column_medians(sample)
    offsets = sample - centre
    above, below = (_quantile(ends, _UNCLIPPED_SHARE) for ends in (offsets.max(axis=1), -offsets.min(axis=1)))
    if 0 < above + below < span:  # clipping the outliers gives a finer step
        return centre - below, (above + below) / 255
    step = span / 249  # the table's extremes lie beyond the sample's
    return (lows + highs) / 2 - 127.5 * step, step
