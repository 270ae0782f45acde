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
    """Maps rows to points through learned curves: see `nearkin.learning.metric_learning.curves`."""

    features: list[Feature]
    curves: np.ndarray  # (knots of all features, 1 + shared axes)

    def points(self, table: Table) -> np.ndarray:
        points = np.empty((table.shape[0], len(self.features) + self.curves.shape[1] - 1))
        for span in spans(len(points), _BLOCK_ROWS):
            points[span] = embed(knot_positions(self.features, table.take(span)), self.curves)
        return points

    def parts(self, table: Table) -> np.ndarray:
        """What each feature gives to each row's point: (rows, features, 1 + shared axes)."""
        positions = knot_positions(self.features, table)
        return embed(positions.reshape(-1, 1), self.curves).reshape(*positions.shape, -1)

    def spreads(self, table: Table) -> np.ndarray:
        """Each column's importance: how far it moves the points from their median, on average."""
        moves = _mean_deviations(self.parts(table)).sum(axis=1)
        return np.bincount([feature.column for feature in self.features], moves, table.shape[1])

    def terms(self, query: np.ndarray, rows: np.ndarray, columns: int, *metric: Any) -> np.ndarray:
        """Split each row's Manhattan distance from a query among the columns, given their `parts`.

        A column's term is negative where it makes up for other columns on the shared axes.
        """
        differences = rows - query
        shared = differences[:, :, 1:]
        terms = np.abs(differences[:, :, 0]) + (shared * np.sign(shared.sum(axis=1, keepdims=True))).sum(
            axis=2
        )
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
