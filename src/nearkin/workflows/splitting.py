"""Splits data into training rows and test rows: by cross-validation, a hold-out or a test set."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, option, shown
from nearkin.learning import splits
from nearkin.workflows.options import Learning, Roles, Sampling, Testing

_HOLDOUT, _FOLDS = 0.2, 5
# Up to here, the luck of one hold-out can move a score by points.
_FEW_ROWS, _FEW_GROUPS = 5000, 500


class Splits(NamedTuple):
    """A (training rows, test rows) pair for each fold, and the `split` entry of the JSON."""

    pairs: list[tuple[Dataset, Dataset]]
    description: dict[str, Any]


def check_testing(testing: Testing, roles: Roles, learning: Learning, sampling: Sampling) -> None:
    """Refuse options that contradict each other, before any data is read."""
    ways = "test", "holdout", "test_first", "folds", "model"
    chosen = [option(way) for way in ways if getattr(testing, way) is not None]
    if len(chosen) > 1:
        raise ValueError(f"{' and '.join(chosen)} each choose the test rows. Give one of them.")
    if testing.test is None and (testing.test_labels or testing.test_sheet):
        raise ValueError(
            f"{option('test_labels')} and {option('test_sheet')} describe the file after {option('test')}. "
            "Give that too."
        )
    if testing.folds and (roles.time or testing.max_test):
        raise ValueError(
            f"{option('folds')} tests every row, in any order. Drop it, or drop {option('time')} and "
            f"{option('max_test')}."
        )
    if testing.test_first and (roles.group or roles.time):
        raise ValueError(
            f"{option('test_first')} ignores {option('group')} and {option('time')}. Use "
            f"{option('holdout')} SHARE."
        )
    left_open = Learning(device=learning.device, threshold=learning.threshold)
    if testing.model is not None and (roles != Roles() or learning != left_open or sampling.max_train):
        raise ValueError(
            f"{option('model')} is scored as it was saved. Drop the options on columns and on learning, "
            f"other than {option('threshold')} and {option('device')}."
        )


def test_count(name: str, rows: int, testing: Testing) -> int:
    """How many of the rows are held out."""
    count = testing.test_first or max(1, math.floor(rows * (testing.holdout or _HOLDOUT) + 0.5))
    if count >= rows:
        raise ValueError(
            f"{name} has {counted(rows, 'row')}, so testing on {count:,} leaves none to learn from. "
            "Test on fewer, or add rows."
        )
    return count


def make_splits(data: Dataset, test: Dataset | None, testing: Testing, sampling: Sampling) -> Splits:
    """Choose how to test: on `test` if given, by cross-validation on small data, or else on a hold-out."""
    named = {"group": data.groups, "time": data.times}
    description: dict[str, Any] = {key: cells.name for key, cells in named.items() if cells is not None}
    if test is not None:
        method, pairs = "test file", [(data, _with_groups(test, data))]
    elif count := _fold_count(data, testing, sampling):
        random, strata = np.random.default_rng(sampling.seed), _strata(data)
        if data.groups is None:
            folds = splits.stratified_folds(strata, count, random)
        else:
            folds = splits.group_folds(numbered(data.groups), strata, count, random)
        method, pairs = "cross-validation", [_split_by_mask(data, folds == fold) for fold in range(count)]
        description["folds"] = count
    else:
        in_order = testing.test_first or (sampling.no_shuffle and data.groups is None)
        method = "in order" if in_order or data.times is not None else "holdout"
        pairs = [split(data, testing, sampling)]
    pairs = [(at_most(train, sampling.max_train, sampling), tested) for train, tested in pairs]
    pairs = [(train, at_most(tested, testing.max_test, sampling)) for train, tested in pairs]
    return Splits(pairs, {"method": method, **description})


def _with_groups(test: Dataset, train: Dataset) -> Dataset:
    """A test file that has the column of groups is grouped by it too."""
    if train.groups is None or test.cells is None:
        return test
    names = [name for name, known in test.known_as.items() if known == train.groups.name]
    return replace(test, groups=test.cells[names[0]]) if names else test


def _fold_count(data: Dataset, testing: Testing, sampling: Sampling) -> int:
    """The number of folds, or 0 for a single hold-out."""
    units, noun = (len(data), "row") if data.groups is None else (numbered(data.groups).max() + 1, "group")
    if testing.folds:
        if testing.folds > units:
            raise ValueError(
                f"{option('folds')} is {testing.folds}, but {data.name} has only {counted(units, noun)}."
            )
        return testing.folds
    if testing.holdout or testing.test_first or testing.max_test or sampling.no_shuffle:
        return 0
    small = len(data) <= _FEW_ROWS or (data.groups is not None and units <= _FEW_GROUPS)
    if not small or units < 2 or data.times is not None or data.schema.image_shape:
        return 0
    return int(min(_FOLDS, units))


def split(data: Dataset, testing: Testing, sampling: Sampling) -> tuple[Dataset, Dataset]:
    """One file's training rows and test rows, each in the file's order."""
    count, tested = test_count(data.name, len(data), testing), np.zeros(len(data), bool)
    random = np.random.default_rng(sampling.seed)
    if data.times is not None:
        tested = _last(data.times.name, _ranks(data.times), count)
    elif data.groups is not None:
        groups = numbered(data.groups)
        order = groups if sampling.no_shuffle else random.permutation(groups.max() + 1)[groups]
        tested = _last(data.groups.name, order, count)
    elif testing.test_first:
        tested[:count] = True
    elif sampling.no_shuffle:
        tested[-count:] = True
    else:
        tested[splits.stratified_sample(_strata(data), count, random)] = True
    return _split_by_mask(data, tested)


def at_most(data: Dataset, count: int | None, sampling: Sampling) -> Dataset:
    """Take a stratified sample of `count` rows, or the first ones with `no_shuffle`."""
    if count is None or count >= len(data):
        return data
    if sampling.no_shuffle:
        return data.take(np.arange(count))
    return data.take(splits.stratified_sample(_strata(data), count, np.random.default_rng(sampling.seed)))


def group_numbers(data: Dataset) -> np.ndarray | None:
    """Number the rows so that those of one group, or of one period, share a number."""
    if data.times is not None:
        return splits.periods(_ranks(data.times))
    return None if data.groups is None else numbered(data.groups)


def _last(column: str, keys: np.ndarray, count: int) -> np.ndarray:
    if not np.ptp(keys):
        raise ValueError(f"{shown(column)} has one value in all rows, so it cannot set test rows apart.")
    return splits.last_of(keys, count)


def _split_by_mask(data: Dataset, tested: np.ndarray) -> tuple[Dataset, Dataset]:
    return data.take(np.flatnonzero(~tested)), data.take(np.flatnonzero(tested))


def _strata(data: Dataset) -> np.ndarray:
    assert data.y is not None
    return _ranks(data.y)


def _ranks(values: pl.Series) -> np.ndarray:
    return values.rank("dense").to_numpy()


def group_names(groups: pl.Series) -> pl.Series:
    """Letter case and outer spaces make no other group."""
    return groups.cast(pl.String).fill_null("").str.strip_chars().str.to_lowercase()


def numbered(groups: pl.Series) -> np.ndarray:
    """Number the groups from 0, in the order in which they first appear."""
    names = group_names(groups)
    distinct = names.unique(maintain_order=True)
    return names.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
