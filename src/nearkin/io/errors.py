"""The one error that a user's file or option raises, and help with wording it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nearkin.runtime.text import printable


class DataError(ValueError):
    """A file or frame cannot be read as asked. It is a `ValueError`.

    Parameters
    ----------
    message : str
        Names the file, the place in it, the cause and the remedy.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("empty.csv").write_text("")
    >>> try:
    ...     nearkin.read("empty.csv")
    ... except nearkin.DataError as error:
    ...     print(error)
    empty.csv: the file is empty.
    """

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


_as_flags = ContextVar("as_flags", default=False)


@contextmanager
def options_as_flags(as_flags: bool = True) -> Iterator[None]:
    """Inside this context, messages name options as the command line spells them, and not as keywords."""
    token = _as_flags.set(as_flags)
    try:
        yield
    finally:
        _as_flags.reset(token)


def names_flags() -> bool:
    """Whether the caller is inside `options_as_flags`."""
    return _as_flags.get()


def option(name: str, value: object = None) -> str:
    """Name an option in a message, perhaps with a value to try: `--skip-rows 2` or `skip_rows=2`."""
    if not names_flags():
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = name.replace("_", "-")
    if value is False:
        return f"--no-{flag}"
    flag = f"-{flag}" if len(flag) == 1 else f"--{flag}"
    return flag if value is None or value is True else f"{flag} {value}"


def option_given(name: str, value: object) -> str:
    """Name an option with the user's own value, quoted: `--target 'size'` or `target='size'`."""
    return option(name) + " " * names_flags() + shown(value)
