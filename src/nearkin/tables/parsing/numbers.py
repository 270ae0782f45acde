"""Numbers with decimal commas, thousands separators, accountants' signs, units and magnitude suffixes."""

import math
import re
from collections.abc import Iterable, Sequence

import polars as pl

# Powers of ten.
MAGNITUDES = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9, "T": 12, "万": 4, "亿": 8}

_CURRENCY = r"[A-Z]{0,2}[$¢-¥₠-⃀฿]"
# Only known names, and only before a space or dot, since other letters before digits make a code: INV 1001.
_CURRENCY_NAME = (
    "AED|ARS|AUD|BDT|BRL|CAD|CHF|CLP|CNY|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|LKR|MXN|MYR|NGN|"
    "NOK|NZD|PHP|PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR|Rs|Rp|[Kk]r|Fr"
)
_AFTER_NAME = r"(?:\. ?| )"
# Any word or symbol: kg, m2, m3/h, °C, sq. ft., 元. The only digit allowed is an exponent. Unicode
# classes such as \p{L} are avoided, since Polars would take milliseconds to compile them at each call.
_UNIT = r"/?(?:[A-Za-z%$]|[^\x00-\x7f])[^0-9 ]*(?: [a-z.]{1,4})?[23]?(?:/[a-z]{1,3})?"
_DIGITS = r"[.,]?[0-9](?:[0-9.,' ]*[0-9])?"
_THOUSANDS = {".": "[, ']", ",": "[. ']"}  # the separators that go with each decimal mark


def _pattern(decimal: str) -> str:
    mark, group = re.escape(decimal), _THOUSANDS[decimal]
    # Indian numbers group by two above the thousands.
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    return rf"^[+-]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?$"


PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
ANY_PATTERN = "|".join(PATTERNS.values())
# No word but a currency comes before the digits.
OPENING = rf"^[(+-]?(?:[A-Z]{{0,2}}\p{{Sc}}|{_CURRENCY_NAME})?[^\p{{L}}\d]*(?:[A-Z]{{1,2}}\p{{Sc}} ?)?\d"
_ANY_NUMBER = re.compile(
    rf"[(+\-\N{{MINUS SIGN}}]?(?:{_CURRENCY} ?|(?:{_CURRENCY_NAME}){_AFTER_NAME})?"
    rf"-?[.,]?\d+(?:[.,]\d*|['\s]\d{{3}})*(?:[eE][+-]?\d+)?(?: ?[%€])?[)-]?"
)
# Letters straight after an integer do not count, since column names such as "1st" and "3D" have them too.
_NUMBER_AND_UNIT = re.compile(
    rf"[+-]?{_DIGITS}(?: |(?<=[.,]\d)|(?<=[.,]\d\d)|(?=[^ -~]|[%$]))[^\d\s.,;|][^\s,;|]{{0,7}}"
)
_SURE_POINT = re.compile(r"-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))", re.ASCII)  # unlike that of 1.234
_SMALL_INTEGER = re.compile(r"0|-?[1-9]\d{0,8}", re.ASCII)


def looks_like_number(cell: str, *, with_unit: bool = False) -> bool:
    """A loose test of one cell, for finding a table's layout."""
    return bool(_ANY_NUMBER.fullmatch(cell) or (with_unit and _NUMBER_AND_UNIT.fullmatch(cell)))


def proves_decimal_point(cells: Iterable[str | None]) -> bool:
    """Whether some cell is a fraction whose point cannot be a thousands separator."""
    return any(float(cell) % 1 for cell in filter(_SURE_POINT.fullmatch, filter(None, cells)))


def evident_type(first: Sequence[str]) -> type[pl.DataType]:
    """The type that a column's first cells prove. String if it may hold ids, or has an ambiguous mark."""
    if proves_decimal_point(first):
        return pl.Float64
    distinct = set(first)
    repeats = 2 * len(distinct) <= len(first)
    return pl.Int64 if repeats and all(map(_SMALL_INTEGER.fullmatch, distinct)) else pl.String


def split_affixes(values: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Each value as a signed number, the currency before it and the text after it (null for none)."""
    if not values.str.contains(r"[^0-9.,-]|-$").any():
        nothing = values.clear(len(values))
        return values, nothing, nothing
    values = (
        values.str.normalize("NFKC")
        .str.replace_many(
            ["\N{MINUS SIGN}", "\N{EN DASH}", "\N{RIGHT SINGLE QUOTATION MARK}"], ["-", "-", "'"]
        )
        .str.replace(r"^\((.+)\)$", "-${1}")
        .str.replace(r"^(.*\d)-$", "-${1}")
    )
    # The exponent comes first, so that the "e3" of 1e3 is no unit.
    form = (
        rf"^([+-]?)(?:({_CURRENCY}) ?|({_CURRENCY_NAME}){_AFTER_NAME})?"
        rf"([+-]?{_DIGITS}[.,]?(?:[eE][+-]?[0-9]+)?) ?({_UNIT})?$"
    )
    sign, symbol, name, digits, suffix = values.str.extract_groups(form).struct.unnest()
    return (sign + digits).fill_null(values).alias(values.name), symbol.fill_null(name), suffix


def split_unit(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each value as a signed number, and its unit (null for none). The unit of "$5/h" is "$/h"."""
    bare, currency, suffix = split_affixes(values)
    return bare, (currency + suffix).fill_null(currency).fill_null(suffix)


def split_magnitude(values: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Each value as a signed number, its unit, and the power of ten that its suffix stands for."""
    bare, currency, suffix = split_affixes(values)
    powers = suffix.replace_strict(MAGNITUDES, default=0, return_dtype=pl.Int64)
    return bare, currency.zip_with(powers > 0, suffix.fill_null(currency)), powers


def fits(numbers: pl.Series, decimal: str) -> pl.Series:
    return numbers.str.contains(PATTERNS[decimal])


def to_plain(numbers: pl.Series, decimal: str) -> pl.Series:
    """Rewrite values that fit the mark `decimal` as a program would write them."""
    return numbers.str.replace_all(_THOUSANDS[decimal], "").str.replace(",", ".", literal=True)


def parse_plain(numbers: pl.Series) -> pl.Series:
    """Parse numbers as a program writes them. Any other cell becomes null.

    The result is Int64 if every value is whole, so that 12 and 12.0 are the same, and otherwise Float64.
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
