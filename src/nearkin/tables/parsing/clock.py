"""Times of day and durations, such as 18:30, 6:30 PM and 18.30.00, as seconds."""

import polars as pl

_SIXTY = "[0-5][0-9]"
_WITH_COLONS, _WITH_DOTS = rf":({_SIXTY})(?::({_SIXTY}(?:\.[0-9]+)?))?", rf"\.({_SIXTY})\.({_SIXTY})"
PATTERN = rf"(?i)^([0-9]{{1,2}})(?:{_WITH_COLONS}|{_WITH_DOTS})(?: ?([ap])m)?$"


def parse(values: pl.Series) -> pl.Series:
    """Null where a value does not fit."""
    hours, minutes, seconds, dotted_minutes, dotted_seconds, half = values.str.extract_groups(
        PATTERN
    ).struct.unnest()
    hours = hours.cast(pl.Float64)
    hours = (hours % 12 + 12 * (half.str.to_lowercase() == "p").cast(pl.Float64)).fill_null(hours)
    minutes = minutes.fill_null(dotted_minutes).cast(pl.Float64)
    seconds = seconds.fill_null(dotted_seconds).cast(pl.Float64).fill_null(0)
    return (3600 * hours + 60 * minutes + seconds).alias(values.name)
