"""Permutation importance where no metric is learned, so that a useless column still moves the points."""

import numpy as np

from nearkin.learning.metric_learning.importances import worth_of_columns
from nearkin.learning.metric_learning.training import FOLDS
from nearkin.learning.robust import winsorised
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.metrics import Metric
from nearkin.search import build_index
from nearkin.tables.columns import Table
from nearkin.tables.encoding.fitting import LearningSample, assign_folds
from nearkin.tables.encoding.spaces import ScaledSpace

_FEWEST_ROWS, _MOST_COLUMNS = 40, 64  # each column takes a search
_MOST_QUERIES, _MOST_CANDIDATES = 128, 1024  # in a fold, and in the others
_VOTERS = 7


def can_shuffle(rows: int, columns: int) -> bool:
    return rows >= _FEWEST_ROWS and columns <= _MOST_COLUMNS


def scaled_importances(
    space: ScaledSpace,
    rows: Table,
    metric: Metric,
    encoded: EncodedTargets,
    sample: LearningSample,
    random: np.random.Generator,
) -> np.ndarray:
    """Give each column's rise in the squared error of a plain vote. `rows` are those of the `sample`."""
    points, owners, columns = space.points(rows), np.array(space.owners()), rows.shape[1]
    targets, row_weights = encoded.values[0, sample.rows], sample.sample_weights
    if encoded.class_weights is None:
        targets = winsorised(targets, targets)
        targets = targets / (np.abs(targets).max() or 1)
    else:
        row_weights = row_weights * encoded.class_weights[0][targets.astype(int)]
    folds = assign_folds(sample, targets, random)[sample.rows]
    rises, weights = [], []
    for fold in range(FOLDS):
        queries = random.permutation(np.flatnonzero(folds == fold))[:_MOST_QUERIES]
        candidates = random.permutation(np.flatnonzero(folds != fold))[:_MOST_CANDIDATES]
        if not (len(queries) and len(candidates)):
            continue
        own, others = points[queries], points[candidates]
        donors = random.choice(others, len(queries))
        variants = [own, *(np.where(owners == column, donors, own) for column in np.unique(owners))]
        found = build_index(others, metric, 1).nearest(np.vstack(variants), min(_VOTERS, len(others)))
        voters = candidates[found.rows].reshape(len(variants), len(queries), -1)
        misses = targets[voters] - targets[queries, None]
        if encoded.class_weights is not None:
            misses = misses != 0
        errors = np.average(misses, axis=2, weights=row_weights[voters]) ** 2
        rises.append(errors[1:] - errors[0])
        weights.append(row_weights[queries])
    return worth_of_columns(rises, weights, owners, columns) if rises else np.zeros(columns)
