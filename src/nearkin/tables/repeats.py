"""Finds the test rows that also stand among the training rows."""

from itertools import pairwise
from typing import Any

import numpy as np

from nearkin.search import find_duplicates
from nearkin.tables.columns import Table
from nearkin.tables.copies import number_values


def repeated_in_table(training: Table, tested: Table, columns: list[int]) -> np.ndarray:
    """Mark the tested rows that equal a training row in these columns."""
    size = training.shape[0]
    both = np.empty((size + tested.shape[0], len(columns)), np.uint32)
    for place, at in enumerate(columns):
        both[:, place] = number_values(np.concatenate([training.columns[at], tested.columns[at]]))
    return repeated(both[:size], both[size:])


def repeated(training: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """The same for arrays of numbers, or of images."""
    firsts, groups = find_duplicates(np.concatenate([training, tested]))
    return firsts[groups[len(training) :]] < len(training)


def number_sparse_rows(rows: Any) -> np.ndarray:
    """Give equal rows of a CSR matrix the same number."""
    rows = rows.sorted_indices()
    rows.eliminate_zeros()
    keys = [rows.indices[a:b].tobytes() + rows.data[a:b].tobytes() for a, b in pairwise(rows.indptr.tolist())]
    return number_values(np.array(keys, object))
