"""Finds the columns that may leak between test rows and training rows: a repeating id, or a time.

Such a column is suspect if the rows that it relates have similar targets. *Correlation* here is an intraclass
correlation, from absolute differences. These are quick checks on a sample, which spare most tables the second
fit of `other_splits`.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.io.conversion import convert_column
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError
from nearkin.tables.diagnostics.ids import is_named_as_id, names_an_entity, words_of
from nearkin.tables.parsing.infer import infer_column
from nearkin.tables.parsing.raw_column import RawColumn
from nearkin.workflows.evaluating.folds import Fold
from nearkin.workflows.evaluating.outcomes import sample_positions
from nearkin.workflows.row_groups import times_as_numbers
from nearkin.workflows.splitting import group_names, numbered

_SAMPLED_ROWS, _SEARCHED_ROWS = 10_000, 200
_WIDEST = 200  # in a wider table, a column of numbers is checked only if its name suggests it
_OTHER_TYPES = pl.String, pl.Categorical, pl.Enum, pl.Date, pl.Datetime  # that an id or a time may have
_FEWEST_PAIRS = 20
_LEAST_CORRELATION = 0.05
# For numbers that are not named as ids. Near-duplicate rows alone give a measurement up to 0.25.
_LEAST_CORRELATION_OF_NUMBERS = 0.3
_STANDARD_ERRORS = 3  # by which a correlation must exceed 0
# The fewest distinct values of an id. A column with fewer is an ordinary category.
_FEWEST_NAMED = 8  # if it is named as an id
_FEWEST_DESCRIBED = 20  # if another column is almost constant for each of its values
_FEWEST_UNNAMED = 61  # otherwise: more than the weeks of a year, or the US states
_LARGEST_GROUP, _MOST_DISTINCT = 0.3, 0.75  # of the rows
_ALMOST_CONSTANT = 0.95  # a correlation
_FEWEST_TIMES = 5
_TIME_WORDS, _YEAR_WORDS = {"date", "datetime", "timestamp", "unixtime"}, {"year", "yr", "season"}
_TIME_UNITS = {"t", "ts", "at", "time", "epoch", "hour", "day", "week", "month", "quarter", "period", "step"}
_BIRTH_WORDS = {"birth", "birthdate", "birthday", "born", "dob", "built"}  # when a thing began, not its row
_YEARS, _YYYYMMDD, _UNIX_SECONDS, _UNIX_MILLISECONDS = (1800, 2200), (1.9e7, 2.1e7), (3e8, 3e9), (3e11, 3e12)


class Suspect(NamedTuple):
    cells: pl.Series
    correlation: float  # of the targets of rows that the column relates


class Suspects(NamedTuple):
    data: Dataset
    ids: list[Suspect]  # those named as ids first, and then by their correlation
    time: pl.Series | None


def find_suspects(data: Dataset) -> Suspects | None:
    """None if no column relates the rows, or if the user has named a time, and so said how new rows come."""
    if data.times is not None or data.schema.image_shape or len(data) < 2 * _FEWEST_PAIRS:
        return None
    assert data.y is not None
    rows = np.random.default_rng(0).choice(len(data), min(len(data), _SAMPLED_ROWS), replace=False)
    # Class numbers, or ranks as floats, which no wild target can swamp.
    targets = data.y[rows].rank("dense" if data.task == "classification" else "average").to_numpy()
    features = data.X[rows] if isinstance(data.X, pl.DataFrame) else pl.Series(rows).to_frame()
    hashes = features.hash_rows().to_numpy()
    columns = [it for frame in (data.X, data.aside) if isinstance(frame, pl.DataFrame) for it in frame]
    columns = [it for it in columns if it.dtype.is_numeric() or it.dtype in _OTHER_TYPES]
    ids, times = [], []
    for cells in columns:
        if len(columns) > _WIDEST and cells.dtype.is_numeric() and not _has_telling_name(cells):
            continue
        if data.groups is not None and cells.name == data.groups.name:
            continue
        if (parsed := _as_times(cells, data)) is not None:
            order = np.argsort(times_as_numbers(parsed[rows]), kind="stable")
            times.append(
                Suspect(parsed, _correlation(targets, _adjacent(order), _adjacent(np.arange(len(rows)))))
            )
        elif (
            data.groups is None
            and (correlation := _correlation_as_id(cells[rows], targets, features, hashes)) is not None
        ):
            ids.append(Suspect(cells, correlation))
    ids = [it for it in ids if it.cells.n_unique() <= _MOST_DISTINCT * len(data)]
    ids.sort(key=lambda suspect: (not _is_id_name(suspect.cells), -suspect.correlation))
    time = max((it for it in times if it.correlation), key=lambda suspect: suspect.correlation, default=None)
    return Suspects(data, ids, time.cells if time else None) if ids or time else None


def neighbors_share(cells: pl.Series, data: Dataset, fold: Fold) -> bool:
    """Whether test rows' nearest neighbours have their id far more often than by chance.

    This finds the subjects that a model recognises, even if each has rows of every class.
    """
    if fold.predictor.size != len(fold.train):  # prototypes are no rows
        return False
    test = fold.test.take(sample_positions(len(fold.test), _SEARCHED_ROWS))
    nearest = fold.predictor.nearest(fold.predictor.read(fold.inputs(test)), 1).rows[:, 0]
    own, theirs = (group_names(cells[_rows_in(data, part)]) for part in (test, fold.train.take(nearest)))
    shared = ((own == theirs) & (own != "")).to_numpy().mean()
    return bool(shared > 0.1 + 2 / cells.n_unique())


def _rows_in(data: Dataset, part: Dataset) -> np.ndarray:
    """The positions in a table of the rows that were taken from it."""
    order = np.argsort(data.places.positions)
    return order[np.searchsorted(data.places.positions, part.places.positions, sorter=order)]


def _adjacent(order: np.ndarray) -> np.ndarray:
    """The pairs of rows that follow each other, as an array of the shape (2, pairs)."""
    return np.stack([order[:-1], order[1:]])


def _is_id_name(cells: pl.Series) -> bool:
    return is_named_as_id(cells.name) or names_an_entity(cells.name)


def _has_telling_name(cells: pl.Series) -> bool:
    return _is_id_name(cells) or bool({*words_of(cells.name)} & (_TIME_WORDS | _YEAR_WORDS | _TIME_UNITS))


def _as_times(cells: pl.Series, data: Dataset) -> pl.Series | None:
    """A column as dates or numbers, if it tells when each row arose. A row without a time comes first."""
    words = set(words_of(cells.name))
    if words & _BIRTH_WORDS:
        return None
    if cells.dtype == pl.String and cells.name not in data.schema.feature_names:  # so it was never parsed
        with suppress(DataError):
            column = infer_column(RawColumn(cells.head(_SAMPLED_ROWS)))
            if column.kind == "date" or (column.kind == "number" and _has_telling_name(cells)):
                cells = convert_column(RawColumn(cells), column, data.places, [])
    is_time = cells.dtype in (pl.Date, pl.Datetime) or (
        cells.dtype.is_numeric() and _counts_time(cells, words)
    )
    if not is_time or cells.drop_nulls().n_unique() < _FEWEST_TIMES:
        return None
    return cells.fill_null(strategy="min")


def _counts_time(numbers: pl.Series, words: set[str]) -> bool:
    """True for years, timestamps and running counts of days, but not for a duration or the day of a month."""

    def within(*ranges: tuple[float, float]) -> bool:
        return any(numbers.is_between(*ends).all() for ends in ranges)

    if words & _TIME_WORDS:
        return True
    if words & _YEAR_WORDS:
        return within(_YEARS)
    if words & _TIME_UNITS:
        steps = numbers.drop_nulls().unique().sort().diff().drop_nulls()
        # More than a year of days without a gap is no duration, whatever the order of the rows.
        is_count = len(steps) > 366 and steps.n_unique() == 1
        return is_count or numbers.is_sorted() or within(_YYYYMMDD, _UNIX_SECONDS, _UNIX_MILLISECONDS)
    return False


def _correlation_as_id(
    cells: pl.Series, targets: np.ndarray, features: pl.DataFrame, hashes: np.ndarray
) -> float | None:
    """The correlation of targets that share a value, or None if it is no id. The rows come shuffled."""
    named, is_number, filled = _is_id_name(cells), cells.dtype.is_numeric(), cells.drop_nulls()
    distinct = filled.n_unique()
    if not (_FEWEST_NAMED if named else _FEWEST_DESCRIBED) <= distinct <= len(filled) - _FEWEST_PAIRS:
        return None
    codes = filled.rank("dense").to_numpy() if is_number else numbered(filled)
    if max(np.bincount(codes).max(), cells.null_count()) > _LARGEST_GROUP * len(cells):
        return None
    rows, order = np.flatnonzero(cells.is_not_null().to_numpy()), np.argsort(codes, kind="stable")
    adjacent, is_equal = _adjacent(rows[order]), np.diff(codes[order]) == 0
    pairs, others = adjacent[:, is_equal], _adjacent(rows)
    if named:
        return _correlation(targets, pairs, others)
    # The inverse Simpson index: a count of the values, in which rare ones count for little.
    if (effective := len(codes) ** 2 / np.square(np.bincount(codes)).sum()) < _FEWEST_DESCRIBED:
        return None
    if features.width > 1:  # duplicates are alike in every column, and have a notice of their own
        pairs = pairs[:, hashes[pairs[0]] != hashes[pairs[1]]]
    if is_number:  # close values of a measurement have similar targets too, and those of an id do not
        others = adjacent[:, ~is_equal]
    correlation = _correlation(targets, pairs, others)
    if is_number and correlation < _LEAST_CORRELATION_OF_NUMBERS:
        return None
    is_id = effective >= _FEWEST_UNNAMED or any(
        _correlation(it.rank().fill_null(0).to_numpy(), pairs, others) > _ALMOST_CONSTANT
        for it in features
        if it.dtype.is_float() and it.name != cells.name
    )
    return correlation if is_id else None


def _correlation(values: np.ndarray, pairs: np.ndarray, others: np.ndarray) -> float:
    """By what share the values differ less within `pairs` of rows than within `others`. 0 if by chance."""
    if min(pairs.shape[1], others.shape[1] + 1) < _FEWEST_PAIRS:
        return 0.0
    near, far = (
        np.abs(first - second) if values.dtype.kind == "f" else first != second
        for first, second in (values[pairs], values[others])
    )
    gap, error = far.mean() - near.mean(), np.sqrt(far.var() / len(far) + near.var() / len(near))
    return (
        float(gap / far.mean())
        if gap > max(_STANDARD_ERRORS * error, _LEAST_CORRELATION * far.mean())
        else 0.0
    )
