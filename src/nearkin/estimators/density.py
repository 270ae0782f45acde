"""Density estimates: Parzen windows, and the k-th neighbour's ball."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight, check_array, check_is_fitted

from nearkin.estimators.base import COUNT, NeighborsBase
from nearkin.estimators.options import fit_method
from nearkin.learning.density import TOLERANCE, Parzen, neighbour_log_density
from nearkin.learning.density_bandwidth import RULES, likeliest_bandwidth, rule_of_thumb
from nearkin.learning.density_kernels import KERNELS
from nearkin.metrics import METRIC_NAMES, resolve_metric
from nearkin.runtime.threads import thread_count
from nearkin.search import build_index

_ERROR = Interval(Real, 0, None, closed="left")


class _Density(NeighborsBase):
    scale, device = "none", "cpu"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "metric": [StrOptions({*METRIC_NAMES, "pyfunc"} - {"nan_euclidean"}), callable],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows of X, of shape (n_samples, n_features). `y` is ignored.

        A row of `sample_weight` w counts as w copies of itself.
        """
        return self._fit_or_keep(self._learn, X, sample_weight)

    def _validate(self, X: Any, reset: bool) -> Any:
        return check_array(super()._validate(X, reset), ensure_all_finite=False)  # refuses sparse rows

    def _learn(self, X: Any, sample_weight: Any) -> None:
        rows = self._training_rows(X)
        metric, threads = resolve_metric(self.metric, self.metric_params), thread_count(self.n_jobs)
        index = build_index(rows, metric, threads)
        masses = np.ones(len(rows))
        if sample_weight is not None:
            masses *= _check_sample_weight(sample_weight, rows, dtype=np.float64, ensure_non_negative=True)
        if not masses.any():
            raise ValueError("Sample weights must contain at least one non-zero number.")
        if not masses.all():
            index, masses = build_index(rows[masses > 0], metric, threads), masses[masses > 0]
        self._index, self._masses = index, masses
        self._settle(index, masses)

    def _settle(self, index: Any, masses: np.ndarray) -> None:
        raise NotImplementedError

    def _log_density(self, queries: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def score_samples(self, X: Any) -> np.ndarray:
        """Give the natural log of the density at each row of X."""
        return self._log_density(self._query_rows(X))

    def score(self, X: Any, y: Any = None) -> float:
        """Give the total log density of the rows of X."""
        return float(self.score_samples(X).sum())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        return tags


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

    _parameter_constraints: ClassVar = {
        **_Density._parameter_constraints,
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

    def _settle(self, index: Any, masses: np.ndarray) -> None:
        try:
            fit_method(self.algorithm, self.metric, {"p": 2, "w": None}, index.rows, None)
        except ValueError:
            raise ValueError(
                f"invalid metric for algorithm={self.algorithm!r}: {self.metric!r}. Use algorithm='auto'."
            ) from None
        if self.bandwidth == "auto":
            threads = thread_count(self.n_jobs)
            self.bandwidth_ = likeliest_bandwidth(index, masses, KERNELS[self.kernel], threads)
        elif isinstance(self.bandwidth, str):
            self.bandwidth_ = rule_of_thumb(self.bandwidth, index, masses)
        else:
            self.bandwidth_ = float(self.bandwidth)

    def _log_density(self, queries: np.ndarray) -> np.ndarray:
        tolerance = min(max(self.rtol, TOLERANCE), 1)
        windows = Parzen(self._index, self._masses, KERNELS[self.kernel], self.bandwidth_, tolerance)
        return windows.log_density(queries, thread_count(self.n_jobs))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw an (n_samples, n_features) array from the density, for a gaussian or tophat kernel."""
        from scipy.special import gammainc

        check_is_fitted(self)
        width = self.n_features_in_
        ball = self._index.metric.unit_ball(width)
        if self.kernel not in ("gaussian", "tophat") or ball is None:
            raise NotImplementedError(
                "sample needs the gaussian or tophat kernel, and a Minkowski, seuclidean or Mahalanobis "
                f"metric. This model has {self.kernel!r} and {self.metric!r}."
            )
        random, edges = check_random_state(random_state), np.cumsum(self._masses)
        centres = self._index.rows[np.searchsorted(edges, random.uniform(size=n_samples) * edges[-1])]
        normal = random.normal(size=(n_samples, width))
        radii = np.linalg.norm(normal, axis=1, keepdims=True)
        if self.kernel == "tophat":
            radii = gammainc(width / 2, radii**2 / 2) ** (1 / width)
        return centres + self.bandwidth_ * radii * ball.directions(normal, random)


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

    _parameter_constraints: ClassVar = {**_Density._parameter_constraints, "n_neighbors": [COUNT, None]}

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _settle(self, index: Any, masses: np.ndarray) -> None:
        self.n_neighbors_ = int(self.n_neighbors or round(math.sqrt(len(masses))))
        if self.n_neighbors is None:  # or weights that sum to 1 would put every row in the ball
            self._masses = masses / masses.mean()

    def _log_density(self, queries: np.ndarray) -> np.ndarray:
        threads = thread_count(self.n_jobs)
        return neighbour_log_density(self._index, self._masses, queries, self.n_neighbors_, threads)
