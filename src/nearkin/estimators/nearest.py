"""Classification and regression by the k nearest rows."""

from numbers import Real
from typing import Any, ClassVar

from nearkin.estimators._compat import Interval, StrOptions, passes_for
from nearkin.estimators.constraints import COUNT, SEARCH, THRESHOLD, TIE_BREAK, Constraints
from nearkin.estimators.searching import KNeighborsSearch
from nearkin.estimators.supervised import Classifier, Regressor
from nearkin.learning.voting.counting import WEIGHTINGS

_VOTE: Constraints = {
    "n_neighbors": [COUNT, StrOptions({"auto"}), None],
    "weights": [StrOptions({*WEIGHTINGS, "auto"}), callable, None],
    "bandwidth": [Interval(Real, 0, None, closed="neither"), None],
    "scoring": [str, callable, None],
}
# scikit-learn's own `fit` has no such arguments, so code written for it never says whether to route them.
_NOT_ROUTED = {"groups": False, "sample_weight": False}


@passes_for("KNeighborsClassifier")
class KNeighborsClassifier(KNeighborsSearch, Classifier):
    """Classifies by a vote of the k nearest training rows. Rows that tie for the last places share them.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        "auto" chooses by leave-one-out.
    weights : str or callable, default="uniform"
        How a vote falls with distance d: "uniform"; "distance" (1 / d); "inverse_square"; "linear" or
        "quadratic" (down to almost 0 at each query's k-th distance); "exponential" (exp(-d / bandwidth));
        a function of an array of distances; or "auto", which chooses by leave-one-out.
    bandwidth : float, optional
        Only for `weights="exponential"`. By default it is chosen by leave-one-out.
    scoring : str or callable, optional
        What leave-one-out maximises: one of scikit-learn's names, or a scorer. By default, accuracy,
        in which each row counts by its class's weight.
    tie_break : {"lowest", "nearest"}, default="lowest"
        Which of the classes that tie wins: the first, or the one with the nearest row.
    class_weight : dict, "balanced", or a list with one for each output, optional
        Multiplies the votes for each class.
    threshold : float or {class: float}, optional
        `predict` gives a class other than the commonest, or the class named, from this probability on.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, scale, device
        See `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array of shape (n_classes,), or a list with one for each output
    n_neighbors_, weights_, bandwidth_
        As given, or as chosen.
    best_score_, cv_results_
        After a choice: its leave-one-out score, and a dict of columns with a row for each candidate.

    Examples
    --------
    >>> KNeighborsClassifier(1).fit([[0], [1], [9]], ["owl", "owl", "elk"]).predict([[8]])
    array(['elk'], dtype='<U3')
    """

    _kind = "KNeighborsClassifier"
    _parameter_constraints: ClassVar = {
        **SEARCH,
        **_VOTE,
        **TIE_BREAK,
        **THRESHOLD,
        "class_weight": [StrOptions({"balanced"}), dict, list, None],
    }
    __metadata_request__fit = _NOT_ROUTED

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Any = "uniform",
        bandwidth: float | None = None,
        scoring: Any = None,
        tie_break: str = "lowest",
        class_weight: Any = None,
        threshold: Any = None,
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


@passes_for("KNeighborsRegressor")
class KNeighborsRegressor(KNeighborsSearch, Regressor):
    """Predicts the weighted mean target of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        "auto" chooses by leave-one-out.
    weights : str or callable, default="uniform"
        How a vote falls with distance. See `KNeighborsClassifier`.
    bandwidth : float, optional
        Only for `weights="exponential"`. By default it is chosen by leave-one-out.
    scoring : str or callable, optional
        What leave-one-out maximises: one of scikit-learn's names, or a scorer. By default, R².
    algorithm, leaf_size, p, metric, metric_params, n_jobs, scale, device
        See `NearestNeighbors`.

    Attributes
    ----------
    n_neighbors_, weights_, bandwidth_, best_score_, cv_results_
        See `KNeighborsClassifier`.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    _kind = "KNeighborsRegressor"
    _parameter_constraints: ClassVar = {**SEARCH, **_VOTE}
    __metadata_request__fit = _NOT_ROUTED

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Any = "uniform",
        bandwidth: float | None = None,
        scoring: Any = None,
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
