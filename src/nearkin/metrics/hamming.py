"""The share of columns in which two rows differ."""

import numpy as np

from nearkin.metrics.base import CompiledMetric, Points, Space
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import Pair
from nearkin.simd.emit import F64, I64, Value

_MOST_LEVELS = 64  # a bit for each level of a column still beats comparing the values in float64


def _share_unequal(pair: Pair) -> Value:
    unequal = pair.fold(lambda axes: axes.row.differs(axes.query).to(I64, signed=False), element=I64)
    return unequal.to(F64) / pair.width.to(F64)


def _bits(rows: np.ndarray, facts: np.ndarray) -> Points:
    ones = rows == 1
    others = ones != rows
    return Points(np.packbits(ones, axis=1), loose=others.any(axis=1) if others.any() else None)


class Hamming(CompiledMetric):
    name = "hamming"
    formula = staticmethod(_share_unequal)

    def space(self, rows: np.ndarray) -> Space | None:
        """One-hot points, by the levels in a sample. A row with any other value is loose."""
        sample, width = rows[:: max(1, len(rows) // 512)], rows.shape[1]
        if ((sample == 0) | (sample == 1)).all():
            return Space(Norm(1.0), _bits, reach=width, packed=True)
        sample = np.sort(sample, axis=0)
        is_new = np.vstack([np.ones((1, width), bool), sample[1:] != sample[:-1]])
        columns, places = np.nonzero(is_new.T)
        levels = sample[places, columns]
        if len(levels) > _MOST_LEVELS * width:
            return None

        def one_hot(rows: np.ndarray, facts: np.ndarray) -> Points:
            ones = rows.take(columns, axis=1) == levels
            return Points(np.packbits(ones, axis=1), loose=np.count_nonzero(ones, axis=1) < width)

        return Space(Norm(1.0), one_hot, reach=2 * width, packed=True)
