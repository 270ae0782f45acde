"""Dates and times, in the spellings that spreadsheets and databases export."""

import re
from datetime import UTC, datetime

import polars as pl

_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_NAMED = rf"\d\d?[ -]{_MONTH}[ -](?:\d\d)?\d\d|{_MONTH} \d\d?,? \d{{4}}"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm]| ?(?:Z|UTC|[+-]\d\d:?(?:\d\d)?))?"
PATTERN = rf"^({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED})(?:[T ]({_TIME}))?$"
_DATE = re.compile(PATTERN)
_IN_DIGITS = re.compile(
    r"\d+(?P<mark>[-/.])\d+[-/.]\d+(?:(?P<gap>[T ])\d+:\d+(?P<seconds>:\d+(?P<part>\.\d+)?)?(?P<utc>Z?))?"
)

_YEAR_1000 = -354_285  # in days from 1970

YEAR_FIRST, DAY_FIRST, MONTH_FIRST = "%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y"
_DAY_FORMATS = [YEAR_FIRST, DAY_FIRST, MONTH_FIRST, "%d-%B-%Y", "%B-%d-%Y"]
_TIME_FORMATS = ["%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%H:%M", "%H:%M%#z", "%I:%M:%S%.f%p", "%I:%M%p"]


def looks_like_date(cell: str) -> bool:
    return _DATE.match(cell) is not None


def is_declared(date_format: str) -> bool:
    """Whether this is a file's own strptime pattern for whole cells, and none of the guessed orders."""
    return date_format not in _DAY_FORMATS


def parse_declared(values: pl.Series, pattern: str) -> pl.Series:
    """Null where a value does not fit. Python takes patterns that Polars refuses, such as a month alone."""

    def moment(text: str) -> datetime | None:
        try:
            found = datetime.strptime(text, pattern)
            return found.astimezone(UTC).replace(tzinfo=None) if found.tzinfo else found
        except (ValueError, OverflowError, re.error):
            return None

    moments = {text: moment(text) for text in values.drop_nulls().unique()}
    parsed = pl.Series(values.name, list(map(moments.get, values)), pl.Datetime("us"))
    return parsed if re.search("%[HIMSfz]", pattern) else parsed.cast(pl.Date)


def _split(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The day, with hyphens and a full year, and the time of day."""
    parts = values.str.extract_groups(PATTERN).struct.unnest()
    day = parts[:, 0].str.replace_all(r"[/., ]+", "-")
    # The century of a short year is that of POSIX.
    day = day.str.replace(r"^(\w{1,2}-\w+-)(69|[7-9]\d)$", "${1}19${2}")
    day = day.str.replace(r"^(\w{1,2}-\w+-)(\d\d)$", "${1}20${2}")
    return day, parts[:, 1].str.replace("UTC", "Z").str.replace(" ", "")


def _parse_day(day: pl.Series, day_format: str) -> pl.Series:
    # Polars would take the 1 of 1-2-24 for a year.
    year_first = day.str.contains(r"^\d{4}")
    misplaced = year_first != day_format.startswith("%Y")
    return day.str.to_date(day_format, strict=False).set(misplaced.fill_null(False), None)


def best_formats(values: pl.Series) -> list[str]:
    """The day formats that read the most values. Two, where day and month could be swapped."""
    day = _split(values)[0].unique()
    read = {form: _parse_day(day, form).count() for form in _DAY_FORMATS}
    best = [form for form in _DAY_FORMATS if read[form] == max(read.values())]
    # Nobody writes the month first with dots.
    if DAY_FIRST in best and values.str.contains(r"^\d\d?\.").any():
        return [DAY_FIRST]
    return best


def parse_like_first(values: pl.Series, day_format: str) -> pl.Series:
    """As `parse`, many times faster, but only for values that are written in digits just as the first is."""
    first = _IN_DIGITS.fullmatch(values[0] or values.first(ignore_nulls=True) or "")  # type: ignore[arg-type]
    if first and "%B" not in day_format:
        form = day_format.replace("-", first["mark"])
        if first["gap"]:
            seconds = ":%S" * bool(first["seconds"]) + "%.f" * bool(first["part"])
            form += f"{first['gap']}%H:%M{seconds}{first['utc']}"
            parsed = values.str.to_datetime(form, strict=False, time_unit="us", cache=False)
        else:
            parsed = values.str.to_date(form, strict=False, cache=False)
        # Polars would take the 24 of 1/2/24 for the year 24.
        if not (parsed.cast(pl.Date).cast(pl.Int32) < _YEAR_1000).any():
            return parsed
    return pl.repeat(None, len(values), dtype=pl.Date, eager=True).alias(values.name)


def parse(values: pl.Series, day_format: str) -> pl.Series:
    """Dates, or times in UTC where any value has a time of day. Null where a value does not fit."""
    day, time = _split(values)
    days = _parse_day(day, day_format).alias(values.name)
    if time.null_count() == len(time):
        return days
    stamps = days.cast(pl.String) + " " + time.fill_null("0:00")
    parsed = days.clear(len(days)).cast(pl.Datetime("us"))
    for form in _TIME_FORMATS:
        if parsed.null_count() > stamps.null_count():
            times = stamps.str.to_datetime(f"%Y-%m-%d {form}", strict=False, time_unit="us")
            parsed = parsed.fill_null(times.dt.replace_time_zone(None))
    return parsed
