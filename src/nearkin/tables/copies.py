"""Finds the rows that are copies of one another, as opposed to rows that are alike by chance."""

import numpy as np

from nearkin.tables.columns import TEXT, kind_of

_LIKELY = 0.1  # twins expected by chance, from which on a row's twins count as separate cases
_FEW_COLUMNS, _MANY_TWINS = 2, 5


def group_copies(columns: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """Number the rows from 0 up, giving copies one number.

    Equal rows are separate cases where their targets differ, where their values are so common that chance
    explains them, or where the table has little else.
    """
    rows = len(targets)
    groups, varying = np.zeros(rows, np.int64), []
    for column in columns:
        codes = number_values(column)
        if codes.any():
            varying.append(codes)
            groups = number_values(groups * rows + codes)
        if groups.max() == rows - 1:
            return np.arange(rows)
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
    numbers: dict[str | None, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in column.tolist()])
