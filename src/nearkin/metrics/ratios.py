"""Canberra, Bray-Curtis and nan_euclidean. No norm bounds their ratios, so they have no `Space`."""

from typing import Any

import numpy as np

from nearkin.metrics.base import CompiledMetric, refuse_tiny
from nearkin.metrics.pair import Pair, PairColumns
from nearkin.simd.emit import F32, F64, Value


def _canberra(pair: Pair) -> Value:
    def term(columns: PairColumns) -> Value:
        size = abs(columns.row) + abs(columns.query)
        return (size > 0).select(abs(columns.row - columns.query) / size, 0.0)

    return pair.fold(term)


class Canberra(CompiledMetric):
    """The sum of |x - y| / (|x| + |y|), where 0 / 0 counts as 0."""

    name = "canberra"
    formula = staticmethod(_canberra)

    def cost(self, width: int) -> float:
        return 2.5 * super().cost(width)


def _bray_curtis(pair: Pair) -> Value:
    total = pair.fold(lambda columns: abs(columns.row - columns.query))
    # abs clears the sign of 0 / 0.
    return abs(total / pair.fold(lambda columns: abs(columns.row + columns.query)))


class BrayCurtis(CompiledMetric):
    """The sum of |x - y| over the sum of |x + y|. Two zero rows are at NaN."""

    name = "braycurtis"
    formula = staticmethod(_bray_curtis)
    is_regular = False

    def cost(self, width: int) -> float:
        return 2 * super().cost(width)


def _over_shared_columns(pair: Pair) -> Value:
    missing = pair.code.load(pair.constants, F64)

    def if_known(columns: PairColumns, value: Value) -> Value:
        """`value` where both sides are known, else 0. NaN is unknown whatever the `missing` marker is."""
        row, query = (
            side.equals(side) ^ side.equals(missing.to(F32).to(F64) if dtype == np.float32 else missing)
            for side, dtype in ((columns.row, pair.dtype), (columns.query, pair.query_dtype))
        )
        return (row & query).select(value, 0.0)

    squares = pair.fold(
        lambda columns: if_known(columns, (columns.row - columns.query) * (columns.row - columns.query))
    )
    shared = pair.fold(lambda columns: if_known(columns, columns.row.like(1.0)))
    return abs((squares * pair.width.to(F64) / shared).apply("sqrt"))


class NanEuclidean(CompiledMetric):
    """The Euclidean distance over the columns that both rows have, scaled up to all columns (Dixon, 1979).

    Rows that share no column are at NaN.
    """

    name = "nan_euclidean"
    formula = staticmethod(_over_shared_columns)
    largest, term_degree = 1e149, 2.0
    allows_nan, is_regular = True, False

    def __init__(self, missing_values: float = np.nan) -> None:
        self.constants = np.array([missing_values], np.float64)

    def check(self, rows: Any) -> None:
        refuse_tiny(self, rows)

    def cost(self, width: int) -> float:
        return 3 * super().cost(width)

    def is_known(self, values: np.ndarray) -> np.ndarray:
        return (values == values) & (values != float(self.constants[0]))

    def column_terms(self, queries: np.ndarray, rows: np.ndarray, unit: Any) -> np.ndarray:
        known = self.is_known(rows) & self.is_known(queries)
        return np.where(known, super().column_terms(queries, rows, unit), 0.0)
