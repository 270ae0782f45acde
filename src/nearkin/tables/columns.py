"""Reads any data frame or array as a `Table` of typed NumPy columns: numbers, dates or text."""

import functools
import re
import warnings
from collections.abc import Callable, Sequence
from datetime import date, time, timedelta
from itertools import filterfalse, islice
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearkin.search.values import EXACT_INTEGERS
from nearkin.tables.encoding.scaling import refuse_inexact_integers

NUMBER, DATE, TEXT = "number", "date", "text"
_DATETIME = "datetime64[us]"
_MISSING_MARKERS = {
    "",
    "?",
    "-",
    "na",
    "n/a",
    "null",
    "none",
}  # among numbers or dates that are written as text
_GUESSED_CELLS = 1000  # enough to tell codes from numbers
_ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")


class Table(NamedTuple):
    """Columns of numbers (NaN if missing), dates (NaT) or text (None)."""

    names: list[str]
    columns: list[np.ndarray]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]), len(self.columns)

    def take(self, rows: Any) -> "Table":
        return Table(self.names, [column[rows] for column in self.columns])

    def emptied(self, names: Sequence[str]) -> "Table":
        """With every value of these columns missing."""
        columns = [
            _empty_column(len(column), kind_of(column)) if name in names else column
            for name, column in zip(self.names, self.columns, strict=True)
        ]
        return Table(self.names, columns)

    def cells(self, rows: Any) -> np.ndarray:
        """Some rows as a 2-d array of Python's own values."""
        return np.stack([_python_values(column[rows]) for column in self.columns], axis=-1)


def kind_of(column: np.ndarray) -> str:
    return {"O": TEXT, "M": DATE}.get(column.dtype.kind, NUMBER)


def _empty_column(rows: int, kind: str) -> np.ndarray:
    return np.full(rows, {NUMBER: np.nan, DATE: np.datetime64("NaT", "us"), TEXT: None}[kind])


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def has_names(X: Any) -> bool:
    """Whether X is a frame with real column names, and not just the numbers from 0."""
    return is_frame(X) and _labels(X) != list(range(len(X.columns)))


def _labels(frame: Any) -> list[Any]:
    return list(frame.column_names if type(frame).__module__ == "pyarrow.lib" else frame.columns)


def read_table(X: Any) -> Table:
    """Copy training data into a `Table`, and decide the kind of each column."""
    names, columns, categories = _split(X)
    typed = []
    for name, column in zip(names, columns, strict=True):
        kind = TEXT if name in categories else _guess_kind(column, is_frame(X))
        typed.append(np.array(_convert(column, kind, name)))
        if column.dtype.kind == "O" and kind == NUMBER and (np.abs(typed[-1]) >= EXACT_INTEGERS).any():
            # Integers with missing values have just become floats, so rounding cannot be detected later.
            whole = [int(value) for value in column if isinstance(value, Integral)]
            refuse_inexact_integers(name, min(whole, default=0), max(whole, default=0))
    return Table(names, typed)


def read_like(X: Any, training: Table, needed: Sequence[int], named: bool, owner: str) -> Table:
    """Read queries as `training` was read: by name if that was `named` and X has names, or else by position.

    A column that is not `needed` may be of another kind or, among names, absent. It then counts as empty.
    """
    if named and is_frame(X) and (has_names(X) or {*map(str, _labels(X))} >= {*training.names}):
        found = dict(zip(*_split(X, training.names)[:2], strict=True))
        if absent := [training.names[at] for at in needed if training.names[at] not in found]:
            raise ValueError(
                f"X lacks columns that {owner} was fitted on: {', '.join(map(repr, absent[:10]))}. "
                f"Its columns are {', '.join(map(repr, _labels(X)[:20]))}."
            )
        columns = [found[name] if name in found else np.full(len(X), np.nan) for name in training.names]
    else:
        columns = _split(X)[1]
        if len(columns) != len(training.names):
            raise ValueError(
                f"X has {len(columns)} features, but {owner} is expecting {len(training.names)} features "
                "as input."
            )

    def convert(at: int) -> np.ndarray:
        column, kind, name = columns[at], kind_of(training.columns[at]), training.names[at]
        try:
            return _convert(column, kind, name)
        except ValueError:
            if at in needed:
                raise
            return _empty_column(len(column), kind)

    return Table(training.names, list(map(convert, range(len(columns)))))


def read_targets(y: Any) -> np.ndarray:
    """Give y as an array that keeps its missing values, without turning labels into floats or "nan"."""
    plain = np.asarray(y)
    if plain.dtype.kind == "f" and hasattr(y, "to_list") and np.isnan(plain).any():
        return np.array(y.to_list(), object)
    if plain.dtype.kind == "U" and (plain == "nan").any():
        return np.array(y, object)
    return plain


def is_missing(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "O":
        return values != values
    return _for_each(_is_missing_value, values, bool)


def _for_each(function: Callable[[Any], Any], column: np.ndarray, dtype: type) -> np.ndarray:
    """Apply a function to each cell. Cells repeat, and a cache is quicker than calling Python again."""
    cells = column.tolist()
    try:
        return np.fromiter(map(functools.lru_cache(None, typed=True)(function), cells), dtype, len(cells))
    except TypeError:  # a cell has no hash
        return np.fromiter(map(function, cells), dtype, len(cells))


def _is_missing_value(value: Any) -> bool:
    same = value == value  # False for NaN and NaT, and neither true nor false for pandas' NA
    return value is None or not (same is True or same is np.True_)


def _is_blank(value: Any) -> bool:
    return value.strip().lower() in _MISSING_MARKERS if isinstance(value, str) else _is_missing_value(value)


def _split(X: Any, wanted: list[str] | None = None) -> tuple[list[str], list[np.ndarray], set[str]]:
    """Give the names, the untyped columns, and the names that are declared as categories."""
    if issparse(X):
        raise TypeError("Sparse input is not supported here: use X.toarray(), or the KNeighbors estimators.")
    if hasattr(type(X), "collect"):
        raise TypeError("X is a lazy frame. Give X.collect().")
    if not is_frame(X):
        array = np.asarray(X.tolist() if np.ma.is_masked(X) else X)  # masked cells become None
        if array.dtype.kind in "SU" and not isinstance(X, np.ndarray):  # lists that mix text and numbers
            array = np.array(X, object)
        if array.ndim != 2 or not array.size or array.dtype.kind == "c":
            from sklearn.utils.validation import check_array  # for its messages

            check_array(array, dtype=None, ensure_all_finite=False)
        array = np.char.decode(array) if array.dtype.kind == "S" else array
        return [f"x{at}" for at in range(array.shape[1])], list(array.T), set()
    import narwhals as nw

    frame = nw.from_native(X, eager_only=True)
    if 0 in frame.shape:
        raise ValueError(f"X needs at least one row and one column, but has the shape {frame.shape}.")
    names, columns, categories = [], [], set()
    named, kept = bool(wanted) or has_names(X), set(wanted or ())
    for at, series in enumerate(frame.iter_columns()):
        name, dtype = str(series.name) if named else f"x{at}", series.dtype
        if kept and name not in kept:
            continue
        names.append(name)
        if dtype.is_nested() or (dtype == nw.Object and any(map(_is_nested, series.head(100).to_list()))):
            raise TypeError(f"Column {name!r} holds lists or records. Give each value its own column.")
        if dtype in (nw.Categorical, nw.Enum):
            categories.add(name)
        if dtype == nw.Datetime and dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        column = np.array(series.to_list(), object) if dtype == nw.Time else series.to_numpy()
        if dtype.is_integer() and column.dtype.kind == "f" and (np.abs(column) >= EXACT_INTEGERS).any():
            column = np.array(series.to_list(), object)
        columns.append(column)
    return names, columns, categories


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | dict | np.ndarray)


def _guess_kind(column: np.ndarray, typed: bool) -> str:
    """Decide a column's kind. Text that holds only numbers or only ISO dates counts as such.

    In a `typed` frame, text of digits alone stays text, since it is a code such as a postcode.
    """
    if column.dtype.kind not in "OUT":
        return kind_of(column)
    first = next((row for row, value in enumerate(column) if not _is_blank(value)), None)
    if first is None:
        return TEXT
    kind = DATE if _is_date(column[first]) else NUMBER
    try:
        _convert(column[first : first + 1], kind, "")  # most text fails at once
        converted = _convert(column, kind, "")
    except ValueError:
        return TEXT
    sample = list(islice(filterfalse(_is_missing_value, column), _GUESSED_CELLS))
    if typed and all(isinstance(value, str) and value.isdigit() for value in sample):
        return TEXT
    if any(isinstance(value, str) and "_" in value for value in sample):  # Python reads "1_2" as 12
        return TEXT
    return TEXT if is_missing(converted).all() else kind


def _convert(column: np.ndarray, kind: str, name: str) -> np.ndarray:
    """Give a column in the type of its `kind`, or raise a ValueError that names it."""
    code = column.dtype.kind
    if kind == NUMBER and code in "fiub":
        return column
    if kind == TEXT:
        return _for_each(_as_text, column, object)
    if kind == NUMBER and code == "m":
        return column / np.timedelta64(1, "s")
    known = ~(_for_each(_is_blank, column, bool) if code in "OUT" else is_missing(column))
    converted = _empty_column(len(column), kind)
    try:
        if known.any():
            converted[known] = (_as_numbers if kind == NUMBER else _as_dates)(column[known])
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"Column {name!r} should hold {kind}s, as it did in training: {error}.") from None
    return converted


def _as_numbers(values: np.ndarray) -> np.ndarray:
    """Durations and times of day count in seconds."""
    if values.dtype.kind in "Mc":
        raise ValueError(f"its type is {values.dtype}")
    if isinstance(values[0], timedelta):
        return values.astype("timedelta64[us]") / np.timedelta64(1, "s")
    if all(isinstance(value, time) for value in values):
        return np.array([3600 * value.hour + 60 * value.minute + value.second for value in values])
    return values.astype(float)


def _is_date(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_ISO_DATE.match(value))
    return isinstance(value, date | np.datetime64) or hasattr(value, "start_time")  # one of pandas' periods


def _as_dates(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "M":
        return values.astype(_DATETIME)
    dates = []
    for value in values.tolist():
        if not _is_date(value):  # NumPy would read 20240301 as microseconds, or its text as a year
            raise ValueError(f"{value!r} is no date, nor written like 2024-03-01")
        dates.append(value.strip() if isinstance(value, str) else getattr(value, "start_time", value))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*timezone")  # it converts to UTC, as it should
        return np.array(dates, _DATETIME)


def _as_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value.strip() or None
    if _is_missing_value(value):
        return None
    # One missing cell turns a column of whole numbers into floats.
    return str(value).removesuffix(".0") if isinstance(value, Number) else str(value)


def _python_values(column: np.ndarray) -> np.ndarray:
    values = (np.datetime_as_string(column, "auto") if kind_of(column) == DATE else column).astype(object)
    values[is_missing(column)] = None
    return values
