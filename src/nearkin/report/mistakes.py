"""The worst mistakes, beside the training rows that led to them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.estimators.explanation import Explanation
from nearkin.io.dataset import Dataset
from nearkin.report.pictures import Painter
from nearkin.report.text import cell, label
from nearkin.report.trials import Outcomes, Trial, sample

_RANKED = 5000
_RANKED_AT_A_TIME = 500  # each holds a probability for every class
_TABLES, _PICTURES = 6, 12
_NEIGHBOURS = 5
SHOWN_COLUMNS = 12


class Example(NamedTuple):
    place: str
    name: str  # its id, or its file
    target: str
    cells: list[str]
    picture: str


class Neighbour(NamedTuple):
    example: Example
    distance: float
    share: float
    far_in: list[str]


class Mistake(NamedTuple):
    example: Example
    predicted: str
    severity: float  # the probability given to the wrong class, or the size of the error
    neighbours: list[Neighbour]
    unlisted_share: float


class Mistakes(NamedTuple):
    worst: list[Mistake]
    count: int
    ranked: int


def find_worst(outcomes: Outcomes, columns: list[str], paint: Painter | None) -> Mistakes:
    rows = np.flatnonzero(outcomes.true != outcomes.predicted)
    count, severities = len(rows), np.abs(outcomes.predicted - outcomes.true, dtype=np.float64)
    if outcomes.classifying:
        rows = rows[sample(count, _RANKED)]
        for start in range(0, len(rows), _RANKED_AT_A_TIME):
            for trial, data, own in outcomes.by_trial(rows[start : start + _RANKED_AT_A_TIME]):
                chances = trial.estimator.predict_proba(trial.inputs(data))
                claimed = outcomes.encode(trial.estimator.classes_) == outcomes.predicted[own, None]
                severities[own] = chances.sum(axis=1, where=claimed)
    worst = rows[np.argsort(-severities[rows], kind="stable")[: _PICTURES if paint else _TABLES]]
    found = {}
    for trial, data, own in outcomes.by_trial(worst):
        for at, explanation in enumerate(trial.estimator.explain(trial.inputs(data))):
            guess = outcomes.predicted[own[at]]
            neighbours = _neighbours(trial, explanation, columns, paint)
            found[own[at]] = Mistake(
                example=_example(data, at, columns, paint),
                predicted=label(outcomes.classes[int(guess)]) if outcomes.classifying else cell(guess, 5),
                severity=float(severities[own[at]]),
                neighbours=neighbours,
                unlisted_share=round(1 - sum(neighbour.share for neighbour in neighbours), 3),
            )
    return Mistakes([found[row] for row in worst], count, len(rows))


def _neighbours(
    trial: Trial, explanation: Explanation, columns: list[str], paint: Painter | None
) -> list[Neighbour]:
    names = {}
    # A distance on the globe is no sum over columns.
    if isinstance(trial.train.X, pl.DataFrame) and trial.estimator._index.metric.name != "haversine":
        names = dict(zip(explanation.columns, trial.train.X.columns, strict=True))
    neighbours = []
    for at, row in enumerate(explanation.rows[:_NEIGHBOURS].tolist()):
        describe = prototype_example if trial.has_prototypes else _training_example
        far_in = [names[column] for column in explanation.far_in(at)[:1] if names]
        example = describe(trial, row, columns, paint)
        neighbours.append(Neighbour(example, explanation.distances[at], explanation.shares[at], far_in))
    return neighbours


def _training_example(trial: Trial, row: int, columns: list[str], paint: Painter | None) -> Example:
    return _example(trial.train, row, columns, paint)


def _example(data: Dataset, row: int, columns: list[str], paint: Painter | None) -> Example:
    assert data.y is not None
    ids = [column.name for column in data.schema.columns if column.role == "id"]
    named = data.aside is not None and (paint or ids)
    name = cell(data.aside[row, ids[0] if ids else 0]) if data.aside is not None and named else ""
    target = label(data.y[row]) if data.task == "classification" else cell(data.y[row])
    if isinstance(data.X, np.ndarray):
        return Example(data.places[row], name, target, [], paint(data.X[row]) if paint else "")
    return Example(data.places[row], name, target, [cell(data.X[row, column]) for column in columns], "")


def prototype_example(trial: Trial, row: int, columns: list[str], paint: Painter | None) -> Example:
    raise NotImplementedError
