"""Fit on some rows, predict others, and gather the result as plain values."""

import math
from typing import Any

import numpy as np
import polars as pl
from sklearn import metrics

from nearkin.cli import console, models
from nearkin.cli.inputs import naming_images
from nearkin.cli.options import Learning
from nearkin.cli.progress import announcing_compilation, showing_progress
from nearkin.io.dataset import Dataset
from nearkin.io.errors import listed
from nearkin.io.output import replacing
from nearkin.io.raw import Places


def fit_and_score(
    train: Dataset, test: Dataset, learning: Learning, seed: int, list_rows: bool, report: str | None
) -> dict[str, Any]:
    assert test.y is not None
    with announcing_compilation():
        model = models.fit(train, learning, seed)
        with showing_progress("Predicting", len(test)), naming_images(test):
            answers = model.estimator.predict(model.inputs(test))
        if report:
            _write_report(report, model, train, test, answers)
    return scored(model, len(train), test.y, answers, test.places if list_rows else None)


def scored(
    model: models.Model, n_train: int, true: pl.Series, answers: np.ndarray, places: Places | None
) -> dict[str, Any]:
    """With `places`, the result lists each test row."""
    predicted, schema = pl.Series(answers.tolist()), model.schema
    assert schema.target
    result: dict[str, Any] = {
        "task": schema.task,
        "target": schema.target.name,
        "n_train": n_train,
        "n_test": len(true),
        **model.summary(),
    }
    if schema.task == "regression":
        result |= _regression_scores(true.to_numpy(), predicted.to_numpy())
    else:
        known = pl.Series(model.estimator.classes_.tolist())
        # A test file may add the class 1.5 to whole numbers, which turns them all to text.
        if true.dtype != predicted.dtype and pl.String in (true.dtype, predicted.dtype):
            true, predicted, known = (labels.cast(pl.String) for labels in (true, predicted, known))
        if unseen := sorted(set(true.unique()) - set(known)):
            console.notice(
                f"No training row has these classes, so they all count as errors: {listed(unseen)}."
            )
        result |= _classification_scores(true, predicted)
    if places is not None:
        rows = zip(places.positions.tolist(), predicted, true, strict=True)
        result["predictions"] = [
            {places.unit: at, "predicted": guess, "true": truth} for at, guess, truth in rows
        ]
    return result


def _write_report(path: str, model: models.Model, train: Dataset, test: Dataset, answers: np.ndarray) -> None:
    from nearkin.report import Trial, render_report

    trial = Trial(model.estimator, train, test, answers, model.inputs)
    page = render_report([trial], settings=model.settings, notices=[*train.notes, *test.notes])
    with replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))
    console.notice(f"Wrote {path}.")


def _regression_scores(true: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    true = true.astype(np.float64)
    # R² compares with the spread of the true values, so it has no meaning where they have none.
    r2 = metrics.r2_score(true, predicted) if np.ptp(true) else math.nan
    scores = {
        "rmse": metrics.root_mean_squared_error(true, predicted),
        "mae": metrics.mean_absolute_error(true, predicted),
        "r2": r2,
    }
    return {name: float(score) if math.isfinite(score) else None for name, score in scores.items()}


def _classification_scores(true: pl.Series, predicted: pl.Series) -> dict[str, Any]:
    """The confusion matrix is given by its cells that are not zero, since classes can be thousands."""
    cells = pl.DataFrame({"true": true, "predicted": predicted}).group_by(pl.all()).len("rows").sort(pl.all())
    errors = int((true != predicted).sum())
    return {"errors": errors, "accuracy": 1 - errors / len(true), "confusion": cells.to_dicts()}
