"""Computes every score of an evaluation, under its name in the JSON."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.io.schema import Schema
from nearkin.learning import assessment
from nearkin.predictors.contents import class_sizes, mean_target
from nearkin.workflows.evaluating.folds import Diagnostics, Fold, of_one_type
from nearkin.workflows.splitting import group_numbers


class ClassScores(NamedTuple):
    label: Any
    rows: int
    errors: int
    recall: float | None  # None for a class that no test row has
    precision: float | None  # None for one that is never predicted


def basic_result(
    schema: Schema, summary: dict[str, Any], n_train: int, table: pl.DataFrame
) -> dict[str, Any]:
    """The part of a result that needs only a model's summary and a `prediction_table`."""
    assert schema.target
    sizes = {"task": schema.task, "target": schema.target.name, "n_train": n_train, "n_test": table.height}
    score = regression_scores if schema.task == "regression" else classification_scores
    return sizes | summary | score(table["true"], table["predicted"])


def regression_scores(true: pl.Series, predicted: pl.Series) -> dict[str, Any]:
    truth, guesses = true.to_numpy().astype(np.float64), predicted.to_numpy()
    errors = np.abs(guesses - truth)
    with np.errstate(over="ignore"):
        rmse = float(np.sqrt(np.mean(errors**2)))
    return {"rmse": rmse, "mae": float(errors.mean()), "r2": assessment.r2(truth, guesses)}


def classification_scores(true: pl.Series, predicted: pl.Series) -> dict[str, Any]:
    """The confusion matrix is given by its cells that are not zero, since classes can be thousands."""
    pairs = pl.DataFrame({"true": true, "predicted": predicted})
    cells = pairs.group_by(pl.all()).len("rows").sort(pl.all()).to_dicts()
    tested = [it for it in class_scores(cells) if it.rows]
    errors = sum(it.errors for it in tested)
    return {
        "errors": errors,
        "accuracy": 1 - errors / len(true),
        "balanced_accuracy": sum(it.recall or 0.0 for it in tested) / len(tested),
        "classes": [{"class": it.label, "rows": it.rows, "recall": it.recall} for it in tested],
        "confusion": cells,
    }


def class_scores(confusion: list[dict[str, Any]]) -> list[ClassScores]:
    """The recall and precision of each class in a confusion matrix, in the order of their labels."""
    rows, predicted, right = Counter[Any](), Counter[Any](), Counter[Any]()
    for cell in confusion:
        rows[cell["true"]] += cell["rows"]
        predicted[cell["predicted"]] += cell["rows"]
        right[cell["true"]] += cell["rows"] * (cell["true"] == cell["predicted"])

    def share(label: Any, totals: Counter[Any]) -> float | None:
        return right[label] / totals[label] if totals[label] else None

    return [
        ClassScores(
            label, rows[label], rows[label] - right[label], share(label, rows), share(label, predicted)
        )
        for label in sorted(rows | predicted)
    ]


def baseline_scores(folds: list[Fold], true: pl.Series) -> dict[str, Any]:
    """Score always predicting the commonest class of each fold's training rows, or their mean."""
    sizes = [len(fold.test) for fold in folds]
    if folds[0].model.schema.task == "regression":
        return regression_scores(
            true, pl.Series(np.repeat([mean_target(it.predictor) for it in folds], sizes))
        )
    commonest = [it.model.classes.tolist()[class_sizes(it.predictor, weighted=True).argmax()] for it in folds]
    true, guessed = of_one_type(true, np.repeat(commonest, sizes))
    accuracy = float((true == guessed).to_numpy().mean())
    return {"class": guessed[0] if guessed.n_unique() == 1 else None, "accuracy": accuracy}


def main_score(folds: list[Fold], table: pl.DataFrame) -> dict[str, Any]:
    """The `accuracy` or `r2` of the folds' `prediction_table`, and its `interval`."""
    groups = _test_groups(folds)
    if folds[0].model.schema.task == "regression":
        truth, guesses = table["true"].to_numpy().astype(np.float64), table["predicted"].to_numpy()
        return {
            "r2": assessment.r2(truth, guesses),
            "interval": assessment.r2_interval(truth, guesses, groups),
        }
    right = (table["true"] == table["predicted"]).to_numpy()
    return {"accuracy": float(right.mean()), "interval": assessment.accuracy_interval(right, groups)}


def in_context(folds: list[Fold], diagnostics: list[Diagnostics], table: pl.DataFrame) -> dict[str, Any]:
    """The main score's interval, the baseline, the log loss, and the score without duplicates."""
    true, predicted = table["true"], table["predicted"]
    new = ~np.concatenate([found.duplicates for found in diagnostics])
    result = {"baseline": baseline_scores(folds, true), "interval": main_score(folds, table)["interval"]}
    if folds[0].model.schema.task == "regression":
        on_new_rows = regression_scores(true.filter(new), predicted.filter(new)) if new.any() else None
    else:
        probabilities, priors = np.hstack([found.probabilities for found in diagnostics])
        result["log_loss"] = assessment.log_loss(probabilities)
        result["baseline"]["log_loss"] = assessment.log_loss(priors)
        on_new_rows = {"accuracy": float((true == predicted).to_numpy()[new].mean())} if new.any() else None
    result["repeats"] = {"rows": int((~new).sum()), "without": on_new_rows}
    if diagnostics[0].scoring is not None:
        value = np.average([it.scoring or 0.0 for it in diagnostics], weights=[len(it.test) for it in folds])
        result["scoring"] = {"name": folds[0].predictor.params.scoring, "value": float(value)}
    return result


def _test_groups(folds: list[Fold]) -> np.ndarray | None:
    """Number the test rows' groups or periods, apart in each fold. None if there are none."""
    numbers, taken = [], 0
    for fold in folds:
        if (groups := group_numbers(fold.test)) is None:
            return None
        numbers.append(groups + taken)
        taken += groups.max() + 1
    return np.concatenate(numbers)
