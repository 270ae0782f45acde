"""Spot the columns that name rows and say nothing about them: ids and row numbers."""

import re

import numpy as np
import polars as pl

_ID_WORDS = {"id", "uuid", "guid", "identifier"}
_ID_NAMES = {"rowid", "rownames", "rownum", "row no", "row number", "编号", "序号"}
# Names that a measurement may have too, so these must also never repeat.
_COUNTER_NAMES = {"", "#", "no", "nr", "row", "index", "idx", "s no", "sl no", "serial no", "unnamed 0"}
# With fewer rows, values that never repeat may do so by chance.
_FEW_ROWS, _MANY_ROWS = 10, 100


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_as_id(name: str) -> bool:
    """True for "id", "Patient ID", "userId", "id_client" and the like, but not for "acid"."""
    words = _words(name)
    return bool(words) and (bool({words[0], words[-1]} & _ID_WORDS) or " ".join(words) in _ID_NAMES)


def identifier_reason(values: pl.Series, *, first: bool = False) -> str | None:
    """Why this column is taken for an id, or None if it is not. `first` says that it opens its table."""
    named, counter = is_named_as_id(values.name), " ".join(_words(values.name)) in _COUNTER_NAMES
    suffixed = values.name.lower().endswith("id")
    if not (first or named or counter or suffixed or values.dtype == pl.String):
        return None
    values = values.drop_nulls() if values.has_nulls() else values
    whole = values.dtype.is_integer() or (values.dtype.is_float() and (values == values.floor()).all())
    if len(values) < 2 or not (whole or values.dtype == pl.String):
        return None
    # Sorting hashes is ten times quicker than `n_unique` on text that seldom repeats.
    hashes = np.sort(values.to_frame().hash_rows().to_numpy())
    rows, distinct = len(values), 1 + np.count_nonzero(hashes[1:] != hashes[:-1])
    if whole and distinct == rows and (counter or _counts_rows(values)):
        return "it numbers the rows"
    # An id that groups many rows, such as a shop's, is a category.
    if (named and distinct > rows / 2) or (suffixed and distinct == rows >= _MANY_ROWS):
        return "it is named as an id, and its values seldom repeat"
    if not whole and rows >= _FEW_ROWS and distinct >= 0.8 * rows:
        return "its text seldom repeats"
    return None


def _counts_rows(distinct: pl.Series) -> bool:
    """Whether whole numbers that never repeat leave no gap. Years and ages may, but are few."""
    ordered = distinct.sort()
    low, high, rows = ordered[0], ordered[-1], len(distinct)
    if high - low + 1 != rows or 1500 < low < high < 2200:
        return False
    if low in (0, 1):
        return rows >= _FEW_ROWS or (rows > 3 and distinct.is_sorted())
    return rows >= _MANY_ROWS
