"""Checks the values that enter an index."""

from typing import Any

import numpy as np

from nearkin.metrics import Metric


def accept_rows(rows: Any, metric: Metric, what: str = "X") -> Any:
    values = rows.data if hasattr(rows, "tocsr") else rows
    if metric.name != "nan_euclidean" and not np.isfinite(values).all():
        raise ValueError(f"Input {what} contains NaN or infinity.")
    return rows.copy()


def accept_queries(queries: Any, rows: Any, metric: Metric) -> Any:
    if queries.shape[1] != rows.shape[1]:
        raise ValueError(
            f"The queries have {queries.shape[1]} columns; the training rows have {rows.shape[1]}."
        )
    return accept_rows(queries, metric)
