"""`LocalOutlierFactor`: finds rows that lie in sparser places than their neighbours do."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from nearkin.estimators._compat import Interval, StrOptions, passes_for
from nearkin.estimators.base import BaseNeighbors
from nearkin.estimators.constraints import COUNT, SEARCH
from nearkin.estimators.searching import KNeighborsSearch
from nearkin.predictors.outliers import novelty_scores
from nearkin.predictors.params import TrainingData


def _only_with(*, novelty: bool) -> Callable[[Callable[..., Any]], Any]:
    """Hide a method in the other mode: a training row that is scored as new would be its own neighbour."""

    def decorate(method: Callable[..., Any]) -> Any:
        def check(model: Any) -> bool:
            if bool(model.novelty) != novelty:
                raise AttributeError(
                    f"{method.__name__} is not available when novelty={model.novelty}. Label the training "
                    "rows with novelty=False and fit_predict, or new rows with novelty=True and predict."
                )
            return True

        return available_if(check)(method)

    return decorate


@passes_for("LocalOutlierFactor")
class LocalOutlierFactor(KNeighborsSearch, OutlierMixin, BaseNeighbors):
    """Scores each row by how much denser its neighbours' surroundings are than its own.

    Parameters
    ----------
    n_neighbors : int, default=20
        With fewer rows, all the others are used.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.
    contamination : "auto" or float in (0, 0.5], default="auto"
        The share of the training rows to call outliers. "auto" takes those with a factor above 1.5.
    novelty : bool, default=False
        False offers `fit_predict`, for the training rows. True offers `predict`, `decision_function` and
        `score_samples`, for new rows.

    Attributes
    ----------
    negative_outlier_factor_ : array of shape (n_samples,)
        About -1 for an ordinary training row, and lower for an outlier.
    offset_ : float
        Rows that score below it are outliers.
    n_neighbors_ : int
    k_distances_, densities_ : arrays of shape (n_samples,)
        Each row's distance to its k-th neighbour, and its local reachability density. A row with k or more
        duplicates takes the k-th of the rows that differ from it.

    Examples
    --------
    >>> rows = [[0], [1], [2], [3], [20]]
    >>> LocalOutlierFactor(2).fit_predict(rows)
    array([ 1,  1,  1,  1, -1])
    >>> LocalOutlierFactor(2, novelty=True).fit(rows[:4]).predict([[1.5], [9]])
    array([ 1, -1])
    """

    _kind = "LocalOutlierFactor"
    _parameter_constraints: ClassVar = {
        **{name: allowed for name, allowed in SEARCH.items() if name not in ("scale", "device")},
        "n_neighbors": [COUNT],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "novelty": ["boolean"],
    }

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the rows X, an array or a sparse matrix, and score them. `y` is ignored."""
        return self._fit(TrainingData(X))

    @_only_with(novelty=False)
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and label each row of X: 1 for an inlier, -1 for an outlier. `y` is ignored."""
        return self.fit(X)._labels(None)

    @_only_with(novelty=True)
    def predict(self, X: Any = None) -> np.ndarray:
        """Label new rows, or with None the training rows: 1 for an inlier, -1 for an outlier."""
        return self._labels(X)

    @_only_with(novelty=True)
    def decision_function(self, X: Any) -> np.ndarray:
        """Give `score_samples` less `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    @_only_with(novelty=True)
    def score_samples(self, X: Any) -> np.ndarray:
        """Give minus the local outlier factor of each new row."""
        return novelty_scores(self._fitted(), X)

    def _labels(self, X: Any) -> np.ndarray:
        self._fitted()  # raises before a fit
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags
