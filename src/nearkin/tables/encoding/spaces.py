"""The two kinds of map from a table's rows to the points that are searched: learned, and plainly scaled."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.metric_learning.curves import embed
from nearkin.learning.voting.contributions import column_terms
from nearkin.runtime.threads import spans
from nearkin.tables.columns import Table
from nearkin.tables.encoding.features import Feature, knot_positions
from nearkin.tables.encoding.scaling import Scaling

_BLOCK_ROWS = 1 << 16  # rows whose positions are held in memory at a time


class LearnedSpace(NamedTuple):
    """Maps rows to points through learned curves: see `nearkin.learning.metric_learning.curves`.

    In an ensemble, a point holds the spaces of all folds side by side, each divided by their number.
    Otherwise there is one member, the mean of the folds' curves.
    """

    features: list[Feature]
    curves: np.ndarray  # (knots of all features, 1 + shared axes): the mean of `fold_curves`
    fold_curves: np.ndarray | None = None  # (folds, knots, 1 + shared axes), each learned without its fold
    is_ensemble: bool = False

    @property
    def members(self) -> np.ndarray:
        """The (members, knots, 1 + shared axes) curves that make the points."""
        return self.fold_curves if self.is_ensemble and self.fold_curves is not None else self.curves[None]

    def of_fold(self, fold: int) -> "LearnedSpace":
        """The space that was learned without the rows of a fold."""
        assert self.fold_curves is not None
        return LearnedSpace(self.features, self.fold_curves[fold])

    def points(self, table: Table) -> np.ndarray:
        points = np.empty(
            (table.shape[0], len(self.members) * (len(self.features) + self.curves.shape[1] - 1))
        )
        for span in spans(len(points), _BLOCK_ROWS):
            points[span] = self.points_at(knot_positions(self.features, table.take(span)))
        return points

    def points_at(self, positions: np.ndarray) -> np.ndarray:
        """Give the points for (rows, features) positions on the curves, of all features or some."""
        members = [embed(positions, curves) for curves in self.members]
        return np.hstack(members) / len(members) if self.is_ensemble else members[0]

    def parts(self, table: Table) -> np.ndarray:
        """What each feature gives to each row's point: (rows, features, members x (1 + shared axes))."""
        positions = knot_positions(self.features, table)
        return self.points_at(positions.reshape(-1, 1)).reshape(*positions.shape, self.members[:, 0].size)

    def spreads(self, table: Table) -> np.ndarray:
        """How far each column moves the points from their median, on average."""
        moves = _mean_deviations(self.parts(table)).sum(axis=1)
        return np.bincount([feature.column for feature in self.features], moves, table.shape[1])

    def terms(self, query: np.ndarray, rows: np.ndarray, columns: int, *metric: Any) -> np.ndarray:
        """Split each row's Manhattan distance from a query among the columns, given their `parts`.

        A column's term is negative where it makes up for other columns on the shared axes.
        """
        differences = rows - query
        is_own = np.arange(rows.shape[2]) % self.curves.shape[1] == 0
        signs = np.sign(np.where(is_own, differences, differences.sum(axis=1, keepdims=True)))
        terms = (differences * signs).sum(axis=2)
        return sum_by_column(terms, [feature.column for feature in self.features], columns)


class ScaledSpace(NamedTuple):
    """Maps numbers to themselves, with the median for missing values, and one-hot encodes levels."""

    features: list[Feature]
    scaling: Scaling | None

    def points(self, table: Table) -> np.ndarray:
        parts = [
            _finite(feature.numbers(table), feature.knots)
            if feature.is_ordered
            else feature.positions(table)[:, None] == np.arange(len(feature.knots))
            for feature in self.features
        ]
        points = np.column_stack(parts).astype(np.float64, copy=False)
        return points if self.scaling is None else self.scaling.apply(points)

    def parts(self, table: Table) -> np.ndarray:
        return self.points(table)

    def spreads(self, table: Table) -> np.ndarray:
        return np.bincount(self.owners(), _mean_deviations(self.points(table)), table.shape[1])

    def terms(self, query: np.ndarray, rows: np.ndarray, columns: int, *metric: Any) -> np.ndarray:
        return sum_by_column(column_terms(query, rows, *metric), self.owners(), columns)

    def owners(self) -> list[int]:
        """The column behind each axis."""
        widths = [1 if feature.is_ordered else len(feature.knots) for feature in self.features]
        return np.repeat([feature.column for feature in self.features], widths).tolist()


def _finite(numbers: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """An infinity counts as the nearest end of the training range."""
    low, high = knots[[0, -1]] if len(knots) else (0, 0)
    return np.nan_to_num(numbers, copy=False, neginf=low, posinf=high)


def _mean_deviations(parts: np.ndarray) -> np.ndarray:
    return np.abs(parts - np.median(parts, axis=0)).mean(axis=0)


def sum_by_column(terms: np.ndarray, owners: list[int], columns: int) -> np.ndarray:
    sums = np.zeros((columns, len(terms)))
    np.add.at(sums, owners, terms.T)
    return sums.T
