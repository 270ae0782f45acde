"""Finds which new rows are also training rows, by numbering both so that equal rows share a number."""

from itertools import pairwise
from typing import Any

import numpy as np

from nearkin.search import find_duplicates, is_sparse, stacked
from nearkin.tables.columns import Table
from nearkin.tables.duplicates import number_values


def number_table_rows(old: Table, new: Table, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Give the numbers of the old rows and of the new ones, comparing only these columns."""
    codes = np.empty((old.shape[0] + new.shape[0], len(columns)), np.uint32)
    for position, column in enumerate(columns):
        codes[:, position] = number_values(np.concatenate([old.columns[column], new.columns[column]]))
    return number_rows(codes[: old.shape[0]], codes[old.shape[0] :])


def number_rows(old: Any, new: Any) -> tuple[np.ndarray, np.ndarray]:
    """Give the numbers of the old rows and of the new ones, for two dense or sparse matrices."""
    rows = stacked([old, new])
    numbers = _number_sparse_rows(rows) if is_sparse(rows) else find_duplicates(rows)[1]
    return numbers[: old.shape[0]], numbers[old.shape[0] :]


def _number_sparse_rows(rows: Any) -> np.ndarray:
    rows = rows.sorted_indices()
    rows.eliminate_zeros()
    keys = [rows.indices[a:b].tobytes() + rows.data[a:b].tobytes() for a, b in pairwise(rows.indptr.tolist())]
    return number_values(np.array(keys, object))
