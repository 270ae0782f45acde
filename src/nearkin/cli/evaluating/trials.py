"""One model's answers on rows that it has not seen, with all that its scores are made from."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.cli.inputs import in_batches, naming_images
from nearkin.cli.models import Model
from nearkin.cli.progress import showing_progress
from nearkin.io.dataset import Dataset


class Tried(NamedTuple):
    model: Model
    test: Dataset
    answers: np.ndarray
    trivial: Any  # the commonest class of the training rows, or their mean
    # For classes, (2, rows): the probability of each row's true class, by the model and by class sizes alone.
    chances: np.ndarray
    repeated: np.ndarray  # whether each row also stands among the training rows
    changes: dict[str, str]
    scoring: float | None


def try_out(model: Model, test: Dataset, may_have_changed: bool) -> Tried:
    assert test.y is not None
    estimator, fitted, X = model.estimator, model.fitted, model.inputs(test)
    scoring = isinstance(getattr(estimator, "scoring", None), str)
    with showing_progress("Predicting", len(test)), naming_images(test):
        if model.schema.task == "classification":
            truth, sizes = class_numbers(test.y, estimator.classes_), fitted.class_sizes(weighted=True)
            answers, votes, shares, own = _classify(model, test, X, truth, keep_shares=scoring)
            chances = np.where(truth < 0, 0, [own, sizes[truth] / sizes.sum()])
            trivial, known = estimator.classes_.tolist()[sizes.argmax()], truth >= 0
            score = fitted.score(votes[known], truth[known], shares[known]) if scoring else None
        else:
            answers, trivial, chances = estimator.predict(X), fitted.mean_target, np.empty((2, 0))
            score = fitted.score(answers, test.y.to_numpy().astype(float), chances) if scoring else None
    changes = {}
    if may_have_changed:
        (watch := model.watch()).see(X)
        changes = watch.changes()
    return Tried(model, test, answers, trivial, chances, fitted.repeats(X), changes, score)


def _classify(model: Model, test: Dataset, X: Any, truth: np.ndarray, keep_shares: bool) -> list[np.ndarray]:
    """The fields of `Classified`, and the probability of each row's true class."""
    parts, done = [], 0
    for batch in in_batches(model.estimator, test):
        labels, numbers, shares = model.fitted.ask(X if batch is test else model.inputs(batch)).classes()
        own = shares[np.arange(len(batch)), truth[done : done + len(batch)]]
        parts.append((labels, numbers, shares if keep_shares else np.empty(0), own))
        done += len(batch)
    return list(map(np.concatenate, zip(*parts, strict=True)))


def alike(true: pl.Series, others: np.ndarray) -> list[pl.Series]:
    """A test file may add the class 1.5 to whole numbers, which turns them all to text."""
    both = [true, pl.Series(others.tolist())]
    return [some.cast(pl.String) for some in both] if pl.String in (true.dtype, both[1].dtype) else both


def class_numbers(labels: pl.Series, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1."""
    labels, known = alike(labels, classes)
    numbers, distinct = {label: number for number, label in enumerate(known)}, labels.unique().sort()
    found = np.array([numbers.get(label, -1) for label in distinct])
    return found[labels.rank("dense").to_numpy() - 1]
