"""Which columns the predictions rest on."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from nearkin.report.pictures import heat_map
from nearkin.report.text import number, percent
from nearkin.report.trials import Outcomes, Trial, sample

_SHUFFLED_ROWS = 2000  # for each column; a small test set is shuffled several times over
_FEWEST_ROWS = 300
_MOST_SHUFFLED_COLUMNS = 64
_WORK = 2e11  # differences of two values that all the shuffles together may take
_EXPLAINED_ROWS = 30
_PICTURED_VALUES = 4_000_000


class Bar(NamedTuple):
    column: str
    length: float  # from 0 to 1
    value: str


class Importances(NamedTuple):
    method: Literal["learned", "shuffled", "distance", "averages", "pixels"]
    bars: list[Bar]  # the longest first
    picture: str = ""


def weigh_columns(outcomes: Outcomes) -> Importances:
    first = outcomes.trials[0]
    if isinstance(first.train.X, np.ndarray):
        return Importances("pixels", [], _telling_pixels(outcomes, first))
    if not isinstance(first.train.X, pl.DataFrame):
        return _of_sparse_columns(outcomes, first)
    columns = first.train.X.columns
    if hasattr(first.estimator, "feature_importances_"):
        shares = np.mean([trial.estimator.feature_importances_ for trial in outcomes.trials], axis=0)
        return Importances("learned", _bars(columns, shares, percent))
    rows = min(_SHUFFLED_ROWS, int(_WORK / (first.fitted.size * len(columns) ** 2)))
    if rows < _FEWEST_ROWS or len(columns) > _MOST_SHUFFLED_COLUMNS or len(outcomes) < 2:
        some = first.test.take(sample(len(first.test), _EXPLAINED_ROWS))
        terms = np.mean([it.usual_terms for it in first.estimator.explain(first.inputs(some))], 0).clip(0)
        return Importances("distance", _bars(columns, terms / (terms.sum() or 1), percent))
    write = (lambda rise: f"{100 * rise:.1f} points") if outcomes.classifying else partial(number, digits=3)
    return Importances("shuffled", _bars(columns, _rises_when_shuffled(outcomes, rows).clip(0), write))


def _bars(columns: list[str], amounts: np.ndarray, write: Callable[[float], str]) -> list[Bar]:
    order, longest = np.argsort(-amounts, kind="stable"), amounts.max() or 1
    return [Bar(columns[at], float(amounts[at] / longest), write(amounts[at])) for at in order]


def _rises_when_shuffled(outcomes: Outcomes, count: int) -> np.ndarray:
    """How much the error grows when a column's values are replaced by those of random training rows."""
    random = np.random.default_rng(0)
    rows = np.tile(sample(len(outcomes), count), max(1, min(20, count // len(outcomes))))
    parts = []
    for trial, data, own in outcomes.by_trial(rows):
        frame, donors = data.X, trial.train.X[random.integers(len(trial.train), size=len(own))]
        assert isinstance(frame, pl.DataFrame)
        assert isinstance(donors, pl.DataFrame)
        variants = [data, *(replace(data, X=frame.with_columns(column)) for column in donors)]
        guesses = [outcomes.encode(trial.estimator.predict(trial.inputs(variant))) for variant in variants]
        parts.append(outcomes.losses(outcomes.true[own], np.array(guesses)))
    errors = np.hstack(parts).mean(axis=1)
    return errors[1:] - errors[0]


def _telling_pixels(outcomes: Outcomes, trial: Trial) -> str:
    count = max(20, _PICTURED_VALUES // math.prod(trial.train.X.shape[1:]))
    data = trial.train.take(sample(len(trial.train), count))
    spread = _spread_between_groups(outcomes, np.nan_to_num(np.asarray(data.X, np.float32)), data.y)
    return heat_map(spread.reshape(*spread.shape[:2], -1).sum(axis=2))


def _of_sparse_columns(outcomes: Outcomes, trial: Trial) -> Importances:
    spread = _spread_between_groups(outcomes, trial.train.X, trial.train.y)
    return Importances(
        "averages", _bars(trial.train.schema.feature_names, spread / (spread.sum() or 1), percent)
    )


def _spread_between_groups(outcomes: Outcomes, rows: Any, y: pl.Series | None) -> np.ndarray:
    """How much each value's average differs between the classes, or between fifths of the target."""
    groups = outcomes.encode(y)
    if not outcomes.classifying:
        groups = np.searchsorted(np.quantile(groups, [0.2, 0.4, 0.6, 0.8]), groups)
    overall, spread = rows.mean(axis=0), np.zeros(rows.shape[1:])
    for group, size in zip(*np.unique(groups, return_counts=True), strict=True):
        spread += size * np.square(rows[groups == group].mean(axis=0) - overall)
    return spread
