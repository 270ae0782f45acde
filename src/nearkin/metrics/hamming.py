"""The Hamming distance: the share of columns in which two rows differ.

For filters, rows are one-hot encoded and packed into bits, so that a population count compares many columns.
"""

from typing import Any

import numpy as np

from nearkin.metrics.base import CompiledMetric, Points, Space
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import Pair
from nearkin.simd.emit import F64, I64, Value

_MOST_LEVELS = 64  # with more distinct values in a column, its bits are longer than its float64


def _share_unequal(pair: Pair) -> Value:
    unequal = pair.fold(lambda columns: columns.row.differs(columns.query).to(I64, signed=False), element=I64)
    return unequal.to(F64) / pair.width.to(F64)


def _is_binary(rows: np.ndarray) -> bool:
    return bool(rows.max(initial=0) <= 1 if rows.dtype.kind == "u" else ((rows == 0) | (rows == 1)).all())


def _packed(flags: np.ndarray) -> np.ndarray:
    """Pack eight columns into a byte. NumPy packs one flat array many times as fast as short rows."""
    flags = flags if flags.itemsize == 1 else flags != 0
    if flags.shape[1] % 8:
        return np.packbits(flags, axis=1)
    return np.packbits(flags).reshape(len(flags), flags.shape[1] // 8)


def _bits(rows: np.ndarray, statistics: np.ndarray) -> Points:
    """One bit for a column of zeros and ones. A row with any other value is marked as clipped."""
    if _is_binary(rows):
        return Points(_packed(rows))
    ones = rows == 1
    return Points(_packed(ones), clipped=(ones != rows).any(axis=1))


class Hamming(CompiledMetric):
    name = "hamming"
    formula = staticmethod(_share_unequal)

    def column_terms(self, queries: np.ndarray, rows: np.ndarray, unit: Any) -> np.ndarray:
        return (rows != queries).astype(np.float64)

    def space(self, rows: np.ndarray) -> Space | None:
        """Encode the values that a sample shows. A row with any other value is marked as clipped."""
        sample, width = rows[:: max(1, len(rows) // 512)], rows.shape[1]
        if _is_binary(sample):
            return Space(Norm(1.0), _bits, expansion=width, packed=True)
        sample = np.sort(sample, axis=0)
        is_new = np.vstack([np.ones((1, width), bool), sample[1:] != sample[:-1]])
        columns, positions = np.nonzero(is_new.T)
        levels = sample[positions, columns]
        if len(levels) > _MOST_LEVELS * width:
            return None

        def one_hot(rows: np.ndarray, statistics: np.ndarray) -> Points:
            ones = rows.take(columns, axis=1) == levels
            return Points(_packed(ones), clipped=np.count_nonzero(ones, axis=1) < width)

        return Space(Norm(1.0), one_hot, expansion=2 * width, packed=True)
