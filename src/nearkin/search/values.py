"""Validates training rows and queries, and converts them to a form that compiled code can read.

That form is a C-ordered array, or a canonical CSR matrix, of native integers, float32 or float64. A value
that could make a distance inexact is refused with its row and column.
"""

import functools
import math
import mmap
import sys
from typing import Any

import numpy as np

from nearkin.metrics import Metric
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.engine.rows import BLOCK_VALUES
from nearkin.simd.magnitude import largest_magnitude
from nearkin.simd.routine import aligned_empty

MOST_ROWS = 2**31 - 128  # filters number rows in 31 bits
EXACT_INTEGERS = 2**53
_LARGEST = {
    ("i", 8): EXACT_INTEGERS,
    ("u", 8): EXACT_INTEGERS,
    ("f", 4): float(np.finfo(np.float32).max),
    ("f", 8): math.inf,
}
_FEW_VALUES = 4096
_TASK_VALUES = 1 << 22


def is_sparse(values: Any) -> bool:
    sparse = None if isinstance(values, np.ndarray) else sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(values)


def accept_rows(rows: Any, metric: Metric, threads: int = 1, copy: bool = True) -> Any:
    """Check training rows and copy them, unless they are a read-only memory map."""
    if not is_sparse(rows):
        rows = _unmasked(rows)
    if len(rows.shape) != 2 or 0 in rows.shape or rows.shape[0] > MOST_ROWS:
        raise ValueError(
            f"Training data needs 1 to {MOST_ROWS:,} rows and 1 or more columns, not shape {rows.shape}."
        )
    rows = _accept(rows, metric, threads, copy=copy and not is_read_only_map(rows))
    if copy:  # a saved model, which is not copied, opens as it was fitted
        metric.check_training(rows)
    return rows


def accept_queries(queries: Any, rows: Any, metric: Metric) -> Any:
    """Check queries. They are copied only where a routine could not read them."""
    if queries is rows:
        metric.check(queries)
        return queries
    if not is_sparse(queries):
        queries = _unmasked(queries)
    if queries.shape[1:] != rows.shape[1:]:
        raise ValueError(
            f"The training rows have {rows.shape[1]} columns, but the queries' shape is {queries.shape}."
        )
    queries = _accept(queries, metric, 1, copy=False)
    if is_sparse(rows) and not is_sparse(queries):
        from scipy.sparse import csr_array

        return csr_array(queries)
    return queries


def _unmasked(values: Any) -> np.ndarray:
    """Convert to an array, in which a masked value is NaN."""
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        return values.astype(np.float64).filled(np.nan)
    return np.asarray(values)


def _accept(values: Any, metric: Metric, threads: int, copy: bool) -> Any:
    dtype = _stored_dtype(values.dtype)
    if not isinstance(values, np.ndarray):
        accepted = _accept_sparse(values, metric)
    else:
        accepted = _accept_dense(values, dtype, metric, threads, copy)
    metric.check(accepted)
    return accepted


def _accept_dense(
    values: np.ndarray, dtype: np.dtype, metric: Metric, threads: int, copy: bool
) -> np.ndarray:
    readable = dtype == values.dtype and values.flags.c_contiguous
    accepted = values if readable and not copy else aligned_empty(values.shape, dtype)
    # Large float arrays are copied and checked in one compiled pass. It names no row, so a failure is redone.
    one_pass = readable and dtype.kind == "f" and values.size > _FEW_VALUES

    def take(span: slice) -> None:
        if one_pass:
            if largest_magnitude(values[span], accepted[span] if copy else None) <= _limit(dtype, metric):
                return
        elif accepted is not values:
            accepted[span] = values[span]
        if (position := _first_refused(accepted[span], metric)) is not None:
            row, column = divmod(span.start * values.shape[1] + position, values.shape[1])
            raise _refusal(values[row, column], row, column, metric)

    if values.size <= BLOCK_VALUES:
        take(slice(0, None))
    else:  # in long tasks, since threads that write near each other would each clear the same huge page
        size = min(_TASK_VALUES, max(values.size // threads, 8 * BLOCK_VALUES)) if one_pass else BLOCK_VALUES
        run_tasks(take, spans(len(values), size // values.shape[1] + 1), threads)
    return accepted


def _accept_sparse(values: Any, metric: Metric) -> Any:
    accepted = values.tocsr(copy=True)
    accepted.sum_duplicates()
    accepted.data = accepted.data.astype(_stored_dtype(accepted.dtype), copy=False)
    if (position := _first_refused(accepted.data, metric)) is not None:
        row = int(np.searchsorted(accepted.indptr, position, side="right")) - 1
        raise _refusal(accepted.data[position], row, accepted.indices[position], metric)
    return accepted


@functools.cache
def _stored_dtype(dtype: np.dtype) -> np.dtype:
    if dtype.kind in "iu" or dtype.char in "fd":
        return dtype if dtype.isnative else dtype.newbyteorder()
    if dtype.kind not in "bf":
        raise ValueError(f"Distances need real numbers, not values of type {dtype}.")
    return np.dtype({1: np.uint8, 2: np.float32}.get(dtype.itemsize, np.float64))


def _limit(dtype: np.dtype, metric: Metric) -> float:
    return min(metric.largest, _LARGEST[dtype.kind, dtype.itemsize])


def _first_refused(values: np.ndarray, metric: Metric) -> int | None:
    """The flat position of the first value that is not a number in range."""
    if not values.size or (values.dtype.kind != "f" and values.itemsize < 8):
        return None
    limit = _limit(values.dtype, metric)
    low, high = values.item(values.argmin()), values.item(values.argmax())  # both are NaN if any value is
    if -limit <= low and high <= limit:
        return None
    refused = (values > limit) | (values < -limit)
    if not metric.allows_nan:
        refused |= values != values
    return int(refused.argmax()) if refused.any() else None


def _refusal(value: Any, row: int, column: int, metric: Metric) -> ValueError:
    where = f"at row {row}, column {column}"
    if value != value:
        return ValueError(
            f"Input X contains NaN {where}. "
            "Fill or drop missing values, or use AutoClassifier or AutoRegressor."
        )
    if np.isinf(value):
        return ValueError(f"Input X contains infinity {where}.")
    limit = f"{metric.largest:.0e}" if value.dtype.kind == "f" else "2**53"
    return ValueError(
        f"Input X contains {value} {where}, outside the range -{limit} to {limit} in which distances are "
        "exact. Subtract an offset from that column, or scale it."
    )


def is_read_only_map(values: Any) -> bool:
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values, mmap.mmap) and memoryview(values).readonly
