"""Density estimation: by kernels (Parzen windows), and by the ball that holds k neighbours."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from nearkin.estimators._compat import Interval, StrOptions
from nearkin.estimators.base import BaseNeighbors
from nearkin.estimators.constraints import COUNT, THREADS, Constraints
from nearkin.learning.density.bandwidth import RULES
from nearkin.learning.density.kernels import KERNELS
from nearkin.metrics import METRIC_NAMES
from nearkin.predictors.density import draw_rows, log_density
from nearkin.predictors.params import TrainingData

_ERROR = Interval(Real, 0, None, closed="left")
_SHARED: Constraints = {
    "metric": [StrOptions({*METRIC_NAMES, "pyfunc"} - {"nan_euclidean"}), callable],
    "metric_params": [dict, None],
    **THREADS,
}


class _Density(BaseNeighbors):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keep a copy of the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight w counts as w copies of itself.
        """
        return self._fit(TrainingData(X, None, sample_weight))

    def score_samples(self, X: Any) -> np.ndarray:
        """Give the natural log of the density at each row of X."""
        return log_density(self._fitted(), X)

    def score(self, X: Any, y: Any = None) -> float:
        """Give the total log density of the rows of X. `y` is ignored."""
        return float(self.score_samples(X).sum())


class KernelDensity(_Density):
    """Estimates a density as the mean of windows centred on the training rows.

    Parameters
    ----------
    bandwidth : float, "scott", "silverman" or "auto", default=1.0
        The rules follow the spread of the rows. "auto" maximises the leave-one-out likelihood.
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}, default="gaussian"
    metric : str or callable, default="euclidean"
    metric_params : dict, optional
    rtol : float, default=0
        The share of a density that may be lost by skipping far rows. At least 1e-11 is used.
    atol, algorithm, breadth_first, leaf_size
        Accepted for scikit-learn's sake. They change nothing.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Attributes
    ----------
    bandwidth_ : float
        As given, or as chosen.

    Examples
    --------
    >>> KernelDensity(kernel="tophat").fit([[0], [1], [9], [10]]).score_samples([[0.5], [5]]).round(3)
    array([-1.386,   -inf])
    """

    _kind = "KernelDensity"
    _parameter_constraints: ClassVar = {
        **_SHARED,
        "bandwidth": [Interval(Real, 1e-300, None, closed="left"), StrOptions({*RULES, "auto"})],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree"})],
        "kernel": [StrOptions(set(KERNELS))],
        "atol": [_ERROR],
        "rtol": [_ERROR],
        "breadth_first": ["boolean"],
        "leaf_size": [COUNT],
    }

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: Any = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw new rows from the density, for a gaussian or tophat kernel.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState or None, default=None

        Returns
        -------
        array of shape (n_samples, n_features)
        """
        return draw_rows(self._fitted(), n_samples, check_random_state(random_state))


class KNeighborsDensity(_Density):
    """Estimates a density as k / (n * volume), from the smallest ball around a query that holds k rows.

    The ball is small where rows are dense and wide where they are few, so there is no bandwidth to choose.

    Parameters
    ----------
    n_neighbors : int, optional
        By default, the square root of the number of rows, whose weights are then scaled to a mean of 1.
    metric, metric_params, n_jobs
        See `KernelDensity`.

    Attributes
    ----------
    n_neighbors_ : int

    Examples
    --------
    >>> np.exp(KNeighborsDensity(2).fit([[0], [1], [9], [10]]).score_samples([[0.5], [5]]))
    array([0.5   , 0.0625])
    """

    _kind = "KNeighborsDensity"
    _parameter_constraints: ClassVar = {**_SHARED, "n_neighbors": [COUNT, None]}

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())
