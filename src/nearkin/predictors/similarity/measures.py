"""How numbers, dates, categories, vectors and places become coordinates.

Each is scaled so that two unrelated rows are at a squared distance of about 1. A missing value is NaN.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin.tables.columns import Table
from nearkin.tables.diagnostics.ids import words_of

EARTH_RADIUS_KM = 6371.0088
_KNOTS = 65
_FARTHEST = 10.0  # in asinh: all values beyond 11,000 typical deviations are equally far out
_FEW_LEVELS, _MOST_LEVELS = 20, 1000
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


def as_numbers(column: np.ndarray) -> np.ndarray:
    """Dates count in seconds."""
    if column.dtype.kind == "M":
        return (column - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return column.astype(np.float64, copy=False)


class Numbers(NamedTuple):
    """The mean of a value's rank (which undoes skew) and its asinh (which only damps outliers)."""

    columns: list[int]
    centre: float
    spread: float
    knots: np.ndarray | None = None  # without them, values are only shifted and scaled
    ranks: np.ndarray | None = None

    @classmethod
    def fit(cls, table: Table, at: int) -> Self:
        values = as_numbers(table.columns[at])
        values = np.sort(values[np.isfinite(values)]) if np.isfinite(values).any() else np.zeros(1)
        knots = np.unique(np.quantile(values, np.linspace(0, 1, _KNOTS), method="lower"))
        ranks = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / (2 * len(values))
        centre = float(values[len(values) // 2])
        deviations = np.abs(values[values != centre] - centre)
        return cls([at], centre, float(np.median(deviations)) if len(deviations) else 1.0, knots, ranks)

    def coordinates(self, table: Table) -> np.ndarray:
        values = as_numbers(table.columns[self.columns[0]])[:, None]
        scaled = (values - self.centre) / self.spread
        if self.knots is None or self.ranks is None:
            return np.where(np.isfinite(scaled), scaled, np.nan)
        ranks = np.interp(values, self.knots, self.ranks) - 0.5
        return (np.sqrt(6) * ranks + np.arcsinh(scaled).clip(-_FARTHEST, _FARTHEST) / np.sqrt(2)) / 2


class Categories(NamedTuple):
    """One-hot encoding. A missing value is a level, and all unknown levels share the last axis."""

    columns: list[int]
    levels: list[str | None]

    @classmethod
    def fit(cls, table: Table, at: int) -> Self:
        return cls([at], list(dict.fromkeys(table.columns[at].tolist())))

    def coordinates(self, table: Table) -> sparse.csr_array:
        axes, width = {level: at for at, level in enumerate(self.levels)}, len(self.levels)
        cells = table.columns[self.columns[0]].tolist()
        chosen = np.fromiter((axes.get(cell, width) for cell in cells), np.int32, len(cells))
        starts = np.arange(len(cells) + 1, dtype=np.int32)
        return sparse.csr_array((np.full(len(cells), np.sqrt(0.5)), chosen, starts), (len(cells), width + 1))


def are_categories(distinct: int, cells: int) -> bool:
    """Whether texts repeat so often that only their equality matters, and not their spelling."""
    return distinct <= max(min(_FEW_LEVELS, 0.75 * cells), min(_MOST_LEVELS, cells / 5))


class Vectors(NamedTuple):
    """Keeps the geometry of a column of vectors, or of the globe for a latitude and a longitude."""

    columns: list[int]
    is_place: bool
    centre: np.ndarray
    spread: float

    @classmethod
    def fit(cls, table: Table, columns: list[int], is_place: bool = False) -> Self:
        points = cls(columns, is_place, np.zeros(1), 1.0).coordinates(table)
        points = np.nan_to_num(points[:1]) if (lacking := np.isnan(points[:, 0])).all() else points[~lacking]
        centre = np.median(points, axis=0)
        squares = np.square(points - centre).sum(axis=1)
        typical = squares.clip(max=np.quantile(squares, 0.9, method="lower")).mean() or squares.mean() or 1.0
        return cls(columns, is_place, centre, float(np.sqrt(2 * typical)))

    def coordinates(self, table: Table) -> np.ndarray:
        if self.is_place:
            points = _on_the_globe(table, self.columns)
        else:
            points = np.column_stack([table.columns[at] for at in self.columns]).astype(np.float64)
        points[~np.isfinite(points.sum(axis=1))] = np.nan
        return (points - self.centre) / self.spread


def _on_the_globe(table: Table, columns: list[int]) -> np.ndarray:
    for at, meaning, limit in zip(columns, ("latitude", "longitude"), (90, 360), strict=True):
        if (outside := np.abs(table.columns[at]) > limit).any():
            raise ValueError(
                f"Column {table.names[at]!r} holds {table.columns[at][outside.argmax()]:g}, which is no "
                f"{meaning} in degrees. Correct it, or rename the column if it is no {meaning}."
            )
    latitude, longitude = (np.radians(as_numbers(table.columns[at])) for at in columns)
    across = np.cos(latitude)
    return np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])


def kilometres(chords: np.ndarray) -> np.ndarray:
    """The great-circle distances for straight ones through the unit sphere. Infinity stays."""
    return np.where(np.isinf(chords), np.inf, 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / 2, 1)))


def find_places(names: list[str]) -> list[tuple[str, str]]:
    """Pair each latitude with the longitude that is otherwise named alike, as in pickup_lat, pickup_lon."""

    def by_other_words(wanted: set[str]) -> dict[tuple[str, ...], str]:
        named = {name: words_of(name) for name in names}
        return {
            tuple(word for word in words if word not in wanted): name
            for name, words in named.items()
            if wanted.intersection(words)
        }

    longitudes = by_other_words(_LONGITUDE)
    return [(it, longitudes[rest]) for rest, it in by_other_words(_LATITUDE).items() if rest in longitudes]
