"""Decides what a missing value means in each column: information that is learned, or an unknown value."""

import numpy as np

from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.tables.columns import Table, is_missing

# Where so many rows lack a value, or such a share of them, a missing value is learned like any other.
_MANY_ROWS, _LARGE_SHARE, _FEWEST_ROWS = 300, 0.2, 30
_TARGET_BINS, _SIGNIFICANCE = 4, 1e-3


def unknown_if_missing(
    table: Table, columns: list[int], rows: np.ndarray, encoded: EncodedTargets
) -> list[int]:
    """The columns that few of the training `rows` lack, unless those few clearly differ in their targets."""
    targets, classifying = encoded.values[0, rows], encoded.class_weights is not None
    many = np.clip(_LARGE_SHARE * len(targets), _FEWEST_ROWS, _MANY_ROWS)
    masks = ((column, is_missing(table.columns[column][rows])) for column in columns)
    return [
        column
        for column, missing in masks
        if missing.sum() < many and not (missing.any() and _predicts(missing, targets, classifying))
    ]


def _predicts(missing: np.ndarray, targets: np.ndarray, classifying: bool) -> bool:
    """A G-test of whether the rows in a mask differ from the rest in their classes or target quartiles."""
    from scipy.special import chdtrc, rel_entr

    if not classifying:
        edges = np.quantile(targets, np.linspace(0, 1, _TARGET_BINS + 1)[1:-1])
        # A value that equals an edge gets a bin of its own: it may fill most of the column.
        targets = np.searchsorted(edges, targets, "left") + np.searchsorted(edges, targets, "right")
    bins = np.unique(targets, return_inverse=True)[1]
    counts = np.bincount(2 * bins + missing, minlength=2 * bins.max() + 2).reshape(-1, 2)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(targets)
    return bool(chdtrc(len(counts) - 1, 2 * rel_entr(counts, expected).sum()) < _SIGNIFICANCE)
