"""Finds the test rows that also stand among the training rows."""

from itertools import pairwise
from typing import Any

import numpy as np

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
    kind = np.result_type(training, tested)
    held, asked = _words(training, kind), _words(tested, kind)
    factors = np.random.default_rng(0).integers(2**64, size=held.shape[1], dtype=np.uint64)
    keys, wanted = (np.einsum("rw,w->r", words, factors) for words in (held, asked))
    order = np.argsort(keys)
    matches = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    found = keys[matches] == wanted
    found[found] = (held[matches[found]] == asked[found]).all(axis=1)
    return found


def number_sparse_rows(rows: Any) -> np.ndarray:
    """Give equal rows of a CSR matrix the same number."""
    rows = rows.sorted_indices()
    rows.eliminate_zeros()
    keys = [rows.indices[a:b].tobytes() + rows.data[a:b].tobytes() for a, b in pairwise(rows.indptr.tolist())]
    return number_values(np.array(keys, object))


def _words(rows: np.ndarray, kind: np.dtype) -> np.ndarray:
    rows = rows.reshape(len(rows), -1)
    # Adding 0 turns -0.0 into 0.0.
    rows = np.add(rows, 0, dtype=kind, order="C") if kind.kind == "f" else np.ascontiguousarray(rows, kind)
    return rows.view(np.uint8 if rows[0].nbytes % 4 else np.uint32)
