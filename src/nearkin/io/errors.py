"""The one error that a user's file or option raises, and help with wording it."""

import re
from collections.abc import Iterable

# Control characters, halves of characters, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class DataError(ValueError):
    """A file cannot be read as asked. The message names the place, the cause and the remedy."""


def printable(value: object) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def shown(value: object) -> str:
    """Quote a user's value, short enough for one line."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object], most: int = 8) -> str:
    items = list(values)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(shown, items[:most])) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
