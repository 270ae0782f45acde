"""`Predictor`: a fitted model, which searches, votes and predicts."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from nearkin.learning.calibration.intervals import Calibration, bounds, calibrate, estimate
from nearkin.learning.calibration.probabilities import decide
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import VoteResult, VoteRule, vote
from nearkin.predictors.encoder import Encoder, UpdatableEncoder
from nearkin.predictors.params import Kind, Params
from nearkin.predictors.targets import Targets
from nearkin.predictors.vote import FittedVote, threshold_classes, vote_rule
from nearkin.runtime.threads import lazy, thread_count
from nearkin.runtime.warn import warn
from nearkin.search import Eligibility, Index, Neighbors, PrecomputedIndex, build_index, require_stored


@dataclass(frozen=True, eq=False)
class Predictor:
    """An encoder, an index of the training points, their targets, and a vote.

    It never changes: an update gives a new one, which shares what it can with the old.
    Wherever rows are asked for, None stands for the training rows, each left out of its own answer.
    """

    kind: Kind
    params: Params
    encoder: Encoder
    index: Index
    targets: Targets
    vote: FittedVote = field(default_factory=FittedVote)
    findings: dict[str, Any] = field(default_factory=dict)  # further fitted attributes, by their public names

    @property
    def size(self) -> int:
        """The number of rows or prototypes in the index."""
        return self.index.shape[0]

    @property
    def threads(self) -> int:
        return thread_count(self.params.n_jobs)

    @lazy
    def rule(self) -> VoteRule:
        return vote_rule(self.kind, self.params, self.vote)

    @property
    def training_rows(self) -> Any:
        """The training rows in their own units: a matrix, a `Table`, or flattened images."""
        if not isinstance(self.encoder, UpdatableEncoder):
            raise ValueError("The training rows are not kept, so X cannot be None.")
        return self.encoder.training_rows(self.index)

    def attributes(self) -> dict[str, Any]:
        """The fitted attributes of the estimator, by their public names."""
        columns, targets = self.encoder.columns, self.targets
        found: dict[str, Any] = {"n_features_in_": columns.width, "n_samples_fit_": self.size}
        if columns.names is not None:
            found["feature_names_in_"] = columns.names
        if targets.classes is not None:
            found |= {"classes_": targets.public_classes, "outputs_2d_": targets.is_2d}
        return found | self.vote.attributes(self.kind) | self.encoder.attributes(self.index) | self.findings

    def with_params(self, params: Params) -> Self:
        """The same fit under other parameters. Another `device` moves the index."""
        index = self.index
        if params.device != self.params.device and not isinstance(index, PrecomputedIndex):
            index = build_index(index.rows, index.metric, thread_count(params.n_jobs), params.device)
        return replace(self, params=params, index=index)

    def read(self, X: Any) -> Any:
        """Check queries, and give them as rows."""
        if X is not None:
            return self.encoder.read(X, self)
        if not self.encoder.keeps_rows:
            raise ValueError("The training rows are not kept, so X cannot be None.")
        return None

    def encode(self, rows: Any) -> Any:
        return None if rows is None else self.encoder.encode(rows, self.threads)

    def _search_for(self, rows: Any) -> tuple[Index, Any]:
        return (self.index, None) if rows is None else self.encoder.search_for(self.index, rows, self.threads)

    def nearest(self, rows: Any, k: int, eligibility: Eligibility | None = None) -> Neighbors:
        """Find the k nearest training rows of each of some checked rows."""
        index, points = self._search_for(rows)
        self._require_stored_distances(points, k)
        eligibility = self.encoder.restrict(rows, eligibility)
        if points is None:
            return self.encoder.in_units(index.nearest_others(k, self.threads, None, eligibility))
        return self.encoder.in_units(index.nearest(points, k, self.threads, eligibility))

    def query(self, rows: Any, own: np.ndarray | None = None) -> NeighborQuery:
        """Prepare checked rows for a vote. With `rows=None`, `own` may pick some of the training rows."""
        index, points = self._search_for(rows)
        self._require_stored_distances(points, self.rule.k)
        if rows is None:
            index = self.encoder.left_out_index(index, self.threads)
        query = NeighborQuery(index, self.targets.encoded, points, self.threads, own)
        query.input_rows = rows
        return query

    def ask(self, X: Any) -> NeighborQuery:
        """Check a user's queries, warn if they have drifted, and prepare them for a vote."""
        rows = self.read(X)
        self.encoder.warn_of_drift(rows)
        return self.query(rows)

    def _require_stored_distances(self, points: Any, k: int | None) -> None:
        """A sparse matrix of precomputed distances must hold enough of them for each query."""
        if k and type(self.index) is PrecomputedIndex:
            require_stored(self.index.rows if points is None else points, k + (points is None))

    def count_votes(self, query: NeighborQuery, probabilities: bool = False) -> VoteResult:
        """Give class numbers or values, after calibration and the threshold. `decode` makes them labels."""
        threshold = self.params.threshold
        result = vote(query, self.rule, probabilities or threshold is not None)
        if self.kind.by_radius:
            self._treat_outliers(result, probabilities)
        if self.vote.temperature and (probabilities or threshold is not None):
            shares = result.probabilities[0]
            result.probabilities[0] = self.vote.temperature.apply(shares)
            if query.input_rows is not None:
                self.encoder.soften(self, query.input_rows, shares, result.probabilities[0])
        if threshold is not None:
            result.answers[0] = decide(result.probabilities[0], *threshold_classes(threshold, self.targets))
        return result

    def _treat_outliers(self, result: VoteResult, probabilities: bool) -> None:
        """An outlier is a query with no row inside the radius. Its answer is NaN."""
        classes, labels = self.targets.classes, self.vote.outlier_labels
        for output, outliers in enumerate(np.isnan(result.answers)):
            if not outliers.any():
                continue
            if classes is None:
                warn("One or more samples have no neighbors within specified radius; predicting NaN.")
                return
            if labels is None:
                raise ValueError(
                    f"No neighbors found for test samples {np.flatnonzero(outliers)!r}. "
                    "Widen the radius, or give an outlier_label."
                )
            if not (matching := classes[output] == labels[output]).any():
                warn(
                    f"Outlier label {labels[output]} is not in training classes: outliers get probability 0."
                )
            if probabilities:
                result.probabilities[output][outliers] = matching

    def decode(self, answers: np.ndarray) -> np.ndarray:
        """Turn the answers of `count_votes` into predictions, in the form that `y` had."""
        if self.vote.outlier_labels is None:
            return self.targets.decode(answers)
        outliers = np.isnan(answers)
        labels = self.targets.decode(np.where(outliers, 0, answers))
        columns = labels.reshape(len(labels), -1).T
        for column, some, label in zip(columns, outliers, self.vote.outlier_labels, strict=True):
            column[some] = label
        return labels

    def predict(self, query: NeighborQuery) -> np.ndarray:
        return self.decode(self.count_votes(query).answers)

    def predict_proba(self, query: NeighborQuery) -> Any:
        probabilities = self.count_votes(query, probabilities=True).probabilities
        return probabilities if self.targets.is_2d else probabilities[0]

    def predict_intervals(self, query: NeighborQuery, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        """Give (outputs, queries) predictions and (queries, outputs, 2) conformal bounds, from one search."""
        estimates = estimate(query, self.rule)
        intervals = bounds(estimates, self.calibration, coverage)
        if query.input_rows is not None:
            self.encoder.widen(self, query.input_rows, estimates, intervals, coverage)
        return estimates.predictions, intervals

    @lazy
    def calibration(self) -> Calibration:
        if self.vote.calibration and self.vote.calibration[0] == self.rule:
            return self.vote.calibration[1]
        index = self.encoder.left_out_index(self.index, self.threads)
        return calibrate(index, self.targets.encoded, self.rule, self.threads, self.targets.groups)

    def __getstate__(self) -> dict[str, Any]:
        """Leave caches out. An index is always unpickled on the CPU."""
        state = {part.name: getattr(self, part.name) for part in fields(self)}
        return state | {"params": self.params._replace(device="cpu")}
