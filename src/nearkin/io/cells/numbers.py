"""Numbers with decimal commas, thousands marks, accountants' signs and units."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import polars as pl

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽]"
_UNIT = r"[%‰$€£¥₹₩₽]|°[CF]?| [^\d\s.,][^\s]{0,7}|[kmcμ]?[mglsW]|km/h|lbs?|ft|in|h|min|[kMG]B"
_DIGITS = r"\d(?:[\d.,' ]*\d)?"
_GROUPS = {".": "[, ']", ",": "[. ']"}


def _pattern(decimal: str) -> str:
    mark, group = re.escape(decimal), _GROUPS[decimal]
    # Indian numbers group by two above the thousands.
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    return rf"^[+-]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?$"


PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
_ANY_NUMBER = re.compile(
    rf"[(+\-\N{{MINUS SIGN}}]?(?:{_CURRENCY} ?)?-?[.,]?\d+(?:[.,]\d*|['\s]\d{{3}})*(?:[eE][+-]?\d+)?"
    rf"(?: ?[%€])?[)-]?"
)
_SURE_POINT = re.compile(r"-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))", re.ASCII)  # unlike that of 1.234
_DIGIT = re.compile(r"\d")
_COUNT = re.compile(r"0|-?[1-9]\d{0,8}", re.ASCII)
_NUMBER_AND_UNIT = re.compile(rf"[+-]?{_DIGITS}(?:{_UNIT})")
_LOOSE = re.compile(
    rf"[-+(\u2212\u2013]*+(?:{_CURRENCY})?[-+\d.,' eE\u2212\u2013\u2019]+(?:{_UNIT})?[-)\u2212\u2013]?"
)


def may_be_number(cell: str) -> bool:
    """False only where `split_unit` cannot leave a number."""
    return bool(_DIGIT.search(cell) and _LOOSE.fullmatch(unicodedata.normalize("NFKC", cell)))


def looks_like_number(cell: str, *, with_unit: bool = False) -> bool:
    """A loose test on one cell, for finding a table's layout."""
    return bool(_ANY_NUMBER.fullmatch(cell) or (with_unit and _NUMBER_AND_UNIT.fullmatch(cell)))


def shows_a_point(cells: Iterable[str | None]) -> bool:
    """Whether one of them is a fraction that can only have a decimal point."""
    return any(float(cell) % 1 for cell in filter(_SURE_POINT.fullmatch, filter(None, cells)))


def evident_type(first: Sequence[str]) -> type[pl.DataType]:
    """Numbers, if a column's first cells show that it holds no ids, and that it needs no other to be read."""
    if shows_a_point(first):
        return pl.Float64
    distinct = set(first)
    return pl.Int64 if 2 * len(distinct) <= len(first) and all(map(_COUNT.fullmatch, distinct)) else pl.String


def split_unit(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each value as an ordinary signed number, and the unit beside it (null for none)."""
    if not values.str.contains(r"[^0-9.,-]|-$").any():
        return values, pl.repeat(None, len(values), dtype=pl.String, eager=True)
    values = (
        values.str.normalize("NFKC")
        .str.replace_many(
            ["\N{MINUS SIGN}", "\N{EN DASH}", "\N{RIGHT SINGLE QUOTATION MARK}"], ["-", "-", "'"]
        )
        .str.replace(r"^\((.+)\)$", "-${1}")
        .str.replace(r"^(.*\d)-$", "-${1}")
    )
    before, after = rf"^([+-]?)({_CURRENCY}) ?", rf"^([+-]?{_DIGITS}) ?({_UNIT})$"
    unit = values.str.extract(before, 2).fill_null(values.str.extract(after, 2)).str.strip_chars()
    return values.str.replace(before, "${1}").str.replace(after, "${1}"), unit


def fits(numbers: pl.Series, decimal: str) -> pl.Series:
    return numbers.str.contains(PATTERNS[decimal])


def to_plain(numbers: pl.Series, decimal: str) -> pl.Series:
    """Values that fit `decimal`, as a program would write them."""
    return numbers.str.replace_all(_GROUPS[decimal], "").str.replace(",", ".", literal=True)


def parse_plain(numbers: pl.Series) -> pl.Series:
    """Int64 where every value is whole, so that 12 and 12.0 are one thing, and else Float64.

    Whatever a program would not write as a number is null.
    """
    if "." not in (numbers[0] or ""):
        integers = numbers.cast(pl.Int64, strict=False)
        if integers.null_count() == numbers.null_count():
            return integers
    floats = numbers.cast(pl.Float64, strict=False)
    if math.isnan(floats.sum()):
        floats = floats.fill_nan(None)
    if (floats[0] or 0) % 1:
        return floats
    return floats.cast(pl.Int64) if ((floats == floats.floor()) & (floats.abs() < 2.0**53)).all() else floats
