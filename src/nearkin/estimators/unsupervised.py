"""Search without targets: the estimator, and the two transformers that give graphs of neighbours."""

from typing import Any, ClassVar, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.estimators._compat import StrOptions, passes_for
from nearkin.estimators.base import BaseNeighbors
from nearkin.estimators.constraints import COUNT, RADIUS, SEARCH
from nearkin.estimators.searching import KNeighborsSearch, RadiusSearch
from nearkin.predictors import updates
from nearkin.predictors.params import TrainingData
from nearkin.runtime.threads import lock_of

_MODE = StrOptions({"distance", "connectivity"})


class _Unsupervised(BaseNeighbors):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        """
        return self._fit(TrainingData(X))

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows X after the earlier ones. On an estimator that is not fitted, this is `fit`."""
        with lock_of(self):
            return (
                self._update(updates.add_rows, TrainingData(X))
                if self.__sklearn_is_fitted__()
                else self.fit(X)
            )

    def remove(self, rows: Any) -> Self:
        """Forget the training rows at some positions, or those that a mask marks. The later ones move up."""
        return self._update(updates.remove_rows, rows)


@passes_for("NearestNeighbors")
class NearestNeighbors(KNeighborsSearch, RadiusSearch, _Unsupervised):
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

    _kind = "NearestNeighbors"
    _parameter_constraints: ClassVar = {**SEARCH, "n_neighbors": [COUNT, None], "radius": [RADIUS, None]}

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


@passes_for("KNeighborsTransformer")
class KNeighborsTransformer(KNeighborsSearch, _Transformer):
    """Turns rows into a sparse graph of their k nearest training rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones. With distances it has one more neighbour, since a
        training row is its own first.
    n_neighbors : int, default=5
    algorithm, leaf_size, p, metric, metric_params, n_jobs, scale, device
        See `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [4]]).toarray()
    array([[0., 3., 0.],
           [0., 0., 1.],
           [0., 1., 0.]])
    """

    _kind = "KNeighborsTransformer"
    _parameter_constraints: ClassVar = {**SEARCH, "n_neighbors": [COUNT], "mode": [_MODE]}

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
        """Give the graph of the rows X, as a CSR matrix of shape (n_queries, n_samples_fit)."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


@passes_for("RadiusNeighborsTransformer")
class RadiusNeighborsTransformer(RadiusSearch, _Transformer):
    """Turns rows into a sparse graph of the training rows inside a radius.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    radius : float, default=1.0
    algorithm, leaf_size, p, metric, metric_params, n_jobs, scale, device
        See `NearestNeighbors`.

    Examples
    --------
    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [3], [4]]).transform([[5]]).toarray()
    array([[0., 2., 1.]])
    """

    _kind = "RadiusNeighborsTransformer"
    _parameter_constraints: ClassVar = {**SEARCH, "radius": [RADIUS, None], "mode": [_MODE]}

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
        """Give the graph of the rows X, as a CSR matrix of shape (n_queries, n_samples_fit)."""
        return self.radius_neighbors_graph(X, mode=self.mode)
