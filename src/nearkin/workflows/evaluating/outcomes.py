"""The test rows of all folds in one numbering, for the analyses that the report draws."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.search.index import offsets_of
from nearkin.workflows.evaluating.folds import Fold
from nearkin.workflows.presenting import to_series

_RANKED = 5000
_RANKED_AT_A_TIME = 500  # each holds a probability for every class


class Outcomes:
    """The test rows of all folds, end to end. Targets are values, or positions in `classes`."""

    def __init__(self, folds: Sequence[Fold]) -> None:
        self.folds = folds
        self.classifying = folds[0].train.task == "classification"
        self.classes = pl.Series([])
        if self.classifying:
            labels = [to_series(part) for fold in folds for part in (fold.train.y, fold.test.y)]
            # A test file may add the class 1.5 to whole numbers, which turns them all to text.
            distinct = pl.concat([part.unique().to_frame("y") for part in labels], how="vertical_relaxed")
            self.classes = distinct["y"].unique().sort()
        self.true = np.concatenate([self.encode(fold.test.y) for fold in folds])
        self.predicted = np.concatenate([self.encode(fold.predicted) for fold in folds])
        self._starts = offsets_of(np.array([len(fold.test) for fold in folds]))

    def __len__(self) -> int:
        return len(self.true)

    def encode(self, targets: Any) -> np.ndarray:
        """Give targets as values, or as positions in `classes`."""
        if not self.classifying:
            return np.asarray(targets, np.float64)
        labels = to_series(targets).cast(self.classes.dtype)
        return labels.replace_strict(self.classes, np.arange(len(self.classes))).to_numpy().astype(np.intp)

    def losses(self, true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """The 0-1 loss or the absolute error of each row."""
        return (true != predicted).astype(np.float64) if self.classifying else np.abs(predicted - true)

    def by_fold(self, rows: np.ndarray) -> Iterator[tuple[Fold, Dataset, np.ndarray]]:
        """Split some rows by their fold. Yields it, their data, and their positions among all rows."""
        for fold, start, stop in zip(self.folds, self._starts[:-1], self._starts[1:], strict=True):
            if len(own := rows[(start <= rows) & (rows < stop)]):
                yield fold, fold.test.take(own - start), own


def sample_positions(size: int, most: int) -> np.ndarray:
    """At most so many of the positions below `size`, in order, and the same each time."""
    if size <= most:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).choice(size, most, replace=False))


def error_quantiles(outcomes: Outcomes, shares: list[float]) -> np.ndarray:
    """The absolute errors that these shares of a regression's test rows stay within."""
    return np.quantile(np.abs(outcomes.predicted - outcomes.true), shares, method="inverted_cdf")


def rank_mistakes(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray, int]:
    """Give a sample of the wrong rows, worst first, every row's severity, and the number of wrong rows.

    The severity is the probability of the wrong class, or the absolute error.
    """
    rows = np.flatnonzero(outcomes.true != outcomes.predicted)
    count, severities = len(rows), np.abs(outcomes.predicted - outcomes.true, dtype=np.float64)
    if outcomes.classifying:
        rows = rows[sample_positions(count, _RANKED)]
        for start in range(0, len(rows), _RANKED_AT_A_TIME):
            for fold, data, own in outcomes.by_fold(rows[start : start + _RANKED_AT_A_TIME]):
                probabilities = fold.predictor.predict_proba(fold.query(data))
                claimed = outcomes.encode(fold.model.classes) == outcomes.predicted[own, None]
                severities[own] = probabilities.sum(axis=1, where=claimed)
    return rows[np.argsort(-severities[rows], kind="stable")], severities, count
