"""Detects drift: columns in which queries differ from the training rows.

Each column is reduced to a few counts, such as its missing values or its values below a training quantile.
Counts add up over batches, and their shares are compared with those in training by a G-test.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearkin.tables.columns import DATE, TEXT, VECTOR, Table, is_missing, kind_of

_SAMPLED_ROWS = 10_000  # a share is then known to half a point
_FEWEST_ROWS = 30  # fewer training rows do not show what is usual
_FEWEST_SHIFTED = 5  # fewer values than this may all be rare ones, with no change of units
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
# A share must change by at least this much. _QUANTILE_SHIFT is for the share of values beyond a quantile.
_SHIFT, _QUANTILE_SHIFT = 0.15, 0.35
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d]+")  # each Chinese or Japanese character counts as a word
_CRITICAL_G = 22.0  # chance exceeds this G statistic once in 300,000 comparisons


class _ColumnProfile:
    """The counts of a training column: its rows, those with a value, then those that a subclass adds."""

    def __init__(self, training: np.ndarray) -> None:
        self.usual = self.count(_sample(training))

    def count(self, values: np.ndarray) -> list[int]:
        known = values[~is_missing(values)]
        return [len(values), len(known), *self._count(known)]

    def _count(self, known: np.ndarray) -> list[int]:
        return []

    def change(self, counts: list[int], example: np.ndarray, fewest_missing: int) -> str | None:
        """Describe how `counts` differ from those in training, if they do. `example` has some values."""
        (rows, known), (usual_rows, usual_known) = counts[:2], self.usual[:2]
        missing, usual_missing = rows - known, usual_rows - usual_known
        is_new = not usual_missing and missing > _SHIFT * rows
        if missing >= fewest_missing and (
            is_new or _differs(missing, rows, usual_missing, usual_rows, _SHIFT)
        ):
            return f"{missing / rows:.0%} of its cells are missing, against {usual_missing / usual_rows:.0%}"
        return self._change(counts[2:], known, example) if known and usual_known else None

    def _change(self, counts: list[int], known: int, example: np.ndarray) -> str | None:
        return None


class _NumberProfile(_ColumnProfile):
    """Adds counts of values far below the range, below it and below each quantile, then likewise above."""

    def __init__(self, training: np.ndarray) -> None:
        self.low, self.high = float(np.nanmin(training)), float(np.nanmax(training))
        sample = _sample(training).astype(np.float64)
        sample = sample[np.isfinite(sample)]
        # A binary column gets no quantiles, since the mix of its values may well change.
        varied = len(np.unique(sample)) > 2
        self.quantiles = np.quantile(sample, _QUANTILES, method="lower") if varied else np.empty(0)
        width = self.high - self.low
        self.floors = np.array([self.low - width, self.low, *self.quantiles])[:, None]
        self.ceilings = np.array([self.high + width, self.high, *self.quantiles])[:, None]
        super().__init__(training)

    def _count(self, known: np.ndarray) -> list[int]:
        return np.concatenate([known < self.floors, known > self.ceilings]).sum(axis=1).tolist()

    def _change(self, counts: list[int], known: int, example: np.ndarray) -> str | None:
        half, usual_known = len(self.floors), self.usual[1]
        below, above = counts[:half], counts[half:]
        usual_below, usual_above = self.usual[2:-half], self.usual[-half:]
        far, outside = below[0] + above[0], below[1] + above[1]
        # A training row at an end of the range lies outside that of the others, so chance allows for one.
        is_beyond = outside / known > 1 / usual_known and _differs(outside, known, 1, usual_known, _SHIFT)
        if far > _SHIFT * known or is_beyond:
            return (
                f"{outside / known:.0%} of its values lie outside the range {self.low:.6g} to "
                f"{self.high:.6g}. Check its units"
            )
        if known < _FEWEST_SHIFTED:
            return None
        shifts = [
            (count / known - usual / usual_known, count, usual, side, quantile)
            for side, now, before in (("below", below, usual_below), ("above", above, usual_above))
            for quantile, count, usual in zip(self.quantiles, now[2:], before[2:], strict=True)
            if _differs(count, known, usual, usual_known, _QUANTILE_SHIFT)
            and count / known > usual / usual_known
        ]
        if not shifts:
            return None
        _, count, usual, side, quantile = max(shifts)
        return (
            f"{count / known:.0%} of its values are {side} {quantile:.6g}, "
            f"against {usual / usual_known:.0%}. Check its units"
        )


class _CategoryProfile(_ColumnProfile):
    """Adds the count of values that are none of the training levels."""

    def __init__(self, training: np.ndarray) -> None:
        sizes = Counter(training.tolist())
        sizes.pop(None, None)
        self.levels = {level.casefold() for level in sizes}
        # The Good-Turing estimate: unseen levels are as likely as levels that were seen only once.
        self.singletons, self.known = list(sizes.values()).count(1), sizes.total()
        super().__init__(training)

    def _unseen(self, values: np.ndarray) -> list[str]:
        return [value for value in values.tolist() if value and value.casefold() not in self.levels]

    def _count(self, known: np.ndarray) -> list[int]:
        return [len(self._unseen(known))]

    def _change(self, counts: list[int], known: int, example: np.ndarray) -> str | None:
        unseen, expected = counts[0], self.singletons / self.known
        surprising = not self.singletons or _differs(unseen, known, self.singletons, self.known, _SHIFT)
        if not surprising or unseen / known - expected <= _SHIFT:
            return None
        names = [repr(name[:40]) for name, _ in Counter(self._unseen(example)).most_common(3)]
        such = f", such as {', '.join(names)}" if names else ""
        return f"{unseen / known:.0%} of its values are new categories{such}"


class _TextProfile(_ColumnProfile):
    """Adds the count of texts in which most words are new, as in another language."""

    def __init__(self, training: np.ndarray) -> None:
        # The words of one half are known, and the other half shows how many new ones are usual.
        texts = np.array(list(dict.fromkeys(_sample(training).tolist())), object)
        self.words = {word for text in texts[::2] for word in _words(text)}
        super().__init__(training)
        others = list(filter(None, texts[1::2]))
        self.unfamiliar, self.checked = self._count(others)[0], len(others)
        self.words.update(word for text in others for word in _words(text))

    def _count(self, known: Any) -> list[int]:
        return [
            sum(2 * sum(it not in self.words for it in words) > len(words) for words in map(_words, known))
        ]

    def _change(self, counts: list[int], known: int, example: np.ndarray) -> str | None:
        if not self.checked or counts[0] / known <= (usual := self.unfamiliar / self.checked):
            return None
        if not _differs(counts[0], known, self.unfamiliar, self.checked, _QUANTILE_SHIFT):
            return None
        return f"{counts[0] / known:.0%} of its texts are mostly new words, against {usual:.0%}"


def _words(text: str | None) -> list[str]:
    return _WORD.findall((text or "")[:300].casefold())


class _VectorProfile(_ColumnProfile):
    """Adds the count of vectors that lie further from the mean than nearly all training vectors."""

    def __init__(self, training: np.ndarray) -> None:
        sample = np.nan_to_num(_sample(training[~is_missing(training)]))
        self.mean = sample.mean(axis=0)
        self.radius = np.quantile(np.linalg.norm(sample - self.mean, axis=1), 0.99)
        super().__init__(training)

    def _count(self, known: np.ndarray) -> list[int]:
        return [int((np.linalg.norm(known - self.mean, axis=1) > self.radius).sum())]

    def _change(self, counts: list[int], known: int, example: np.ndarray) -> str | None:
        if not _differs(counts[0], known, self.usual[2], self.usual[1], _QUANTILE_SHIFT):
            return None
        return f"{counts[0] / known:.0%} of its vectors lie far from those in training. Check their source"


class TrainingProfile:
    """The profiles of some training columns. New dates are normal, so only missing ones count as drift.

    The model allows for a missing value in the columns `unknown`, so a few there are no drift.
    """

    def __init__(self, table: Table, columns: list[int], unknown: Iterable[int] = ()) -> None:
        self.names, self.fewest_missing = table.names, dict.fromkeys(unknown, _FEWEST_SHIFTED)
        enough = table.shape[0] >= _FEWEST_ROWS
        self.columns = {at: _profiled(table.columns[at], at in table.axes) for at in columns if enough}


class DriftMonitor:
    """Compares rows with a profile, over any number of batches."""

    def __init__(self, profile: TrainingProfile) -> None:
        self._profile = profile
        self._counts: dict[int, Any] = {}
        self._examples: dict[int, np.ndarray] = {}

    def observe(self, queries: Table) -> "DriftMonitor":
        """Add a batch of queries to the counts."""
        if queries.shape[0] > _SAMPLED_ROWS:
            queries = queries.take(_sampled_rows(queries.shape[0]))
        for at, column in self._profile.columns.items():
            counts = column.count(queries.columns[at])
            if at not in self._counts:
                self._counts[at], self._examples[at] = counts, queries.columns[at]
                continue
            self._counts[at] = [old + new for old, new in zip(self._counts[at], counts, strict=True)]
            if counts[-1]:  # a batch with new levels, to name some
                self._examples[at] = queries.columns[at]
        return self

    def changes(self) -> dict[str, str]:
        """Say what has changed, for each column where something has."""
        found = {
            self._profile.names[at]: self._profile.columns[at].change(
                counts, self._examples[at], self._profile.fewest_missing.get(at, 0)
            )
            for at, counts in self._counts.items()
        }
        return {name: change for name, change in found.items() if change}


def _profiled(training: np.ndarray, has_axes: bool) -> _ColumnProfile:
    if kind_of(training) == TEXT:
        return _TextProfile(training) if has_axes else _CategoryProfile(training)
    if kind_of(training) == VECTOR and not is_missing(training).all():
        return _VectorProfile(training)
    return (
        _ColumnProfile(training)
        if kind_of(training) == DATE or is_missing(training).all()
        else _NumberProfile(training)
    )


def _sampled_rows(rows: int) -> np.ndarray:
    return np.random.default_rng(0).integers(rows, size=_SAMPLED_ROWS)


def _sample(values: np.ndarray) -> np.ndarray:
    return values if len(values) <= _SAMPLED_ROWS else values[_sampled_rows(len(values))]


def _differs(count: int, rows: int, usual_count: int, usual_rows: int, least_shift: float) -> bool:
    """Whether two shares are at least `least_shift` apart, and a G-test rules out chance."""
    if abs(count / rows - usual_count / usual_rows) < least_shift:
        return False
    apart = _log_likelihood(count, rows) + _log_likelihood(usual_count, usual_rows)
    return 2 * (apart - _log_likelihood(count + usual_count, rows + usual_rows)) >= _CRITICAL_G


def _log_likelihood(count: int, rows: int) -> float:
    """The binomial log likelihood of `count` in `rows`, at its own share."""
    return sum(part * math.log(part / rows) for part in (count, rows - count) if part)
