"""Finds the rows that are copies of one another."""

import numpy as np

from nearkin.runtime.threads import spans

_BLOCK_BYTES = 1 << 18  # np.unique would copy all rows three times


def find_duplicate_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct row's first position, in an order set by values alone, and each row's place in that."""
    flat = rows.reshape(len(rows), -1)
    flat = np.ascontiguousarray(flat + 0 if flat.dtype.kind == "f" else flat)  # which makes -0.0 into 0.0
    records = flat.view(f"V{flat[0].nbytes}").ravel()
    order, opens = np.argsort(records, kind="stable"), np.ones(len(rows), bool)
    for span in spans(len(rows) - 1, _BLOCK_BYTES // records.itemsize + 1):
        some = records[order[span.start : span.stop + 1]]
        opens[1:][span] = some[1:] != some[:-1]
    groups = np.empty_like(order)
    groups[order] = np.cumsum(opens) - 1
    return order[opens], groups
