"""Estimators that take a raw table and learn everything else."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.auto_checks import CheckedTable
from nearkin.estimators.auto_summary import summarise
from nearkin.estimators.base import COUNT, KNeighborsBase
from nearkin.estimators.explanation import Explanation, Explanations
from nearkin.estimators.learned import LearnedVote
from nearkin.estimators.upkeep import UpdatableClassifier, UpdatableRegressor
from nearkin.estimators.voting import THRESHOLD, VotingClassifier
from nearkin.learning.centring import CENTRED
from nearkin.learning.chances import learn_tempering
from nearkin.learning.counting import KINDS, PEAKED
from nearkin.learning.crossfit import cross_fit
from nearkin.learning.curves import embed
from nearkin.learning.evidence import list_votes
from nearkin.learning.intervals import calibrate, require_squarable
from nearkin.learning.poll import Poll
from nearkin.learning.scoring import Judge
from nearkin.learning.smooth_tuning import centred, choose_smooth_rule, peak_for_copies, smooth_ks, usual_mass
from nearkin.learning.sweep import Sweep
from nearkin.learning.tuning import (
    choose_rule,
    scored_rows,
)
from nearkin.learning.vote import Weighting
from nearkin.learning.voters import Voters
from nearkin.metrics import Metric, resolve_metric
from nearkin.runtime.threads import thread_count
from nearkin.search import Index
from nearkin.tables.columns import Table, has_names, read_table
from nearkin.tables.features import columns_of
from nearkin.tables.fitting import (
    Sample,
    draw_sample,
    find_identifiers,
    learn_space,
    scale_space,
    without_unused_values,
)
from nearkin.tables.scaling import SCALES
from nearkin.tables.spaces import LearnedSpace, ScaledSpace

# Other metrics, such as cosine or haversine, have a meaning only on the columns as they are.
_LEARNABLE = {"auto", "manhattan", "cityblock", "l1", "euclidean", "l2", "minkowski", "chebyshev"}
_EXPONENTIAL = {PEAKED, *CENTRED, *CENTRED.values()}  # all take the bandwidth of the plain kind
_USUAL_ROWS = 200  # training rows that show how far apart rows usually are
_MEASURED_ROWS = 500  # for the importances

_CONSTRAINTS = {
    "n_neighbors": [COUNT, StrOptions({"auto"})],
    "weights": [StrOptions({*KINDS, *CENTRED.values(), "auto"}), callable],
    "metric": [str],
    "metric_params": [dict, None],
    "scale": [StrOptions({*SCALES, "auto"})],
    "scoring": [str, callable, None],
    "drop_ids": ["boolean"],
    "random_state": ["random_state"],
    "n_jobs": [Integral, None],
    "device": [str],
}


class _AutoVote(KNeighborsBase, CheckedTable, LearnedVote):
    __metadata_request__fit: ClassVar = {"groups": False}
    _space: LearnedSpace | ScaledSpace
    _fewest_scored: ClassVar[int]  # left-out rows. A large table scores a tenth of its own.

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the metric and the vote, and keep a copy of the training rows.

        Parameters
        ----------
        X : pandas or Polars data frame, or array-like, of shape (n_samples, n_features)
            Numbers, text, categories, booleans and dates, with or without missing cells.
        y : array-like of shape (n_samples,)
            Rows with no target get no vote, and are counted in `n_unlabelled_`.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight w counts like w copies of itself; 0 takes it out.
        groups : array-like of shape (n_samples,), optional
            Rows with the same label, such as a patient's or a month's, never vouch for each other in
            learning, tuning or calibration. Give it if new rows will come from new groups.
        """
        return self._fit_or_keep(self._learn, X, y, sample_weight, groups)

    def _learn(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> None:
        y, sample_weight, self.n_unlabelled_ = self._labelled(y, sample_weight)
        super()._learn(X, y, sample_weight, groups)

    def _training_rows(self, X: Any) -> Table:
        table, self.ignored_columns_ = read_table(X), {}
        self.n_samples_fit_, self.n_features_in_ = table.shape
        if has_names(X):
            self.feature_names_in_ = np.array(table.names, object)
        return table

    def _fit_index(self, rows: Table, masses: np.ndarray | None = None) -> None:
        voters, random = self._voters, self._random()
        self._mass_unit = 1.0
        if masses is not None and self.n_neighbors == "auto":  # only their proportions can matter
            self._mass_unit = usual_mass(masses)
            voters = self._voters = Voters(voters.targets, voters.class_weights, masses / self._mass_unit)
        voters.require_places(1 if self.n_neighbors == "auto" else self.n_neighbors)
        named, emptied = hasattr(self, "feature_names_in_"), self._emptied_columns()
        self.ignored_columns_ = (find_identifiers(rows, named) if self.drop_ids else {}) | emptied
        self._table = rows = without_unused_values(rows, self.ignored_columns_)
        sample = draw_sample(rows, self._used_columns(), voters, self._groups, random)
        self.n_copies_ = int(voters.size - 1 - sample.copies.max())
        self._name_leaks(sample.rows)
        self._fit_space(sample, self._settle_metric(), random)
        spreads = self._space.spreads(rows.take(_spread_out(sample.rows, _MEASURED_ROWS)))
        self.feature_importances_ = spreads / (spreads.sum() or 1)

    def _settle_metric(self) -> Metric:
        self.effective_metric_ = "manhattan" if self.metric == "auto" else self.metric
        defaults = {"p": 2, "w": None} if self.metric == "minkowski" else {}
        self.effective_metric_params_ = {**defaults, **(self.metric_params or {})}
        return resolve_metric(self.effective_metric_, self.effective_metric_params_)

    def _fit_space(self, sample: Sample, metric: Metric, random: np.random.Generator) -> None:
        table, columns, threads = self._table, self._used_columns(), thread_count(self.n_jobs)
        learning = self.scale == "auto" and self.metric in _LEARNABLE
        if learning and (fit := learn_space(table, columns, self._voters, sample, random, threads)):
            self._space, self.scale_ = fit.space, "learned"
            self._tune(cross_fit(fit.places, fit.fold_curves, fit.folds, metric, threads), sample)
            self._build(embed(fit.places, fit.space.curves), metric)
        else:
            self.scale_ = self.scale if self.scale != "auto" else "minmax" if learning else "none"
            self._space = scale_space(table, columns, self._voters, self.scale_)
            self._build(self._space.points(table), metric)
            self._tune(self._index, sample)

    def _tune(self, index: Index, sample: Sample) -> Sweep | None:
        """Settle the vote on `index`, in which no row has had a say in its own neighbours.

        Returns the neighbours of the rows of `_left_out`, if they are at hand.
        """
        voters, (poll, weights, cases), sweep = self._voters, self._left_out(index, sample), None
        k, tie_break = None if self.n_neighbors == "auto" else self.n_neighbors, self._tie_break()
        exponential = isinstance(self.weights, str) and self.weights in _EXPONENTIAL
        as_learned = self.scale_ == "learned" and self.effective_metric_ == "manhattan"
        smooth = as_learned and (exponential or self.weights == "auto") and self.scoring is None
        if smooth and (ks := smooth_ks(poll, k, usual_mass(sample.masses))):
            sweep = Sweep(poll, ks[-1], tie_break)
            rule, self.best_score_, self.cv_results_ = choose_smooth_rule(sweep, ks, weights, cases)
            if self.weights == "auto" and self.n_copies_ and sample.groups is None:
                rule = peak_for_copies(index, voters, np.asarray(poll.own), rule, poll.threads)
            if self.weights in ("auto", *CENTRED.values()):
                rule = centred(rule, ks)
        else:
            judge = Judge(self.scoring, self._decode, getattr(self, "classes_", None))
            given = (
                None if self.weights == "auto" else Weighting("exponential" if exponential else self.weights)
            )
            rule, self.best_score_, self.cv_results_ = choose_rule(
                index, voters, judge, k, given, tie_break, poll.threads, groups=poll.groups
            )
        self._keep_rule(rule)
        if exponential:
            self.weights_ = self.weights
        return sweep

    def _left_out(self, index: Index, sample: Sample) -> tuple[Poll, np.ndarray | None, int]:
        """A poll of the rows to score, their weights, and how many distinct cases they are."""
        own, weights = scored_rows(self._voters, Judge(), max(sample.cases // 10, self._fewest_scored))
        poll = Poll(index, self._voters, None, thread_count(self.n_jobs), own, sample.left_out_together)
        return poll, weights, len(np.unique(sample.copies[own]))

    def _terms(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        metric = self.effective_metric_, self.effective_metric_params_
        return self._space.terms(query, rows, self.n_features_in_, *metric)

    def _k(self) -> int:
        return self.n_neighbors_ or 1

    def _query_rows(self, X: Any) -> Table | None:
        check_is_fitted(self)
        super()._query_rows(None)
        if X is None:
            return None
        return self._read(X, columns_of(self._space.features))

    def _points(self, rows: Table | None) -> np.ndarray | None:
        return None if rows is None else self._space.points(rows)

    def explain(self, X: Any) -> Explanations:
        """Show the training rows behind the prediction for each row of X. See `Explanation`."""
        queries, predictions = self._query_rows(X), self.predict(X)
        space, table = self._space, self._table
        listed = list_votes(self._poll(queries), self._rule())
        queries = table if queries is None else queries
        usual = space.parts(table.take(_spread_out(np.arange(self.n_samples_fit_), _USUAL_ROWS)))
        return Explanations(
            Explanation(
                prediction=prediction,
                columns=table.names,
                query=cells,
                **votes._asdict(),
                targets=self._decode(self._voters.targets[:, votes.rows]),
                values=table.cells(votes.rows),
                terms=self._terms(query, space.parts(table.take(votes.rows))),
                usual_terms=self._terms(query, usual).mean(axis=0),
            )
            for prediction, cells, query, votes in zip(
                predictions, queries.cells(slice(None)), space.parts(queries), listed, strict=True
            )
        )

    def summary(self) -> str:
        """Describe what was learned, in a few lines of text."""
        check_is_fitted(self)
        return summarise(self, self._table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags


def _spread_out(items: np.ndarray, most: int) -> np.ndarray:
    return items[:: -(-len(items) // most)]


class AutoClassifier(_AutoVote, UpdatableClassifier):
    """Classifies the rows of a raw table by a vote of their nearest training rows, under a learned metric.

    Whatever is left at "auto" is learned from the training rows. What is given stays as given.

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
        "auto" learns each column's weight and shape. The others only fill gaps and encode levels as 0 or 1.
    scoring : str or callable, optional
        What the choice of k and weights maximises: one of scikit-learn's names, or a scorer.
    class_weight : dict or "balanced", optional
        Multiplies the votes for each class, and its rows' say in the metric. Each is above 0.
    threshold : float or {class: float}, optional
        `predict` gives a class other than the commonest, or the class named, from this probability on.
    tie_break : {"nearest", "lowest"}, default="nearest"
    drop_ids : bool, default=True
        Whether to ignore columns that look like ids or row numbers.
    random_state : int, RandomState or None, default=0
    n_jobs, device
        See `NearestNeighbors`. Learning runs on the CPU.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    feature_importances_ : array of shape (n_features,)
        How far each column moves the rows' points, as a share of all columns.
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

    _parameter_constraints: ClassVar = {
        **_CONSTRAINTS,
        "tie_break": VotingClassifier._parameter_constraints["tie_break"],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "threshold": THRESHOLD,
    }
    _fewest_scored = 1000  # more changed no choice for the better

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
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _learn(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> None:
        if isinstance(self.class_weight, dict) and 0 in self.class_weight.values():
            raise ValueError(
                "class_weight must be above 0, or a row amid that class gets no vote. To take a class out, "
                f"drop its rows, or give them a sample_weight of 0. Got {self.class_weight}."
            )
        super()._learn(X, y, sample_weight, groups)

    def _tune(self, index: Index, sample: Sample) -> None:
        sweep, self._tempering = super()._tune(index, sample), None
        if not np.isnan(self.best_score_):
            (poll, weights, cases), rule = self._left_out(index, sample), self._rule()
            sweep = sweep or Sweep(poll, self._k(), rule.tie_break)
            self._tempering = learn_tempering(sweep.class_shares(self._k(), rule.weighting), weights, cases)


class AutoRegressor(_AutoVote, UpdatableRegressor):
    """Predicts a weighted mean of the nearest training rows of a raw table, under a learned metric.

    The parameters and attributes are those of `AutoClassifier`, less those about classes.

    Examples
    --------
    >>> rows = [[50, "flat"], [60, "flat"], [120, "house"], [None, "house"]]
    >>> AutoRegressor(1).fit(rows, [200, 230, 500, 450]).predict([[58, "flat"]])
    array([230.])
    """

    _parameter_constraints: ClassVar = _CONSTRAINTS
    _fewest_scored = 2000  # squared errors vary more than those of shares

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
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _tune(self, index: Index, sample: Sample) -> None:
        require_squarable(self._voters.targets)
        super()._tune(index, sample)
        rule, threads, self._calibration = self._rule(), thread_count(self.n_jobs), None
        if not np.isnan(self.best_score_):
            self._calibration = rule, calibrate(index, self._voters, rule, threads, sample.left_out_together)
