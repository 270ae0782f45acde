"""Detects target leakage: a single column that nearly determines the target."""

import numpy as np

from nearkin.tables.columns import Table
from nearkin.tables.duplicates import number_values

_LEAK_SHARE = 0.97  # the strongest legitimate column known, odour in the mushroom data set, reaches 0.94
# Limits on the sample, which takes a few milliseconds.
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 1000, 10_000, 500_000
_FEWEST_PAIRS = 30  # fewer may agree by chance
_FEWEST_CONTRASTS = 15  # the fewest pairs of different classes that a random order must be expected to give
_MOSTLY_EQUAL = 0.8  # if this share of adjacent pairs has equal values, the column holds codes


def find_leaks(
    table: Table,
    columns: list[int],
    rows: np.ndarray,
    targets: np.ndarray,
    classifying: bool,
    groups: np.ndarray | None,
) -> dict[str, float]:
    """Name each leaking column, with the share of the target's variation that it explains.

    `rows` are the distinct rows to sample from. Rows of one group are not compared with each other.
    """
    if len(columns) < 2:
        return {}
    most = int(np.clip(_MOST_CELLS // len(columns), _FEWEST_ROWS, _MOST_ROWS))
    rows = np.random.default_rng(0).permutation(rows)[:most]
    targets, groups = targets[rows], rows if groups is None else groups[rows]
    targets = targets.astype(np.intp) if classifying else targets / (np.abs(targets).max() or 1)
    shares = {table.names[at]: _explained(table.columns[at][rows], targets, groups) for at in columns}
    return {name: share for name, share in shares.items() if share >= _LEAK_SHARE}


def _explained(column: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> float:
    """How much more alike the targets of adjacent rows are, in a column's order, than those of random pairs.

    This is like the R² of a 1-nearest-neighbour model on that column alone.
    """
    values = number_values(column).astype(np.int16)  # which NumPy sorts by radix
    order = np.argsort(values, kind="stable")
    pairs = np.stack([order[:-1], order[1:]])
    pairs = pairs[:, groups[pairs[0]] != groups[pairs[1]]]
    equal = pairs[:, values[pairs[0]] == values[pairs[1]]]
    # The order of codes means nothing, so compare only equal ones, unless their targets hardly vary.
    if equal.size >= max(1, _MOSTLY_EQUAL * pairs.size) and 2 * _random_pair_loss(
        targets[equal]
    ) >= _random_pair_loss(targets):
        pairs = equal
    if pairs.shape[1] < _FEWEST_PAIRS or not (baseline := _random_pair_loss(targets[pairs])):
        return 0.0
    first, second = targets[pairs]
    if targets.dtype.kind == "f":
        return float(1 - np.mean((first - second) ** 2) / baseline)
    return (
        float(1 - np.mean(first != second) / baseline) if baseline * len(first) >= _FEWEST_CONTRASTS else 0.0
    )


def _random_pair_loss(targets: np.ndarray) -> float:
    """For two rows drawn at random: their mean squared difference, or how often their classes differ."""
    if targets.dtype.kind == "f":
        return float(2 * targets.var()) if np.ptp(targets) else 0.0
    return float(1 - np.sum((np.bincount(targets.ravel()) / targets.size) ** 2))
