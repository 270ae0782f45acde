"""Choose the rows to learn from and the rows to test on."""

import math

import numpy as np

from nearkin.cli.options import Sampling, Testing
from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted

_HOLDOUT = 0.2


def check_testing(testing: Testing) -> None:
    ways = {"--test": testing.test, "--holdout": testing.holdout, "--test-first": testing.test_first}
    if len(chosen := [name for name, value in ways.items() if value is not None]) > 1:
        raise ValueError(f"{' and '.join(chosen)} each choose the test rows. Give one of them.")
    if testing.holdout is not None and not 0 < testing.holdout < 1:
        raise ValueError(f"--holdout is a share between 0 and 1, such as 0.2, not {testing.holdout:g}.")
    if testing.test is None and (testing.test_labels or testing.test_sheet):
        raise ValueError("--test-labels and --test-sheet describe the file after --test. Give that too.")


def test_count(name: str, rows: int, testing: Testing) -> int:
    """How many of the rows are held out."""
    count = testing.test_first or max(1, math.floor(rows * (testing.holdout or _HOLDOUT) + 0.5))
    if count >= rows:
        raise ValueError(
            f"{name} has {counted(rows, 'row')}, so testing on {count:,} leaves none to learn from. "
            "Test on fewer, or add rows."
        )
    return count


def split(data: Dataset, testing: Testing, sampling: Sampling) -> tuple[Dataset, Dataset]:
    """One file's training rows and test rows, each in the file's order."""
    count, tested = test_count(data.name, len(data), testing), np.zeros(len(data), bool)
    if testing.test_first:
        tested[:count] = True
    elif sampling.no_shuffle:
        tested[-count:] = True
    else:
        tested[_stratified(data, count, sampling.seed)] = True
    return data.take(np.flatnonzero(~tested)), data.take(np.flatnonzero(tested))


def at_most(data: Dataset, count: int | None, sampling: Sampling) -> Dataset:
    if count is None or count >= len(data):
        return data
    return data.take(np.arange(count) if sampling.no_shuffle else _stratified(data, count, sampling.seed))


def _stratified(data: Dataset, count: int, seed: int) -> np.ndarray:
    """Rows at even steps through the targets' order, so each class or range gets its share."""
    assert data.y is not None
    random = np.random.default_rng(seed)
    shuffled = random.permutation(len(data))
    ranks = data.y.rank("dense").to_numpy()
    ordered = shuffled[np.argsort(ranks[shuffled], kind="stable")]
    steps = (np.arange(count) * len(data) + random.integers(len(data))) // count
    return np.sort(ordered[steps])
