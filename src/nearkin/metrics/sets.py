"""Metrics on sets, in which any value but 0 is a member. Each is a function of four counts of columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.metrics.base import CompiledMetric
from nearkin.metrics.pair import Axes, Pair
from nearkin.simd.emit import F64, I64, Value

# Of the columns that are in both sets, in the row's alone, in the query's alone, and in neither.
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
    """Fact 0 is the size of a set, and the others are its bits."""

    name: str

    def __call__(self, pair: Pair) -> Value:
        def shared(axes: Axes) -> Value:
            return (axes.load(pair.row_facts + 8, I64) & axes.load(pair.query_facts + 8, I64)).apply("ctpop")

        both = pair.fold(shared, count=pair.fact_count - 1, element=I64).to(F64)
        row, query = (size - both for size in pair.facts(0))
        neither = pair.width.to(F64) - both - row - query
        return abs(SET_FORMULAS[self.name](both, row, query, neither))  # 0 / 0 comes with a sign


class SetMetric(CompiledMetric):
    def __init__(self, name: str) -> None:
        self.name, self.formula = name, _OfCounts(name)
        self.is_regular = name not in ("dice", "sokalsneath", "russellrao")

    def facts(self, rows: np.ndarray) -> np.ndarray:
        packed = np.packbits(rows != 0, axis=1)
        facts = np.zeros((len(rows), 1 + -(-packed.shape[1] // 8)))
        facts.view(np.uint8)[:, 8 : 8 + packed.shape[1]] = packed
        facts[:, 0] = np.bitwise_count(facts.view(np.uint64)).sum(axis=1)
        return facts

    def cost(self, width: int) -> float:
        return 2.5 + 0.002 * width
