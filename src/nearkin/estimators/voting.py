"""What the classifiers and regressors share, whichever rows vote."""

from collections.abc import Iterator
from itertools import accumulate, pairwise, starmap
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import _check_sample_weight, check_array

from nearkin.estimators.base import NeighborsBase, on_host
from nearkin.estimators.explanation import Explanation, Explanations
from nearkin.learning.chances import Tempering, decide
from nearkin.learning.evidence import Votes, compared_terms, list_votes
from nearkin.learning.intervals import Calibration, bounds, calibrate, estimate
from nearkin.learning.poll import Poll
from nearkin.learning.splits import number_groups
from nearkin.learning.vote import Rule, Verdict, vote
from nearkin.learning.voters import Voters
from nearkin.runtime.threads import spans, thread_count
from nearkin.runtime.warn import warn
from nearkin.search import BLOCK_VALUES, take_rows

THRESHOLD = [Interval(Real, 0, 1, closed="neither"), dict, None]
_USUAL_ROWS = 200  # training rows that show how far apart rows usually are in each column


class VotingBase(NeighborsBase):
    """Fits voters beside the index. A subclass says what the targets are, and which rows vote."""

    _groups: np.ndarray | None = None  # a number for each row: rows that share one are left out together

    def _learn(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> None:
        rows = self._training_rows(X)
        y, masses = self._checked_targets(rows, y, sample_weight)
        if masses is not None and not masses.any():
            raise ValueError("Sample weights must contain at least one non-zero number.")
        self._voters = self._learn_targets(y, masses)
        self._keep_groups(groups)
        self._fit_index(rows, self._voters.masses)
        self._settle_rule()

    def _keep_groups(self, groups: Any) -> None:
        numbers = None if groups is None else number_groups(groups, self._voters.size)
        if numbers is not None and not numbers.any():
            warn("All training rows are of one group, so they are left out one by one.")
            numbers = None
        self._groups = numbers

    def _checked_targets(self, rows: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray | None]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y, sample_weight = on_host(y), on_host(sample_weight)
        plain = np.asarray(y)  # unlike check_array, this keeps the type of pandas' nullable labels
        if plain.dtype.kind == "O" or (isinstance(y, list | tuple) and plain.dtype.kind == "U"):
            _refuse_missing(np.asarray(y, object))  # NumPy would spell NaN among texts as the class "nan"
        if plain.ndim == 1 and plain.size and _is_clean(plain):
            y = plain
        else:
            y = check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=self)
        if len(y) != rows.shape[0]:
            raise ValueError(f"X and y have inconsistent numbers of samples: [{rows.shape[0]}, {len(y)}]")
        if sample_weight is None:
            return y, None
        return y, _check_sample_weight(
            sample_weight, y, dtype=np.float64, ensure_non_negative=True, allow_all_zero_weights=True
        )

    def _learn_targets(self, y: np.ndarray, masses: np.ndarray | None) -> Voters:
        raise NotImplementedError

    def _settle_rule(self) -> None:
        """Learn what the rule of the vote needs from the training rows."""

    def _rule(self) -> Rule:
        raise NotImplementedError

    def _tie_break(self) -> str:
        return getattr(self, "tie_break", "lowest")

    def _poll(self, rows: Any, own: np.ndarray | None = None) -> Poll:
        return Poll(self._index, self._voters, self._points(rows), thread_count(self.n_jobs), own)

    def _vote(self, X: Any, probabilities: bool = False) -> Verdict:
        """X may also be a poll of rows that are already checked."""
        poll = X if isinstance(X, Poll) else self._poll(self._query_rows(X))
        return vote(poll, self._rule(), probabilities)

    def _decode(self, answers: np.ndarray) -> np.ndarray:
        """Turn (outputs, queries) answers into targets in the form that `fit` was given."""
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        """Predict a target for each row of X. None predicts each training row from the others."""
        return self._decode(self._vote(X).answers)

    def explain(self, X: Any) -> Explanations:
        """Show the training rows behind the prediction for each row of X. See `Explanation`."""
        queries, predictions = self._query_rows(on_host(X)), self.predict(X)
        poll, count = self._poll(queries), self.n_samples_fit_
        queries, query_points = self._fit_X if queries is None else queries, poll.points(slice(None))
        usual = take_rows(self._index, np.arange(0, count, max(1, count // _USUAL_ROWS)))
        listed, explanations = list_votes(poll, self._rule()), Explanations()
        # Sparse queries each show other columns.
        for span in spans(len(listed), 1 if issparse(usual) else BLOCK_VALUES // usual.size + 1):
            explanations += self._explained(
                queries[span], query_points[span], predictions[span], listed[span], usual
            )
        return explanations

    def _explained(
        self, queries: Any, query_points: Any, predictions: np.ndarray, listed: list[Votes], usual: Any
    ) -> Iterator[Explanation]:
        rows, counts = np.concatenate([votes.rows for votes in listed]), [len(votes.rows) for votes in listed]
        points = take_rows(self._index, rows)
        values = points if self._unscaled is None else self._unscaled[rows]
        columns: Any = slice(0 if self.metric == "precomputed" else None)
        if issparse(values) and self.metric != "precomputed":
            columns = np.union1d(queries.nonzero()[1], values.indices)
        queries, query_points, points, values, usual = (
            _dense(part, columns) for part in (queries, query_points, points, values, usual)
        )
        owners = np.arange(len(listed)).repeat(counts)
        metric = self.effective_metric_, self.effective_metric_params_
        terms, usual_terms = compared_terms(query_points, points, owners, usual, *metric)
        names, targets = self._column_names(columns), self._decode(self._voters.targets[:, rows])
        for place, own in enumerate(starmap(slice, pairwise(accumulate(counts, initial=0)))):
            yield Explanation(
                predictions[place],
                names.copy(),
                queries[place].copy(),
                *listed[place],
                targets[own],
                values[own],
                terms[own],
                usual_terms[place],
            )

    def _column_names(self, columns: np.ndarray | slice) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return self.feature_names_in_[columns].tolist()
        numbers = range(self.n_features_in_)[columns] if isinstance(columns, slice) else columns.tolist()
        return [f"x{number}" for number in numbers]


def _dense(rows: Any, columns: np.ndarray | slice) -> np.ndarray:
    return rows[:, columns].toarray() if issparse(rows) else rows[:, columns]


def _refuse_missing(y: np.ndarray) -> None:
    values = y.ravel().tolist()
    if y.ndim == 0 or set(map(type, values)) == {str}:
        return
    for place, value in enumerate(values):
        if value is None or type(value).__name__ == "NAType" or (isinstance(value, Real) and value != value):
            raise ValueError(
                f"Input y contains NaN or a missing value, at row {place * len(y) // y.size}. Drop such "
                "rows, or use AutoClassifier or AutoRegressor."
            )


def _is_clean(y: np.ndarray) -> bool:
    return y.dtype.kind in "iubSU" or (y.dtype.kind == "f" and bool(np.isfinite(y).all()))


class VotingClassifier(ClassifierMixin, VotingBase):
    _parameter_constraints: ClassVar = {
        **NeighborsBase._parameter_constraints,
        "tie_break": [StrOptions({"lowest", "nearest"})],
    }
    threshold: Any = None
    _tempering: Tempering | None = None
    _class_sizes: list[np.ndarray] | None = None  # counted only for balanced weights
    _has_all_classes = True  # False during a fit that more rows will follow

    def _learn_targets(self, y: np.ndarray, masses: np.ndarray | None) -> Voters:
        if y.ndim == 2 and y.shape[1] == 1:
            warn(
                "A column-vector y was passed when a 1d array was expected. Flatten it with ravel().",
                DataConversionWarning,
            )
            y = y[:, 0]
        self.outputs_2d_ = y.ndim == 2
        columns = y.reshape(len(y), -1).T
        classes, numbers = zip(*map(number_classes, columns), strict=True)
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        self._class_sizes = None
        return Voters(np.array(numbers), self._class_weights(numbers, masses, self._has_all_classes), masses)

    def _class_weights(self, numbers: Any, masses: np.ndarray | None, strict: bool) -> list[np.ndarray]:
        """Unless `strict`, `class_weight` may name classes that have no rows."""
        wanted, classes = getattr(self, "class_weight", None), self._class_lists()
        wanted = wanted if isinstance(wanted, list) else [wanted] * len(classes)
        if len(wanted) != len(classes):
            raise ValueError(f"class_weight has {len(wanted)} entries; y has {len(classes)} outputs.")
        if "balanced" in wanted and self._class_sizes is None:
            self._class_sizes = [
                np.bincount(some.astype(np.intp, copy=False), masses, len(labels)).astype(np.float64)
                for some, labels in zip(numbers, classes, strict=True)
            ]
        sizes = self._class_sizes or [np.empty(0)] * len(classes)
        return [_weights_of(*output, strict) for output in zip(wanted, classes, sizes, strict=True)]

    def _class_lists(self) -> list[np.ndarray]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _decode(self, answers: np.ndarray) -> np.ndarray:
        if answers.size == 1 and not self.outputs_2d_:  # a slice takes half the time of a look-up
            number = int(answers.item())
            return self.classes_[number : number + 1].copy()
        numbers = answers.astype(np.intp)
        if not self.outputs_2d_:
            return self.classes_[numbers[0]]
        return np.stack([classes[some] for classes, some in zip(self.classes_, numbers, strict=True)], axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Predict a class for each row of X. None predicts each training row from the others."""
        return self._decode(self._verdict(X).answers)

    def _verdict(self, X: Any, probabilities: bool = False) -> Verdict:
        """The vote, after calibration and the threshold."""
        deciding = self.threshold is not None
        verdict = self._vote(X, probabilities or deciding)
        if self._tempering and (probabilities or deciding):
            verdict.probabilities[0] = self._tempering.apply(verdict.probabilities[0])
        if deciding:
            verdict.answers[0] = decide(verdict.probabilities[0], *self._sought())
        return verdict

    def _sought(self) -> tuple[np.ndarray, float]:
        """Which classes `threshold` is for, and its probability."""
        if self.outputs_2d_:
            raise ValueError("threshold is for one target, but y has several columns.")
        if not isinstance(self.threshold, dict):
            return np.arange(len(self.classes_)) != self._voters.commonest, self.threshold
        sought = np.array([label in self.threshold for label in self.classes_.tolist()])
        if len(self.threshold) != 1 or not sought.any() or not 0 < min(self.threshold.values()) < 1:
            raise ValueError(
                f"threshold must give one of the classes a probability between 0 and 1. Got {self.threshold}."
            )
        return sought, min(self.threshold.values())

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of the vote, (n_queries, n_classes), or a list of those for 2-d y."""
        probabilities = self._verdict(X, probabilities=True).probabilities
        return probabilities if self.outputs_2d_ else probabilities[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def number_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the sorted classes, and each label's position among them."""
    if labels.dtype.kind == "O" and isinstance(labels[0], str):  # hashing is far quicker than sorting objects
        texts = labels.tolist()
        names = set(texts)
        if not all(isinstance(name, str) for name in names):
            raise ValueError("y mixes text with other values. Give every row a text label.")
        numbers = {name: number for number, name in enumerate(sorted(names))}
        return np.array(list(numbers), object), np.fromiter(map(numbers.__getitem__, texts), np.intp)
    if labels.dtype.kind not in "iubSU" and type_of_target(labels, "y") not in ("binary", "multiclass"):
        check_classification_targets(labels)
    return np.unique(labels, return_inverse=True)


def _weights_of(wanted: Any, classes: np.ndarray, sizes: np.ndarray, strict: bool) -> np.ndarray:
    if wanted is None:
        return np.ones(len(classes))
    if wanted == "balanced":
        return sizes.sum() / (np.count_nonzero(sizes) * np.where(sizes > 0, sizes, np.inf))
    if isinstance(wanted, dict) and not strict:
        wanted = {label: wanted.get(label, 1.0) for label in classes}
    weights = compute_class_weight(wanted, classes=classes, y=classes)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(f"Class weights must be finite, not negative, and not all 0. Got {wanted}.")
    return weights


class VotingRegressor(RegressorMixin, VotingBase):
    def _learn_targets(self, y: np.ndarray, masses: np.ndarray | None) -> Voters:
        self._targets_2d = y.ndim == 2
        self._calibration: tuple[Rule, Calibration] | None = None
        return Voters(self._numbers(y).reshape(len(y), -1).T, None, masses)

    @staticmethod
    def _numbers(y: np.ndarray) -> np.ndarray:
        if y.dtype.kind in "mM":
            raise ValueError(
                "y holds dates or durations. Convert them to numbers, in the unit that you want."
            )
        if y.dtype.kind not in "fiub":
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return y

    def _decode(self, answers: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(answers.T) if self._targets_2d else answers[0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Give bounds that hold the true target for a share `coverage` of rows like the training rows.

        An interval is wider where the neighbours disagree. The first call calibrates the width on
        leave-one-out residuals.

        Returns
        -------
        array of shape (n_queries, 2), or (n_queries, n_outputs, 2) for 2-d y: lower and upper bounds
        """
        _, intervals = self._estimate(self._poll(self._query_rows(X)), coverage)
        return intervals if self._targets_2d else intervals[:, 0]

    def _estimate(self, poll: Poll, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        """The predictions, (outputs, queries), and their intervals, from one search."""
        rule = self._rule()
        if self._calibration is None or self._calibration[0] != rule:
            self._calibration = rule, calibrate(self._index, self._voters, rule, poll.threads, self._groups)
        estimates = estimate(poll, rule)
        return estimates.predictions, bounds(estimates, self._calibration[1], coverage)
