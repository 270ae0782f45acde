"""Reads scikit-learn's metric and algorithm options. The algorithm never changes how we search."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.metrics import SPARSE_METRICS
from nearkin.runtime.warn import warn

_KD_TREE_METRICS = {
    "chebyshev",
    "cityblock",
    "euclidean",
    "infinity",
    "l1",
    "l2",
    "manhattan",
    "minkowski",
    "p",
}
_BALL_TREE_METRICS = _KD_TREE_METRICS | {
    *("braycurtis", "canberra", "dice", "hamming", "haversine", "jaccard", "mahalanobis", "pyfunc"),
    *("rogerstanimoto", "russellrao", "seuclidean", "sokalmichener", "sokalsneath"),
}
_TREE_ONLY_METRICS = {"infinity", "p", "pyfunc"}
_SPARSE_METRICS = {*SPARSE_METRICS, "precomputed"}
_MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_MOST_TREE_COLUMNS = 15


def effective_metric(
    metric: Any, p: float | None, metric_params: dict[str, Any] | None
) -> tuple[Any, dict[str, Any]]:
    """Fold `p` into the metric and its parameters."""
    params = dict(metric_params or {})
    if "p" in params and p is not None:
        warn("Parameter p is found in metric_params, so the estimator's own p is ignored.", SyntaxWarning)
    if not isinstance(metric, str) and not callable(metric):
        return _describe(metric)
    if metric != "minkowski":
        return metric, params
    p, w = params.pop("p", p), params.pop("w", None)
    if p is None:
        raise ValueError("The Minkowski metric needs p, either as a parameter or in metric_params.")
    if w is None and p in _MINKOWSKI_NAMES:
        return _MINKOWSKI_NAMES[p], params
    return metric, {**params, "p": p, "w": w}


def _describe(metric: Any) -> tuple[Any, dict[str, Any]]:
    """Read the name and parameters of a scikit-learn DistanceMetric."""
    name = type(metric).__name__.partition("Distance")[0].lower()
    p, vector, matrix, *extra = metric.__getstate__()
    if name == "pyfunc":
        return extra[0], dict(extra[1])
    if name == "minkowski":
        return name, {"p": p, "w": np.array(vector) if len(vector) else None}
    return name, {"seuclidean": {"V": np.array(vector)}, "mahalanobis": {"VI": np.array(matrix)}}.get(
        name, {}
    )


def fit_method(algorithm: str, metric: Any, params: dict[str, Any], rows: Any, k: int | None) -> str:
    """Name the algorithm that scikit-learn would use, and refuse or warn where it would."""
    named = isinstance(metric, str)
    weighted = metric == "minkowski" and params["w"] is not None
    semimetric = metric == "minkowski" and params["p"] < 1
    suits_kd_tree = metric in _KD_TREE_METRICS and not weighted if named else False
    suits_ball_tree = metric in _BALL_TREE_METRICS if named else True
    if (
        (algorithm == "kd_tree" and not suits_kd_tree)
        or (algorithm == "ball_tree" and not suits_ball_tree)
        or (algorithm == "brute" and named and metric in _TREE_ONLY_METRICS)
    ):
        described = f"{metric!r} with weights" if weighted else repr(metric)
        raise ValueError(f"Metric {described} not valid for algorithm={algorithm!r}. Use algorithm='auto'.")
    if issparse(rows):
        if algorithm not in ("auto", "brute"):
            warn("cannot use tree with sparse input: using brute force")
        if named and metric not in _SPARSE_METRICS:
            choices = ", ".join(sorted(_SPARSE_METRICS))
            raise ValueError(
                f"Metric {metric!r} not valid for sparse input. Use a function, or one of {choices}."
            )
        return "brute"
    if algorithm == "auto":
        trees_help = rows.shape[1] <= _MOST_TREE_COLUMNS and (k is None or k < rows.shape[0] // 2)
        if semimetric or not (trees_help and suits_ball_tree):
            algorithm = "brute"
        else:
            algorithm = "kd_tree" if suits_kd_tree else "ball_tree"
    if semimetric and algorithm != "brute":
        raise ValueError(
            f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
            'To resolve this problem either set p >= 1 or algorithm="brute".'
        )
    if semimetric:
        warn(
            "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics. "
            "Continuing the execution with `algorithm='brute'`."
        )
    return algorithm
