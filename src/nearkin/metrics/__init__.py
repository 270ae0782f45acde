"""Each metric, once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

__all__ = ["Metric", "resolve_metric"]


@dataclass(frozen=True)
class Metric:
    name: Any
    params: Mapping[str, Any]

    def pairwise(self, queries: Any, rows: Any) -> np.ndarray:
        from scipy.spatial.distance import cdist
        from sklearn.metrics import pairwise_distances

        name = {"manhattan": "cityblock", "l1": "cityblock", "l2": "euclidean"}.get(self.name, self.name)
        if name in ("haversine", "nan_euclidean") or hasattr(rows, "tocsr") or hasattr(queries, "tocsr"):
            return pairwise_distances(queries, rows, metric=name, **self.params)
        return cdist(queries.astype(float), rows.astype(float), name, **self.params)


def resolve_metric(metric: str | Callable[..., float], params: Mapping[str, Any] | None = None) -> Metric:
    """Look a metric up by any of scikit-learn's names for it. `params` holds p, w, V or VI."""
    params = dict(params or {})
    if metric == "minkowski" and params.get("w") is None:
        params.pop("w", None)
        if params.get("p", 2) in (1, 2, np.inf):
            metric = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}[params.pop("p", 2)]
    return Metric(metric, params)
