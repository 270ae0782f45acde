"""Incremental updates: adding rows to a predictor, and removing them. Each gives a new predictor."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.predictors.encoder import UpdatableEncoder
from nearkin.predictors.params import Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.row_labels import join_labels, row_labels_of, take_labels
from nearkin.predictors.table.encoder import TableEncoder
from nearkin.predictors.table.targets import prepare_addition, prepare_removal
from nearkin.predictors.targets import Targets, number_classes, numeric_targets
from nearkin.predictors.validation import read_sample_weight, read_y
from nearkin.runtime.warn import warn


def add_rows(predictor: Predictor, data: TrainingData) -> Predictor:
    """Put rows after the training rows."""
    if data.X is None:
        raise ValueError("partial_fit needs the rows to add, but X is None.")
    encoder, old = _updatable(predictor), predictor.targets
    rows = encoder.read_new(data.X, predictor)
    count = rows.shape[0]
    if isinstance(encoder, TableEncoder):
        predictor, data = prepare_addition(predictor, data, encoder.weight_unit)
    y = np.empty((count, 0))
    if predictor.kind.task:
        y = read_y(data.y, count, predictor.kind.name).reshape(count, -1)
    targets = _extended(old, y, read_sample_weight(data.sample_weight, count))
    labels = join_labels(old.row_labels, old.encoded.size, row_labels_of(data.X), count)
    targets = targets.with_class_weights(predictor.params.class_weight)._replace(row_labels=labels)
    if old.groups is not None:  # the new rows may belong together, so they are one more group
        targets = targets._replace(groups=np.append(old.groups, np.full(count, old.groups.max() + 1)))
    return encoder.with_rows(replace(predictor, targets=targets), rows)


def remove_rows(predictor: Predictor, rows: Any) -> Predictor:
    """Forget the training rows at some positions, or those that a mask marks."""
    kept = _mask_of_kept(rows, predictor.size)
    if kept.all():
        return predictor
    if predictor.kind.family == "table":
        predictor = prepare_removal(predictor, kept)
    else:
        predictor = replace(predictor, vote=predictor.vote._replace(calibration=None))
    targets, lost_classes = _subset(predictor.targets, kept)
    params = _without_classes(predictor.params, lost_classes)
    predictor = replace(predictor, params=params, targets=targets.with_class_weights(params.class_weight))
    return _updatable(predictor).without_rows(predictor, kept)


def retune(predictor: Predictor) -> Predictor:
    """Learn everything anew from the rows that a predictor holds."""
    return _updatable(predictor).refit(predictor)


def declare_classes(predictor: Predictor, classes: Any) -> Predictor:
    """List classes that may have no rows yet. `classes` has a list for each output if `y` was 2-d."""
    targets = predictor.targets
    targets, _ = _with_labels(targets, [np.asarray(it) for it in (classes if targets.is_2d else [classes])])
    return replace(predictor, targets=targets.with_class_weights(predictor.params.class_weight))


def _updatable(predictor: Predictor) -> UpdatableEncoder:
    if not isinstance(predictor.encoder, UpdatableEncoder):
        raise ValueError(f"A {predictor.kind.name} keeps no training rows, so it needs a new fit.")
    return predictor.encoder


def _extended(targets: Targets, y: np.ndarray, sample_weights: np.ndarray | None) -> Targets:
    """Append the (rows, outputs) targets `y`."""
    if y.shape[1] != len(targets.encoded.values):
        raise ValueError(f"y has {y.shape[1]} columns, but the model has {len(targets.encoded.values)}.")
    if targets.classes is None:
        return targets._replace(encoded=targets.encoded.extended(numeric_targets(y).T, sample_weights))
    targets, numbers = _with_labels(targets, list(y.T))
    return targets._replace(encoded=targets.encoded.extended(np.array(numbers), sample_weights))


def _with_labels(targets: Targets, columns: list[np.ndarray]) -> tuple[Targets, list[np.ndarray]]:
    """Widen each output's classes by a column of labels. Also returns those labels' class numbers."""
    known = targets.classes or []
    if len(columns) != len(known):
        raise ValueError(f"classes needs a list for each of the {len(known)} outputs.")
    classes, renumbering, numbers = [], [], []
    for old, labels in zip(known, columns, strict=True):
        if isinstance(old[0], str | bytes) != isinstance(labels[0], str | bytes):
            raise ValueError(
                f"The model has labels such as {old.tolist()[0]!r}, and cannot mix them with labels "
                f"such as {labels.tolist()[0]!r}. Give both as text, or both as numbers."
            )
        merged, positions = number_classes(np.concatenate([old, labels]))
        classes.append(merged)
        renumbering.append(positions[: len(old)])
        numbers.append(positions[len(old) :])
    return targets._replace(encoded=targets.encoded.renumbered(renumbering), classes=classes), numbers


def _subset(targets: Targets, kept: np.ndarray) -> tuple[Targets, list[list[Any]]]:
    """The targets of the `kept` rows, and for each output the classes that lose their last row."""
    weights = None if targets.sample_weights is None else targets.sample_weights[kept]
    if weights is not None and not weights.any():
        raise ValueError("Cannot remove these rows: all that are left have a sample weight of 0.")
    values, classes, lost = targets.encoded.values.compress(kept, axis=1), [], []
    for output, labels in enumerate(targets.classes or []):
        numbers = targets.encoded.values[output].astype(np.intp)
        staying = np.ones(len(labels), bool)  # a class that was declared stays, though it has no rows
        staying[numbers[~kept]] = False
        staying[numbers[kept]] = True
        values[output] = (np.cumsum(staying) - 1)[numbers[kept]]
        classes.append(labels[staying])
        lost.append(labels[~staying].tolist())
    row_labels = None if targets.row_labels is None else take_labels(targets.row_labels, np.flatnonzero(kept))
    rest = Targets(EncodedTargets(values, None, weights), classes or None, targets.is_2d, None, row_labels)
    return rest.with_groups(None if targets.groups is None else targets.groups[kept]), lost


def _without_classes(params: Params, lost: list[list[Any]]) -> Params:
    """Take each output's `lost` classes out of the parameters that name them."""

    def without(setting: Any, labels: list[Any]) -> Any:
        if not isinstance(setting, dict) or setting.keys().isdisjoint(labels):
            return setting
        return {label: value for label, value in setting.items() if label not in labels} or None

    for name in ("threshold", "class_weight") if lost else ():
        given = getattr(params, name)
        left: Any = list(map(without, given, lost)) if isinstance(given, list) else without(given, lost[0])
        if left != given:
            params = params._replace(**{name: left})
            warn(f"{name} named a class whose last row is removed. That entry is dropped with it.")
    return params


def _mask_of_kept(rows: Any, count: int) -> np.ndarray:
    given = np.asarray(sorted(rows) if isinstance(rows, set | frozenset) else rows)
    if given.dtype.kind == "b" and given.shape == (count,):
        kept = ~given
    elif given.dtype.kind in "iu" or not given.size:
        if (outside := given[(given < 0) | (given >= count)]).size:
            raise ValueError(f"There is no training row {outside[0]}: they run from 0 to {count - 1}.")
        kept = np.ones(count, bool)
        kept[given.astype(np.intp)] = False
    else:
        raise ValueError(
            f"remove takes the positions of training rows, as whole numbers, or a mask of {count} booleans. "
            f"Got an array of {given.dtype} with shape {given.shape}."
        )
    if not kept.any():
        raise ValueError(f"Cannot remove all {count} training rows: a model needs at least one.")
    return kept
