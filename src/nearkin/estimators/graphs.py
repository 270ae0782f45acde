"""Graphs of neighbours, each from one call."""

from typing import Any

from sklearn.base import BaseEstimator

from nearkin.estimators.base import BaseNeighbors
from nearkin.estimators.unsupervised import NearestNeighbors


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Link each row to its k nearest other rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted estimator
    n_neighbors : int
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the graph holds ones or distances.
    include_self : bool or "auto", default=False
        Whether a row is its own neighbour. "auto" means so for "connectivity" alone.
    metric, p, metric_params, n_jobs
        See `NearestNeighbors`.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)

    Examples
    --------
    >>> kneighbors_graph([[0], [3], [4]], 1).indices.tolist()
    [1, 2, 1]
    """
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.kneighbors_graph(_queries(X, model, include_self, mode), n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Link each row to the other rows inside a radius.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted estimator
    radius : float
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the graph holds ones or distances.
    include_self : bool or "auto", default=False
        Whether a row is its own neighbour. "auto" means so for "connectivity" alone.
    metric, p, metric_params, n_jobs
        See `NearestNeighbors`.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)

    Examples
    --------
    >>> radius_neighbors_graph([[0], [3], [4]], 2).toarray()[1]
    array([0., 0., 1.])
    """
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.radius_neighbors_graph(_queries(X, model, include_self, mode), radius, mode)


def _fitted(X: Any, n_jobs: int | None, **options: Any) -> Any:
    for name, value in options.items() if isinstance(X, BaseEstimator) else ():
        if (fitted := getattr(X, name)) is not value and fitted != value:
            raise ValueError(f"{name}={value!r} was asked for, but the estimator has {name}={fitted!r}.")
    if isinstance(X, BaseNeighbors):
        return X
    return NearestNeighbors(n_jobs=n_jobs, **options).fit(X)


def _queries(X: Any, model: BaseNeighbors, include_self: bool | str, mode: str) -> Any:
    """The training rows, or None, which leaves each out of its own list."""
    if include_self not in (True, False, "auto"):
        raise ValueError(f"include_self must be True, False or 'auto'. Got {include_self!r}.")
    if not (mode == "connectivity" if include_self == "auto" else include_self):
        return None
    return X if hasattr(X, "columns") else model._fit_X  # a model of a frame expects its column names
