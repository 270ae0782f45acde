"""Finds the rows that are copies of one another."""

import numpy as np


def find_copies(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct row's first position, in an order set by values alone, and each row's place in that."""
    flat = rows.reshape(len(rows), -1)
    flat = np.ascontiguousarray(flat + 0 if flat.dtype.kind == "f" else flat)  # which makes -0.0 into 0.0
    _, firsts, groups = np.unique(flat.view(f"V{flat[0].nbytes}").ravel(), True, True)
    return firsts, groups
