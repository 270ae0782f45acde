"""Jaccard, Dice and the other metrics on boolean rows, in which any value but 0 counts as true.

Each is a function of the 2 x 2 contingency table of two rows, which is counted on packed bits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.metrics.base import CompiledMetric
from nearkin.metrics.pair import Pair, PairColumns
from nearkin.simd.emit import F64, I64, Value

# The arguments count the columns that are true in both, in the row alone, in the query alone, and in neither.
SET_FORMULAS: dict[str, Callable[[Value, Value, Value, Value], Value]] = {
    "jaccard": lambda both, row, query, neither: (row + query) / (both + row + query).maximum(1.0),
    "dice": lambda both, row, query, neither: (row + query) / (2 * both + row + query),
    "sokalsneath": lambda both, row, query, neither: 2 * (row + query) / (both + 2 * (row + query)),
    "russellrao": lambda both, row, query, neither: (row + query + neither) / (both + row + query + neither),
    "rogerstanimoto": lambda both, row, query, neither: (
        2 * (row + query) / (both + neither + 2 * (row + query))
    ),
    "yule": lambda both, row, query, neither: 2 * row * query / (both * neither + row * query).maximum(1.0),
}


@dataclass(frozen=True)
class _OfCounts:
    """The formula. Statistic 0 counts a row's true values, and the other statistics hold its packed bits."""

    name: str

    def __call__(self, pair: Pair) -> Value:
        def shared(columns: PairColumns) -> Value:
            return (
                columns.load(pair.row_statistics + 8, I64) & columns.load(pair.query_statistics + 8, I64)
            ).apply("ctpop")

        both = pair.fold(shared, count=pair.statistic_count - 1, element=I64).to(F64)
        row, query = (size - both for size in pair.statistic(0))
        neither = pair.width.to(F64) - both - row - query
        return abs(SET_FORMULAS[self.name](both, row, query, neither))  # abs clears the sign of 0 / 0


class SetMetric(CompiledMetric):
    """One of SET_FORMULAS."""

    def __init__(self, name: str) -> None:
        self.name, self.formula = name, _OfCounts(name)
        self.is_regular = name not in ("dice", "sokalsneath", "russellrao")

    def row_statistics(self, rows: np.ndarray) -> np.ndarray:
        packed = np.packbits(rows != 0, axis=1)
        statistics = np.zeros((len(rows), 1 + -(-packed.shape[1] // 8)))
        statistics.view(np.uint8)[:, 8 : 8 + packed.shape[1]] = packed
        statistics[:, 0] = np.bitwise_count(statistics.view(np.uint64)).sum(axis=1)
        return statistics

    def cost(self, width: int) -> float:
        return 2.5 + 0.002 * width

    def column_terms(self, queries: np.ndarray, rows: np.ndarray, unit: Any) -> np.ndarray:
        return ((rows != 0) != (queries != 0)).astype(np.float64)
