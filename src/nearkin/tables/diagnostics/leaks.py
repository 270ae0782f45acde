"""Finds the columns that nearly give away the target."""

import numpy as np

from nearkin.tables.columns import Table
from nearkin.tables.duplicates import number_values

_NEARLY = 0.97  # the strongest honest column that we know, the odour of mushrooms, reaches 0.94
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 1000, 10_000, 500_000  # to look at: a few milliseconds' worth
_FEWEST_PAIRS = 30  # fewer may agree by chance
_FEWEST_CONTRASTS = 15  # pairs of unlike classes that chance would give
_MOSTLY_EQUAL = 0.8  # of the pairs, where a column holds codes


def find_leaks(
    table: Table,
    columns: list[int],
    rows: np.ndarray,
    targets: np.ndarray,
    classifying: bool,
    groups: np.ndarray | None,
) -> dict[str, float]:
    """Give the share of the target's variation that each such column explains, among some distinct `rows`."""
    if len(columns) < 2:
        return {}
    most = int(np.clip(_MOST_CELLS // len(columns), _FEWEST_ROWS, _MOST_ROWS))
    rows = np.random.default_rng(0).permutation(rows)[:most]
    targets, groups = targets[rows], rows if groups is None else groups[rows]
    targets = targets.astype(np.intp) if classifying else targets / (np.abs(targets).max() or 1)
    shares = {table.names[at]: _explained(table.columns[at][rows], targets, groups) for at in columns}
    return {name: share for name, share in shares.items() if share >= _NEARLY}


def _explained(column: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> float:
    """Compare the targets of rows that are next to each other in the column's order with those of any two."""
    values = number_values(column).astype(np.int16)  # which NumPy sorts by radix
    order = np.argsort(values, kind="stable")
    pairs = np.stack([order[:-1], order[1:]])
    pairs = pairs[:, groups[pairs[0]] != groups[pairs[1]]]
    equal = pairs[:, values[pairs[0]] == values[pairs[1]]]
    # Where values are codes, the step from one to the next says nothing, unless the rest hardly varies.
    if equal.size >= max(1, _MOSTLY_EQUAL * pairs.size) and 2 * _spread(targets[equal]) >= _spread(targets):
        pairs = equal
    if pairs.shape[1] < _FEWEST_PAIRS or not (spread := _spread(targets[pairs])):
        return 0.0
    first, second = targets[pairs]
    if targets.dtype.kind == "f":
        return float(1 - np.mean((first - second) ** 2) / spread)
    return float(1 - np.mean(first != second) / spread) if spread * len(first) >= _FEWEST_CONTRASTS else 0.0


def _spread(targets: np.ndarray) -> float:
    """For two rows drawn at random: their mean squared difference, or how often their classes differ."""
    if targets.dtype.kind == "f":
        return float(2 * targets.var()) if np.ptp(targets) else 0.0
    return float(1 - np.sum((np.bincount(targets.ravel()) / targets.size) ** 2))
