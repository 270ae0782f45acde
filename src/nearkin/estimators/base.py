"""What the estimators share: checking input, building the index, and the two kinds of search."""

import functools
import math
from collections.abc import Callable, Hashable
from numbers import Integral, Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.neighbors._base import KNeighborsMixin, RadiusNeighborsMixin
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.estimators.options import effective_metric, fit_method
from nearkin.learning.vote import split_ragged
from nearkin.metrics import Metric, resolve_metric
from nearkin.runtime.threads import lock_of, thread_count
from nearkin.search import TIE_BAND, Index, Matches, PrecomputedIndex, build_index, require_stored
from nearkin.search.values import EXACT_INTEGERS
from nearkin.tables.scaling import SCALES, learn_scaling

COUNT = Interval(Integral, 1, None, closed="left")
RADIUS = Interval(Real, 0, None, closed="both")
_SMALL_FRAME = 1 << 17  # values
_SIMPLE_TYPES = {bool, int, float, str, type(None)}


def is_plain(X: Any) -> bool:
    """Whether scikit-learn's validation, which takes longer than a small search, has nothing to do."""
    if (kind := type(X)) is np.ndarray or kind is np.memmap:
        return X.ndim == 2 and X.dtype.kind in "fiub" and X.size > 0
    return kind.__module__ == "torch" and X.ndim == 2 and X.is_cuda  # the GPU index reads it where it lies


def _is_small_frame(X: Any) -> bool:
    library, kind = type(X).__module__.partition(".")[0], type(X).__name__
    return kind == "DataFrame" and library in ("pandas", "polars") and 0 < math.prod(X.shape) <= _SMALL_FRAME


def on_host(values: Any) -> Any:
    """A PyTorch tensor as a NumPy array, and anything else as it is."""
    return values.detach().cpu().numpy() if type(values).__module__ == "torch" else values


@functools.lru_cache(maxsize=256, typed=True)
def _check_simple_parameters(estimator: Any, *values: Any) -> None:
    constraints = estimator._parameter_constraints
    validate_parameter_constraints(
        constraints, dict(zip(constraints, values, strict=True)), estimator.__name__
    )


class NeighborsBase(MultiOutputMixin, BaseEstimator):
    """Fits an index, and brings queries into its space."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [COUNT],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [str, callable, HasMethods("pairwise")],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
        "scale": [StrOptions(set(SCALES))],
        "device": [str],
    }

    def _keep_parameters(self, given: dict[str, Any]) -> None:
        """Store a constructor's `locals()` under their own names."""
        for name in self._parameter_constraints.keys() & given.keys():
            setattr(self, name, given[name])

    def _fit_or_keep(self, learn: Callable[..., None], *data: Any) -> Self:
        """Check the parameters and call `learn`. If that fails, the estimator stays as it was."""

        def start_afresh() -> None:
            for name in ("feature_names_in_", "best_score_", "cv_results_", "_index_device"):
                self.__dict__.pop(name, None)  # not every fit sets these
            learn(*data)

        return self._change_or_keep(start_afresh)

    def _validate_params(self) -> None:
        kind, values = type(self), [self.__dict__.get(name) for name in self._parameter_constraints]
        if _SIMPLE_TYPES.issuperset(map(type, values)) and kind.__module__.startswith("nearkin."):
            _check_simple_parameters(cast(Hashable, kind), *values)
        else:
            super()._validate_params()

    def _change_or_keep(self, change: Callable[..., None], *data: Any) -> Self:
        self._validate_params()
        with lock_of(self):
            state, before = self.__dict__, self.__dict__.copy()
            try:
                change(*data)
            except BaseException:
                state.clear()
                state.update(before)
                raise
        return self

    def _training_rows(self, X: Any) -> Any:
        if isinstance(X, BaseEstimator):
            X = X._fit_X
        elif hasattr(X, "query_radius"):  # one of scikit-learn's trees
            X = np.asarray(X.data)
        X = self._placed(X)
        if not is_plain(X):
            return self._validate(X, reset=True)
        self.n_features_in_ = X.shape[1]
        return X

    def _placed(self, X: Any) -> Any:
        """Only the GPU index can read a tensor on a card, and scaling comes before it."""
        stays = self.device == "cuda" and self.scale == "none" and getattr(X, "is_cuda", False)
        return X if stays else on_host(X)

    def _validate(self, X: Any, reset: bool) -> Any:
        if self.metric == "precomputed" and issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(
                f"The sparse {X.format} format is not supported due to its handling of explicit zeros."
            )
        rows = None if self.metric == "precomputed" else self._small_frame_rows(X, reset)  # it may be sparse
        if rows is None:  # the index checks the values, and names the place of a bad one
            rows = validate_data(self, X, accept_sparse="csr", ensure_all_finite=False, reset=reset)
        if hasattr(X, "columns") and rows.dtype.kind == "f" and (reset or self.scale == "none"):
            _refuse_rounded_integers(X, rows, self.scale != "none")
        return rows

    def _small_frame_rows(self, X: Any, reset: bool) -> np.ndarray | None:
        """A frame of numbers with the right names. scikit-learn takes longer over it than a small search."""
        if not _is_small_frame(X) or (rows := X.to_numpy()).dtype.kind not in "fiu":
            return None
        names = X.columns if isinstance(X.columns, list) else X.columns.tolist()
        if reset and set(map(type, names)) == {str} and len(set(names)) == len(names):
            self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)
            return rows
        return rows if not reset and names == list(self.__dict__.get("feature_names_in_", ())) else None

    def _fit_index(self, rows: Any, masses: np.ndarray | None = None) -> None:
        metric, params = effective_metric(self.metric, self.p, self.metric_params)
        k = getattr(self, "n_neighbors", None)
        self._fit_method = fit_method(self.algorithm, metric, params, rows, None if isinstance(k, str) else k)
        self.effective_metric_, self.effective_metric_params_ = metric, params
        self.n_samples_fit_ = rows.shape[0]
        self._scaling = self._unscaled = None
        if self.scale != "none":
            if metric in ("precomputed", "haversine"):
                raise ValueError(f"scale={self.scale!r} has no meaning with metric={metric!r}.")
            self._scaling, self._unscaled = learn_scaling(rows, self.scale, masses), rows.copy()
            rows = self._scaling.apply(rows)
        if metric == "precomputed":
            self._index: Index = PrecomputedIndex(rows)
        else:
            self._build(rows, resolve_metric(metric, params))

    def _build(self, points: Any, metric: Metric) -> None:
        self._index = build_index(points, metric, thread_count(self.n_jobs), self.device)
        self._index_device = self.device

    @property
    def _fit_X(self) -> Any:
        """The training rows as they were given."""
        return self._index.rows if self._unscaled is None else self._unscaled

    def _query_rows(self, X: Any) -> Any:
        """Check queries. None, which stands for the training rows, stays None."""
        state = self.__dict__
        if "_index" not in state:
            check_is_fitted(self)
        if state.get("_index_device", self.device) != self.device:  # set_params moves a fitted model
            self._build(self._index.rows, self._index.metric)
        if type(X) is not np.ndarray:
            X = self._placed(X)
        if X is None or (
            is_plain(X) and X.shape[1] == self.n_features_in_ and "feature_names_in_" not in state
        ):
            return X
        X = self._validate(X, reset=False)
        if issparse(X) and self.algorithm == self._fit_method != "brute":
            raise ValueError(f"{self.algorithm} does not work with sparse matrices. Use algorithm='auto'.")
        return X

    def _points(self, rows: Any) -> Any:
        return rows if rows is None or self._scaling is None else self._scaling.apply(rows)

    def _graph(self, found: Matches, mode: str) -> Any:
        weights = found.distances if mode == "distance" else np.ones(len(found.rows))
        container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        graph = csr_matrix(
            (weights, found.rows, found.offsets), (len(found.offsets) - 1, self.n_samples_fit_)
        )
        return container(graph)  # by way of a matrix, which takes 32-bit indices where they fit

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_index_device" in state:
            self._index_device = "cpu"  # where an index is unpickled

    def __sklearn_is_fitted__(self) -> bool:
        return "_index" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def _refuse_rounded_integers(frame: Any, rows: np.ndarray, scaled: bool) -> None:
    """A frame that mixes integers and floats becomes floats, before the index can see the integers' size."""
    if issparse(rows) or float(max(rows.max(), -rows.min())) < EXACT_INTEGERS:
        return
    from narwhals import from_native

    table = from_native(frame)
    for (name, dtype), column in zip(table.schema.items(), rows.T, strict=True):
        if not dtype.is_integer() or not (largest := np.abs(column).max()) >= EXACT_INTEGERS:
            continue
        # Once scaled, rounding is harmless beside a much wider spread.
        if not scaled or (
            np.ptp(column) * TIE_BAND < np.spacing(largest) and table.get_column(name).n_unique() > 1
        ):
            raise ValueError(
                f"Column {name!r} has integers outside the range -2**53 to 2**53, in which distances are "
                "exact. Subtract an offset from it, or scale it."
            )


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead'
        )


class KNeighborsBase(NeighborsBase, KNeighborsMixin):
    """Searches for the k nearest rows. The mixin, whose methods we replace, marks it for scikit-learn."""

    def _k(self) -> Any:
        return self.n_neighbors_ if self.n_neighbors == "auto" else self.n_neighbors

    def _listed_k(self, X: Any) -> Any:
        """How many rows `kneighbors` lists. A chosen k may exceed them, as weighted rows fill many places."""
        k = self._k()
        return max(1, min(k, self.n_samples_fit_ - (X is None))) if self.n_neighbors == "auto" else k

    def _check_graph(self, points: Any, k: int) -> None:
        if self.effective_metric_ == "precomputed":
            require_stored(self._index.rows if points is None else points, k + (points is None))

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find each query's nearest training rows, sorted by distance and then by row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            None queries every training row, and leaves the row itself out.
        n_neighbors : int, default: the estimator's
        return_distance : bool, default=True

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors), if `return_distance`
        rows : int64 array of the same shape
        """
        points = self._points(self._query_rows(X))
        k = self._listed_k(X) if n_neighbors is None else n_neighbors
        if not isinstance(k, int | np.integer):
            raise TypeError(f"n_neighbors does not take {type(k)} value: give a whole number.")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        if k > self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {self.n_samples_fit_ if X is None else points.shape[0]}"
            )
        k, threads = int(k), thread_count(self.n_jobs)
        self._check_graph(points, k)
        found = (
            self._index.nearest_others(k, threads) if X is None else self._index.nearest(points, k, threads)
        )
        return tuple(found) if return_distance else found.rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Give `kneighbors` as a CSR matrix of shape (n_queries, n_samples_fit): ones, or distances."""
        _check_mode(mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, rows.size + 1, rows.shape[1])
        return self._graph(Matches(offsets, distances.ravel(), rows.ravel()), mode)


class RadiusNeighborsBase(NeighborsBase, RadiusNeighborsMixin):
    """Searches for the rows inside a radius."""

    @staticmethod
    def _checked_radius(radius: Any) -> Any:
        if radius is None or not (np.asarray(radius) >= 0).all():
            raise ValueError(f"The radius must be a number from 0 up, or one for each query. Got {radius}.")
        return radius

    def _within(self, X: Any, radius: Any) -> Matches:
        points, own = self._points(self._query_rows(X)), None
        if points is None:
            points, own = self._index.rows, np.arange(self.n_samples_fit_)
        radius = self._checked_radius(self.radius if radius is None else radius)
        if np.size(radius) != 1 and np.shape(radius) != points.shape[:1]:
            raise ValueError(f"There are {points.shape[0]} queries, but radii of shape {np.shape(radius)}.")
        return self._index.within(points, radius, thread_count(self.n_jobs), own)

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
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

        Returns
        -------
        distances : object array of shape (n_queries,) that holds float64 arrays, if `return_distance`
        rows : object array of shape (n_queries,) that holds int64 arrays
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        found = self._within(X, radius)
        rows = split_ragged(found.rows, found.offsets)
        return (split_ragged(found.distances, found.offsets), rows) if return_distance else rows

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """Give `radius_neighbors` as a CSR matrix of shape (n_queries, n_samples_fit): ones, or distances."""
        _check_mode(mode)
        return self._graph(self._within(X, radius), mode)
