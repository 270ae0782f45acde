"""Fit on some rows, predict others, and gather the result as plain values."""

from typing import Any

import numpy as np
import polars as pl

from nearkin.cli import console, models
from nearkin.cli.evaluating import cautions, scores
from nearkin.cli.evaluating.trials import Tried, try_out
from nearkin.cli.options import Learning
from nearkin.cli.splitting import Plan, kinship
from nearkin.io.dataset import Dataset
from nearkin.io.output import replacing
from nearkin.io.raw import Places


def fit_and_score(
    plan: Plan, learning: Learning, seed: int, list_rows: bool, report: str | None
) -> dict[str, Any]:
    """Every choice is made anew from each pair's training rows."""
    may_have_changed = plan.account["method"] in ("test file", "in order")
    trials = [
        try_out(models.fit(train, learning, seed), test, may_have_changed) for train, test in plan.pairs
    ]
    result = _gathered(trials, plan.account, list_rows)
    result["notices"] += cautions.shared_groups(plan)
    if report:
        _write_report(report, trials, [train for train, _ in plan.pairs], result)
    return result


def score_saved(model: models.Model, test: Dataset, list_rows: bool, report: str | None) -> dict[str, Any]:
    train = model.training_rows() if report else None
    trials = [try_out(model, test, may_have_changed=True)]
    result = _gathered(trials, {"method": "saved model"}, list_rows)
    if report and train is not None:
        _write_report(report, trials, [train], result)
    return result


def scored(
    model: models.Model, n_train: int, true: pl.Series, answers: np.ndarray, places: Places | None
) -> dict[str, Any]:
    """The part of a result that needs only the answers. With `places`, it lists each test row."""
    schema = model.schema
    assert schema.target
    result: dict[str, Any] = {
        "task": schema.task,
        "target": schema.target.name,
        "n_train": n_train,
        "n_test": len(true),
        **model.summary(),
    }
    true, predicted = scores.comparable(true, answers)
    if schema.task == "regression":
        result |= scores.of_values(true, predicted)
    else:
        result |= scores.of_classes(true, predicted)
    if places is not None:
        rows = zip(places.positions.tolist(), predicted, true, strict=True)
        result["predictions"] = [
            {places.unit: at, "predicted": guess, "true": truth} for at, guess, truth in rows
        ]
    return result


def _gathered(trials: list[Tried], account: dict[str, Any], list_rows: bool) -> dict[str, Any]:
    """The folds' test rows are pooled. The settings are the first fold's."""
    true = pl.concat([tried.test.y for tried in trials if tried.test.y is not None])
    answers = np.concatenate([tried.answers for tried in trials])
    unit = trials[0].test.places.unit
    places = Places(unit, np.concatenate([tried.test.places.positions for tried in trials]))
    n_train = round(np.mean([tried.model.n_learned for tried in trials]))
    result = scored(trials[0].model, n_train, true, answers, places if list_rows else None)
    listed = result.pop("predictions", None)
    result |= {"split": account, **scores.in_context(trials, true, answers, _test_groups(trials))}
    result["leaks"] = list(dict.fromkeys(name for tried in trials for name in tried.model.leaks))
    result["changed_columns"] = trials[0].changes
    result["notices"] = cautions.notices(result, trials)
    if listed:
        result["predictions"] = sorted(listed, key=lambda row: row[unit]) if len(trials) > 1 else listed
    return result


def _test_groups(trials: list[Tried]) -> np.ndarray | None:
    numbers, taken = [], 0
    for tried in trials:
        if (groups := kinship(tried.test)) is None:
            return None
        numbers.append(groups + taken)
        taken += groups.max() + 1
    return np.concatenate(numbers)


def _write_report(path: str, trials: list[Tried], trains: list[Dataset], result: dict[str, Any]) -> None:
    from nearkin.report import Score, Trial, render_report

    page = render_report(
        [
            Trial(tried.model.estimator, train, tried.test, tried.answers, tried.model.inputs)
            for tried, train in zip(trials, trains, strict=True)
        ],
        settings=trials[0].model.settings,
        notices=[*result["notices"], *trains[0].notes, *trials[0].test.notes],
        scores=[Score(*card) for card in cautions.cards(result)],
    )
    with replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))
    console.notice(f"Wrote {path}.")
