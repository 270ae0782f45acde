"""Metrics that SciPy, scikit-learn or the user's own function computes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from nearkin.metrics.base import Metric, refuse_tiny
from nearkin.runtime.threads import spans

_CONVERTED_VALUES = 1 << 17
BOOLEAN_NAMES = ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
FOREIGN_NAMES = ("braycurtis", "canberra", "nan_euclidean", *BOOLEAN_NAMES)


class ForeignMetric(Metric):
    largest = 1e149  # these may square a difference as it is

    def __init__(self, name: str | Callable[..., float], params: Mapping[str, Any]) -> None:
        self.name, self.params = name, dict(params)
        self.allows_nan = name == "nan_euclidean"
        known = {"missing_values"} if self.allows_nan else {"w"}
        if not callable(name) and not known.issuperset(params):
            raise ValueError(f"The {name} metric cannot take these metric_params ({', '.join(params)}).")

    def check(self, rows: Any) -> None:
        if self.allows_nan:
            refuse_tiny(self, rows)

    def pairwise(self, queries: Any, rows: Any) -> np.ndarray:
        if not isinstance(rows, np.ndarray):  # the user's function gets sparse rows as they are
            from sklearn.metrics import pairwise_distances

            return pairwise_distances(queries, rows, metric=self.name, **self.params)
        from scipy.spatial.distance import cdist

        measure: Any = _nan_euclidean if self.allows_nan else partial(cdist, metric=self.name)
        dtype = bool if self.name in (*BOOLEAN_NAMES, "jaccard") else np.float64
        queries, distances = queries.astype(dtype, copy=False), np.empty((len(queries), len(rows)))
        for span in spans(len(rows), _CONVERTED_VALUES // rows.shape[1] + 1):
            distances[:, span] = measure(queries, rows[span].astype(dtype, copy=False), **self.params)
        return distances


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
