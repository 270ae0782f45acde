"""What a reader of a score must be told, where it applies."""

from typing import Any

import numpy as np
import polars as pl

from nearkin.cli.evaluating import showing
from nearkin.cli.evaluating.trials import Tried, alike, class_numbers
from nearkin.cli.row_groups import as_numbers, later_times
from nearkin.cli.splitting import Plan, numbered
from nearkin.io.errors import counted, listed, shown
from nearkin.tables.diagnostics.warnings import drift_notice, leak_notice

# Accuracy hides the rare classes where one class has this share of the rows, and takes so many of theirs.
_DOMINANT, _SWALLOWED, _FEWEST_SWALLOWED = 0.8, 0.25, 5


def notices(result: dict[str, Any], trials: list[Tried]) -> list[str]:
    found = [*map(leak_notice, result["leaks"]), showing.repeats_in_words(result)]
    found += [drift_notice(*change) for change in result["changed_columns"].items()]
    if result["task"] == "classification":
        found += [*_lost_classes(result, trials), _swallowed_classes(result)]
    return [notice for notice in found if notice]


def split_notices(plan: Plan) -> list[str]:
    return [*_shared_groups(plan), *_early_times(plan)]


def _early_times(plan: Plan) -> list[str]:
    train, test = plan.pairs[0]
    if train.times is None or plan.account["method"] != "test file":
        return []
    is_later = later_times(test, train.times.name) > as_numbers(train.times).max()
    if not (rows := int((~is_later).sum())):
        return []
    return [
        f"The {shown(train.times.name)} of {counted(rows, 'test row')} is unknown or not after all training "
        "rows', so the score is not that on later rows."
    ]


def _shared_groups(plan: Plan) -> list[str]:
    """Only a test file can have them."""
    train, test = (data.groups for data in plan.pairs[0])
    if train is None or test is None:
        return []
    numbers = numbered(pl.concat([train.cast(pl.String), test.cast(pl.String)]))
    if not (rows := int(np.isin(numbers[len(train) :], numbers[: len(train)]).sum())):
        return []
    shared = f"{shown(train.name)} of {counted(rows, 'test row')}"
    return [f"The training rows have the {shared} too, so the score is not that on new groups."]


def _lost_classes(result: dict[str, Any], trials: list[Tried]) -> list[str]:
    unlearned: dict[Any, None] = {}
    rows, tested = 0, pl.Series([entry["class"] for entry in result["classes"]])
    for tried in trials:
        assert tried.test.y is not None
        lost = tried.test.y.filter(class_numbers(tried.test.y, tried.model.estimator.classes_) < 0)
        unlearned |= dict.fromkeys(lost.unique().sort())
        rows += len(lost)
    tested, known = alike(tested, trials[0].model.estimator.classes_)
    found = []
    if unlearned:
        where = " in the fold that tests them" * (len(trials) > 1)
        found.append(
            f"No training row has these classes{where}, which makes {counted(rows, 'sure error')}: "
            f"{listed(unlearned)}."
        )
    if untested := sorted(set(known) - set(tested)):
        found.append(f"No test row has these classes, so the score says nothing of them: {listed(untested)}.")
    return found


def _swallowed_classes(result: dict[str, Any]) -> str | None:
    largest = max(result["classes"], key=lambda entry: entry["rows"])
    others, name = result["n_test"] - largest["rows"], largest["class"]
    missed = sum(cell["rows"] for cell in result["confusion"] if cell["true"] != cell["predicted"] == name)
    if largest["rows"] < _DOMINANT * result["n_test"] or missed < max(_FEWEST_SWALLOWED, _SWALLOWED * others):
        return None
    return (
        f"The accuracy hides the rare classes: {missed:,} of their {others:,} rows were called "
        f"{shown(name)}. --class-weight balanced or a lower --threshold finds more of them."
    )


def cards(result: dict[str, Any]) -> list[tuple[str, str, str]]:
    """The scores for a report, which shows the others by itself."""
    classifying = result["task"] == "classification"
    name, key = ("Accuracy", "accuracy") if classifying else ("R²", "r2")
    note = showing.interval_in_words(result)
    if classifying:
        note = f"{counted(result['errors'], 'mistake')} in {result['n_test']:,}" + f"; {note}" * bool(note)
    found = [(name, showing.headline(result), note)] if np.isfinite(result[key]) else []
    if classifying:
        note = f"lower is better; the class sizes alone give {result['baseline']['log_loss']:.3f}"
        found.append(("Log loss", f"{result['log_loss']:.3f}", note))
    if showing.repeats_in_words(result) and (rest := result["repeats"]["without"]):
        note = "on the test rows that do not stand in training too"
        found.append((f"{name} on new rows", showing.headline(rest), note))
    if "scoring" in result:
        found.append((result["scoring"]["name"], f"{result['scoring']['value']:.4f}", "the measure given"))
    return found
