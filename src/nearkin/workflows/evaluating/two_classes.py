"""Scores and curves for two classes, from each test row's probability of the positive class."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from nearkin.predictors.contents import class_sizes
from nearkin.workflows.evaluating.folds import Fold, of_one_type

_POSITIVE_NAMES = {"1", "1.0", "+1", "true", "yes", "positive"}
_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MOST_BINS, _ROWS_IN_A_BIN = 10, 30


class Decision(NamedTuple):
    """The result of answering the positive class from a probability of `threshold` up."""

    threshold: float
    true_positives: int
    false_negatives: int
    false_positives: int
    precision: float | None  # None where no row reaches the threshold
    recall: float
    f1: float
    accuracy: float


@dataclass(frozen=True)
class TwoClasses:
    """The test rows of all folds, end to end."""

    positive: Any  # the class's label
    is_positive: np.ndarray
    predicted_positive: np.ndarray
    probabilities: np.ndarray  # of the positive class

    @classmethod
    def of(cls, folds: list[Fold], table: pl.DataFrame) -> Self | None:
        """None unless the test rows have two classes, and the models know no other."""
        true = table["true"]
        if any(fold.probabilities is None for fold in folds) or true.n_unique() != 2:
            return None
        known = [of_one_type(true, fold.model.classes)[1].to_list() for fold in folds]
        sizes = Counter(dict.fromkeys(true.unique().sort(descending=True), 0))
        for fold, labels in zip(folds, known, strict=True):
            sizes.update(dict(zip(labels, class_sizes(fold.predictor, weighted=False).tolist(), strict=True)))
        if len(sizes) != 2:
            return None
        positive = min(sizes, key=lambda label: (str(label).lower() not in _POSITIVE_NAMES, sizes[label]))
        probabilities = [
            np.sum(np.asarray(fold.probabilities), axis=1, where=[label == positive for label in labels])
            for fold, labels in zip(folds, known, strict=True)
        ]
        marks = ((table[name] == positive).to_numpy() for name in ("true", "predicted"))
        return cls(positive, next(marks), next(marks), np.concatenate(probabilities))

    def scores(self) -> dict[str, Any]:
        """Under their names in the JSON."""
        false_rate, true_rate = self.roc_curve()
        recall, precision = self.precision_recall_curve()
        return {
            "positive_class": self.positive,
            "roc_auc": float(np.diff(false_rate) @ (true_rate[1:] + true_rate[:-1]) / 2),
            "average_precision": float(np.diff(recall, prepend=0) @ precision),
            "f1": self._decision(np.nan, self.predicted_positive).f1,
        }

    def roc_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The false and the true positive rate, as the threshold falls."""
        true_positives, false_positives = self._counts
        return np.append(0, false_positives / false_positives[-1]), np.append(
            0, true_positives / true_positives[-1]
        )

    def precision_recall_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The recall and the precision, as the threshold falls."""
        true_positives, false_positives = self._counts
        return true_positives / true_positives[-1], true_positives / (true_positives + false_positives)

    def calibration_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean probability and the share of positive rows, in bins of about equally many rows."""
        count = np.clip(len(self.probabilities) // _ROWS_IN_A_BIN, 2, _MOST_BINS)
        edges = np.quantile(self.probabilities, np.arange(1, count) / count)
        _, bins, sizes = np.unique(
            np.searchsorted(edges, self.probabilities), return_inverse=True, return_counts=True
        )
        return np.bincount(bins, self.probabilities) / sizes, np.bincount(bins, self.is_positive) / sizes

    def decisions(self) -> list[Decision]:
        return [self._decision(threshold, self.probabilities >= threshold) for threshold in _THRESHOLDS]

    def _decision(self, threshold: float, answers: np.ndarray) -> Decision:
        true_positives, positives, predicted_positives = (
            int(marks.sum()) for marks in (answers & self.is_positive, self.is_positive, answers)
        )
        return Decision(
            threshold,
            true_positives,
            false_negatives=positives - true_positives,
            false_positives=predicted_positives - true_positives,
            precision=true_positives / predicted_positives if predicted_positives else None,
            recall=true_positives / positives,
            f1=2 * true_positives / (positives + predicted_positives),
            accuracy=float(np.mean(answers == self.is_positive)),
        )

    @cached_property
    def _counts(self) -> tuple[np.ndarray, np.ndarray]:
        """How many positive and negative rows reach each distinct probability, from the highest down."""
        levels = np.unique(-self.probabilities, return_inverse=True)[1]
        return np.bincount(levels, self.is_positive).cumsum(), np.bincount(levels, ~self.is_positive).cumsum()
