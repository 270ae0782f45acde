"""Fit on some rows, predict others, and gather the result as plain values."""

from typing import Any

import numpy as np
import polars as pl

from nearkin.cli import console, models
from nearkin.cli.evaluating import cautions, scores
from nearkin.cli.evaluating.trials import Tried, alike, try_out
from nearkin.cli.options import Learning
from nearkin.cli.splitting import Plan, kinship
from nearkin.io.dataset import Dataset
from nearkin.io.output import replacing


def fit_and_score(
    plan: Plan, learning: Learning, seed: int, list_rows: bool, report: str | None
) -> dict[str, Any]:
    """Every choice is made anew from each pair's training rows."""
    may_have_changed = plan.account["method"] in ("test file", "in order")
    trials = [try_out(models.fit(it, learning, seed), test, may_have_changed) for it, test in plan.pairs]
    result = _gathered(trials, plan.account, list_rows)
    result["notices"] += cautions.split_notices(plan)
    if report:
        _write_report(report, trials, [train for train, _ in plan.pairs], result)
    return result


def score_saved(model: models.Model, test: Dataset, list_rows: bool, report: str | None) -> dict[str, Any]:
    trains = [model.training_rows()] if report else []
    trials = [try_out(model, test, may_have_changed=True)]
    result = _gathered(trials, {"method": "saved model"}, list_rows)
    if report:
        _write_report(report, trials, trains, result)
    return result


def scored(model: models.Model, n_train: int, true: pl.Series, predicted: pl.Series) -> dict[str, Any]:
    """The part of a result that needs only the answers."""
    task, target = model.schema.task, model.schema.target
    assert target
    result = {"task": task, "target": target.name, "n_train": n_train, "n_test": len(true)} | model.summary()
    return result | (scores.of_values if task == "regression" else scores.of_classes)(true, predicted)


def listing(unit: str, positions: np.ndarray, true: pl.Series, predicted: pl.Series) -> list[dict[str, Any]]:
    rows = zip(positions.tolist(), predicted, true, strict=True)
    return [{unit: at, "predicted": guess, "true": truth} for at, guess, truth in rows]


def _gathered(trials: list[Tried], account: dict[str, Any], list_rows: bool) -> dict[str, Any]:
    """The folds' test rows are pooled. The settings are the first fold's."""
    true = pl.concat([tried.test.y for tried in trials if tried.test.y is not None])
    true, predicted = alike(true, np.concatenate([tried.answers for tried in trials]))
    n_train = round(np.mean([tried.model.n_learned for tried in trials]))
    result = scored(trials[0].model, n_train, true, predicted)
    result |= {"split": account, **scores.in_context(trials, true, predicted, _test_groups(trials))}
    result["leaks"] = list(dict.fromkeys(name for tried in trials for name in tried.model.leaks))
    result["changed_columns"] = trials[0].changes
    result["notices"] = cautions.notices(result, trials)
    if list_rows:
        unit = trials[0].test.places.unit
        rows = listing(unit, np.concatenate([it.test.places.positions for it in trials]), true, predicted)
        result["predictions"] = sorted(rows, key=lambda row: row[unit]) if len(trials) > 1 else rows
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

    pairs = zip(trials, trains, strict=True)
    folds = [Trial(it.model.estimator, train, it.test, it.answers, it.model.inputs) for it, train in pairs]
    notices = [*result["notices"], *trains[0].notes, *trials[0].test.notes]
    page = render_report(folds, result["settings"], notices, [Score(*it) for it in cautions.cards(result)])
    with replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))
    console.notice(f"Wrote {path}.")
