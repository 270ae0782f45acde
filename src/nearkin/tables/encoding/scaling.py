"""Min-max and standard scaling of columns, learned from training rows."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearkin.search.index import TIE_BAND
from nearkin.search.values import EXACT_INTEGERS

SCALES = ("none", "minmax", "standard")


class Scaling(NamedTuple):
    """Maps a row to (row - offset) / spread."""

    offset: np.ndarray
    spread: np.ndarray

    def apply(self, rows: Any) -> Any:
        if issparse(rows) and not self.offset.any():
            scaled = rows.tocsr().astype(np.float64)
            scaled.data /= self.spread[scaled.indices]
            return scaled
        scaled = np.subtract(rows.toarray() if issparse(rows) else rows, self.offset, dtype=np.float64)
        scaled /= self.spread
        return scaled


def learn_scaling(rows: Any, scale: str, sample_weights: np.ndarray | None = None) -> Scaling:
    """Learn "minmax" or "standard" scaling, weighted by `sample_weights`.

    A constant column keeps its unit. Sparse rows are not shifted, so that they stay sparse.
    """
    if sample_weights is not None:
        rows, sample_weights = rows[sample_weights > 0], sample_weights[sample_weights > 0]
    if issparse(rows):
        from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

        rows = rows.astype(np.float64)
        low, high = min_max_axis(rows, axis=0, ignore_nan=True)
        offset = np.zeros(rows.shape[1])
        spread = high - low if scale == "minmax" else np.sqrt(mean_variance_axis(rows, 0, sample_weights)[1])
    else:
        if rows.dtype.kind in "iu" and rows.itemsize == 8:
            for column, ends in enumerate(zip(rows.min(0).tolist(), rows.max(0).tolist(), strict=True)):
                refuse_inexact_integers(column, *ends)
        rows = rows.astype(np.float64)
        # NaN and infinity are skipped here. The index refuses them later, and names their row and column.
        known = np.isfinite(rows)
        low, high = rows.min(0, where=known, initial=np.inf), rows.max(0, where=known, initial=-np.inf)
        offset, spread = np.where(low <= high, low, 0), np.where(low < high, high - low, 1)
        if scale == "standard":
            rows -= offset
            rows /= spread  # squares of values in [0, 1] cannot overflow
            mean = _column_means(rows, known, sample_weights)
            rows -= mean
            variance = _column_means(np.square(rows, out=rows), known, sample_weights)
            offset, spread = offset + mean * spread, spread * np.sqrt(variance)
    return Scaling(offset, np.where((low < high) & np.isfinite(spread), spread, 1.0))


def refuse_inexact_integers(column: int | str, low: int, high: int) -> None:
    """Raise a ValueError if rounding to floats would matter for integers from `low` to `high`.

    Integers beyond 2**53 are rounded, which is harmless only if their range is much wider than the rounding.
    """
    largest = max(high, -low)
    if largest > EXACT_INTEGERS and 0 < (high - low) * TIE_BAND < math.ulp(largest):
        raise ValueError(
            f"Column {column!r} has close integers outside the range -2**53 to 2**53, in which distances "
            "are exact. Subtract an offset from it, or leave it out."
        )


def _column_means(rows: np.ndarray, known: np.ndarray, sample_weights: np.ndarray | None) -> np.ndarray:
    weights = np.broadcast_to(1.0 if sample_weights is None else sample_weights[:, None], rows.shape)
    counts = weights.sum(axis=0, where=known)
    weighted = rows if sample_weights is None else rows * weights
    return weighted.sum(axis=0, where=known) / np.where(counts > 0, counts, 1)
