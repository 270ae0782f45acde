"""Metrics that count columns."""

import numpy as np

from nearkin.metrics.base import CompiledMetric, Points, Space
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import Axes, Pair
from nearkin.simd.emit import F64, I64, Value

_MOST_LEVELS = 16  # a byte for each level of a column still beats comparing the values in float64


def _share_unequal(pair: Pair) -> Value:
    unequal = pair.fold(lambda axes: axes.row.differs(axes.query).to(I64, signed=False), element=I64)
    return unequal.to(F64) / pair.width.to(F64)


class Hamming(CompiledMetric):
    name = "hamming"
    formula = staticmethod(_share_unequal)

    def space(self, rows: np.ndarray) -> Space | None:
        """One-hot points, by the levels in a sample. A row with any other value is loose."""
        sample = np.sort(rows[:: max(1, len(rows) // 512)], axis=0)
        is_new = np.vstack([np.ones((1, rows.shape[1]), bool), sample[1:] != sample[:-1]])
        columns, places = np.nonzero(is_new.T)
        levels = sample[places, columns].astype(np.float64)
        if len(levels) > _MOST_LEVELS * rows.shape[1]:
            return None
        width = rows.shape[1]

        def bits(rows: np.ndarray, facts: np.ndarray) -> Points:
            ones = rows == 1
            return Points(ones.view(np.uint8), loose=(ones != rows).any(axis=1))

        def one_hot(rows: np.ndarray, facts: np.ndarray) -> Points:
            ones = np.ascontiguousarray(rows[:, columns] == levels)
            return Points(ones.view(np.uint8), loose=np.count_nonzero(ones, axis=1) < width)

        if np.isin(levels, (0, 1)).all():
            return Space(Norm(1.0), bits, reach=width)
        return Space(Norm(1.0), one_hot, reach=2 * width)


def _share_of_union(pair: Pair) -> Value:
    def both_counts(axes: Axes) -> Value:
        row, query = axes.load(pair.row_facts, I64), axes.load(pair.query_facts, I64)
        return (row ^ query).apply("ctpop") + ((row | query).apply("ctpop") << 32)

    counts = pair.fold(both_counts, count=pair.fact_count, element=I64)
    return (counts & 0xFFFFFFFF).to(F64) / (counts >> 32).maximum(1).to(F64)


class Jaccard(CompiledMetric):
    """Any value but 0 is a member. Two empty sets are at distance 0."""

    name = "jaccard"
    formula = staticmethod(_share_of_union)

    def facts(self, rows: np.ndarray) -> np.ndarray:
        """The members, as bits."""
        packed = np.packbits(rows != 0, axis=1)
        words = np.zeros((len(rows), -(-packed.shape[1] // 8)))
        words.view(np.uint8)[:, : packed.shape[1]] = packed
        return words

    def space(self, rows: np.ndarray) -> None:
        return None
