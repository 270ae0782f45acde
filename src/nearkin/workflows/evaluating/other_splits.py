"""Scores on unseen groups or on the latest rows, where a random split gives a much better score."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.workflows import splitting
from nearkin.workflows.evaluating import scores
from nearkin.workflows.evaluating.folds import Fold, pooled_predictions, run_fold
from nearkin.workflows.evaluating.related_rows import Suspects, neighbors_share
from nearkin.workflows.fitting import fit_dataset
from nearkin.workflows.options import Learning, Sampling, Testing

# A second score is shown if the loss grows by this share of a constant answer's loss, and significantly.
_LEAST_RISE, _STANDARD_ERRORS = 0.1, 2.5
_FEWEST_ROWS = 20


def other_splits(
    suspects: Suspects, usual: list[Fold], testing: Testing, learning: Learning, sampling: Sampling
) -> list[dict[str, Any]]:
    """The `other_splits` of the JSON, with at most one column of each kind."""
    data, splits, found = suspects.data, [], []
    for cells, correlation in suspects.ids:
        if correlation or neighbors_share(cells, data, usual[0]):
            splits.append(("group", cells.name, replace(data, groups=cells)))
            break
    if suspects.time is not None:
        splits.append(("time", suspects.time.name, replace(data, times=suspects.time)))
    testing = Testing(holdout=testing.holdout, max_test=testing.max_test)
    for method, column, marked in splits:
        try:
            pairs = splitting.make_splits(marked, None, testing, sampling).pairs
            folds = [_run(train, test, method, learning, sampling.seed) for train, test in pairs]
        except ValueError:  # these training rows may lack a class, or be too few, for an option
            continue
        table = pooled_predictions(folds)
        if _is_much_worse(table, pooled_predictions(usual), data.task == "classification"):
            score = scores.main_score(folds, table)
            found.append({"column": column, "method": method, "n_test": table.height, **score})
    return found


def _run(train: Dataset, test: Dataset, method: str, learning: Learning, seed: int) -> Fold:
    """Fit as the usual folds do, so that the score is that of the model which `fit` would give."""
    train = replace(train, groups=None) if method == "group" else replace(train, times=None)
    with warnings.catch_warnings(action="ignore"):  # the usual folds have given them
        return run_fold(fit_dataset(train, learning, seed), train, test, check_drift=False)[0]


def _is_much_worse(other: pl.DataFrame, usual: pl.DataFrame, classifying: bool) -> bool:
    """Compare two prediction tables, on the same rows where they share enough."""
    same_rows = usual.join(other, on=usual.columns[0], how="semi")
    usual, true = same_rows if same_rows.height >= _FEWEST_ROWS else usual, other["true"]
    if classifying:
        after, before = ((it["true"] != it["predicted"]).to_numpy() for it in (other, usual))
        rise, constant = after.mean() - before.mean(), 1 - true.unique_counts().to_numpy().max() / len(true)
    else:
        unit = np.abs(true.to_numpy()).max() or 1  # keeps the squares finite
        after, before = (np.abs((it["true"] - it["predicted"]).to_numpy()) / unit for it in (other, usual))
        rise, constant = np.mean(after**2) - np.mean(before**2), np.var(true.to_numpy() / unit)
    error = np.sqrt(after.var() / len(after) + before.var() / len(before))
    return bool(rise > _LEAST_RISE * constant and after.mean() - before.mean() > _STANDARD_ERRORS * error)
