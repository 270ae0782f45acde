"""The options that override the reader's guesses."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Literal

from nearkin.io.errors import DataError, option, shown

ColumnRef = str | int

_CHOICES = {
    "task": ("classification", "regression"),
    "decimal": (".", ","),
    "dates": ("day-first", "month-first"),
}


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read`. What is not given is guessed.

    A column is given by its name, or by its position from 1.
    """

    target: ColumnRef | None = None
    ignore: Sequence[ColumnRef] = ()
    id: Sequence[ColumnRef] = ()
    keep: Sequence[ColumnRef] = ()
    text: Sequence[ColumnRef] = ()
    free_text: Sequence[ColumnRef] | Literal[False] = ()
    group: ColumnRef | None = None
    time: ColumnRef | None = None
    task: str | None = None
    needs_target: bool = True
    allows_one_column: bool = False  # for a table that is only looked at. That column is then no target
    needs_all_features: bool = True  # or else a schema is narrowed to those that the table has
    skip_bad_rows: bool = False
    keeps_empty_rows: bool = False  # for a table that is written out again
    format: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()
    encoding: str | None = None
    sheet: str | None = None
    labels: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name in ("ignore", "id", "keep", "text", "free_text", "missing"):
            if isinstance(value := getattr(self, name), str | int) and value is not False:
                object.__setattr__(self, name, (value,))
        if self.group is not None and self.time is not None:
            raise DataError(
                f"{option('group')} and {option('time')} each say which rows belong together. Give one of "
                "them."
            )
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise DataError(
                    f"{option(name)} must be {' or '.join(map(repr, choices))}, not {shown(value)}."
                )
