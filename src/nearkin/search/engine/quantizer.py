"""The grids that filters round points to, and the proven slack that the rounding leaves.

Clamping to a grid's range moves no two points apart, so it never spoils a lower bound. A clamped row
is marked loose, and gives no upper bound.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.metrics import Points, Space
from nearkin.metrics.approximations import ROUGH_POWER_ERROR
from nearkin.metrics.norms import Norm
from nearkin.search.engine.collector import Bounds
from nearkin.simd.quantize import SHORT_RADIUS, Quantize
from nearkin.simd.routine import compiled

BYTES, SHORTS, SINGLE, DOUBLE = map(np.dtype, (np.uint8, np.int16, np.float32, np.float64))
_MEDIAN_VALUES = 1 << 15
_STEPS = 1e-100, 1e100  # data beyond these scales is left to direct distances
_LEAST_STRETCH = 1e-6  # covers the float64 distance's own rounding, and that of a float32 score
_UNCLAMPED_SHARE = 0.99  # of the rows, on each side: a finer step for all is worth a few loose rows


class Coded(NamedTuple):
    codes: np.ndarray
    blur: np.ndarray  # each point's rounding error (integers) or length (floats)
    excess: np.ndarray  # how much farther from others it may be than its code says
    picks: np.ndarray | None = None  # int32. If given, the codes are codes[picks], left ungathered.


class Grid:
    def __init__(self, space: Space, dtype: np.dtype, origin: np.ndarray, step: float) -> None:
        self.space, self.dtype, self.width = space, dtype, len(origin)
        self.inverse_step = 1 / min(max(step, _STEPS[0]), _STEPS[1])
        self._constants = np.concatenate(([self.inverse_step], origin))
        self._origin_length = min(float(np.abs(origin).sum()) * self.inverse_step, 1e300)
        p = space.norm.p
        self._error_norm = space.norm if p == math.inf else Norm(1.0 if p < 2 else 2.0)  # no less than norm p

    @classmethod
    def fit(cls, space: Space, dtype: np.dtype, sample: np.ndarray) -> "Grid":
        sample = sample.astype(np.float64)
        return cls(
            space, dtype, *{BYTES: _byte_layout, SHORTS: _short_layout}.get(dtype, _float_layout)(sample)
        )

    def encode(self, points: Points, out: np.ndarray | None = None) -> Coded:
        """Write the codes into the first rows and columns of `out`, or into a new array."""
        values, count = (
            points.values,
            len(points.values if points.row_indices is None else points.row_indices),
        )
        out = np.empty((count, self.width), self.dtype) if out is None else out
        errors = np.empty((2, count))
        quantize = compiled(Quantize(values.dtype, self.dtype, self._error_norm))
        quantize(
            values,
            points.row_indices,
            points.factors,
            count,
            self.width,
            self._constants,
            out,
            out.shape[1],
            errors,
        )
        if points.clipped is not None:
            errors[1, points.clipped] = np.inf
        return Coded(out, errors[0], errors[1])

    def bounds(self, row_blur: float) -> Bounds:
        """`row_blur` is the most that `encode` gave any row."""
        space = self.space
        drift = 3 * space.rounding_error  # a row's point, a query's point, and their distance
        stretch = 1 + _LEAST_STRETCH + drift
        slack = 1e-30 + drift * self._origin_length
        if self.dtype.kind != "f":
            floor = 1.0 if space.norm.p == 2 else 0.0
            slack += row_blur + (256 * self.width + SHORT_RADIUS) * (drift + (self.width + 8) * 1e-15)
            blur_weight = 1.0
        else:
            floor = self.width * 2.0**-124  # terms that underflow
            roundoff = float(np.finfo(self.dtype).eps) / 2
            stretch *= (1 + 1.01 * roundoff) ** (self.width / space.norm.degree + 8)
            stretch += 0 if space.norm.multiplies else ROUGH_POWER_ERROR
            # A row is no longer than the query plus their distance, so its rounding follows from those two.
            blur_weight = 2.02 * roundoff + 1e-15 + drift
        reach = space.expansion * self.inverse_step
        return Bounds(
            float(space.norm.degree), floor, stretch, reach, space.squared, slack, blur_weight, drift
        )


def _column_medians(sample: np.ndarray) -> np.ndarray:
    some = sample[: max(9, min(65, _MEDIAN_VALUES // sample.shape[1]))]
    return np.sort(some, axis=0)[len(some) // 2]


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.sort(values)[int(share * (len(values) - 1))])


def _float_layout(sample: np.ndarray) -> tuple[np.ndarray, float]:
    centre = _column_medians(sample)
    spreads = sorted(np.maximum.reduce(np.abs(sample - centre), axis=1).tolist())
    return centre, spreads[(len(spreads) - 1) // 2] or spreads[-1] or 1.0


def _short_layout(sample: np.ndarray) -> tuple[np.ndarray, float]:
    centre = _column_medians(sample)
    offsets = np.clip(sample - centre, -1e140, 1e140)
    lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    # Room for rows well past the sample's, unless that would cost the ordinary rows their precision.
    radius = min(1.5 * _quantile(lengths, _UNCLAMPED_SHARE), 30 * _quantile(lengths, 0.5) or math.inf)
    return centre, (radius or float(lengths.max()) or 1.0) / SHORT_RADIUS


def _byte_layout(sample: np.ndarray) -> tuple[np.ndarray, float]:
    lows, highs = sample.min(axis=0), sample.max(axis=0)
    span, whole_span = float((highs - lows).max()), float(highs.max() - lows.min())
    if span < _STEPS[0]:
        return lows - 128, 1.0

    # Whole numbers, and whole numbers over 255, can land on the grid with no rounding at all.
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
    above, below = (_quantile(ends, _UNCLAMPED_SHARE) for ends in (offsets.max(axis=1), -offsets.min(axis=1)))
    if 0 < above + below < span:
        return centre - below, (above + below) / 255
    step = span / 249  # the sample's ends are not the table's
    return (lows + highs) / 2 - 127.5 * step, step
