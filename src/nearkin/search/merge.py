"""Merges the lists that indexes of different rows found for the same queries."""

from collections.abc import Sequence

import numpy as np

from nearkin.search.index import Neighbors


def merge(parts: Sequence[Neighbors]) -> tuple[Neighbors, np.ndarray]:
    """Join lists whose rows are numbered as in the whole table, and sort them by (distance, row).

    Also returns where each match stood when the parts lay side by side. Undefined distances sort last.
    """
    distances, rows = (np.concatenate(field, axis=1) for field in zip(*parts, strict=True))
    keys = np.empty(distances.shape, np.complex128)  # these sort by both parts in one pass
    keys.real, keys.imag = distances, rows
    order = np.argsort(keys, axis=1, kind="stable")
    return Neighbors(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)), order
