"""Finds the rows that are copies of one another, as opposed to rows that are alike by chance."""

from collections import defaultdict
from itertools import count

import numpy as np

from nearkin.tables.columns import TEXT, kind_of

_LIKELY = 0.1  # twins expected by chance, from which on a row's twins count as separate cases
_FEW_COLUMNS, _MANY_TWINS = 2, 5  # in so narrow a table, this many equal rows are no accident of copying


def group_duplicates(columns: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """Number the rows from 0 up, giving copies one number.

    Equal rows are separate cases where their targets differ, where their values are so common that chance
    explains them, or where the table has little else.
    """
    rows = len(targets)
    groups, most, varying = np.zeros(rows, np.int64), 1, []
    for column in columns:
        codes = number_values(column)
        if (size := int(codes.max()) + 1) > 1:
            varying.append(codes)
            groups, most = groups * size + codes, most * size
        if most >= rows**2 or most >= 2**31:  # the rows may all differ by now, or the next product overflow
            groups = number_values(groups)
            if (most := int(groups.max()) + 1) == rows:
                return np.arange(rows)
    groups = number_values(groups)
    twins = np.bincount(groups)[groups]
    others = np.maximum(rows - twins, 1)
    expected = others.astype(float)
    for codes in varying:
        expected *= (np.bincount(codes)[codes] - twins) / others
    cases = number_values(groups * rows + number_values(targets))
    separate = (np.bincount(cases)[cases] < twins) | (expected >= _LIKELY)
    separate |= twins >= (_MANY_TWINS if len(varying) <= _FEW_COLUMNS else max(_MANY_TWINS, rows**0.5))
    first = np.unique(groups, return_index=True)[1][groups]
    return number_values(np.where(separate, np.arange(rows), first))


def number_values(column: np.ndarray) -> np.ndarray:
    if kind_of(column) != TEXT:
        return np.unique(column, return_inverse=True)[1]
    numbers: dict[str | None, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, column.tolist()), np.intp, len(column))
