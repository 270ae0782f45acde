"""Dates and timestamps, in the spellings that spreadsheets and databases export."""

import re
from datetime import UTC, datetime

import polars as pl

# The orders of a date's parts. Each stands for any separators, a short or long year, and an optional time.
YEAR_FIRST, DAY_FIRST, MONTH_FIRST = "%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_ORDERS = {
    YEAR_FIRST: r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    DAY_FIRST: _YEAR_LAST,
    MONTH_FIRST: _YEAR_LAST,
    "%d-%B-%Y": rf"\d\d?[ -]{_MONTH}[ -](?:\d\d)?\d\d",
    "%B-%d-%Y": rf"{_MONTH} \d\d?,? \d{{4}}",
}
_TIME = (
    r"(?P<gap>[T ])\d\d?:\d\d(?P<seconds>:\d\d(?:\.\d+)?)?"
    r"(?:(?P<space> ?)(?:(?P<half>[AaPp][Mm])|(?P<utc>Z|UTC)|(?P<offset>[+-]\d\d:?(?:\d\d)?)))?"
)
PATTERN = rf"^(?P<day>{'|'.join(dict.fromkeys(_ORDERS.values()))})(?:{_TIME})?$"
_DATE = re.compile(PATTERN)
_DIGITS = list("0123456789")


def looks_like_date(cell: str) -> bool:
    return _DATE.match(cell) is not None


def is_declared(date_format: str) -> bool:
    """Whether this is a file's own strptime pattern for whole cells, and not one of the guessed orders."""
    return date_format not in _ORDERS


def parse_declared(values: pl.Series, pattern: str) -> pl.Series:
    """Null where a value does not fit. Python accepts patterns that Polars refuses, such as a month alone."""

    def moment(text: str) -> datetime | None:
        try:
            found = datetime.strptime(text, pattern)
            return found.astimezone(UTC).replace(tzinfo=None) if found.tzinfo else found
        except (ValueError, OverflowError, re.error):
            return None

    moments = {text: moment(text) for text in values.drop_nulls().unique()}
    parsed = pl.Series(values.name, list(map(moments.get, values)), pl.Datetime("us"))
    return parsed if re.search("%[HIMSfz]", pattern) else parsed.cast(pl.Date)


def best_orders(values: pl.Series) -> list[str]:
    """The orders that parse the most values. There are two where day and month could be swapped."""
    possible = [
        order for order, day in _ORDERS.items() if values.str.contains(rf"^(?:{day})(?:[T ]|$)").any()
    ]
    if len(possible) == 1:
        return possible
    parsed = {order: parse(values, order).count() if order in possible else 0 for order in _ORDERS}
    best = [order for order in _ORDERS if parsed[order] == max(parsed.values())]
    # Nobody writes the month first with dots.
    if DAY_FIRST in best and values.str.contains(r"^\d\d?\.").any():
        return [DAY_FIRST]
    return best


def parse(values: pl.Series, order: str) -> pl.Series:
    """Dates, or UTC timestamps if any value has a time of day. Null where a value does not fit."""
    parsed, used = pl.Series(values.name, dtype=pl.Datetime("us")).clear(len(values)), set[str | None]([None])
    has_times = False
    # Most columns have one pattern, so the first value's is applied before any other is looked for.
    for is_first in (True, False):
        rest = values.drop_nulls().head(1) if is_first else values.filter(parsed.is_null()).drop_nulls()
        shapes = rest.str.replace_many(_DIGITS, ["0"] * len(_DIGITS)).unique()
        for pattern in {_strptime_pattern(shape, order) for shape in shapes} - used:
            assert pattern
            used.add(pattern)
            has_times |= "%M" in pattern
            parsed = parsed.fill_null(_strptime(values, pattern))
    return parsed if has_times else parsed.cast(pl.Date)


def _strptime_pattern(example: str, order: str) -> str | None:
    """The pattern of values that are written like this one. None if it is no date in this order."""
    found = _DATE.match(example)
    if not found or not re.fullmatch(_ORDERS[order], found["day"]):
        return None
    parts = re.split(r"([-/., ]+)", found["day"])
    has_short_year = order != YEAR_FIRST and len(parts[-1]) == 2
    parts[::2] = (order.replace("%Y", "%y") if has_short_year else order).split("-")
    if found["gap"]:
        parts += [found["gap"], "%I:%M" if found["half"] else "%H:%M"]
        if found["seconds"]:
            parts.append(":%S%.f" if "." in found["seconds"] else ":%S")
        parts += [found["space"] or "", "%p" if found["half"] else "%#z" if found["offset"] else found["utc"]]
    return "".join(filter(None, parts))


def _strptime(values: pl.Series, pattern: str) -> pl.Series:
    parsed = values.str.to_datetime(pattern, strict=False, time_unit="us", cache=False)
    parsed = parsed.dt.replace_time_zone(None)
    if "%y" in pattern:  # POSIX starts the century of short years at 1969, and Polars at 1970
        return parsed.dt.offset_by("-100y").zip_with((parsed.dt.year() == 2069).fill_null(False), parsed)
    # Polars takes the 24 of 1/2/24 for the year 24.
    if len(early := (parsed < datetime(100, 1, 1)).arg_true()):
        parsed = parsed.scatter(early.filter(~values[early].str.contains(r"\d{4}")), None)
    return parsed
