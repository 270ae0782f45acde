"""The targets of an Auto estimator, in fits and updates: rows without one, extreme ones, and weights."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from nearkin.learning.robust import winsorised, with_wild_targets_damped
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.predictors.params import Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.table.summary import wild_target_notices
from nearkin.predictors.targets import Targets
from nearkin.predictors.validation import read_sample_weight
from nearkin.predictors.vote import with_feasible_k
from nearkin.runtime.threads import thread_count
from nearkin.runtime.warn import warn
from nearkin.search import Index, scattered
from nearkin.tables.columns import is_missing
from nearkin.tables.diagnostics.warnings import (
    WildTargetWarning,
)
from nearkin.tables.encoding.forgetting import without_traces
from nearkin.tables.parsing.sentinels import find_sentinel

_USUAL_TARGETS = 500  # of the earlier rows, with which added targets are compared


def fill_unlabelled(data: TrainingData) -> tuple[TrainingData, int]:
    """Give rows without a target a placeholder target and a weight of 0. Also returns their number."""
    if data.y is None:
        return data, 0
    y, weights = _with_missing_values(data.y), data.sample_weight
    if y.ndim != 1 or y.dtype.kind == "c":
        from sklearn.utils.validation import column_or_1d

        y = column_or_1d(y, warn=True)
    missing = is_missing(y)
    if 0 < missing.sum() < len(y):
        weights = read_sample_weight(weights, len(y))
        weights = (1.0 if weights is None else weights) * ~missing
        y = np.where(missing, y[~missing][:1], y)
    if y.dtype.kind == "O" and all(isinstance(value, Real | np.bool_) for value in y):
        y = np.array(y.tolist())
    return data._replace(y=y, sample_weight=weights), int(missing.sum())


def prepare_addition(predictor: Predictor, data: TrainingData, unit: float) -> tuple[Predictor, TrainingData]:
    """Count the new rows that have no target, and divide the new weights by the model's `unit`."""
    data, unlabelled = fill_unlabelled(data)
    if data.y is not None and unit != 1:
        weights = read_sample_weight(data.sample_weight, len(data.y))
        data = data._replace(sample_weight=(1.0 if weights is None else weights) / unit)
    count = predictor.findings["n_unlabelled_"] + unlabelled
    return replace(predictor, findings=predictor.findings | {"n_unlabelled_": count}), data


def prepare_removal(predictor: Predictor, kept: np.ndarray) -> Predictor:
    """Erase the targets of removed rows from unlabelled rows' placeholders, and from the calibration."""
    encoded, vote, findings = predictor.targets.encoded, predictor.vote, predictor.findings
    values = encoded.values
    if (
        encoded.sample_weights is not None
        and (voting := np.flatnonzero(kept & (encoded.sample_weights > 0))).size
    ):
        values = np.where(encoded.sample_weights > 0, values, values[:, voting[:1]])
        findings = findings | {"n_unlabelled_": min(findings["n_unlabelled_"], int(kept.sum()) - len(voting))}
    if vote.calibration:
        rule, calibration = vote.calibration
        rest = without_traces(calibration, kept, encoded.values[0, ~kept], values[0, kept])
        vote = vote._replace(calibration=rest and (rule, rest))
    targets = predictor.targets._replace(
        encoded=EncodedTargets(values, encoded.class_weights, encoded.sample_weights)
    )
    return replace(predictor, targets=targets, vote=vote, findings=findings)


def damp_wild_targets(targets: Targets, params: Params, index: Index) -> Targets:
    """Weaken the votes of a regressor's wild targets, unless the user has said how many rows vote."""
    if targets.classes is not None or params.given_k is not None:
        return targets
    return targets._replace(
        encoded=with_wild_targets_damped(targets.encoded, index, thread_count(params.n_jobs))
    )


def check_added_targets(predictor: Predictor, first: int) -> Predictor:
    """Name and damp wild targets, if a quick check finds an extreme one among the rows from `first` on."""
    old, new = np.split(predictor.targets.encoded.values[0], [first])
    if (
        predictor.targets.classes is not None
        or (winsorised(new, old[scattered(first, _USUAL_TARGETS)]) == new).all()
    ):
        return predictor
    targets = damp_wild_targets(predictor.targets, predictor.params, predictor.index)
    for notice in wild_target_notices(targets, first):
        warn(notice, WildTargetWarning)
    return replace(
        predictor, targets=targets, vote=with_feasible_k(predictor.vote, predictor.params, targets)
    )


def with_weights_times(targets: Targets, factor: float) -> Targets:
    if (encoded := targets.encoded).sample_weights is None:
        return targets
    return targets._replace(
        encoded=EncodedTargets(encoded.values, encoded.class_weights, encoded.sample_weights * factor)
    )


def _with_missing_values(y: Any) -> np.ndarray:
    """Give y as an array that keeps its missing values, without turning labels into floats or "nan"."""
    plain = np.asarray(y)
    if plain.dtype.kind == "f" and hasattr(y, "to_list") and np.isnan(plain).any():
        return np.array(y.to_list(), object)
    if plain.dtype.kind == "U" and (plain == "nan").any():
        return np.array(y, object)
    return plain


def without_sentinel(y: Any) -> Any:
    """A regression target, with NaN in place of a sentinel such as -999."""
    values = np.asarray(y)
    if (sentinel := find_sentinel(values.ravel())) is None:
        return y
    warn(f"In the target, {sentinel:g} is taken for a missing value.")
    return np.where(values == sentinel, np.nan, values)
