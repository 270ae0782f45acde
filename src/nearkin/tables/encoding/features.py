"""Derives features from columns, and gives each value its position among a feature's knots.

A number's knots are quantiles, and a category's are its levels. Metric learning then fits a curve through the
knots: see `nearkin.learning.metric_learning.curves`.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from nearkin.learning.metric_learning.curves import KnotLayout
from nearkin.runtime.threads import lazy
from nearkin.tables.columns import DATE, TEXT, Table, is_missing, kind_of
from nearkin.tables.encoding.scaling import refuse_inexact_integers

VALUE, MISSING, LEVEL = "value", "missing", "level"
_AXIS = "axis "  # followed by a number: one of the axes of a text or vector
_CYCLES = ("time of day", "day of week", "day of year")
PIECES = 12  # straight pieces in a number's curve
_FEW_VALUES = 40  # each gets a knot, since so few may be codes, such as the days of a month
_FEW_LEVELS, _FEWEST_OF_A_LEVEL = 32, 3  # where levels are many, a rarer one counts as unseen
_DAY = 86_400
_SMALLEST = 1e-290  # smaller numbers count as 0, since interpolating between them would overflow


class Feature(NamedTuple):
    """One aspect of a column: its value, a date's phase, its level, an axis, or whether it is missing."""

    column: int
    aspect: str
    knots: np.ndarray  # rising numbers, or levels. All unlisted levels share one more position at the end.
    fill: float = 0.0  # the median, which stands in for a missing number

    @property
    def is_ordered(self) -> bool:
        return self.aspect not in (MISSING, LEVEL)

    @property
    def size(self) -> int:
        """The number of its rows in the curve table."""
        return len(self.knots) + (not self.is_ordered)

    def numbers(self, table: Table) -> np.ndarray:
        numbers = _numbers(table, self.column, self.aspect)
        return np.where(np.isnan(numbers), self.fill, numbers)

    def positions(self, table: Table) -> np.ndarray:
        """Give each row's position: a fractional knot number. Numbers are clipped to the knots' range."""
        if self.is_ordered:
            return np.interp(self.numbers(table), self.knots, np.arange(len(self.knots), dtype=float))
        column = table.columns[self.column]
        if self.aspect == MISSING:
            return is_missing(column).astype(float)
        return np.fromiter(map(_LevelPositions(self.knots).__getitem__, column.tolist()), float, len(column))


class _LevelPositions(dict[str | None, int]):
    """Finds a level in another letter case too, and puts any other value past the last level."""

    def __init__(self, levels: np.ndarray) -> None:
        super().__init__(zip(levels.tolist(), range(len(levels)), strict=True))
        self._levels = levels

    @lazy
    def _folded(self) -> dict[str | None, int]:
        return {level and level.casefold(): position for position, level in enumerate(self._levels)}

    def __missing__(self, value: str | None) -> int:
        return self.setdefault(value, self._folded.get(value and value.casefold(), len(self._levels)))


def find_features(table: Table, columns: list[int]) -> list[Feature]:
    """Derive the features of some training columns for metric learning. Constant ones are dropped."""
    features = plain_features(table, columns)
    for at in columns:
        column = table.columns[at]
        if kind_of(column) == DATE:
            features += [_number_feature(table, at, cycle) for cycle in _CYCLES]
        if (kind_of(column) != TEXT or at in table.axes) and 0 < is_missing(column).sum() < len(column):
            features.append(Feature(at, MISSING, np.array([False])))
    return [feature for feature in features if feature.aspect == MISSING or _varies(feature, table)]


def plain_features(table: Table, columns: list[int]) -> list[Feature]:
    """Give the features of some columns: each one's value, its level, or its axes."""
    features = []
    for at in columns:
        if (column := table.columns[at]).dtype.kind in "iu":
            refuse_inexact_integers(table.names[at], int(column.min()), int(column.max()))
        if at in table.axes:
            features += [_number_feature(table, at, f"{_AXIS}{it}") for it in range(table.axes[at].shape[1])]
        elif kind_of(column) == TEXT:
            features.append(_level_feature(column, at))
        else:
            features.append(_number_feature(table, at, VALUE))
    return features


def _level_feature(column: np.ndarray, at: int) -> Feature:
    counts = Counter(column.tolist())
    fewest = 1 if len(counts) <= _FEW_LEVELS else _FEWEST_OF_A_LEVEL
    levels = [level for level, count in counts.most_common() if count >= fewest]
    return Feature(at, LEVEL, np.array(levels or [None], object))


def _number_feature(table: Table, at: int, aspect: str) -> Feature:
    numbers = _numbers(table, at, aspect)
    numbers = np.sort(numbers[np.isfinite(numbers)])
    return Feature(at, aspect, _knots(numbers), float(numbers[len(numbers) // 2]) if len(numbers) else 0.0)


def _varies(feature: Feature, table: Table) -> bool:
    return len(feature.knots) > 1 or (not feature.is_ordered and np.ptp(feature.positions(table)) > 0)


def columns_of(features: list[Feature]) -> list[int]:
    return sorted({feature.column for feature in features})


def knot_positions(features: list[Feature], table: Table) -> np.ndarray:
    """Give the (rows, features) positions in the curve table, which has all features' knots in turn."""
    positions, first = np.empty((table.shape[0], len(features))), 0
    for number, feature in enumerate(features):
        positions[:, number] = feature.positions(table) + first
        first += feature.size
    return positions


def knot_layout(features: list[Feature], table: Table, positions: np.ndarray) -> KnotLayout:
    """Describe the features' knots for metric learning, given the training rows' `positions`."""
    first_knots = np.cumsum([0, *(feature.size for feature in features)])
    counts = np.bincount(np.rint(positions).astype(np.intp).ravel(), minlength=first_knots[-1])
    shares = np.split(counts / len(positions), first_knots[1:-1])  # of the rows, nearest to each knot
    of_text = [kind_of(table.columns[feature.column]) == TEXT for feature in features]
    steps = np.concatenate(list(map(_starting_steps, features, shares, of_text)))
    return KnotLayout(first_knots, np.array([feature.is_ordered for feature in features]), steps)


def _starting_steps(feature: Feature, shares: np.ndarray, of_text: bool) -> np.ndarray:
    """The rises of a number's initial curve: halfway between its values and ranks, to damp outliers.

    A text's axis keeps its values, since its few high scores are the very rows of a class.
    """
    if not feature.is_ordered:
        return np.zeros(feature.size)

    def standardised(heights: np.ndarray) -> np.ndarray:
        return heights / math.sqrt(shares @ (heights - shares @ heights) ** 2)

    own_scale = feature.knots / np.abs(feature.knots).max()
    heights = standardised(own_scale - own_scale[0])
    if not of_text:
        heights = standardised(heights + standardised(np.arange(feature.size)))
    return np.diff(heights, prepend=0)


def _numbers(table: Table, at: int, aspect: str) -> np.ndarray:
    """A column as floats. A date counts in days: from a fixed Monday, or from the start of its cycle."""
    if aspect.startswith(_AXIS):
        return table.axes[at][:, int(aspect.removeprefix(_AXIS))].astype(np.float64)
    if kind_of(column := table.columns[at]) != DATE:
        numbers = column.astype(np.float64)
        numbers[np.abs(numbers) < _SMALLEST] = 0
        return numbers
    start = column.astype("datetime64[Y]") if aspect == "day of year" else np.datetime64("1970-01-05")
    days = (column - start) / np.timedelta64(_DAY, "s")  # from a Monday, or from New Year
    if aspect == "time of day":
        return (column - column.astype("datetime64[D]")) / np.timedelta64(_DAY, "s")
    return np.floor(days % 7) if aspect == "day of week" else days


def _knots(numbers: np.ndarray) -> np.ndarray:
    """Quantiles of the sorted numbers. A very frequent value takes only one knot."""
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) <= _FEW_VALUES:
        return distinct
    cumulative = np.cumsum(np.minimum(counts, len(numbers) / PIECES))
    return np.unique(distinct[np.searchsorted(cumulative, np.linspace(0, cumulative[-1], PIECES + 1))])
