"""Classification and regression by the rows inside a radius."""

from numbers import Real
from typing import Any, ClassVar, Self

from nearkin.estimators._compat import StrOptions, passes_for
from nearkin.estimators.constraints import RADIUS, SEARCH, TIE_BREAK, Constraints
from nearkin.estimators.searching import RadiusSearch
from nearkin.estimators.supervised import Classifier, Regressor

_VOTE: Constraints = {"radius": [RADIUS], "weights": [StrOptions({"uniform", "distance"}), callable, None]}


@passes_for("RadiusNeighborsClassifier")
class RadiusNeighborsClassifier(RadiusSearch, Classifier):
    """Classifies by a vote of the training rows at most `radius` away.

    Parameters
    ----------
    radius : float, default=1.0
    weights : {"uniform", "distance"} or callable, default="uniform"
    outlier_label : a label, "most_frequent", or a list with a label for each output, optional
        The answer for a query with no row inside the radius. By default such a query is an error.
    tie_break
        See `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, scale, device
        See `NearestNeighbors`.

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(2, outlier_label="fox").fit([[0], [1], [9]], ["owl", "owl", "elk"])
    >>> model.predict([[8], [50]])
    array(['elk', 'fox'], dtype='<U3')
    """

    _kind = "RadiusNeighborsClassifier"
    _parameter_constraints: ClassVar = {
        **SEARCH,
        **_VOTE,
        **TIE_BREAK,
        "outlier_label": [Real, str, "array-like", None],
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        outlier_label: Any = None,
        tie_break: str = "lowest",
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

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Keep a copy of the training rows and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        """
        return super().fit(X, y)


@passes_for("RadiusNeighborsRegressor")
class RadiusNeighborsRegressor(RadiusSearch, Regressor):
    """Predicts the weighted mean target of the training rows at most `radius` away, or NaN if there is none.

    Parameters
    ----------
    radius : float, default=1.0
    weights : {"uniform", "distance"} or callable, default="uniform"
    algorithm, leaf_size, p, metric, metric_params, n_jobs, scale, device
        See `NearestNeighbors`.

    Examples
    --------
    >>> RadiusNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[1], [8]])
    array([15., 90.])
    """

    _kind = "RadiusNeighborsRegressor"
    _parameter_constraints: ClassVar = {**SEARCH, **_VOTE}

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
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

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Keep a copy of the training rows and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        """
        return super().fit(X, y)
