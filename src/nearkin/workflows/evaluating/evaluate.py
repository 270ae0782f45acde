"""`evaluate`: split the rows, fit on some, predict the others, and gather the scores."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, Unpack

import numpy as np

from nearkin.io.errors import option
from nearkin.io.formats.frames import is_pandas
from nearkin.io.output import check_page
from nearkin.runtime.warn import warn
from nearkin.tables.diagnostics.warnings import LeakWarning, leak_notice
from nearkin.workflows import loading, splitting
from nearkin.workflows.estimator_choice import usable_roles
from nearkin.workflows.evaluating import cautions, scores
from nearkin.workflows.evaluating.evaluation import Evaluation
from nearkin.workflows.evaluating.folds import Diagnostics, Fold, pooled_predictions, run_fold
from nearkin.workflows.evaluating.other_splits import other_splits
from nearkin.workflows.evaluating.related_rows import find_suspects
from nearkin.workflows.evaluating.two_classes import TwoClasses
from nearkin.workflows.fitting import fit_dataset
from nearkin.workflows.keywords import EvaluateKeywords
from nearkin.workflows.model import Model
from nearkin.workflows.options import Layout, Learning, Roles, Sampling, Testing, grouped
from nearkin.workflows.predicting import ready_to_predict


def evaluate(
    data: Any,
    target: str | int | None = None,
    *,
    report: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    **options: Unpack[EvaluateKeywords],
) -> Evaluation:
    """Learn from some rows, and score the predictions on others, as `nearkin evaluate` does.

    Small tables are cross-validated, and larger data gets a hold-out. Every choice is made from the training
    rows alone. Where a repeating id or a date carries much of the score, the result also has the score on
    unseen groups or on the latest rows.

    Parameters
    ----------
    data : path, pandas or Polars frame, Dataset or list of dicts
    target : str or int, optional
        The column to predict: a name, or a position from 1. By default it is guessed.
    report : str or path, optional
        Also write the HTML report to this file.
    scheduler : str, optional
        The address of a Dask cluster to run `plain=True` on. `data` is then a folder of Parquet files.
    **options
        Those of `nearkin.fit`, such as `group` and `time`, and the command's options for testing:

        - `test`: other data to test on, with `test_labels` and `test_sheet` if it needs them;
        - `model`: a `Model`, or the path of one, to test on `data`;
        - `folds`, `holdout`, `test_first`, `max_test`: how many rows to test on;
        - `show_predictions`: list each test row in `to_dict()` too.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import polars as pl
    >>> wings = np.random.default_rng(0).normal([15, 95] * 20, 3)
    >>> birds = pl.DataFrame({"wings": wings, "kind": ["wren", "owl"] * 20})
    >>> nearkin.evaluate(birds, target="kind", plain=True).to_dict()["accuracy"]
    1.0
    """
    groups = grouped(
        {**options, "target": target},
        Testing,
        Roles,
        Learning,
        Sampling,
        Layout,
        named=("report", "scheduler"),
    )
    testing, roles, learning, sampling, layout = groups
    splitting.check_testing(testing, roles, learning, sampling)
    sources = [data, testing.test, testing.model, layout.labels, testing.test_labels]
    inputs = [fspath(it) for it in sources if loading.is_path(it)]
    if scheduler:
        _check_cluster_options(data, report, testing, roles, learning)
        from nearkin.workflows.evaluating.cluster import evaluate_on_cluster

        return evaluate_on_cluster(scheduler, data, *groups)
    if report:
        check_page(fspath(report), inputs)
    if testing.model is None:
        evaluation = _fit_and_test(data, *groups)
    else:
        model = testing.model if isinstance(testing.model, Model) else Model.load(testing.model)
        model = ready_to_predict(model, learning.device, learning.threshold)
        rows = splitting.at_most(loading.load_test(data, model.schema, layout), testing.max_test, sampling)
        evaluation = _gather([run_fold(model, None, rows, check_drift=True)], {"method": "saved model"})
    tested = data if testing.test is None else testing.test
    index = tested.index if is_pandas(tested) else None
    evaluation = replace(evaluation, lists_rows=testing.show_predictions, pandas_index=index, inputs=inputs)
    if report:
        evaluation.to_html(report)
    return evaluation


def _check_cluster_options(
    data: Any, report: Any, testing: Testing, roles: Roles, learning: Learning
) -> None:
    local: dict[str, object] = {"report": report, "model": testing.model, "folds": testing.folds}
    local |= {"group": roles.group, "time": roles.time, "threshold": learning.threshold}
    if name := next((name for name, value in local.items() if value is not None), None):
        raise ValueError(
            f"{option(name)} needs the training rows in one place. Drop it, or drop {option('scheduler')}."
        )
    if not loading.is_path(data) or not (testing.test is None or loading.is_path(testing.test)):
        raise ValueError(f"{option('scheduler')} reads folders of Parquet files. Give their paths.")


def _fit_and_test(
    data: Any, testing: Testing, roles: Roles, learning: Learning, sampling: Sampling, layout: Layout
) -> Evaluation:
    rows, test = loading.load_training(data, usable_roles(roles, learning), layout), None
    if testing.test is not None:
        layout = replace(layout, labels=testing.test_labels, sheet=testing.test_sheet or layout.sheet)
        test = loading.load_test(testing.test, rows.schema, layout)
    splits = splitting.make_splits(rows, test, testing, sampling)
    suspects = find_suspects(rows) if test is None else None
    del rows, test  # the splits hold copies
    check_drift = splits.description["method"] in ("test file", "in order")  # a random split cannot drift
    with warnings.catch_warnings(action="ignore", category=LeakWarning):  # given below, once for all folds
        runs = [
            run_fold(fit_dataset(train, learning, sampling.seed), train, test, check_drift)
            for train, test in splits.pairs
        ]
    others = (
        other_splits(suspects, [fold for fold, _ in runs], testing, learning, sampling) if suspects else []
    )
    evaluation = _gather(runs, splits.description, others)
    for name in evaluation.scores["leaks"]:
        warn(leak_notice(name), LeakWarning)
    return evaluation


def _gather(
    runs: list[tuple[Fold, Diagnostics]], split: dict[str, Any], others: Sequence[dict[str, Any]] = ()
) -> Evaluation:
    """Pool the folds' test rows. The settings are the first fold's, and the importances their mean."""
    folds, diagnostics = [fold for fold, _ in runs], [found for _, found in runs]
    summaries, table = [fold.model.summary() for fold in folds], pooled_predictions(folds)
    n_train = round(np.mean([fold.model.n_train for fold in folds]))
    result = scores.basic_result(folds[0].model.schema, summaries[0], n_train, table) | {"split": split}
    result |= scores.in_context(folds, diagnostics, table) | {"other_splits": list(others)}
    if two_classes := TwoClasses.of(folds, table):
        result |= two_classes.scores()
    result["leaks"] = list(dict.fromkeys(name for summary in summaries for name in summary["leaks"]))
    if shares := [it["importances"] for it in summaries if "importances" in it]:
        means = {name: float(np.mean([it[name] for it in shares])) for name in shares[0]}
        result["importances"] = dict(sorted(means.items(), key=lambda pair: -pair[1]))
    result["changed_columns"] = diagnostics[0].drift
    return Evaluation(result, table, folds, cautions.about_split(folds, result), two_classes)
