"""Metrics that other code computes: a user's function, and SciPy's for column weights that we lack."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nearkin.metrics.base import Metric
from nearkin.metrics.sets import SET_FORMULAS
from nearkin.runtime.threads import spans

WEIGHTED_BY_SCIPY = (
    "sqeuclidean",
    "cosine",
    "correlation",
    "hamming",
    "braycurtis",
    "canberra",
    *SET_FORMULAS,
)
_CONVERTED_VALUES = 1 << 17  # rows are converted for SciPy a block at a time, to bound the memory


class ForeignMetric(Metric):
    """`name` is a function, or one of WEIGHTED_BY_SCIPY. `unweighted` is the same metric without `w`."""

    largest = 1e149  # foreign code may square a difference without guarding against overflow

    def __init__(
        self, name: str | Callable[..., float], params: Mapping[str, Any], unweighted: Metric
    ) -> None:
        self.name, self.params, self._unweighted = name, dict(params), unweighted
        self.term_degree = unweighted.term_degree

    def column_terms(self, queries: np.ndarray, rows: np.ndarray, unit: Any) -> np.ndarray:
        terms = self._unweighted.column_terms(queries, rows, unit)
        return terms if callable(self.name) or self.params["w"] is None else terms * self.params["w"]

    def pairwise(self, queries: Any, rows: Any) -> np.ndarray:
        """The distances from each query to each row."""
        if not isinstance(rows, np.ndarray):  # the user's function gets sparse rows as they are
            from sklearn.metrics import pairwise_distances

            return pairwise_distances(queries, rows, metric=self.name, **self.params)
        from scipy.spatial.distance import cdist

        dtype = bool if not callable(self.name) and self.name in SET_FORMULAS else np.float64
        queries, distances = queries.astype(dtype, copy=False), np.empty((len(queries), len(rows)))
        for span in spans(len(rows), _CONVERTED_VALUES // rows.shape[1] + 1):
            distances[:, span] = cdist(
                queries, rows[span].astype(dtype, copy=False), self.name, **self.params
            )
        return distances
