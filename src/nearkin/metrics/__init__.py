"""The distance metrics, and the registry of their names. `base.py` states what a metric provides."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from nearkin.metrics.angular import Correlation, Cosine, Haversine
from nearkin.metrics.ball import Ball
from nearkin.metrics.base import CompiledMetric, Metric, Points, Space
from nearkin.metrics.foreign import WEIGHTED_BY_SCIPY, ForeignMetric
from nearkin.metrics.hamming import Hamming
from nearkin.metrics.mahalanobis import Mahalanobis
from nearkin.metrics.minkowski import Minkowski, SquaredEuclidean, StandardisedEuclidean
from nearkin.metrics.ratios import BrayCurtis, Canberra, NanEuclidean
from nearkin.metrics.sets import SET_FORMULAS, SetMetric

__all__ = [
    "METRIC_NAMES",
    "SPARSE_METRICS",
    "Ball",
    "CompiledMetric",
    "ForeignMetric",
    "Metric",
    "Points",
    "Space",
    "resolve_metric",
]

# Each is called with the user's metric_params.
_COMPILED: dict[str, Callable[..., CompiledMetric]] = {
    **dict.fromkeys(("euclidean", "l2"), partial(Minkowski, 2)),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), partial(Minkowski, 1)),
    **dict.fromkeys(("chebyshev", "infinity"), partial(Minkowski, math.inf)),
    **dict.fromkeys(("minkowski", "p"), Minkowski),
    "sqeuclidean": SquaredEuclidean,
    "seuclidean": StandardisedEuclidean,
    "mahalanobis": Mahalanobis,
    "cosine": Cosine,
    "correlation": Correlation,
    "haversine": Haversine,
    "hamming": Hamming,
    "canberra": Canberra,
    "braycurtis": BrayCurtis,
    "nan_euclidean": NanEuclidean,
    **{name: partial(SetMetric, name) for name in SET_FORMULAS},
}
METRIC_NAMES = tuple(sorted(_COMPILED))
SPARSE_METRICS = ("cityblock", "cosine", "euclidean", "l1", "l2", "manhattan", "sqeuclidean")


def resolve_metric(metric: str | Callable[..., float], params: Mapping[str, Any] | None = None) -> Metric:
    """Look a metric up by any of scikit-learn's names for it. `params` holds p, w, V or VI."""
    params = dict(params or {})
    if metric == "pyfunc":
        if "func" not in params:
            raise ValueError("The pyfunc metric needs its function as func in metric_params.")
        metric = params.pop("func")
    if metric == "sokalmichener":  # SciPy dropped this name for the same formula
        metric = "rogerstanimoto"
    if callable(metric):
        return ForeignMetric(metric, params, unweighted=Metric())
    if metric in WEIGHTED_BY_SCIPY and params.keys() == {"w"}:
        return ForeignMetric(metric, params, unweighted=_COMPILED[metric]())
    if metric not in _COMPILED:
        raise ValueError(f"Unknown metric {metric!r}. Give a function, or one of: {', '.join(METRIC_NAMES)}.")
    try:
        return _COMPILED[metric](**params)
    except TypeError as error:
        given, fault = ", ".join(params) or "none", str(error).rpartition("__init__() ")[2]
        raise ValueError(f"The {metric} metric cannot take these metric_params ({given}): {fault}") from None
