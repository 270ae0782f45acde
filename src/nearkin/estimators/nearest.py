"""Classification and regression by the k nearest rows."""

import functools
import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils._param_validation import Interval, StrOptions

from nearkin.estimators.base import COUNT, KNeighborsBase, NeighborsBase
from nearkin.estimators.upkeep import UpdatableClassifier, UpdatableRegressor
from nearkin.estimators.voting import THRESHOLD, VotingBase, VotingClassifier
from nearkin.learning.counting import WEIGHTINGS
from nearkin.learning.poll import Poll
from nearkin.learning.scoring import Judge
from nearkin.learning.tuning import Choice, choose_rule
from nearkin.learning.vote import Rule, Verdict, Weighting, vote, vote_alone
from nearkin.runtime.threads import thread_count
from nearkin.search import fewest_stored

_RULE_CONSTRAINTS = {
    "n_neighbors": [COUNT, StrOptions({"auto"}), None],
    "weights": [StrOptions({*WEIGHTINGS, "auto"}), callable, None],
    "bandwidth": [Interval(Real, 0, None, closed="neither"), None],
    "scoring": [str, callable, None],
}


def _checked_rule(k: Any, name: Any, bandwidth: float | None, tie_break: str) -> Rule:
    if not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"n_neighbors must be a whole number from 1 up, or 'auto'. Got {k!r}.")
    if name == "exponential" and bandwidth is None:
        raise ValueError("Exponential weights need a bandwidth: give one, or fit again to choose one.")
    return Rule(int(k), Weighting(name, bandwidth), tie_break)


_remembered_rule = functools.lru_cache(maxsize=256, typed=True)(_checked_rule)


class _NearestVote(KNeighborsBase, VotingBase):
    # scikit-learn's own class has no such argument, so code written for it never says whether to route one.
    __metadata_request__fit: ClassVar = {"groups": False, "sample_weight": False}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Keep a copy of the training rows and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight w votes like w copies of itself; 0 takes its vote away.
        groups : array-like of shape (n_samples,), optional
            Rows with the same label are left out together, in choosing the vote and calibrating intervals.
        """
        return self._fit_or_keep(self._learn, X, y, sample_weight, groups)

    def _settle_rule(self) -> None:
        if self._voters.masses is not None:
            self._voters.require_places(1 if self.n_neighbors == "auto" else self.n_neighbors or 1)
        self._settle_choice()

    def _settle_choice(self) -> None:
        k = None if self.n_neighbors == "auto" else self.n_neighbors
        weighting = Weighting(
            self.weights or "uniform", self.bandwidth if self.weights == "exponential" else None
        )
        if self.n_neighbors == "auto" or self.weights == "auto" or weighting == ("exponential", None):
            judge = Judge(self.scoring, self._decode, getattr(self, "classes_", None))
            choice = self._choose(judge, k, None if self.weights == "auto" else weighting)
            k, weighting = choice.rule.k, choice.rule.weighting
            self.best_score_, self.cv_results_ = choice.score, choice.results
        elif "cv_results_" in self.__dict__:  # from before `set_params` fixed the rule
            del self.best_score_, self.cv_results_
        self.n_neighbors_, (self.weights_, self.bandwidth_) = k, weighting

    def _choose(self, judge: Judge, k: int | None, weighting: Weighting | None) -> Choice:
        most = fewest_stored(self._index.rows) - 1 if self.metric == "precomputed" else math.inf
        how = self._tie_break(), thread_count(self.n_jobs)
        return choose_rule(self._index, self._voters, judge, k, weighting, *how, most, self._groups)

    def _rule(self) -> Rule:
        # As in scikit-learn, a parameter that is set after the fit takes effect.
        name = self.weights_ if self.weights == "auto" else self.weights or "uniform"
        bandwidth = None
        if name == "exponential":
            bandwidth = self.bandwidth_ if self.weights == "auto" else self.bandwidth or self.bandwidth_
        make = _checked_rule if callable(name) else _remembered_rule
        return make(self._k(), name, bandwidth, self._tie_break())

    def _vote(self, X: Any, probabilities: bool = False) -> Verdict:
        if isinstance(X, Poll):
            return super()._vote(X, probabilities)
        rows, rule = self._query_rows(X), self._rule()
        if type(rows) is np.ndarray and len(rows) == 1:
            threads = thread_count(self.n_jobs)
            return vote_alone(self._index, self._voters, self._points(rows), threads, rule, probabilities)
        return vote(self._poll(rows), rule, probabilities)

    def _poll(self, rows: Any, own: np.ndarray | None = None) -> Poll:
        self._check_graph(rows, self._k())
        return super()._poll(rows, own)


class KNeighborsClassifier(_NearestVote, UpdatableClassifier):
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

    _parameter_constraints: ClassVar = {
        **VotingClassifier._parameter_constraints,
        **_RULE_CONSTRAINTS,
        "class_weight": [StrOptions({"balanced"}), dict, list, None],
        "threshold": THRESHOLD,
    }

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


class KNeighborsRegressor(_NearestVote, UpdatableRegressor):
    """Predicts the weighted mean target of the k nearest training rows.

    The parameters and attributes are those of `KNeighborsClassifier`, less those about classes. The default
    `scoring` is R².

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    _parameter_constraints: ClassVar = {**NeighborsBase._parameter_constraints, **_RULE_CONSTRAINTS}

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


neighbors.KNeighborsClassifier.register(KNeighborsClassifier)
neighbors.KNeighborsRegressor.register(KNeighborsRegressor)
