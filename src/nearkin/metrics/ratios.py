"""Metrics that divide one sum by another, or sum ratios. No filter bounds them."""

from typing import Any

import numpy as np

from nearkin.metrics.base import CompiledMetric, refuse_tiny
from nearkin.metrics.pair import Axes, Pair
from nearkin.simd.emit import F32, F64, Value


def _canberra(pair: Pair) -> Value:
    def term(axes: Axes) -> Value:
        size = abs(axes.row) + abs(axes.query)
        return (size > 0).select(abs(axes.row - axes.query) / size, 0.0)

    return pair.fold(term)


class Canberra(CompiledMetric):
    name = "canberra"
    formula = staticmethod(_canberra)

    def cost(self, width: int) -> float:
        return 2.5 * super().cost(width)


def _bray_curtis(pair: Pair) -> Value:
    gaps = pair.fold(lambda axes: abs(axes.row - axes.query))
    return abs(gaps / pair.fold(lambda axes: abs(axes.row + axes.query)))  # 0 / 0 comes with a sign


class BrayCurtis(CompiledMetric):
    name = "braycurtis"
    formula = staticmethod(_bray_curtis)
    is_regular = False

    def cost(self, width: int) -> float:
        return 2 * super().cost(width)


def _over_shared_columns(pair: Pair) -> Value:
    missing = pair.code.load(pair.constants, F64)

    def if_known(axes: Axes, value: Value) -> Value:
        """NaN equals nothing, so it is unknown whatever `missing` is."""
        row, query = (
            side.equals(side) ^ side.equals(missing.to(F32).to(F64) if dtype == np.float32 else missing)
            for side, dtype in ((axes.row, pair.dtype), (axes.query, pair.query_dtype))
        )
        return (row & query).select(value, 0.0)

    squares = pair.fold(lambda axes: if_known(axes, (axes.row - axes.query) * (axes.row - axes.query)))
    shared = pair.fold(lambda axes: if_known(axes, axes.row.like(1.0)))
    return abs((squares * pair.width.to(F64) / shared).apply("sqrt"))


class NanEuclidean(CompiledMetric):
    """scikit-learn's definition, from direct differences. Rows that share no column are at NaN."""

    name = "nan_euclidean"
    formula = staticmethod(_over_shared_columns)
    largest, allows_nan, is_regular = 1e149, True, False

    def __init__(self, missing_values: float = np.nan) -> None:
        self.params = {"missing_values": missing_values}
        self.constants = np.array([missing_values], np.float64)

    def check(self, rows: Any) -> None:
        refuse_tiny(self, rows)

    def cost(self, width: int) -> float:
        return 3 * super().cost(width)
