"""Shows the worst mistakes, beside the training rows that led to them."""

from typing import NamedTuple

import polars as pl

from nearkin.predictors.explaining import explain
from nearkin.predictors.explanation import Explanation
from nearkin.report.examples import Example, Showcase
from nearkin.report.text import cell, label
from nearkin.workflows.evaluating.folds import Fold
from nearkin.workflows.evaluating.outcomes import Outcomes, rank_mistakes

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
    rows, severities, count = rank_mistakes(outcomes)
    worst = rows[: _PICTURES if showcase.paint else _TABLES]
    found = {}
    for fold, data, own in outcomes.by_fold(worst):
        for at, explanation in enumerate(explain(fold.predictor, fold.inputs(data))):
            guess = outcomes.predicted[own[at]]
            neighbours = _neighbours(fold, explanation, showcase)
            found[own[at]] = Mistake(
                example=showcase.row(data, at),
                predicted=label(outcomes.classes[int(guess)]) if outcomes.classifying else cell(guess, 5),
                severity=float(severities[own[at]]),
                neighbours=neighbours,
                unlisted_share=round(1 - sum(neighbour.share for neighbour in neighbours), 3),
            )
    return Mistakes([found[row] for row in worst], count, len(rows))


def _neighbours(fold: Fold, explanation: Explanation, showcase: Showcase) -> list[Neighbour]:
    names = {}
    # A distance on the globe is no sum over columns.
    if isinstance(fold.train.X, pl.DataFrame) and fold.predictor.index.metric.name != "haversine":
        names = dict(zip(explanation.columns, fold.train.X.columns, strict=True))
    elif fold.train.schema.sparse:
        names = dict(zip(explanation.columns, fold.train.schema.names_for(explanation.columns), strict=True))
    neighbours = []
    for at, row in enumerate(explanation.rows[:_NEIGHBOURS].tolist()):
        far_in = [names[column] for column in explanation.far_in(at)[:1] if names]
        vote = explanation.distances[at], explanation.shares[at]
        neighbours.append(Neighbour(showcase.stored_row(fold, row), *vote, far_in))
    return neighbours
