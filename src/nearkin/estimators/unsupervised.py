"""Search without targets: the estimator, the two transformers and the two graph functions."""

from typing import Any, ClassVar, Self

from sklearn import neighbors
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import StrOptions

from nearkin.estimators.base import COUNT, RADIUS, KNeighborsBase, NeighborsBase, RadiusNeighborsBase
from nearkin.estimators.upkeep import Updatable
from nearkin.runtime.threads import lock_of

_MODE = StrOptions({"distance", "connectivity"})


class _Unsupervised(Updatable):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of X, an array-like or sparse matrix of shape (n_samples, n_features)."""
        return self._fit_or_keep(lambda: self._fit_index(self._training_rows(X)))

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add training rows after the earlier ones. On an estimator that is not fitted, this is `fit`."""
        with lock_of(self):
            if not self.__sklearn_is_fitted__():
                return self.fit(X)
            return self._change_or_keep(lambda: self._add_rows(self._new_rows(X), None))


class NearestNeighbors(KNeighborsBase, RadiusNeighborsBase, _Unsupervised):
    """Exact search for the k nearest rows, or for all rows inside a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    algorithm, leaf_size
        Checked as scikit-learn checks them. They change neither the answer nor the search.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's names, a function of two rows, or "precomputed".
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, optional
    n_jobs : int, optional
        Threads. None means every allowed core.
    scale : {"none", "minmax", "standard"}, default="none"
        Column scaling, learned from the training rows. Distances and radii are in scaled units.
    device : str, default="cpu"

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [4]]).kneighbors([[5]])
    (array([[1., 2.]]), array([[2, 1]]))
    """

    _parameter_constraints: ClassVar = {
        **NeighborsBase._parameter_constraints,
        "n_neighbors": [COUNT, None],
        "radius": [RADIUS, None],
    }

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str = "none",
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


class KNeighborsTransformer(KNeighborsBase, _Transformer):
    """Turns rows into a sparse graph of their k nearest training rows.

    With `mode="distance"` the graph holds distances, and one more neighbour, since a training row is its
    own first. With "connectivity" it holds ones. The other parameters are those of `NearestNeighbors`.
    """

    _parameter_constraints: ClassVar = {
        **NeighborsBase._parameter_constraints,
        "n_neighbors": [COUNT],
        "mode": [_MODE],
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str = "none",
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def transform(self, X: Any) -> Any:
        """Give a CSR matrix of shape (n_queries, n_samples_fit)."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(RadiusNeighborsBase, _Transformer):
    """Turns rows into a sparse graph of the training rows inside a radius.

    `mode` is "distance" or "connectivity". The other parameters are those of `NearestNeighbors`.
    """

    _parameter_constraints: ClassVar = {
        **NeighborsBase._parameter_constraints,
        "radius": [RADIUS, None],
        "mode": [_MODE],
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str = "none",
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def transform(self, X: Any) -> Any:
        """Give a CSR matrix of shape (n_queries, n_samples_fit)."""
        return self.radius_neighbors_graph(X, mode=self.mode)


neighbors.NearestNeighbors.register(NearestNeighbors)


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
    """Link each row of X, or of a fitted estimator, to its k nearest, in a square CSR matrix.

    `include_self="auto"` makes a row its own neighbour for "connectivity", and not for "distance".
    """
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.kneighbors_graph(_queries(model, include_self, mode), n_neighbors, mode)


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
    """Link each row of X, or of a fitted estimator, to those inside a radius. See `kneighbors_graph`."""
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.radius_neighbors_graph(_queries(model, include_self, mode), radius, mode)


def _fitted(X: Any, n_jobs: int | None, **options: Any) -> Any:
    for name, value in options.items() if isinstance(X, BaseEstimator) else ():
        if (fitted := getattr(X, name)) is not value and fitted != value:
            raise ValueError(f"{name}={value!r} was asked for, but the estimator has {name}={fitted!r}.")
    if isinstance(X, NeighborsBase):
        return X
    model = NearestNeighbors(n_jobs=n_jobs, **options).fit(X)
    model.__dict__.pop("feature_names_in_", None)  # it is queried with its own bare rows
    return model


def _queries(model: NeighborsBase, include_self: bool | str, mode: str) -> Any:
    if include_self not in (True, False, "auto"):
        raise ValueError(f"include_self must be True, False or 'auto'. Got {include_self!r}.")
    included = mode == "connectivity" if include_self == "auto" else include_self
    return model._fit_X if included else None
