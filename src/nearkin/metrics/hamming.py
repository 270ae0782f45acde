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


def _are_flags(rows: np.ndarray) -> bool:
    return bool(rows.max(initial=0) <= 1 if rows.dtype.kind == "u" else ((rows == 0) | (rows == 1)).all())


def _packed(flags: np.ndarray) -> np.ndarray:
    """NumPy packs one long line of bytes many times as fast as short rows."""
    flags = flags if flags.itemsize == 1 else flags != 0
    if flags.shape[1] % 8:
        return np.packbits(flags, axis=1)
    return np.packbits(flags).reshape(len(flags), flags.shape[1] // 8)


def _bits(rows: np.ndarray, facts: np.ndarray) -> Points:
    if _are_flags(rows):
        return Points(_packed(rows))
    ones = rows == 1
    return Points(_packed(ones), loose=(ones != rows).any(axis=1))


class Hamming(CompiledMetric):
    name = "hamming"
    formula = staticmethod(_share_unequal)

    def space(self, rows: np.ndarray) -> Space | None:
        """One-hot points, by the levels in a sample. A row with any other value is loose."""
        sample, width = rows[:: max(1, len(rows) // 512)], rows.shape[1]
        if _are_flags(sample):
            return Space(Norm(1.0), _bits, reach=width, packed=True)
        sample = np.sort(sample, axis=0)
        is_new = np.vstack([np.ones((1, width), bool), sample[1:] != sample[:-1]])
        columns, places = np.nonzero(is_new.T)
        levels = sample[places, columns]
        if len(levels) > _MOST_LEVELS * width:
            return None

        def one_hot(rows: np.ndarray, facts: np.ndarray) -> Points:
            ones = rows.take(columns, axis=1) == levels
            return Points(_packed(ones), loose=np.count_nonzero(ones, axis=1) < width)

        return Space(Norm(1.0), one_hot, reach=2 * width, packed=True)
