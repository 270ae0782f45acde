"""What the classifier and the regressor share: learning the targets, choosing the vote, and predicting."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np
from dask import compute, delayed
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from nearkin.dask.base import ClusterSearch, QueryTask, stack_results
from nearkin.dask.blocks import Blocks
from nearkin.dask.pairing import paired_blocks
from nearkin.dask.search import voting_neighbors
from nearkin.dask.training_blocks import BlockSummary
from nearkin.dask.tuning import LeaveOneOutSearch
from nearkin.learning.tuning.leave_one_out import Choice, choose_rule_by_query
from nearkin.learning.voting.vote import Weighting, vote
from nearkin.predictors.params import Params
from nearkin.predictors.targets import Targets, encode_targets
from nearkin.predictors.validation import read_y
from nearkin.predictors.vote import plain_vote, scorer_for, vote_rule
from nearkin.search import TIE_BAND


@dataclass(repr=False, eq=False, kw_only=True)
class ClusterPredictor(ClusterSearch):
    """Adds the vote's parameters, and `fit`, `predict` and `score`."""

    weights: Any = "uniform"
    bandwidth: float | None = None
    scoring: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: None = None) -> Self:
        """Index the training rows on the workers of the current `distributed.Client`, and wait for it.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_samples, n_features)
        y : the same, of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : the same, of shape (n_samples,), optional
            A row of weight w votes like w copies of itself.
        groups : None
            Not supported on a cluster.
        """
        if groups is not None or getattr(self, "threshold", None) is not None:
            raise ValueError("nearkin.dask takes neither groups nor a threshold.")
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return self._refit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> None:
        if isinstance(y, list | tuple):  # check it now: in an array of texts, NaN would be the class "nan"
            y = read_y(y, len(y), self._kind.name)
        super()._fit(X, y, sample_weight)
        self._fitted_vote = plain_vote(self._params(), self._choose_vote)
        self.__dict__.update(self._fitted_vote.attributes(self._kind))

    def _fit_targets(self, summaries: list[BlockSummary]) -> tuple[Any, list[Any]]:
        self._total_weight = sum(it.total_weight for it in summaries)
        if not self._total_weight:
            raise ValueError("Sample weights must contain at least one non-zero number.")
        self._weight_without_one = self._total_weight - max(it.max_weight for it in summaries)
        self._mean_weight = self._total_weight / sum(it.n_weighted for it in summaries)
        labels = [it.labels for it in summaries]
        weights = np.hstack([it.label_weights for it in summaries]) if is_classifier(self) else None
        with warnings.catch_warnings():  # distinct labels look like a regression target to scikit-learn
            warnings.filterwarnings("ignore", "The number of unique classes")
            targets = encode_targets(np.concatenate(labels), weights, is_classifier(self))
        # These targets have a row for each block's distinct labels, which is enough to learn the classes.
        self._targets = targets.with_class_weights(self._params().class_weight, strict=True)
        if is_classifier(self):
            self.classes_, self.outputs_2d_ = targets.public_classes, targets.is_2d
        encoded = self._targets.encoded
        block_ends = np.cumsum([len(some) for some in labels])
        return encoded.class_weights, np.split(encoded.values, block_ends[:-1], axis=1)

    def _params(self) -> Params:
        return Params(**{name: getattr(self, name) for name in self._kind.params})

    def _choose_vote(self, k: int | None, weighting: Weighting | None) -> Choice:
        """Choose by leave-one-out whichever of k, the weighting and its bandwidth is None."""
        params, search = self._params(), LeaveOneOutSearch(self._client, self._index, self.scoring)
        return choose_rule_by_query(
            search,
            search.score_weights,
            scorer_for(params, self._targets),
            k,
            weighting,
            params.tie_break,
            self._weight_without_one,
            self._mean_weight,
        )

    def _vote(self, blocks: Blocks | None, probabilities: bool) -> tuple[list[QueryTask], list[Any]]:
        """Return the tasks that the queries are split into, and each one's lazy vote."""
        rule = vote_rule(self._kind, self._params(), self._fitted_vote)
        k, available = rule.k or 1, self._weight_without_one if blocks is None else self._total_weight
        if k * (1 - TIE_BAND) > available:
            raise ValueError(f"n_neighbors = {k} is more than the training rows (n_samples = {available:g}).")
        count = delayed(partial(vote, rule=rule, probabilities=probabilities))
        tasks, class_weights = self._query_tasks(blocks, k), self._index.settings.class_weights
        return tasks, [count(voting_neighbors(it.shards, it.queries, k, class_weights)) for it in tasks]

    def predict(self, X: Any) -> da.Array:
        """Predict a target for each row of X, as a lazy Dask array.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_queries, n_features), or None
            None predicts each training row from the others.
        """
        return self._predict(self._query_blocks(X))

    def _predict(self, blocks: Blocks | None) -> da.Array:
        meta = self._targets.decode(np.empty((len(self._targets.encoded.values), 0)))
        return stack_results(*self._vote(blocks, probabilities=False), partial(_decode, self._targets), meta)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy or R². The predictions, y and the weights come to the client; X does not.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. X=None scores each training row's prediction from the others.
        """
        check_is_fitted(self)
        rows = self.predict(None) if X is None else self._check_columns(X, reset=False)
        paired = paired_blocks(self._client, rows, y, sample_weight)
        predicted = (
            rows if X is None else self._predict(Blocks([it.X for it in paired.delayed], paired.sizes))
        )
        filled = [block for block, size in zip(*paired, strict=True) if size]
        # One graph, unoptimised, so that the predictions and the targets come from the same paired blocks.
        predictions, targets, weights = compute(
            list(predicted.to_delayed(optimize_graph=False).ravel()),
            [block.y for block in filled],
            [block.sample_weight for block in filled],
            scheduler=self._client,
            optimize_graph=False,
        )
        return (accuracy_score if is_classifier(self) else r2_score)(
            np.concatenate(targets),
            np.concatenate(predictions),
            sample_weight=None if sample_weight is None else np.concatenate(weights),
        )


def _decode(targets: Targets, result: Any) -> np.ndarray:
    return targets.decode(result.answers)
