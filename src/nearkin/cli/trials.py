"""One model's answers on rows that it has not seen, with all that its scores are made from."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.cli import watching
from nearkin.cli.inputs import in_batches, naming_images
from nearkin.cli.models import Model
from nearkin.cli.progress import showing_progress
from nearkin.io.dataset import Dataset
from nearkin.learning.scoring import Judge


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
    estimator, X = model.estimator, model.inputs(test)
    voters, scoring = estimator._voters, getattr(estimator, "scoring", None)
    masses = getattr(estimator, "prototype_counts_", voters.masses)
    with showing_progress("Predicting", len(test)), naming_images(test):
        if model.schema.task == "classification":
            truth = class_numbers(test.y, estimator.classes_)
            votes, own, shares = _vote(model, test, X, truth, keep_all=bool(scoring))
            sizes = np.bincount(voters.targets[0].astype(np.intp), masses, len(estimator.classes_))
            chances = np.where(truth < 0, 0, [own, sizes[truth] / sizes.sum()])
            trivial, answers = estimator.classes_.tolist()[sizes.argmax()], estimator._decode(votes[None])
        else:
            truth, shares, chances = test.y.to_numpy().astype(np.float64), np.empty(0), np.empty((2, 0))
            trivial = float(np.average(voters.targets[0], weights=masses))
            votes = answers = estimator.predict(X)
    watch = watching.InputWatch(model)
    if may_have_changed:
        watch.see(X)
    score = _judged(estimator, votes, truth, shares) if isinstance(scoring, str) else None
    return Tried(model, test, answers, trivial, chances, watching.repeats(model, X), watch.changes(), score)


def _vote(model: Model, test: Dataset, X: Any, truth: np.ndarray, keep_all: bool) -> list[np.ndarray]:
    """Give the winners, the probabilities of the true classes, and all of them if asked, from one search."""
    parts, done = [], 0
    for batch in in_batches(model.estimator, test):
        answers, (shares,) = model.estimator._verdict(X if batch is test else model.inputs(batch), True)
        own = shares[np.arange(len(batch)), truth[done : done + len(batch)]]
        parts.append((answers[0], own, shares if keep_all else np.empty(0)))
        done += len(batch)
    return [np.concatenate(some) for some in zip(*parts, strict=True)]


def _judged(estimator: Any, votes: np.ndarray, truth: np.ndarray, shares: np.ndarray) -> float:
    """The measure that the user named, on the rows of classes that the model has."""
    classes = getattr(estimator, "classes_", None)
    rows = np.ones(len(truth), bool) if classes is None else truth >= 0
    judge, answers = Judge(estimator.scoring, estimator._decode, classes), votes[rows].reshape(1, -1, 1)
    try:
        return float(judge.scores(answers, truth[None, rows], None, lambda _: [shares[rows]])[0])
    except ValueError:  # some measures need each class among the test rows
        return np.nan


def alike(*labels: pl.Series) -> list[pl.Series]:
    """A test file may add the class 1.5 to whole numbers, which turns them all to text."""
    as_text = any(some.dtype == pl.String for some in labels)
    return [some.cast(pl.String) if as_text else some for some in labels]


def class_numbers(labels: pl.Series, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1."""
    labels, known = alike(labels, pl.Series(classes.tolist()))
    numbers, distinct = {label: number for number, label in enumerate(known)}, labels.unique().sort()
    found = np.array([numbers.get(label, -1) for label in distinct])
    return found[labels.rank("dense").to_numpy() - 1]
