"""`KDTree` and `BallTree`: scikit-learn's interface to an index, which picks its own search method."""

import math
import operator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn import neighbors
from sklearn.utils.validation import check_array

from nearkin.learning.density.estimates import TOLERANCE, Parzen, log_unit_volume
from nearkin.learning.density.kernels import KERNELS
from nearkin.learning.voting.vote import split_ragged
from nearkin.metrics import resolve_metric
from nearkin.predictors.metric_options import effective_metric
from nearkin.predictors.validation import on_host, read_sample_weight, require_some_weight
from nearkin.runtime.threads import thread_count
from nearkin.search import Index, Matches, build_index


class _Tree:
    valid_metrics: ClassVar[list[str]]

    def __init__(
        self, X: Any, leaf_size: int = 40, metric: Any = "minkowski", sample_weight: Any = None, **kwargs: Any
    ) -> None:
        if leaf_size < 1:
            raise ValueError(f"leaf_size must be at least 1, not {leaf_size}.")
        metric, options = effective_metric(metric, kwargs.pop("p", 2), kwargs)
        if ("pyfunc" if callable(metric) else metric) not in self.valid_metrics:
            raise ValueError(
                f"The metric {metric!r} is not valid for {type(self).__name__}. Use NearestNeighbors, or one "
                f"of: {', '.join(self.valid_metrics)}."
            )
        # The index checks the values, and names the place of a bad one.
        rows = check_array(on_host(X), dtype=np.float64, ensure_all_finite=False)
        self._index = build_index(rows, resolve_metric(metric, options), thread_count(None))
        self.sample_weight = read_sample_weight(sample_weight, len(rows))

    @property
    def data(self) -> np.ndarray:
        """The indexed rows, as a read-only float64 array."""
        rows = self._index.rows.view()
        rows.flags.writeable = False
        return rows

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """Find each query's k nearest rows, sorted by distance and then by row.

        Parameters
        ----------
        X : array-like of shape (..., n_features)
        k : int, default=1
        return_distance : bool, default=True
        dualtree, breadth_first, sort_results
            Change nothing.

        Returns
        -------
        distances : float64 array of shape (..., k), if `return_distance`
        rows : int64 array of the same shape
        """
        queries, shape = _read_queries(X)
        found = self._index.nearest(queries, operator.index(k), thread_count(None))
        distances, rows = (part.reshape(*shape, -1) for part in found)
        return (distances, rows) if return_distance else rows

    def query_radius(
        self,
        X: Any,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Find the rows at most `r` from each query, sorted by distance and then by row.

        Parameters
        ----------
        X : array-like of shape (..., n_features)
        r : float, or array with a radius for each query
        return_distance : bool, default=False
        count_only : bool, default=False
            Whether to give only the number of rows for each query.
        sort_results : bool, default=False
            Changes nothing, but needs `return_distance`.

        Returns
        -------
        rows : object array that holds an int64 array for each query, or with `count_only` an int64 array
        distances : object array that holds float64 arrays, if `return_distance`
        """
        if count_only and return_distance:
            raise ValueError("count_only gives no distances, so return_distance must be False.")
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        (queries, shape), radii = _read_queries(X), np.asarray(r, np.float64).ravel()
        if count_only:
            counts = np.empty(len(queries), np.int64)

            def count(indices: np.ndarray, found: Matches) -> None:
                counts[indices] = np.diff(found.offsets)

            self._index.visit_within(queries, radii, count, thread_count(None))
            return counts.reshape(shape)
        found = self._index.within(queries, radii, thread_count(None))
        rows = split_ragged(found.rows, found.offsets).reshape(shape)
        return (
            (rows, split_ragged(found.distances, found.offsets).reshape(shape)) if return_distance else rows
        )

    def kernel_density(
        self,
        X: Any,
        h: float,
        kernel: str = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> np.ndarray:
        """Sum the rows' kernels at each query, each times its row's sample weight.

        Whatever the metric, a kernel is normalised as for Euclidean distance.

        Parameters
        ----------
        X : array-like of shape (..., n_features)
        h : float
            The bandwidth.
        kernel : str, default="gaussian"
            Or "tophat", "epanechnikov", "exponential", "linear" or "cosine".
        rtol : float, default=1e-8
            The relative error that is allowed.
        atol, breadth_first
            Change nothing.
        return_log : bool, default=False

        Returns
        -------
        float64 array with a sum, or its natural log, for each query
        """
        if kernel not in KERNELS:
            raise ValueError(f"Unknown kernel {kernel!r}. Give one of: {', '.join(KERNELS)}.")
        if not 0 < h < math.inf:
            raise ValueError(f"The bandwidth h must be a number above 0, not {h}.")
        (queries, shape), (index, weights) = _read_queries(X), self._weighted_rows
        windows = Parzen(index, weights, KERNELS[kernel], float(h), min(max(rtol, TOLERANCE), 1))
        own, euclidean = (log_unit_volume(it, index.shape[1]) for it in (index.metric, resolve_metric("l2")))
        logs = windows.log_density(queries, thread_count(None)) + math.log(weights.sum()) + own - euclidean
        return (logs if return_log else np.exp(logs)).reshape(shape)

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> np.ndarray:
        """Count the pairs of a query and a row that are at most each radius apart.

        Parameters
        ----------
        X : array-like of shape (..., n_features)
        r : float or array-like of shape (n_radii,)
        dualtree
            Changes nothing.

        Returns
        -------
        int64 array of shape (n_radii,)
        """
        radii = np.atleast_1d(np.asarray(r, np.float64))
        if radii.ndim != 1 or not radii.size:
            raise ValueError(f"r must be one radius or a list of them, but has the shape {radii.shape}.")
        counts = []

        def count(_: np.ndarray, found: Matches) -> None:
            counts.append(np.sort(found.distances).searchsorted(radii, "right"))

        self._index.visit_within(_read_queries(X)[0], radii.max(), count, thread_count(None))
        return np.sum(counts, axis=0)

    @cached_property
    def _weighted_rows(self) -> tuple[Index, np.ndarray]:
        """The rows whose sample weights are above 0, and those weights."""
        index, weights = self._index, self.sample_weight
        require_some_weight(weights)
        if weights is None:
            return index, np.ones(index.shape[0])
        if not weights.all():
            index = build_index(index.rows[weights > 0], index.metric, thread_count(None), copy=False)
        return index, weights[weights > 0]


def _read_queries(X: Any) -> tuple[np.ndarray, tuple[int, ...]]:
    """Give the queries as a matrix, and the shape in which they came, less the axis of columns."""
    queries = check_array(on_host(X), allow_nd=True, ensure_all_finite=False)
    return queries.reshape(-1, queries.shape[-1]), queries.shape[:-1]


class KDTree(_Tree):
    """An exact index of some rows, under a Minkowski metric. It searches on every allowed core.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows, which are copied.
    leaf_size : int, default=40
        Changes neither the answer nor the search.
    metric : str or DistanceMetric, default="minkowski"
        One of `KDTree.valid_metrics`.
    sample_weight : array-like of shape (n_samples,), optional
        Only `kernel_density` uses them.
    **kwargs
        The metric's parameters, such as `p`.

    Examples
    --------
    >>> tree = KDTree([[0], [3], [4]])
    >>> tree.query([[5]], k=2)
    (array([[1., 2.]]), array([[2, 1]]))
    >>> tree.query_radius([[5]], r=2, count_only=True)
    array([2])
    """

    valid_metrics: ClassVar = list(neighbors.VALID_METRICS["kd_tree"])


class BallTree(_Tree):
    """The same index as `KDTree`, for more metrics.

    Parameters
    ----------
    X, leaf_size, sample_weight
        As for `KDTree`.
    metric : str, callable or DistanceMetric, default="minkowski"
        One of `BallTree.valid_metrics`, or a function of two rows.
    **kwargs
        The metric's parameters, such as `p` or `V`.

    Examples
    --------
    >>> cities = np.radians([[48.86, 2.35], [51.51, -0.13]])
    >>> distances, rows = BallTree(cities, metric="haversine").query(np.radians([[50.85, 4.35]]))
    >>> int(rows[0, 0]), round(distances[0, 0] * 6371)
    (0, 264)
    """

    valid_metrics: ClassVar = list(neighbors.VALID_METRICS["ball_tree"])
