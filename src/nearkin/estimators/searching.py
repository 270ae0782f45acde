"""The search methods of the estimators: for the k nearest rows, and for all rows inside a radius."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from nearkin.estimators._compat import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.learning.voting.vote import split_ragged
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.rules import checked_max_distance, drop_beyond, read_rules
from nearkin.predictors.vote import checked_radius
from nearkin.runtime.progress import progress_bar
from nearkin.search import Matches, Neighbors


class KNeighborsSearch(KNeighborsMixin):
    """Replaces every method of scikit-learn's mixin, by which that library's functions know an estimator."""

    _fitted: Callable[[], Predictor]

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        where: Any = None,
        same: Any = None,
        different: Any = None,
        before: Any = None,
        max_distance: float | None = None,
        verbose: bool = False,
    ) -> Any:
        """Find each query's nearest training rows, sorted by distance and then by row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            None queries every training row, and leaves the row itself out.
        n_neighbors : int, default: the estimator's
        return_distance : bool, default=True
        where : boolean array of shape (n_samples_fit,), optional
            Only the training rows that it marks are eligible.
        same, different, before : (training keys, query keys), or one array with X=None, optional
            A row is eligible only if its key equals the query's, does not equal it, or is lower. Keys are
            numbers, text or dates. A missing key is the same as nothing, and before nothing.
        max_distance : float, optional
            Only rows at most this far are eligible.
        verbose : bool, default=False
            Whether a long search shows a progress bar.

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors), if `return_distance`
        rows : int64 array of the same shape
            Where too few rows are eligible, a list ends in row -1 at an infinite distance.

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> search = NearestNeighbors(n_neighbors=2).fit([[0], [3], [4]])
        >>> search.kneighbors([[5]], same=(["flat", "house", "flat"], ["house"]))
        (array([[ 2., inf]]), array([[ 1, -1]]))
        """
        predictor = self._fitted()
        rows, most = predictor.read(X), predictor.size - (X is None)
        k = n_neighbors
        if k is None and predictor.kind.task and self.n_neighbors == "auto":
            k = max(1, min(predictor.vote.k or 1, most))  # weighted rows can make a chosen k exceed the rows
        elif k is None:
            k = predictor.vote.k if predictor.kind.family == "table" else self.n_neighbors
        if not isinstance(k, int | np.integer):
            raise TypeError(f"n_neighbors does not take {type(k)} value: give a whole number.")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        if k > most:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {predictor.size}, "
                f"n_samples = {predictor.size if X is None else rows.shape[0]}"
            )
        count = None if rows is None else rows.shape[0]
        eligibility = read_rules(predictor.size, count, where, same, different, before)
        limit = None if max_distance is None else checked_max_distance(max_distance)
        if verbose:
            with progress_bar(count or predictor.size):
                found = predictor.nearest(rows, int(k), eligibility)
        else:
            found = predictor.nearest(rows, int(k), eligibility)
        if limit is not None:
            drop_beyond(found, limit)
        return tuple(found) if return_distance else found.rows

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        where: Any = None,
        same: Any = None,
        different: Any = None,
        before: Any = None,
        max_distance: float | None = None,
        verbose: bool = False,
    ) -> Any:
        """Give the result of `kneighbors` as a sparse graph, without the places that no row fills.

        Parameters
        ----------
        X, n_neighbors, where, same, different, before, max_distance, verbose
            See `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit)
        """
        _check_mode(mode)
        options = {
            "where": where,
            "same": same,
            "different": different,
            "before": before,
            "max_distance": max_distance,
            "verbose": verbose or None,
        }
        # A subclass may override `kneighbors` with scikit-learn's signature, which has none of these.
        given = {name: value for name, value in options.items() if value is not None}
        found = self.kneighbors(X, n_neighbors, **given)
        return _graph(Neighbors(*found).filled(), self._fitted().size, mode)


class RadiusSearch(RadiusNeighborsMixin):
    """Replaces every method of scikit-learn's mixin, by which that library's functions know an estimator."""

    _fitted: Callable[[], Predictor]

    def _within(self, X: Any, radius: Any, verbose: bool, *rules: Any) -> Matches:
        predictor = self._fitted()
        points, own = predictor.encode(predictor.read(X)), None
        if points is None:
            points, own = predictor.index.rows, np.arange(predictor.size)
        radius = checked_radius(self.radius if radius is None else radius)
        if np.size(radius) != 1 and np.shape(radius) != points.shape[:1]:
            raise ValueError(f"There are {points.shape[0]} queries, but radii of shape {np.shape(radius)}.")
        eligibility = read_rules(predictor.size, None if X is None else points.shape[0], *rules)
        with progress_bar(points.shape[0]) if verbose else nullcontext():
            return predictor.index.within(points, radius, predictor.threads, own, eligibility)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        where: Any = None,
        same: Any = None,
        different: Any = None,
        before: Any = None,
        verbose: bool = False,
    ) -> Any:
        """Find the training rows at most `radius` from each query, sorted by distance and then by row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            None queries every training row, and leaves the row itself out.
        radius : float or array of shape (n_queries,), default: the estimator's
        return_distance : bool, default=True
        sort_results : bool, default=False
            Changes nothing: results are always sorted.
        where, same, different, before, verbose
            As for `NearestNeighbors.kneighbors`.

        Returns
        -------
        distances : object array of shape (n_queries,) that holds float64 arrays, if `return_distance`
        rows : object array of shape (n_queries,) that holds int64 arrays
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        found = self._within(X, radius, verbose, where, same, different, before)
        rows = split_ragged(found.rows, found.offsets)
        return (split_ragged(found.distances, found.offsets), rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        where: Any = None,
        same: Any = None,
        different: Any = None,
        before: Any = None,
        verbose: bool = False,
    ) -> Any:
        """Give the result of `radius_neighbors` as a sparse graph.

        Parameters
        ----------
        X, radius, sort_results, where, same, different, before, verbose
            See `radius_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit)
        """
        _check_mode(mode)
        found = self._within(X, radius, verbose, where, same, different, before)
        return _graph(found, self._fitted().size, mode)


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead'
        )


def _graph(found: Matches, n_rows: int, mode: str) -> Any:
    entries = found.distances if mode == "distance" else np.ones(len(found.rows))
    container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    graph = csr_matrix((entries, found.rows, found.offsets), (len(found.offsets) - 1, n_rows))
    return container(graph)  # by way of a matrix, which takes 32-bit indices where they fit
