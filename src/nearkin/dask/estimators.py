"""The local estimators' parameters and rules, with the rows on a cluster."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from itertools import cycle, starmap
from operator import attrgetter, getitem
from typing import Any, Self

import dask.array as da
import numpy as np
from dask import is_dask_collection
from dask.task_spec import TaskRef
from distributed import get_client
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.dask import graph as graphs
from nearkin.dask.blocks import BLOCK_VALUES, Blocks, as_collection, recut, row_blocks
from nearkin.dask.graph import Graph, Team
from nearkin.dask.lists import Queries, as_poll
from nearkin.dask.parts import Summary, read_rows
from nearkin.dask.placement import Piece
from nearkin.dask.shard import Recipe, Shard
from nearkin.dask.training import build_shards, read_parts
from nearkin.dask.tuning import LeftOutPoll
from nearkin.estimators import nearest, unsupervised
from nearkin.estimators.base import KNeighborsBase
from nearkin.estimators.options import effective_metric
from nearkin.learning.scoring import Judge
from nearkin.learning.tuning import Choice, choose_by_poll
from nearkin.learning.vote import Rule, Weighting, vote
from nearkin.metrics import CompiledMetric, resolve_metric
from nearkin.search import TIE_BAND
from nearkin.tables.scaling import learn_scaling

_BLOCK_MATCHES = 1 << 20  # what one task lists, where the queries' blocks can be cut
_LEAST_SHARE = 2000  # queries for a team: fewer are answered sooner than a task is scheduled
_LEAST_WORK = 1 << 31  # or, if that takes fewer, those that meet this many training values


class _LocalOnly:
    """Hides a method that needs the rows in one process."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        raise AttributeError(f"nearkin.dask has no {self.name}. It needs the rows in one process.")


class _OnCluster(KNeighborsBase):
    kneighbors_graph: Any = _LocalOnly()
    partial_fit: Any = _LocalOnly()
    retune: Any = _LocalOnly()
    remove: Any = _LocalOnly()

    def _learn(self, X: Any, y: Any = None, sample_weight: Any = None) -> None:
        if self.device != "cpu" or self.metric == "precomputed":
            raise ValueError('nearkin.dask takes neither a device other than "cpu" nor metric="precomputed".')
        if self.scale != "none" and self.metric == "haversine":
            raise ValueError(f"scale={self.scale!r} has no meaning with metric='haversine'.")
        try:
            self._client = get_client()
        except ValueError:
            raise ValueError("nearkin.dask needs a cluster. First make a distributed.Client.") from None
        self.effective_metric_, self.effective_metric_params_ = effective_metric(
            self.metric, self.p, self.metric_params
        )
        metric = resolve_metric(self.effective_metric_, self.effective_metric_params_)
        parts, summaries = read_parts(
            self._client, self._blank(), metric, self._table(X, reset=True), y, sample_weight
        )
        self.n_samples_fit_ = sum(summary.size for summary in summaries)
        self.n_features_in_ = summaries[0].rows.shape[1]
        class_weights, classes = self._learn_summaries(summaries)
        scaling = None
        if self.scale != "none":
            masses = np.repeat([summary.mass / 2 for summary in summaries], 2)
            scaling = learn_scaling(np.vstack([summary.rows for summary in summaries]), self.scale, masses)
        self._recipe = Recipe(metric, scaling, class_weights)
        self._teams, self._runs = build_shards(self._client, parts, summaries, self._recipe, classes)

    def _learn_summaries(self, summaries: list[Summary]) -> tuple[Any, list[Any]]:
        """Returns the class weights, and for each block the class numbers of its labels."""
        return None, [None] * len(summaries)

    def _blank(self) -> Self:
        """An estimator for tasks, which can check blocks and decode answers, and holds nothing else."""
        blank, state = object.__new__(type(self)), vars(self)
        names = state.keys() & {*self._parameter_constraints, "classes_", "outputs_2d_", "_targets_2d"}
        blank.__dict__ = {name: state[name] for name in names}
        return blank

    def _table(self, X: Any, reset: bool) -> Any:
        """Check the number and the names of the columns, as far as they are known."""
        table = as_collection(X)
        if table.ndim != 2:
            raise ValueError(f"Expected 2D array, got {table.ndim}D array instead. X needs rows and columns.")
        if not math.isnan(width := table._meta.shape[1] if hasattr(table, "columns") else table.shape[1]):
            like = getattr(X, "_meta", X) if hasattr(X, "columns") else np.empty((0, width))
            validate_data(self, like, reset=reset, skip_check_array=True)
        return table

    def _most_queries(self, count: float, k: int) -> int:
        """For one task, so that each team gets some of `count`, which may be NaN."""
        least = min(_LEAST_SHARE, _LEAST_WORK / (self.n_samples_fit_ * self.n_features_in_))
        share = max(count / len(self._teams), least if isinstance(self._recipe.metric, CompiledMetric) else 1)
        return math.ceil(np.fmin(_BLOCK_MATCHES / (k + 1), share))

    def _ask(self, X: Any, k: int, plan: Callable[..., Any]) -> Callable[[Any, np.ndarray], da.Array]:
        """Follow `plan` for each block of queries. Returns `Graph.array` for the results."""
        if X is None:
            blocks = Blocks([], tuple(run.stop - run.start for run in self._runs))
        else:
            blocks = row_blocks(self._table(X, reset=False))
        most = self._most_queries(sum(blocks.sizes), k)
        short = -1 if X is None else min(most, _LEAST_SHARE, BLOCK_VALUES // self.n_features_in_)
        groups = recut(blocks.sizes, short, most)
        graph, read = Graph(blocks.parts[:1]), partial(_read_queries, self._blank(), self._recipe)

        def cut(part: int, start: int, stop: int) -> TaskRef:
            block, whole = TaskRef(blocks.parts[part].key), not stop - start < blocks.sizes[part]
            return block if whole else graph.add(getitem, block, slice(start, stop))

        def reading(team: Team, pieces: list[Piece]) -> list[Any]:
            if X is not None:
                return [read, pieces, *starmap(cut, pieces)]
            first, _, shard = self._runs[pieces[0].part]
            return [Shard.pick, team[shard], range(first + pieces[0].start, first + pieces[0].stop)]

        teams = self._teams if len(groups) == 1 else map(graph.shared, self._teams)
        results = [graph.visit(plan, team, *reading(team, it)) for it, team in zip(groups, cycle(teams))]
        return partial(graph.array, results, [sum(stop - start for _, start, stop in it) for it in groups])

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Give the local estimator's result as lazy Dask arrays. Rows count through all partitions."""
        check_is_fitted(self)
        k = self._listed_k(X) if n_neighbors is None else n_neighbors
        most = self.n_samples_fit_ - (X is None)
        if not isinstance(k, int | np.integer) or not 1 <= k <= most:
            raise ValueError(f"n_neighbors must be a whole number from 1 to {most}, not {k!r}.")
        stack = self._ask(X, int(k), partial(graphs.nearest, int(k)))
        rows = stack(attrgetter("rows"), np.empty((0, k), np.int64))
        return (stack(attrgetter("distances"), np.empty((0, k))), rows) if return_distance else rows

    def __sklearn_is_fitted__(self) -> bool:
        return "_teams" in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            raise TypeError("A fitted nearkin.dask model cannot be saved: its rows lie on the workers.")
        return super().__getstate__()


def _read_queries(blank: Any, recipe: Recipe, pieces: list[Piece], *blocks: Any) -> Queries:
    names = (f"block {part} of the queries" + f" from row {start}" * bool(start) for part, start, _ in pieces)
    rows = [read_rows(blank, block, recipe.metric, name) for block, name in zip(blocks, names, strict=True)]
    return Queries(recipe.points(rows[0] if len(rows) == 1 else np.concatenate(rows)))


class _Voting(_OnCluster):
    explain: Any = _LocalOnly()

    def _learn(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> None:
        if groups is not None or getattr(self, "threshold", None) is not None:
            raise ValueError("nearkin.dask takes neither groups nor a threshold.")
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, list | tuple):  # as an array, NaN among texts would be the class "nan"
            y, _ = self._checked_targets(np.empty((len(y), 0)), y, None)
        super()._learn(X, y, sample_weight)
        self._settle_choice()

    def _learn_summaries(self, summaries: list[Summary]) -> tuple[Any, list[Any]]:
        self._mass = sum(summary.mass for summary in summaries)
        if not self._mass:
            raise ValueError("Sample weights must contain at least one non-zero number.")
        self._mass_without_one = self._mass - max(summary.largest_mass for summary in summaries)
        self._usual_mass = self._mass / sum(summary.voters for summary in summaries)
        labels = [summary.targets for summary in summaries]
        masses = np.hstack([summary.target_masses for summary in summaries]) if is_classifier(self) else None
        with warnings.catch_warnings():  # these are the distinct labels, which look like a regression's
            warnings.filterwarnings("ignore", "The number of unique classes")
            voters = self._learn_targets(np.concatenate(labels), masses)
        self._outputs = len(voters.outputs)
        return voters.class_weights, np.split(voters.targets, np.cumsum(list(map(len, labels)))[:-1], axis=1)

    def _choose(self, judge: Judge, k: int | None, weighting: Weighting | None) -> Choice:
        poll = LeftOutPoll(
            self._client, self._teams[0], self.n_samples_fit_, self._recipe.class_weights, self.scoring
        )
        return choose_by_poll(
            poll,
            poll.weights,
            judge,
            k,
            weighting,
            self._tie_break(),
            self._mass_without_one,
            self._usual_mass,
        )

    def _verdicts(self, X: Any, probabilities: bool) -> Callable[[Any, np.ndarray], da.Array]:
        check_is_fitted(self)
        rule = self._rule()
        if rule.k * (1 - TIE_BAND) > (places := self._mass_without_one if X is None else self._mass):
            raise ValueError(
                f"n_neighbors = {rule.k} is more than the training rows (n_samples = {places:g})."
            )
        count = partial(_count, rule, self._recipe.class_weights, probabilities)
        return self._ask(X, rule.k, partial(graphs.ballot, rule.k, count))

    def predict(self, X: Any) -> Any:
        """Give a lazy Dask array of predictions. None predicts each training row from the others."""
        stack = self._verdicts(X, probabilities=False)
        return stack(partial(_decode, self._blank()), self._decode(np.empty((self._outputs, 0))))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy or R². The predictions and y come to the client; X does not."""
        truth, predicted, weights = (
            it.compute(scheduler=self._client) if is_dask_collection(it) else it
            for it in (y, self.predict(X), sample_weight)
        )
        return (accuracy_score if is_classifier(self) else r2_score)(truth, predicted, sample_weight=weights)


def _count(rule: Rule, class_weights: Any, probabilities: bool, *ballot: Any) -> Any:
    return vote(as_poll(class_weights, *ballot), rule, probabilities)


def _decode(decoder: Any, verdict: Any) -> np.ndarray:
    return decoder._decode(verdict.answers)


def _probabilities(output: int, verdict: Any) -> np.ndarray:
    return verdict.probabilities[output]


class NearestNeighbors(_OnCluster, unsupervised.NearestNeighbors):
    """`nearkin.NearestNeighbors` on Dask arrays and data frames: `fit` and `kneighbors`.

    Examples
    --------
    >>> distances, rows = NearestNeighbors(n_neighbors=3).fit(X).kneighbors(new)  # doctest: +SKIP
    >>> rows.compute()  # (n_queries, 3)  # doctest: +SKIP
    """

    radius_neighbors: Any = _LocalOnly()
    radius_neighbors_graph: Any = _LocalOnly()

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index X on the workers of the current `distributed.Client`."""
        return self._fit_or_keep(self._learn, X)


class KNeighborsClassifier(_Voting, nearest.KNeighborsClassifier):
    """`nearkin.KNeighborsClassifier` on Dask arrays and data frames.

    X is (n_samples, n_features) and y (n_samples,) or (n_samples, n_outputs), in any partitions.

    Examples
    --------
    >>> client = distributed.Client("tcp://10.0.0.1:8786")  # doctest: +SKIP
    >>> KNeighborsClassifier("auto").fit(X, y).predict(new).compute()  # doctest: +SKIP
    """

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of the vote as a lazy Dask array, or a list of those for 2-d y."""
        stack = self._verdicts(X, probabilities=True)
        arrays = [
            stack(partial(_probabilities, output), np.empty((0, len(classes))))
            for output, classes in enumerate(self._class_lists())
        ]
        return arrays if self.outputs_2d_ else arrays[0]


class KNeighborsRegressor(_Voting, nearest.KNeighborsRegressor):
    """`nearkin.KNeighborsRegressor` on Dask arrays and data frames. It is used as the classifier is."""

    predict_interval: Any = _LocalOnly()
