"""Turns columns into features: a few knots each, between which every value has a place."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from nearkin.learning.metric_learning.curves import KnotLayout
from nearkin.runtime.threads import lazy
from nearkin.tables.columns import DATE, TEXT, Table, is_missing, kind_of
from nearkin.tables.encoding.scaling import refuse_inexact_integers

VALUE, MISSING, LEVEL = "value", "missing", "level"
_CYCLES = ("time of day", "day of week", "day of year")
PIECES = 12  # straight pieces in a number's curve
_FEW_LEVELS, _MOST_LEVELS = 32, 1000  # each level has parameters, and a step moves them all
_FEWEST_OF_A_LEVEL = 3  # where levels are many, a rarer one counts as unseen
_DAY = 86_400
_LEAST = 1e-290  # between smaller numbers a slope overflows, and a place would lie outside the curves


class Feature(NamedTuple):
    """One aspect of a column: its value, a date's place in a cycle, its level, or whether it is missing."""

    column: int
    aspect: str
    knots: np.ndarray  # rising numbers; or levels, after which one more place stands for all others
    fill: float = 0.0  # the number that stands in for a missing one

    @property
    def is_ordered(self) -> bool:
        return self.aspect not in (MISSING, LEVEL)

    @property
    def size(self) -> int:
        """Its rows in a curve table."""
        return len(self.knots) + (not self.is_ordered)

    def numbers(self, table: Table) -> np.ndarray:
        numbers = _numbers(table.columns[self.column], self.aspect)
        return np.where(np.isnan(numbers), self.fill, numbers)

    def positions(self, table: Table) -> np.ndarray:
        """Give each row's place, counted in knots. A number beyond the last knot stays on it."""
        if self.is_ordered:
            return np.interp(self.numbers(table), self.knots, np.arange(len(self.knots), dtype=float))
        column = table.columns[self.column]
        if self.aspect == MISSING:
            return is_missing(column).astype(float)
        return np.fromiter(map(_LevelPlaces(self.knots).__getitem__, column.tolist()), float, len(column))


class _LevelPlaces(dict[str | None, int]):
    """Finds a level in another letter case too, and puts any other value past the last level."""

    def __init__(self, levels: np.ndarray) -> None:
        super().__init__(zip(levels.tolist(), range(len(levels)), strict=True))
        self._levels = levels

    @lazy
    def _folded(self) -> dict[str | None, int]:
        return {level and level.casefold(): place for place, level in enumerate(self._levels)}

    def __missing__(self, value: str | None) -> int:
        return self.setdefault(value, self._folded.get(value and value.casefold(), len(self._levels)))


def find_features(table: Table, columns: list[int]) -> list[Feature]:
    """Describe some columns of the training rows. What does not vary gives no feature."""
    features = plain_features(table, columns)
    for place in columns:
        column = table.columns[place]
        if kind_of(column) == DATE:
            features += [_number_feature(column, place, cycle) for cycle in _CYCLES]
        if kind_of(column) != TEXT and 0 < is_missing(column).sum() < len(column):
            features.append(Feature(place, MISSING, np.array([False])))
    return [feature for feature in features if feature.aspect == MISSING or _varies(feature, table)]


def plain_features(table: Table, columns: list[int]) -> list[Feature]:
    """Give each column's value or level."""
    for place in columns:
        if (column := table.columns[place]).dtype.kind in "iu":
            refuse_inexact_integers(table.names[place], int(column.min()), int(column.max()))
    return [
        _level_feature(table.columns[place], place)
        if kind_of(table.columns[place]) == TEXT
        else _number_feature(table.columns[place], place, VALUE)
        for place in columns
    ]


def _level_feature(column: np.ndarray, place: int) -> Feature:
    counts = Counter(column.tolist())
    fewest = 1 if len(counts) <= _FEW_LEVELS else _FEWEST_OF_A_LEVEL
    levels = [level for level, count in counts.most_common(_MOST_LEVELS) if count >= fewest]
    return Feature(place, LEVEL, np.array(levels or [None], object))


def _number_feature(column: np.ndarray, place: int, aspect: str) -> Feature:
    numbers = _numbers(column, aspect)
    numbers = np.sort(numbers[np.isfinite(numbers)])
    return Feature(place, aspect, _knots(numbers), float(numbers[len(numbers) // 2]) if len(numbers) else 0.0)


def _varies(feature: Feature, table: Table) -> bool:
    return len(feature.knots) > 1 or (not feature.is_ordered and np.ptp(feature.positions(table)) > 0)


def columns_of(features: list[Feature]) -> list[int]:
    return sorted({feature.column for feature in features})


def knot_positions(features: list[Feature], table: Table) -> np.ndarray:
    """Give a (rows, features) array of places, with the knots of all features counted in one run."""
    places, first = np.empty((table.shape[0], len(features))), 0
    for number, feature in enumerate(features):
        places[:, number] = feature.positions(table) + first
        first += feature.size
    return places


def lay_out(features: list[Feature], places: np.ndarray) -> KnotLayout:
    firsts = np.cumsum([0, *(feature.size for feature in features)])
    counts = np.bincount(np.rint(places).astype(np.intp).ravel(), minlength=firsts[-1])
    steps = np.concatenate(list(map(_starting_steps, features, np.split(counts / len(places), firsts[1:-1]))))
    return KnotLayout(firsts, np.array([feature.is_ordered for feature in features]), steps)


def _starting_steps(feature: Feature, shares: np.ndarray) -> np.ndarray:
    """Start a number halfway between its own scale and its ranks, which tames skew and outliers."""
    if not feature.is_ordered:
        return np.zeros(feature.size)

    def standardised(heights: np.ndarray) -> np.ndarray:
        return heights / math.sqrt(shares @ (heights - shares @ heights) ** 2)

    own_scale = feature.knots / np.abs(feature.knots).max()
    heights = standardised(standardised(own_scale - own_scale[0]) + standardised(np.arange(feature.size)))
    return np.diff(heights, prepend=0)


def _numbers(column: np.ndarray, aspect: str) -> np.ndarray:
    if kind_of(column) != DATE:
        numbers = column.astype(np.float64)
        numbers[np.abs(numbers) < _LEAST] = 0
        return numbers
    start = column.astype("datetime64[Y]") if aspect == "day of year" else np.datetime64("1970-01-05")
    days = (column - start) / np.timedelta64(_DAY, "s")  # from a Monday, or from New Year
    if aspect == "time of day":
        return (column - column.astype("datetime64[D]")) / np.timedelta64(_DAY, "s")
    return np.floor(days % 7) if aspect == "day of week" else days


def _knots(numbers: np.ndarray) -> np.ndarray:
    """Quantiles, of which a value that fills much of the column takes only one."""
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) <= PIECES + 1:
        return distinct
    filled = np.cumsum(np.minimum(counts, len(numbers) / PIECES))
    return np.unique(distinct[np.searchsorted(filled, np.linspace(0, filled[-1], PIECES + 1))])
