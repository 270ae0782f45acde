"""What a report is made from: fitted models, and their predictions on rows that they had not seen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.predictors.inspection import Fitted
from nearkin.search.index import offsets_of


@dataclass(frozen=True)
class Trial:
    """One hold-out, or one fold of a cross-validation."""

    estimator: Any  # fitted on the rows of `train`, in their order
    train: Dataset
    test: Dataset
    predicted: Any  # an array or series with a prediction for each row of `test`
    inputs: Callable[[Dataset], Any]  # turns a data set into what the estimator takes

    def query(self, data: Dataset) -> NeighborQuery:
        """Some rows as queries in the model's own space."""
        predictor = self.fitted.predictor
        return predictor.query(predictor.read(self.inputs(data)))

    @property
    def fitted(self) -> Fitted:
        return Fitted(self.estimator._fitted())


class Outcomes:
    """The test rows of all trials, end to end. Targets are values, or positions in `classes`."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials = trials
        self.classifying = trials[0].train.task == "classification"
        self.classes = pl.Series([])
        if self.classifying:
            labels = [_series(part) for trial in trials for part in (trial.train.y, trial.test.y)]
            # A test file may add the class 1.5 to whole numbers, which turns them all to text.
            distinct = pl.concat([part.unique().to_frame("y") for part in labels], how="vertical_relaxed")
            self.classes = distinct["y"].unique().sort()
        self.true = np.concatenate([self.encode(trial.test.y) for trial in trials])
        self.predicted = np.concatenate([self.encode(trial.predicted) for trial in trials])
        self._starts = offsets_of(np.array([len(trial.test) for trial in trials]))

    def __len__(self) -> int:
        return len(self.true)

    def encode(self, targets: Any) -> np.ndarray:
        if not self.classifying:
            return np.asarray(targets, np.float64)
        labels = _series(targets).cast(self.classes.dtype)
        return labels.replace_strict(self.classes, np.arange(len(self.classes))).to_numpy().astype(np.intp)

    def losses(self, true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """For each row, whether it is wrong, or by how much."""
        return (true != predicted).astype(np.float64) if self.classifying else np.abs(predicted - true)

    def by_trial(self, rows: np.ndarray) -> Iterator[tuple[Trial, Dataset, np.ndarray]]:
        """Split some rows by their trial. Yields it, their data, and their positions among all rows."""
        for trial, start, stop in zip(self.trials, self._starts[:-1], self._starts[1:], strict=True):
            if len(own := rows[(start <= rows) & (rows < stop)]):
                yield trial, trial.test.take(own - start), own


def _series(labels: Any) -> pl.Series:
    return pl.Series(labels.tolist() if isinstance(labels, np.ndarray) and labels.dtype == object else labels)


def sample(size: int, most: int) -> np.ndarray:
    """At most so many of the positions below `size`, in order, and the same each time."""
    if size <= most:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).choice(size, most, replace=False))
