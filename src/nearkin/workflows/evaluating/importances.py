"""Feature importances, by the best method that the model and the data's size allow."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl

from nearkin.predictors.explaining import explain
from nearkin.predictors.scaled_importances import can_shuffle
from nearkin.runtime.arrays import shares_of
from nearkin.workflows.evaluating.folds import Fold
from nearkin.workflows.evaluating.outcomes import Outcomes, sample_positions

_SHUFFLED_ROWS = 2000  # for each column; a small test set is shuffled several times over
_FEWEST_ROWS = 300
_MOST_SHUFFLED_COLUMNS = 64
_WORK = 2e11  # differences of two values that all the shuffles together may take
_EXPLAINED_ROWS = 30
_PICTURED_VALUES = 4_000_000

Method = Literal["learned", "shuffled", "distance", "averages", "pixels"]


def feature_importances(outcomes: Outcomes) -> tuple[Method, np.ndarray]:
    """Give the method, and an amount for each feature or pixel. docs/evaluation.md has the methods."""
    first = outcomes.folds[0]
    if isinstance(first.train.X, np.ndarray):
        return "pixels", _pixel_importances(outcomes, first)
    if not isinstance(first.train.X, pl.DataFrame):
        spread = _spread_between_groups(outcomes, first.train.X, first.train.y)
        return "averages", shares_of(spread)
    if first.predictor.kind.family == "table":
        shares = [fold.predictor.attributes()["feature_importances_"] for fold in outcomes.folds]
        is_learned = first.predictor.attributes()["scale_"] == "learned"
        return "learned" if is_learned or can_shuffle(*first.train.X.shape) else "distance", np.mean(
            shares, axis=0
        )
    width = first.train.X.width
    rows = min(_SHUFFLED_ROWS, int(_WORK / (first.predictor.size * width**2)))
    if rows >= _FEWEST_ROWS and width <= _MOST_SHUFFLED_COLUMNS and len(outcomes) > 1:
        return "shuffled", _permutation_importances(outcomes, rows).clip(0)
    some = first.test.take(sample_positions(len(first.test), _EXPLAINED_ROWS))
    terms = np.mean([it.usual_terms for it in explain(first.predictor, first.inputs(some))], 0).clip(0)
    return "distance", shares_of(terms)


def _permutation_importances(outcomes: Outcomes, count: int) -> np.ndarray:
    """How much the error grows when a column's values are replaced by those of random training rows."""
    random = np.random.default_rng(0)
    rows = np.tile(sample_positions(len(outcomes), count), max(1, min(20, count // len(outcomes))))
    parts = []
    for fold, data, own in outcomes.by_fold(rows):
        frame, donors = data.X, fold.train.X[random.integers(len(fold.train), size=len(own))]
        assert isinstance(frame, pl.DataFrame)
        assert isinstance(donors, pl.DataFrame)
        variants = [data, *(replace(data, X=frame.with_columns(column)) for column in donors)]
        guesses = [outcomes.encode(fold.predictor.predict(fold.query(variant))) for variant in variants]
        parts.append(outcomes.losses(outcomes.true[own], np.array(guesses)))
    errors = np.hstack(parts).mean(axis=1)
    return errors[1:] - errors[0]


def _pixel_importances(outcomes: Outcomes, fold: Fold) -> np.ndarray:
    count = max(20, _PICTURED_VALUES // math.prod(fold.train.X.shape[1:]))
    data = fold.train.take(sample_positions(len(fold.train), count))
    spread = _spread_between_groups(outcomes, np.nan_to_num(np.asarray(data.X, np.float32)), data.y)
    return spread.reshape(*spread.shape[:2], -1).sum(axis=2)


def _spread_between_groups(outcomes: Outcomes, rows: Any, y: pl.Series | None) -> np.ndarray:
    """How much each value's average differs between the classes, or between fifths of the target."""
    groups = outcomes.encode(y)
    if not outcomes.classifying:
        groups = np.searchsorted(np.quantile(groups, [0.2, 0.4, 0.6, 0.8]), groups)
    overall, spread = rows.mean(axis=0), np.zeros(rows.shape[1:])
    for group, size in zip(*np.unique(groups, return_counts=True), strict=True):
        spread += size * np.square(rows[groups == group].mean(axis=0) - overall)
    return spread
