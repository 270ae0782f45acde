"""The notices that a reader of a score needs: leakage, duplicates, drift, and rare or unseen classes."""

from typing import Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, listed, option, shown
from nearkin.tables.diagnostics.warnings import drift_notice, leak_notice
from nearkin.workflows.evaluating.folds import Fold, class_numbers, of_one_type
from nearkin.workflows.evaluating.wording import (
    duplicates_in_words,
    other_split_in_words,
)
from nearkin.workflows.row_groups import times_as_numbers, times_in
from nearkin.workflows.splitting import numbered

# Accuracy hides the rare classes where one class has _DOMINANT of the rows, and _MISSED of the others' rows
# are predicted as that class.
_DOMINANT, _MISSED, _FEWEST_MISSED = 0.8, 0.25, 5
_PHOTOGRAPH_SIDE, _POOR_ACCURACY = 32, 0.85  # smaller images are mostly characters, which pixels suit


def beside_score(result: dict[str, Any]) -> list[str]:
    """The notices that qualify the main score itself."""
    found = [*map(leak_notice, result["leaks"]), duplicates_in_words(result)]
    return [notice for notice in found if notice]


def about_scores(result: dict[str, Any]) -> list[str]:
    """The notices that follow from the scores alone."""
    found = beside_score(result)
    found += map(other_split_in_words, result["other_splits"])
    found += [drift_notice(*change) for change in result["changed_columns"].items()]
    if result["task"] == "classification" and (hidden := _hidden_rare_classes(result)):
        found.append(hidden)
    return found


def about_split(folds: list[Fold], result: dict[str, Any]) -> list[str]:
    """The notices on how the test rows relate to the training rows."""
    found = _classes_on_one_side(result, folds) if result["task"] == "classification" else []
    train, test = folds[0].given_train, folds[0].test
    found += _poor_pixels(folds[0], result)
    if train is not None and result["split"]["method"] == "test file":
        found += [*_shared_groups(train.groups, test.groups), *_early_times(train, test)]
    return found


def _poor_pixels(fold: Fold, result: dict[str, Any]) -> list[str]:
    shape = fold.model.schema.image_shape
    if not shape or min(shape[:2]) < _PHOTOGRAPH_SIDE or fold.model.predictor.params.embed:
        return []
    if result["task"] != "classification" or result["accuracy"] >= _POOR_ACCURACY:
        return []
    return [
        "Pixels tell photographs apart poorly. A pretrained model may do much better: try "
        f"{option('embed', 'facebook/dinov2-small')}, which needs the extra embed."
    ]


def _early_times(train: Dataset, test: Dataset) -> list[str]:
    if train.times is None:
        return []
    is_later = times_in(test, train.times.name) > times_as_numbers(train.times).max()
    if not (rows := int((~is_later).sum())):
        return []
    return [
        f"The {shown(train.times.name)} of {counted(rows, 'test row')} is unknown or not after all training "
        "rows', so the score is not that on later rows."
    ]


def _shared_groups(train: pl.Series | None, test: pl.Series | None) -> list[str]:
    if train is None or test is None:
        return []
    numbers = numbered(pl.concat([train.cast(pl.String), test.cast(pl.String)]))
    if not (rows := int(np.isin(numbers[len(train) :], numbers[: len(train)]).sum())):
        return []
    shared = f"{shown(train.name)} of {counted(rows, 'test row')}"
    return [f"The training rows have the {shared} too, so the score is not that on new groups."]


def _classes_on_one_side(result: dict[str, Any], folds: list[Fold]) -> list[str]:
    unlearned: dict[Any, None] = {}
    rows, tested = 0, pl.Series([entry["class"] for entry in result["classes"]])
    for fold in folds:
        assert fold.test.y is not None
        lost = fold.test.y.filter(class_numbers(fold.test.y, fold.model.classes) < 0)
        unlearned |= dict.fromkeys(lost.unique().sort())
        rows += len(lost)
    tested, known = of_one_type(tested, folds[0].model.classes)
    found = []
    if unlearned:
        where = " in the fold that tests them" * (len(folds) > 1)
        found.append(
            f"No training row has these classes{where}, which makes {counted(rows, 'sure error')}: "
            f"{listed(unlearned)}."
        )
    if untested := sorted(set(known) - set(tested)):
        found.append(f"No test row has these classes, so the score says nothing of them: {listed(untested)}.")
    return found


def _hidden_rare_classes(result: dict[str, Any]) -> str | None:
    largest = max(result["classes"], key=lambda entry: entry["rows"])
    others, name = result["n_test"] - largest["rows"], largest["class"]
    missed = sum(cell["rows"] for cell in result["confusion"] if cell["true"] != cell["predicted"] == name)
    if largest["rows"] < _DOMINANT * result["n_test"] or missed < max(_FEWEST_MISSED, _MISSED * others):
        return None
    return (
        f"The accuracy hides the rare classes: {missed:,} of their {others:,} rows were predicted as "
        f"{shown(name)}. {option('class_weight', 'balanced')} or a lower {option('threshold')} finds more "
        "of them."
    )
