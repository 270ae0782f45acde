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


class Hamming(CompiledMetric):
    name = "hamming"
    formula = staticmethod(_share_unequal)

    def space(self, rows: np.ndarray) -> Space | None:
        """One-hot points, by the levels in a sample. A row with any other value is loose."""
        sample = np.sort(rows[:: max(1, len(rows) // 512)], axis=0)
        is_new = np.vstack([np.ones((1, rows.shape[1]), bool), sample[1:] != sample[:-1]])
        columns, places = np.nonzero(is_new.T)
        levels = sample[places, columns]
        if len(levels) > _MOST_LEVELS * rows.shape[1]:
            return None
        width = rows.shape[1]

        def bits(rows: np.ndarray, facts: np.ndarray) -> Points:
            ones = rows == 1
            return Points(np.packbits(ones, axis=1), loose=(ones != rows).any(axis=1))

        def one_hot(rows: np.ndarray, facts: np.ndarray) -> Points:
            ones = rows.take(columns, axis=1) == levels
            return Points(np.packbits(ones, axis=1), loose=np.count_nonzero(ones, axis=1) < width)

        if np.isin(levels, (0, 1)).all():
            return Space(Norm(1.0), bits, reach=width, packed=True)
        return Space(Norm(1.0), one_hot, reach=2 * width, packed=True)
