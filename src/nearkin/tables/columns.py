"""Reads any data frame or array as a `Table` of typed NumPy columns: numbers, dates, text or vectors."""

import functools
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import date, time, timedelta
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearkin.runtime.arrays import evenly_spaced
from nearkin.runtime.warn import warn
from nearkin.search.values import EXACT_INTEGERS
from nearkin.tables.encoding.scaling import refuse_inexact_integers
from nearkin.tables.parsing.column import Column
from nearkin.tables.parsing.errors import CellError
from nearkin.tables.parsing.sentinels import find_sentinel
from nearkin.tables.vectors import as_vectors, is_list

NUMBER, DATE, TEXT, VECTOR = "number", "date", "text", "vector"
_DATETIME = "datetime64[us]"
_REMEDIES = {
    "value": "Correct it, or make it a missing value. For categories, use a categorical type.",
    "decimal": "Convert the column to numbers, or read the file with nearkin.read and its option decimal.",
    "dates": "Convert the column to dates, or read the file with nearkin.read and its option dates.",
}


class Table(NamedTuple):
    """Columns of numbers (NaN if missing), dates (NaT), text (None) or vectors (2-d, a row of NaN).

    In training data, `formats` says how the values of some columns were written, so that queries are parsed
    the same way. Text without an entry is taken as it is.
    """

    names: list[str]
    columns: list[np.ndarray]
    formats: tuple[Column, ...] = ()
    # By column, the (rows, axes) numbers that stand for its texts or vectors: see `nearkin.tables.blocks`.
    axes: dict[int, np.ndarray] = {}  # noqa: RUF012

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]), len(self.columns)

    def take(self, rows: Any) -> "Table":
        axes = {at: values[rows] for at, values in self.axes.items()}
        return Table(self.names, [column[rows] for column in self.columns], self.formats, axes)

    def thinned(self, most: int) -> "Table":
        """At most so many of the rows, at even steps."""
        return self.take(evenly_spaced(self.shape[0], most))

    def positions_without(self, names: Collection[str]) -> list[int]:
        """The positions of all columns but these."""
        return [at for at, name in enumerate(self.names) if name not in names]

    def followed_by(self, other: "Table") -> "Table":
        columns = list(map(np.concatenate, zip(self.columns, other.columns, strict=True)))
        axes = {at: np.concatenate([values, other.axes[at]]) for at, values in self.axes.items()}
        return self._replace(columns=columns, axes=axes)

    def without_absent_categories(self) -> "Table":
        """With only those categories in `formats` that the rows have. The others may be private."""
        cells = dict(zip(self.names, self.columns, strict=True))
        formats = [
            replace(it, spellings=sorted(set(it.spellings).intersection(cells[it.name])))
            if it.spellings
            else it
            for it in self.formats
        ]
        return self._replace(formats=tuple(formats))

    def emptied(self, names: Sequence[str]) -> "Table":
        """With every value of these columns missing."""
        columns = [
            _empty_like(column, len(column)) if name in names else column
            for name, column in zip(self.names, self.columns, strict=True)
        ]
        return Table(self.names, columns, tuple(it for it in self.formats if it.name not in names), self.axes)

    def cells(self, rows: Any) -> np.ndarray:
        """Some rows as a 2-d array of Python's own values."""
        return np.stack([_python_values(column[rows]) for column in self.columns], axis=-1)


def kind_of(column: np.ndarray) -> str:
    return VECTOR if column.ndim == 2 else {"O": TEXT, "M": DATE}.get(column.dtype.kind, NUMBER)


def _empty_like(column: np.ndarray, rows: int) -> np.ndarray:
    if column.ndim == 2:
        return np.full((rows, column.shape[1]), np.nan, column.dtype)
    return _empty_column(rows, kind_of(column))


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
    return read_declared(X, ())[0]


def read_declared(X: Any, as_text: Sequence[str | int]) -> tuple[Table, set[str]]:
    """As `read_table`, but columns given by name or position stay text. Also names all that are declared."""
    names, columns, categories = untyped_columns(X)
    categories |= {name for at, name in enumerate(names) if name in as_text or at in as_text}
    parsed = _parse_text_columns(dict(zip(names, columns, strict=True)), categories, is_frame(X))
    typed, formats = [], []
    for name, column in zip(names, columns, strict=True):
        if _has_lists(column):
            typed.append(as_vectors(column, name))
            continue
        if name in parsed and parsed[name][0].kind == VECTOR:
            typed.append(as_vectors(column, name, parsed[name][0].width))
            continue
        if name in parsed:
            described, values = parsed[name]
        else:
            kind = TEXT if name in categories else _kind_of_values(column)
            described, values = None, np.array(_convert(column, kind, name))
        if column.dtype.kind == "O" and values.dtype.kind == "f" and (np.abs(values) >= EXACT_INTEGERS).any():
            # Integers with missing values have just become floats, so rounding cannot be detected later.
            whole = [int(value) for value in column if isinstance(value, Integral)]
            refuse_inexact_integers(name, min(whole, default=0), max(whole, default=0))
        if (sentinel := find_sentinel(values)) is not None:
            warn(f"In column {name!r}, {sentinel:g} is taken for a missing value.")
            described = replace(described or Column(name, "number", decimal="."), sentinel=sentinel)
            values = np.where(values == sentinel, np.nan, values)
        typed.append(values)
        formats += [described] if described else []
    return Table(names, typed, tuple(formats)), categories


def _parse_text_columns(
    columns: dict[str, np.ndarray], categories: set[str], is_frame: bool
) -> dict[str, tuple[Column, np.ndarray]]:
    """The description and the values of each column that has strings, and is not declared categorical."""
    texts = {
        name: _convert(column, TEXT, name)
        for name, column in columns.items()
        if name not in categories and not _has_lists(column) and _has_strings(column)
    }
    if not texts:
        return {}
    from nearkin.tables.parsing.text_columns import parse_training  # Polars is slow to import

    floats = (column[np.isfinite(column)] for column in columns.values() if column.dtype.kind == "f")
    has_fractions = any((column % 1).any() for column in floats)
    try:
        parsed = parse_training(
            texts, is_frame=is_frame, is_typed=len(texts) < len(columns), has_fractions=has_fractions
        )
    except CellError as error:
        raise ValueError(
            f"Column {error.column!r} holds {error.value!r} at position {error.rows[0]}, {error.cause}. "
            + _REMEDIES[error.problem]
        ) from None
    for name, (_, values) in parsed.items():
        if is_missing(values).all():  # later rows may bring values of any kind
            parsed[name] = Column(name), _empty_column(len(values), TEXT)
    return parsed


def _has_lists(column: np.ndarray) -> bool:
    if column.ndim == 2 or column.dtype.kind != "O":
        return column.ndim == 2
    return is_list(next((value for value in column if is_list(value) or not _is_missing_value(value)), None))


def _has_strings(column: np.ndarray) -> bool:
    code = column.dtype.kind
    return code in "UT" or (code == "O" and any(isinstance(value, str) for value in column))


def read_like(X: Any, training: Table, needed: Sequence[int], named: bool, owner: str) -> Table:
    """Read queries as `training` was read: by name if that was `named` and X has names, or else by position.

    A column that is not `needed` may be of another kind or, among names, absent. It then counts as empty.
    """
    if named and is_frame(X) and (has_names(X) or {*map(str, _labels(X))} >= {*training.names}):
        found = dict(zip(*untyped_columns(X, training.names)[:2], strict=True))
        if absent := [training.names[at] for at in needed if training.names[at] not in found]:
            raise ValueError(
                f"X lacks columns that {owner} was fitted on: {', '.join(map(repr, absent[:10]))}. "
                f"Its columns are {', '.join(map(repr, _labels(X)[:20]))}."
            )
        columns = [found[name] if name in found else np.full(len(X), np.nan) for name in training.names]
    else:
        columns = untyped_columns(X)[1]
        if len(columns) != len(training.names):
            raise ValueError(
                f"X has {len(columns)} features, but {owner} is expecting {len(training.names)} features "
                "as input."
            )

    formats = {described.name: described for described in training.formats}

    def convert(at: int) -> np.ndarray:
        column, kind, name = columns[at], kind_of(training.columns[at]), training.names[at]
        try:
            if kind == VECTOR:
                known = training.columns[at]  # in its precision, so that equal vectors stay equal
                return as_vectors(column, name, known.shape[1]).astype(known.dtype, copy=False)
            if _has_lists(column):
                raise ValueError(f"Column {name!r} holds lists, but did not in training.")
            # Unused text is only shown, and is best shown as it was given.
            described = formats.get(name) if kind != TEXT or at in needed else None
            return _convert_like(column, kind, name, described)
        except ValueError:
            if at in needed:
                raise
            return _empty_like(training.columns[at], len(column))

    return Table(training.names, list(map(convert, range(len(columns)))))


def _convert_like(column: np.ndarray, kind: str, name: str, described: Column | None) -> np.ndarray:
    """Convert a column of queries to the `kind` of the training column, whose format is `described`."""
    if kind == TEXT:
        values = _convert(column, TEXT, name)
        # Known categories need no parsing, which keeps the prediction of a single row fast.
        is_clean = described is None or set(values.tolist()).difference(described.spellings) <= {None}
    elif is_clean := not _has_strings(column):
        values = _convert(column, kind, name)
    else:
        values = _convert(column, TEXT, name)
    if not is_clean:
        from nearkin.tables.parsing.text_columns import parse_like  # Polars is slow to import

        try:
            values = parse_like(
                values, described or Column(name, "date" if kind == DATE else "number", decimal=".")
            )
        except CellError as error:
            raise ValueError(
                f"Column {name!r} should hold {kind}s, as it did in training. At position {error.rows[0]} it "
                f"holds {error.value!r}, {error.cause}."
            ) from None
    elif described and described.sentinel is not None:
        values = np.where(values == described.sentinel, np.nan, values)
    return values


def targets_with_missing(y: Any) -> np.ndarray:
    """Give y as an array that keeps its missing values, without turning labels into floats or "nan"."""
    plain = np.asarray(y)
    if plain.dtype.kind == "f" and hasattr(y, "to_list") and np.isnan(plain).any():
        return np.array(y.to_list(), object)
    if plain.dtype.kind == "U" and (plain == "nan").any():
        return np.array(y, object)
    return plain


def without_sentinel(y: Any) -> Any:
    """A regression target, with NaN in place of a sentinel such as -999."""
    values = np.asarray(y)
    if (sentinel := find_sentinel(values.ravel())) is None:
        return y
    warn(f"In the target, {sentinel:g} is taken for a missing value.")
    return np.where(values == sentinel, np.nan, values)


def is_missing(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "O":
        return (values != values).all(axis=1) if values.ndim == 2 else values != values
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


def untyped_columns(X: Any, wanted: list[str] | None = None) -> tuple[list[str], list[np.ndarray], set[str]]:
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
        if dtype == nw.Struct or (dtype == nw.Object and dict in map(type, series.head(100).to_list())):
            raise TypeError(f"Column {name!r} holds records. Give each value its own column.")
        if dtype in (nw.Categorical, nw.Enum):
            categories.add(name)
        if dtype == nw.Datetime and dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        column = np.array(series.to_list(), object) if dtype == nw.Time else series.to_numpy()
        if dtype.is_integer() and column.dtype.kind == "f" and (np.abs(column) >= EXACT_INTEGERS).any():
            column = np.array(series.to_list(), object)
        columns.append(column)
    return names, columns, categories


def _kind_of_values(column: np.ndarray) -> str:
    """The kind of a column without strings. Objects that are not all numbers or all dates become text."""
    if column.dtype.kind != "O":
        return kind_of(column)
    first = next((value for value in column if not _is_missing_value(value)), None)
    if first is None:
        return TEXT
    kind = DATE if _is_date(first) else NUMBER
    try:
        _convert(column, kind, "")
    except ValueError:
        return TEXT
    return kind


def _convert(column: np.ndarray, kind: str, name: str) -> np.ndarray:
    """Give a column in the type of its `kind`, or raise a ValueError that names it."""
    code = column.dtype.kind
    if kind == NUMBER and code in "fiub":
        return column
    if kind == TEXT:
        return _for_each(_as_text, column, object)
    if kind == NUMBER and code == "m":
        return column / np.timedelta64(1, "s")
    known = ~is_missing(column)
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
    return isinstance(value, date | np.datetime64) or hasattr(value, "start_time")  # one of pandas' periods


def _as_dates(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "M":
        return values.astype(_DATETIME)
    dates = []
    for value in values.tolist():
        if not _is_date(value):  # NumPy would read 20240301 as microseconds
            raise ValueError(f"{value!r} is not a date")
        dates.append(getattr(value, "start_time", value))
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
    if kind_of(column) == VECTOR:
        values = np.fromiter(column.tolist(), object, len(column))
    else:
        values = (np.datetime_as_string(column, "auto") if kind_of(column) == DATE else column).astype(object)
    values[is_missing(column)] = None
    return values
