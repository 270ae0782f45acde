"""Converts a column of NumPy or Python values to one kind. Text is not parsed here: see `parsing`."""

import warnings
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import numpy as np

from nearkin.tables.columns import (
    DATE,
    NUMBER,
    TEXT,
    empty_column,
    for_each_cell,
    is_missing,
    is_missing_value,
    kind_of,
)

_DATETIME = "datetime64[us]"


def kind_of_values(column: np.ndarray) -> str:
    """The kind of a column without strings. Objects that are not all numbers or all dates become text."""
    if column.dtype.kind != "O":
        return kind_of(column)
    first = next((value for value in column if not is_missing_value(value)), None)
    if first is None:
        return TEXT
    kind = DATE if _is_date(first) else NUMBER
    try:
        convert_to(column, kind, "")
    except ValueError:
        return TEXT
    return kind


def convert_to(column: np.ndarray, kind: str, name: str) -> np.ndarray:
    """Give a column in the type of its `kind`, or raise a ValueError that names it."""
    code = column.dtype.kind
    if kind == NUMBER and code in "fiub":
        return column
    if kind == TEXT:
        return for_each_cell(_as_text, column, object)
    if kind == NUMBER and code == "m":
        return column / np.timedelta64(1, "s")
    known = ~is_missing(column)
    converted = empty_column(len(column), kind)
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
    if is_missing_value(value):
        return None
    # One missing cell turns a column of whole numbers into floats.
    return str(value).removesuffix(".0") if isinstance(value, Number) else str(value)
