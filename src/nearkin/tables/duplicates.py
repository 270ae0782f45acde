"""Finds duplicate records, as opposed to separate records that are equal by chance."""

from collections import defaultdict
from itertools import count

import numpy as np

from nearkin.tables.columns import TEXT, VECTOR, kind_of
from nearkin.tables.vectors import vector_keys

_EXPECTED_BY_CHANCE = 0.1  # if a row has this many equal rows by chance, its equals are separate records
_FEW_COLUMNS, _MANY_EQUAL = 2, 5  # in a table of so few columns, this many equal rows are separate records


def group_duplicates(columns: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """Number the rows from 0 up, giving the duplicates of a record one number.

    Equal rows count as separate records if their targets differ, if their values are so common that chance
    explains them, or if there are very many of them.
    """
    rows = len(targets)
    groups, combinations, varying = np.zeros(rows, np.int64), 1, []
    for column in columns:
        codes = number_values(column)
        if (size := int(codes.max()) + 1) > 1:
            varying.append(codes)
            groups, combinations = groups * size + codes, combinations * size
        # The rows may all differ by now, or the next product may overflow.
        if combinations >= rows**2 or combinations >= 2**31:
            groups = number_values(groups)
            if (combinations := int(groups.max()) + 1) == rows:
                return np.arange(rows)
    groups = number_values(groups)
    equal = np.bincount(groups)[groups]  # the size of each row's group of equal rows
    # How many of the other rows would equal a row by chance, if the columns were independent.
    others = np.maximum(rows - equal, 1)
    expected = others.astype(float)
    for codes in varying:
        expected *= (np.bincount(codes)[codes] - equal) / others
    with_target = number_values(groups * rows + number_values(targets))
    separate = (np.bincount(with_target)[with_target] < equal) | (expected >= _EXPECTED_BY_CHANCE)
    separate |= equal >= (_MANY_EQUAL if len(varying) <= _FEW_COLUMNS else max(_MANY_EQUAL, rows**0.5))
    first = np.unique(groups, return_index=True)[1][groups]
    return number_values(np.where(separate, np.arange(rows), first))


def number_values(column: np.ndarray) -> np.ndarray:
    """Factorize a column: number its distinct values from 0 up, and give each cell's number."""
    if kind_of(column) == VECTOR:
        column = np.fromiter(vector_keys(column), object, len(column))
    if kind_of(column) != TEXT:
        return np.unique(column, return_inverse=True)[1]
    numbers: dict[str | None, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, column.tolist()), np.intp, len(column))
