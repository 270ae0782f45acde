"""Metrics that SciPy, scikit-learn or the user's own function computes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nearkin.metrics.base import Metric

BOOLEAN_NAMES = ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
FOREIGN_NAMES = ("braycurtis", "canberra", "nan_euclidean", *BOOLEAN_NAMES)


class ForeignMetric(Metric):
    def __init__(self, name: str | Callable[..., float], params: Mapping[str, Any]) -> None:
        self.name, self.params = name, dict(params)
        self.allows_nan = name == "nan_euclidean"

    def pairwise(self, queries: Any, rows: Any) -> np.ndarray:
        from scipy.spatial.distance import cdist

        if not isinstance(rows, np.ndarray):  # the user's function gets sparse rows as they are
            from sklearn.metrics import pairwise_distances

            return pairwise_distances(queries, rows, metric=self.name, **self.params)
        if self.name in (*BOOLEAN_NAMES, "jaccard"):
            return cdist(queries != 0, rows != 0, self.name, **self.params)
        queries, rows = queries.astype(np.float64, copy=False), rows.astype(np.float64, copy=False)
        if self.name == "nan_euclidean":
            return _nan_euclidean(queries, rows, **self.params)
        return cdist(queries, rows, self.name, **self.params)


def _nan_euclidean(queries: np.ndarray, rows: np.ndarray, missing_values: float = np.nan) -> np.ndarray:
    """scikit-learn's definition, from direct differences. Rows that share no column are at NaN."""
    rows = np.where(rows == missing_values, np.nan, rows)
    distances = np.empty((len(queries), len(rows)))
    for number, query in enumerate(np.where(queries == missing_values, np.nan, queries)):
        squares = np.square(rows - query)
        shared = np.count_nonzero(squares == squares, axis=1)
        with np.errstate(invalid="ignore"):
            distances[number] = np.sqrt(np.nansum(squares, axis=1) * rows.shape[1] / shared)
    return distances
