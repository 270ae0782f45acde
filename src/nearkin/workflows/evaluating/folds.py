"""One fold or hold-out: a model, and its predictions on rows that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nearkin.io.dataset import Dataset
from nearkin.io.errors import option
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.predictors import contents
from nearkin.predictors.monitoring import DriftTracker
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.vote import scorer_for
from nearkin.workflows.inputs import in_batches, inputs_for, naming_images
from nearkin.workflows.model import Model
from nearkin.workflows.notices import progress
from nearkin.workflows.presenting import to_series


@dataclass(frozen=True)
class Fold:
    """A model, the rows that it learned from, and its predictions for `test`."""

    model: Model
    given_train: Dataset | None  # None for a saved model
    test: Dataset
    predicted: np.ndarray
    convert: Callable[[Dataset], Any] | None = None  # replaces `inputs_for`, for an estimator of the user's
    probabilities: np.ndarray | None = None  # of each class for each test row, with two classes at most

    @property
    def predictor(self) -> Predictor:
        return self.model.predictor

    @cached_property
    def train(self) -> Dataset:
        return _stored_rows(self.model) if self.given_train is None else self.given_train

    def inputs(self, data: Dataset) -> Any:
        """The X that the predictor takes for some rows."""
        return self.convert(data) if self.convert else inputs_for(self.predictor, data)

    def query(self, data: Dataset) -> NeighborQuery:
        """Some rows as queries in the model's own space."""
        return self.predictor.query(self.predictor.read(self.inputs(data)))


class Diagnostics(NamedTuple):
    """What is measured on a fold's test rows, beside the predictions."""

    # For classes, (2, rows): the probability of each row's true class, by the model and by the class priors.
    probabilities: np.ndarray
    duplicates: np.ndarray  # marks the test rows that are among the training rows too
    drift: dict[str, str]
    scoring: float | None  # by the score that the user named


def run_fold(
    model: Model, train: Dataset | None, test: Dataset, check_drift: bool
) -> tuple[Fold, Diagnostics]:
    """Predict the test rows, with one search."""
    assert test.y is not None
    predictor, X = model.predictor, inputs_for(model.predictor, test)
    scoring = isinstance(predictor.params.scoring, str)
    two_classes = model.schema.task == "classification" and len(model.classes) <= 2
    with progress("Predicting", len(test)), naming_images(test):
        if model.schema.task == "classification":
            truth, sizes = (
                class_numbers(test.y, model.classes),
                contents.class_sizes(predictor, weighted=True),
            )
            predicted, numbers, shares, own = _classify(predictor, test, X, truth, scoring or two_classes)
            probabilities, known = np.where(truth < 0, 0, [own, sizes[truth] / sizes.sum()]), truth >= 0
            score = _named_score(predictor, numbers[known], truth[known], shares[known]) if scoring else None
        else:
            predicted, probabilities = (
                predictor.predict(predictor.query(predictor.read(X))).ravel(),
                np.empty((2, 0)),
            )
            truth = test.y.to_numpy().astype(float)
            score = _named_score(predictor, predicted, truth, probabilities) if scoring else None
    drift = {}
    if check_drift:
        monitor = DriftTracker(predictor, model.schema.feature_names)
        monitor.observe(predictor.read(X))
        drift = monitor.drifted_columns()
    duplicates = contents.duplicates_of_training_rows(predictor, X)
    fold = Fold(model, train, test, predicted, probabilities=shares if two_classes else None)
    return fold, Diagnostics(probabilities, duplicates, drift, score)


def _classify(
    predictor: Predictor, test: Dataset, X: Any, truth: np.ndarray, keep_shares: bool
) -> list[np.ndarray]:
    """Give labels, class numbers, all probabilities if asked for, and that of each row's true class."""
    parts, done = [], 0
    for batch in in_batches(predictor, test):
        query = predictor.query(predictor.read(X if batch is test else inputs_for(predictor, batch)))
        answers, (shares,) = predictor.count_votes(query, probabilities=True)
        own = shares[np.arange(len(batch)), truth[done : done + len(batch)]]
        parts.append(
            (predictor.decode(answers).ravel(), answers[0], shares if keep_shares else np.empty(0), own)
        )
        done += len(batch)
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _named_score(predictor: Predictor, answers: np.ndarray, truth: np.ndarray, shares: np.ndarray) -> float:
    """The predictor's own `scoring` of values, or of class numbers with their probabilities."""
    scorer = scorer_for(predictor.params, predictor.targets)
    try:
        return float(
            scorer.scores(answers.reshape(1, -1, 1).copy(), truth[None], None, lambda _: [shares])[0]
        )
    except ValueError:  # some scores need each class among the rows
        return np.nan


def _stored_rows(model: Model) -> Dataset:
    """Rebuild the training data of a saved model, for the report."""
    predictor, names = model.predictor, model.schema.feature_names
    if not names or contents.has_prototypes(predictor) or predictor.params.metric == "haversine":
        raise ValueError(
            f"{option('report')} needs the training rows as they were read. Drop it, or drop "
            f"{option('model')}."
        )
    if model.schema.sparse:
        X = csr_array(predictor.training_rows)
    else:
        columns = table.columns if (table := contents.stored_table(predictor)) else predictor.training_rows.T
        cells = [column.tolist() if column.dtype == object else column for column in columns]
        X = pl.DataFrame(dict(zip(names, cells, strict=True)), nan_to_null=True)
    y = pl.Series(predictor.targets.y().tolist())
    return Dataset(model.file or "the model", X, y, None, model.schema, model.places, {}, [])


def pooled_predictions(folds: list[Fold]) -> pl.DataFrame:
    """The `prediction_table` of all folds' test rows, end to end."""
    positions = np.concatenate([fold.test.places.positions for fold in folds])
    true = pl.concat([fold.test.y for fold in folds if fold.test.y is not None])
    return prediction_table(
        folds[0].test.places.unit, positions, np.concatenate([it.predicted for it in folds]), true
    )


def prediction_table(
    unit: str, positions: np.ndarray, predicted: np.ndarray, true: pl.Series
) -> pl.DataFrame:
    """A row for each test row: its place (a column named `unit`), and its `predicted` and `true` target."""
    true, guesses = of_one_type(true, predicted)
    return pl.DataFrame({unit: to_series(positions), "predicted": guesses, "true": true})


def of_one_type(true: pl.Series, others: np.ndarray) -> list[pl.Series]:
    """Make two sets of labels comparable. A test file that adds the class 1.5 to integers has text labels."""
    both = [true, pl.Series(others.tolist())]
    return [some.cast(pl.String) for some in both] if pl.String in (true.dtype, both[1].dtype) else both


def class_numbers(labels: pl.Series, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1."""
    labels, known = of_one_type(labels, classes)
    numbers, distinct = {label: number for number, label in enumerate(known)}, labels.unique().sort()
    found = np.array([numbers.get(label, -1) for label in distinct])
    return found[labels.rank("dense").to_numpy() - 1]
