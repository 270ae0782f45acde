"""Any data frame or array, as typed NumPy columns: numbers, dates or text."""

import re
from collections.abc import Sequence
from datetime import date
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

NUMBER, DATE, TEXT = "number", "date", "text"
_MOMENT = "datetime64[us]"
_GAPS = {"", "?", "-", "na", "n/a", "null", "none"}  # among numbers or dates that are written as text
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

    def cells(self, rows: Any) -> np.ndarray:
        """Some rows as a 2-d array of Python's own values."""
        return np.stack([_python_values(column[rows]) for column in self.columns], axis=-1)


def kind_of(column: np.ndarray) -> str:
    return {"O": TEXT, "M": DATE}.get(column.dtype.kind, NUMBER)


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def has_names(X: Any) -> bool:
    return is_frame(X) and all(isinstance(name, str) for name in X.columns)


def read_table(X: Any) -> Table:
    """Copy training data, and settle the kind of each column."""
    names, columns, categories = _split(X)
    typed = []
    for name, column in zip(names, columns, strict=True):
        kind = TEXT if name in categories else _guess_kind(column, is_frame(X))
        typed.append(np.array(_convert(column, kind, name)))
    return Table(names, typed)


def read_like(X: Any, training: Table, needed: Sequence[int] | None, owner: str) -> Table:
    """Read queries as `training` was read: by name if the `needed` columns are given, or else by position."""
    if needed is None:
        columns = _split(X)[1]
        if len(columns) != len(training.names):
            raise ValueError(
                f"X has {len(columns)} features, but {owner} is expecting {len(training.names)} features "
                "as input."
            )
    else:
        found = dict(zip(*_split(X, training.names)[:2], strict=True))
        if absent := [training.names[place] for place in needed if training.names[place] not in found]:
            raise ValueError(
                f"X lacks columns that {owner} was fitted on: {', '.join(map(repr, absent[:10]))}. "
                f"Its columns are {', '.join(map(repr, list(X.columns)[:20]))}."
            )
        columns = [found.get(name, np.full(len(X), np.nan)) for name in training.names]
    kinds = map(kind_of, training.columns)
    return Table(training.names, list(map(_convert, columns, kinds, training.names)))


def is_missing(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "O":
        return values != values
    return np.fromiter(map(_is_gap, values), bool, len(values))


def _is_gap(value: Any) -> bool:
    same = value == value  # False for NaN and NaT, and neither true nor false for pandas' NA
    return value is None or not (same is True or same is np.True_)


def _split(X: Any, wanted: list[str] | None = None) -> tuple[list[str], list[np.ndarray], set[str]]:
    """Give the names, the untyped columns, and the names that are declared as categories."""
    if issparse(X):
        raise TypeError("Sparse input is not supported here: use X.toarray(), or the KNeighbors estimators.")
    if not is_frame(X):
        array = np.asarray(X)
        if array.dtype.kind in "SU" and not isinstance(X, np.ndarray):  # lists that mix text and numbers
            array = np.array(X, object)
        if array.ndim != 2 or not array.size or array.dtype.kind == "c":
            check_array(array, dtype=None, ensure_all_finite=False)
        return [f"x{place}" for place in range(array.shape[1])], list(array.T), set()
    import narwhals as nw

    frame = nw.from_native(X, eager_only=True)
    if 0 in frame.shape:
        raise ValueError(f"X needs at least one row and one column, but has the shape {frame.shape}.")
    names, columns, categories = [], [], set()
    named, kept = has_names(X), set(wanted or frame.columns)
    for place, series in enumerate(frame.iter_columns()):
        if series.name not in kept:
            continue
        names.append(series.name if named else f"x{place}")
        dtype = series.dtype
        if dtype.is_nested():
            raise TypeError(f"Column {names[-1]!r} holds lists or records. Give each value its own column.")
        if dtype in (nw.Categorical, nw.Enum):
            categories.add(names[-1])
        if dtype == nw.Datetime and dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if dtype == nw.Time:
            columns.append(np.array([_seconds(moment) for moment in series.to_list()]))
        else:
            columns.append(series.to_numpy())
    return names, columns, categories


def _seconds(moment: Any) -> float:
    return np.nan if _is_gap(moment) else 3600 * moment.hour + 60 * moment.minute + moment.second


def _guess_kind(column: np.ndarray, typed: bool) -> str:
    """Numbers and ISO dates are known in text too. In a `typed` frame, text of digits alone is a code."""
    if column.dtype.kind not in "OSUT":
        return kind_of(column)
    sample = column[~is_missing(column)][:1000].tolist()
    if typed and sample and all(isinstance(value, str) and value.isdigit() for value in sample):
        return TEXT
    dated = bool(sample) and (isinstance(sample[0], date) or _ISO_DATE.match(str(sample[0])))
    try:
        converted = _convert(column, DATE if dated else NUMBER, "")
    except ValueError:
        return TEXT
    return TEXT if is_missing(converted).all() else kind_of(converted)


def _convert(column: np.ndarray, kind: str, name: str) -> np.ndarray:
    code = column.dtype.kind
    if kind == NUMBER and code in "fiub":
        return column
    if code == "S":
        column = np.char.decode(column)
    if kind == TEXT:
        return np.fromiter(map(_as_text, column.tolist()), object, len(column))
    if code == "m":
        return column / np.timedelta64(1, "s")
    known = ~is_missing(column)
    if code in "OSUT":
        known[known] = [
            not isinstance(value, str) or value.strip().lower() not in _GAPS for value in column[known]
        ]
    converted = np.full(
        len(column), np.nan if kind == NUMBER else "NaT", float if kind == NUMBER else _MOMENT
    )
    try:
        if known.any() and code in ("Mc" if kind == NUMBER else "fiubc"):
            raise ValueError(f"its type is {column.dtype}")
        converted[known] = column[known].astype(converted.dtype)
    except ValueError as error:
        raise ValueError(f"Column {name!r} should hold {kind}s, as it did in training: {error}.") from None
    return converted


def _as_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value.strip() or None
    if _is_gap(value):
        return None
    # One missing cell turns a column of whole numbers into floats.
    return str(value).removesuffix(".0") if isinstance(value, Number) else str(value)


def _python_values(column: np.ndarray) -> np.ndarray:
    values = (np.datetime_as_string(column, "auto") if kind_of(column) == DATE else column).astype(object)
    values[is_missing(column)] = None
    return values
