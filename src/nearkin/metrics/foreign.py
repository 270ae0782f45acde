"""A user's own function, and the metrics with column weights that only SciPy computes."""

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
_CONVERTED_VALUES = 1 << 17


class ForeignMetric(Metric):
    largest = 1e149  # these may square a difference as it is

    def __init__(self, name: str | Callable[..., float], params: Mapping[str, Any]) -> None:
        self.name, self.params = name, dict(params)

    def pairwise(self, queries: Any, rows: Any) -> np.ndarray:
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
