"""Estimators that take a raw table and learn everything else."""

from typing import Any, ClassVar

from sklearn.base import TransformerMixin

from nearkin.estimators._compat import StrOptions
from nearkin.estimators.constraints import COUNT, THREADS, THRESHOLD, TIE_BREAK, Constraints
from nearkin.estimators.points import transform
from nearkin.estimators.searching import KNeighborsSearch
from nearkin.estimators.supervised import Classifier, Regressor
from nearkin.learning.voting.counting import PEAKED, WEIGHTINGS
from nearkin.learning.voting.local_linear import CENTRED
from nearkin.predictors.table.encoder import drifted_columns
from nearkin.predictors.table.summary import summarise
from nearkin.tables.encoding.scaling import SCALES

_SHARED: Constraints = {
    "n_neighbors": [COUNT, StrOptions({"auto"})],
    "weights": [StrOptions({*WEIGHTINGS, PEAKED, *CENTRED.values(), "auto"}), callable],
    "metric": [str],
    "metric_params": [dict, None],
    "scale": [StrOptions({*SCALES, "auto"})],
    "scoring": [str, callable, None],
    "drop_ids": ["boolean"],
    "free_text": [str, int, list, tuple, None],
    "embed": [str, None],
    "random_state": ["random_state"],
    "device": [str],
    **THREADS,
}
_NOT_ROUTED = {"groups": False}  # as without metadata routing, a splitter's groups do not reach `fit`


class AutoClassifier(KNeighborsSearch, TransformerMixin, Classifier):
    """Classifies the rows of a raw table by a vote of their nearest training rows, under a learned metric.

    X is a pandas or Polars frame, or an array, of numbers, categories, booleans, dates, free text and
    vectors, with or without missing values. The metric comes from neighbourhood components analysis. Whatever
    is left at "auto" is learned from the training rows, and what is given stays. Rows with no target get no
    vote.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
    weights : str or callable, default="auto"
        See `KNeighborsClassifier`. Any name that `weights_` may hold can be given too.
    metric : str, default="auto"
        "auto" is Manhattan. Euclidean, Minkowski and Chebyshev distances are also taken between learned
        points. Any other metric is taken on the columns as they are, or as `scale` makes them.
    metric_params : dict, optional
    scale : {"auto", "none", "minmax", "standard"}, default="auto"
        "auto" learns each column's weight and shape. The others only impute medians and one-hot encode.
    scoring : str or callable, optional
        What the choice of k and weights maximises: one of scikit-learn's names, or a scorer.
    class_weight : dict or "balanced", optional
        Multiplies the votes for each class, and its rows' say in the metric. Each is above 0.
    threshold : float or {class: float}, optional
        `predict` gives a class other than the commonest, or the class named, from this probability on.
    tie_break : {"nearest", "lowest"}, default="nearest"
    drop_ids : bool, default=True
        Whether to ignore columns that look like ids or row numbers.
    free_text : column, list of columns or False, optional
        Columns to compare by their words, beside those that hold sentences. Each is a name, or a position
        from 0. With False no column is.
    embed : str, optional
        A pretrained model, by its name on Hugging Face or its folder, through which free text goes. For a
        model of images, X holds pictures. It needs the extra `embed`.
    random_state : int, RandomState or None, default=0
    n_jobs, device
        See `NearestNeighbors`. Learning runs on the CPU.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    feature_importances_ : array of shape (n_features,)
        Permutation importances on held-out rows, as shares that sum to 1. Where no metric is learned, and
        X has under 40 rows or over 64 columns, they are the columns' shares of the distance.
    ignored_columns_ : dict
        The reason for each column that was taken for an id.
    leaks_ : dict
        Each column that alone nearly gives away the target, with the share of its variation that it explains.
    n_neighbors_, weights_, bandwidth_, scale_
        As given, or as chosen. `scale_` is "learned" for a learned metric.
    n_copies_, n_unlabelled_ : int
        Training rows that repeat an earlier one, and that have no target.
    best_score_, cv_results_
        The left-out score of the best candidate, and of each. With a learned metric and no
        `scoring`, this is minus the squared error of the probabilities, before the weights are centred.

    Examples
    --------
    >>> rows = [[1.2, "fur"], [0.9, "fur"], [0.3, "feathers"], [None, "feathers"]]
    >>> AutoClassifier().fit(rows, ["elk", "elk", "owl", "owl"]).predict([[0.4, "feathers"]])
    array(['owl'], dtype='<U3')
    """

    _kind = "AutoClassifier"
    _parameter_constraints: ClassVar = {
        **_SHARED,
        **TIE_BREAK,
        **THRESHOLD,
        "class_weight": [StrOptions({"balanced"}), dict, None],
    }
    __metadata_request__fit = _NOT_ROUTED

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        weights: Any = "auto",
        metric: str = "auto",
        metric_params: dict[str, Any] | None = None,
        scale: str = "auto",
        scoring: Any = None,
        class_weight: Any = None,
        threshold: Any = None,
        tie_break: str = "nearest",
        drop_ids: bool = True,
        free_text: Any = None,
        embed: str | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    transform = transform

    def summary(self) -> str:
        """Describe what was learned, in a few lines of text."""
        return summarise(self._fitted())

    def changed_columns(self, X: Any) -> dict[str, str]:
        """Say how the data frame X has drifted from the training rows, as `ChangedInputWarning` does."""
        return drifted_columns(self._fitted(), X)


class AutoRegressor(KNeighborsSearch, TransformerMixin, Regressor):
    """Predicts a weighted mean of the nearest training rows of a raw table, under a learned metric.

    It takes the same tables as `AutoClassifier`, and has its attributes, less those about classes.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
    weights : str or callable, default="auto"
    metric : str, default="auto"
    metric_params : dict, optional
    scale : {"auto", "none", "minmax", "standard"}, default="auto"
    scoring : str or callable, optional
    drop_ids : bool, default=True
    free_text : column, list of columns or False, optional
    embed : str, optional
    random_state : int, RandomState or None, default=0
    n_jobs, device
        All as in `AutoClassifier`.

    Examples
    --------
    >>> rows = [[50, "flat"], [60, "flat"], [120, "house"], [None, "house"]]
    >>> AutoRegressor(1).fit(rows, [200, 230, 500, 450]).predict([[58, "flat"]])
    array([230.])
    """

    _kind = "AutoRegressor"
    _parameter_constraints: ClassVar = _SHARED
    __metadata_request__fit = _NOT_ROUTED

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        weights: Any = "auto",
        metric: str = "auto",
        metric_params: dict[str, Any] | None = None,
        scale: str = "auto",
        scoring: Any = None,
        drop_ids: bool = True,
        free_text: Any = None,
        embed: str | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    transform = transform

    def summary(self) -> str:
        """Describe what was learned, in a few lines of text."""
        return summarise(self._fitted())

    def changed_columns(self, X: Any) -> dict[str, str]:
        """Say how the data frame X has drifted from the training rows, as `ChangedInputWarning` does."""
        return drifted_columns(self._fitted(), X)
