"""The one error that a user's file or option raises, and help with wording it."""

from collections.abc import Iterable

from nearkin.runtime.text import printable


class DataError(ValueError):
    """A file cannot be read as asked. The message names the place, the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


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
