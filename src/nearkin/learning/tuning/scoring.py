"""Scores the leave-one-out predictions of many candidates.

The common measures are computed for all candidates at once. Any other goes through scikit-learn's scorers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

_CLASS_MEASURES = ("accuracy", "balanced_accuracy")
_VALUE_MEASURES = ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error")


class Scorer(NamedTuple):
    """The measure to maximise, and what turns class numbers back into the user's labels for it."""

    scoring: Any = None  # None is accuracy or R²
    decode: Callable[[np.ndarray], np.ndarray] = lambda answers: answers[0]
    classes: Any = None  # None for regression

    def scores(
        self,
        answers: np.ndarray,
        truth: np.ndarray,
        weights: np.ndarray | None,
        probabilities: Callable[[int], list[np.ndarray]],
    ) -> np.ndarray:
        """Score each candidate, from (outputs, rows, candidates) `answers` and (outputs, rows) `truth`.

        `answers` may be overwritten. `probabilities` gives one candidate's probabilities, if the measure
        needs them.
        """
        classifying = self.classes is not None
        measures: tuple[str, ...] = _VALUE_MEASURES
        if classifying:  # balanced accuracy is defined for one output only
            measures = _CLASS_MEASURES if len(truth) == 1 else ("accuracy",)
        scoring = self.scoring or measures[0]
        if scoring in measures:
            shares = np.ones(truth.shape[1]) if weights is None else weights
            return (_accuracies if classifying else _regression_scores)(
                scoring, answers, truth, shares / shares.sum()
            )
        from sklearn.metrics import get_scorer  # imported late, since it takes half a second

        from nearkin.learning.tuning.known_answers import KnownClassifier, KnownRegressor

        scorer, targets = get_scorer(scoring), self.decode(truth)
        options = {} if weights is None else {"sample_weight": weights}
        stand_in = KnownClassifier if classifying else KnownRegressor
        scores = np.full(answers.shape[2], np.nan)
        for candidate in np.flatnonzero(~np.isnan(answers).any(axis=(0, 1))).tolist():
            model = stand_in(self, answers[:, :, candidate], partial(probabilities, candidate))
            scores[candidate] = scorer(model, np.empty((len(targets), 0)), targets, **options)
        return scores


def _accuracies(scoring: str, answers: np.ndarray, truth: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Accuracy or balanced accuracy. `shares` are the rows' weights, and sum to 1."""
    if scoring == "balanced_accuracy":
        numbers = truth[0].astype(np.intp)
        sizes = np.bincount(numbers, shares)
        shares = shares / (sizes[numbers] * np.count_nonzero(sizes))
    missed = (answers != truth[:, :, None]).any(axis=0)
    return 1 - np.einsum("r,rc->c", shares, missed)


def _regression_scores(
    scoring: str, answers: np.ndarray, truth: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """One of _VALUE_MEASURES, averaged over the outputs. A constant output counts as an R² of 1."""
    errors = np.subtract(answers, truth[:, :, None], out=answers)
    loss = np.abs if scoring == "neg_mean_absolute_error" else np.square
    losses = np.einsum("r,orc->oc", shares, loss(errors, out=errors))
    if scoring == "r2":
        variances = np.square(truth - (truth @ shares)[:, None]) @ shares
        varied = np.ptp(truth, axis=1) > 0
        return 1 - (losses[varied] / variances[varied, None]).sum(axis=0) / len(truth)
    return -(np.sqrt(losses) if scoring == "neg_root_mean_squared_error" else losses).mean(axis=0)
