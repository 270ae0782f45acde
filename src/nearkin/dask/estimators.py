"""The public estimators. Each has the parameters of the local estimator of the same name."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin

from nearkin.dask.base import ClusterSearch, stack_results
from nearkin.dask.voting import ClusterPredictor
from nearkin.estimators import nearest, unsupervised


@dataclass(repr=False, eq=False, kw_only=True)
class NearestNeighbors(ClusterSearch):
    """Exact k-nearest-neighbour search of rows that are spread over a Dask cluster.

    Parameters
    ----------
    n_neighbors : int, default=5
    metric : str or callable, default="minkowski"
        As for `nearkin.NearestNeighbors`, except "precomputed".
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, optional
    scale : {"none", "minmax", "standard"}, default="none"
        Column scaling, learned from all training rows.
    radius, algorithm, leaf_size, n_jobs, device
        Accepted so that a local estimator's parameters can be reused. They have no effect, and `device`
        must be "cpu".

    Examples
    --------
    With a `distributed.Client` open:

    >>> import dask.array as da
    >>> X = da.from_array([[0], [3], [4], [9]], chunks=2)
    >>> distances, rows = NearestNeighbors(n_neighbors=2).fit(X).kneighbors([[5]])
    >>> rows.compute()
    array([[2, 1]])
    """

    _local_class = unsupervised.NearestNeighbors

    radius: float | None = 1.0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows on the workers of the current `distributed.Client`, and wait for it.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_samples, n_features)
        y : ignored
        """
        return self._refit(X)


@dataclass(repr=False, eq=False)
class KNeighborsClassifier(ClusterPredictor, ClassifierMixin, MultiOutputMixin, BaseEstimator):
    """Classifies by a vote of the k nearest training rows, which are spread over a Dask cluster.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        "auto" chooses by leave-one-out.
    weights, bandwidth, scoring, tie_break, class_weight
        The vote, as for `nearkin.KNeighborsClassifier`.
    threshold : None
        Not supported on a cluster.
    metric, p, metric_params, scale, algorithm, leaf_size, n_jobs, device
        The search, as for `nearkin.dask.NearestNeighbors`.

    Attributes
    ----------
    classes_, n_neighbors_, weights_, bandwidth_, best_score_, cv_results_
        As for `nearkin.KNeighborsClassifier`.

    Examples
    --------
    With a `distributed.Client` open:

    >>> import dask.dataframe as dd
    >>> animals = dd.from_dict({"kg": [1, 2, 300, 400], "kind": ["owl", "owl", "elk", "elk"]}, npartitions=2)
    >>> model = KNeighborsClassifier(1).fit(animals[["kg"]], animals["kind"])
    >>> model.predict(animals[["kg"]] + 5).compute().tolist()
    ['owl', 'owl', 'elk', 'elk']
    """

    _local_class = nearest.KNeighborsClassifier

    n_neighbors: int | str = 5
    _: KW_ONLY
    tie_break: str = "lowest"
    class_weight: Any = None
    threshold: None = None

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of the vote.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_queries, n_features), or None
            None predicts each training row from the others.

        Returns
        -------
        lazy Dask array of shape (n_queries, n_classes), or a list with one for each output
        """
        tasks, votes = self._vote(self._query_blocks(X), probabilities=True)
        arrays = [
            stack_results(tasks, votes, partial(_probabilities, output), np.empty((0, len(classes))))
            for output, classes in enumerate(self.classes_ if self.outputs_2d_ else [self.classes_])
        ]
        return arrays if self.outputs_2d_ else arrays[0]


@dataclass(repr=False, eq=False)
class KNeighborsRegressor(ClusterPredictor, RegressorMixin, MultiOutputMixin, BaseEstimator):
    """Predicts the weighted mean target of the k nearest training rows, which are spread over a Dask cluster.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        "auto" chooses by leave-one-out.
    weights, bandwidth, scoring
        The vote, as for `nearkin.KNeighborsRegressor`.
    metric, p, metric_params, scale, algorithm, leaf_size, n_jobs, device
        The search, as for `nearkin.dask.NearestNeighbors`.

    Attributes
    ----------
    n_neighbors_, weights_, bandwidth_, best_score_, cv_results_
        As for `nearkin.KNeighborsRegressor`.

    Examples
    --------
    With a `distributed.Client` open:

    >>> import dask.array as da
    >>> X, y = da.from_array([[0], [1], [9]], chunks=2), da.from_array([10, 20, 90], chunks=2)
    >>> KNeighborsRegressor(2).fit(X, y).predict([[2]]).compute()
    array([15.])
    """

    _local_class = nearest.KNeighborsRegressor

    n_neighbors: int | str = 5


def _probabilities(output: int, result: Any) -> np.ndarray:
    return result.probabilities[output]
