"""The worst mistakes, beside the training rows that led to them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.predictors.explanation import Explanation
from nearkin.report.examples import Example, Showcase
from nearkin.report.text import cell, label
from nearkin.report.trials import Outcomes, Trial, sample

_RANKED = 5000
_RANKED_AT_A_TIME = 500  # each holds a probability for every class
_TABLES, _PICTURES = 6, 12
_NEIGHBOURS = 5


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
    total: int
    ranked: int


def find_worst(outcomes: Outcomes, showcase: Showcase) -> Mistakes:
    rows = np.flatnonzero(outcomes.true != outcomes.predicted)
    count, severities = len(rows), np.abs(outcomes.predicted - outcomes.true, dtype=np.float64)
    if outcomes.classifying:
        rows = rows[sample(count, _RANKED)]
        for start in range(0, len(rows), _RANKED_AT_A_TIME):
            for trial, data, own in outcomes.by_trial(rows[start : start + _RANKED_AT_A_TIME]):
                chances = trial.estimator.predict_proba(trial.inputs(data))
                claimed = outcomes.encode(trial.estimator.classes_) == outcomes.predicted[own, None]
                severities[own] = chances.sum(axis=1, where=claimed)
    worst = rows[np.argsort(-severities[rows], kind="stable")[: _PICTURES if showcase.paint else _TABLES]]
    found = {}
    for trial, data, own in outcomes.by_trial(worst):
        for at, explanation in enumerate(trial.estimator.explain(trial.inputs(data))):
            guess = outcomes.predicted[own[at]]
            neighbours = _neighbours(trial, explanation, showcase)
            found[own[at]] = Mistake(
                example=showcase.row(data, at),
                predicted=label(outcomes.classes[int(guess)]) if outcomes.classifying else cell(guess, 5),
                severity=float(severities[own[at]]),
                neighbours=neighbours,
                unlisted_share=round(1 - sum(neighbour.share for neighbour in neighbours), 3),
            )
    return Mistakes([found[row] for row in worst], count, len(rows))


def _neighbours(trial: Trial, explanation: Explanation, showcase: Showcase) -> list[Neighbour]:
    names = {}
    # A distance on the globe is no sum over columns.
    if isinstance(trial.train.X, pl.DataFrame) and trial.fitted.predictor.index.metric.name != "haversine":
        names = dict(zip(explanation.columns, trial.train.X.columns, strict=True))
    elif trial.train.schema.sparse:
        names = dict(zip(explanation.columns, trial.train.schema.names_for(explanation.columns), strict=True))
    neighbours = []
    for at, row in enumerate(explanation.rows[:_NEIGHBOURS].tolist()):
        far_in = [names[column] for column in explanation.far_in(at)[:1] if names]
        vote = explanation.distances[at], explanation.shares[at]
        neighbours.append(Neighbour(showcase.voter(trial, row), *vote, far_in))
    return neighbours
