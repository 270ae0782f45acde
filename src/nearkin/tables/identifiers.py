"""Spot the columns that name rows and say nothing about them: ids and row numbers."""

import re

import polars as pl

_ID_WORDS = {"id", "uuid", "guid", "identifier"}
_ID_NAMES = {
    "rowid",
    "rownames",
    "rownum",
    "row",
    "row no",
    "row number",
    "index",
    "idx",
    "key",
    "编号",
    "序号",
}
_COUNTER_NAMES = {"#", "no", "nr", "num", "number", "s no", "sl no", "serial", "serial no", "unnamed 0"}
# With fewer rows, values that never repeat or that count upward may do so by chance.
_FEWEST_ROWS = 10


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_as_id(name: str) -> bool:
    """True for "id", "Patient ID", "userId", "id_client" and the like, but not for "acid"."""
    words = _words(name)
    return bool(words) and (bool({words[0], words[-1]} & _ID_WORDS) or " ".join(words) in _ID_NAMES)


def identifier_reason(values: pl.Series, *, first: bool = False, named: bool = True) -> str | None:
    """Why this column is taken for an id, or None if it is not.

    `first` says that it is the table's first column, and `named` that its name came from the user.
    """
    present = values.drop_nulls()
    whole = values.dtype.is_integer() or (values.dtype.is_float() and (present == present.floor()).all())
    if len(present) < 2 or not (whole or values.dtype == pl.String):
        return None
    counter = " ".join(_words(values.name)) in _COUNTER_NAMES
    if whole and (first or counter or not named) and _counts_rows(present) and (len(present) > 3 or counter):
        return "it numbers the rows"
    # An id that groups many rows, such as a shop's, is a category.
    if is_named_as_id(values.name) and present.n_unique() > len(present) / 2:
        return "it is named as an id, and its values seldom repeat"
    if counter and whole and present.is_unique().all():
        return "it numbers the rows"
    if len(present) < _FEWEST_ROWS:
        return None
    if not whole:
        return "its text seldom repeats" if present.n_unique() >= 0.9 * len(present) else None
    if (first or values.name.lower().endswith("id")) and _is_serial(present):
        return "it numbers the rows"
    if values.name.lower().endswith("id") and len(present) >= 100 and present.is_unique().all():
        return "it is named as an id, and its values never repeat"
    return None


def _counts_rows(values: pl.Series) -> bool:
    return values[0] in (0, 1) and bool((values.cast(pl.Float64).diff() == 1).all())


def _is_serial(values: pl.Series) -> bool:
    """Whether these are the numbers 0 or 1 to n, in any order."""
    return values.min() in (0, 1) and _counts_rows(values.sort())
