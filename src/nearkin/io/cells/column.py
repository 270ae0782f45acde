"""One column as its file has it, with what several steps ask of it, worked out once."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np
import polars as pl

from nearkin.io.cells import numbers
from nearkin.io.cells.categories import MOST_CATEGORIES
from nearkin.io.cells.markers import MISSING, PADDING, present_text, tidied
from nearkin.io.errors import DataError, shown
from nearkin.io.raw import Places, RawTable
from nearkin.runtime.threads import lazy, run_tasks, thread_count

Result = TypeVar("Result")

_SAMPLE_ROWS = 2000
_FEW = 6  # different values, each of which is sooner counted than the column is hashed
_MOST_LISTED = 10_000  # different values. With more, listing them costs more than it saves
_THREADED_ROWS = 20_000  # on shorter columns the time goes to Python, which threads do not share out
_PLAIN = re.compile(r"[-+]?[\d.]*(?:[eE][-+]?\d+)?|(?i:[-+]?inf\w*)")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


class Cells:
    def __init__(self, values: pl.Series, places: Places, stored: pl.Series | None = None) -> None:
        # Each question put to Polars counts in a wide table.
        self.values, self.places, self.name, self.dtype = values, places, values.name, values.dtype
        self.is_text, self.is_float = type(self.dtype) is pl.String, self.dtype.is_float()
        self.stored = stored  # as in RawTable

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.values[rows], self.places.take(rows))

    def without_stored(self) -> "Cells":
        return self if self.stored is None else Cells(self.values.set(self.stored, None), self.places)

    def quote(self, row: int) -> str:
        """The opening of a message on one cell."""
        return f"{self.places[row]}: column {shown(self.name)} holds {shown(self.values[row])}"

    @lazy
    def sample(self) -> pl.Series:
        return spread_sample(self.values)

    @lazy
    def sampled(self) -> set[str]:
        """The sample's different cells."""
        return set((self.values if len(self.values) <= _SAMPLE_ROWS else self.sample).to_list()) - {None}

    @lazy
    def shapes(self) -> set[str]:
        """The sample's values, trimmed, with 0 for each digit. A thousand dates may have one shape."""
        shapes = "\x1f".join(self.sampled).encode().translate(_DIGITS_TO_ZERO).decode().split("\x1f")
        distinct = set(shapes) if len(shapes) == len(self.sampled) else self.sampled
        return {shape for cell in distinct if (shape := cell.strip(PADDING)).lower() not in MISSING}

    @lazy
    def marked(self) -> pl.Series:
        """A sample with cells that are no bare integers, however rare those are. Else it is empty."""
        if self.sample.cast(pl.Int64, strict=False).has_nulls():
            return self.sample
        integers = self.values.cast(pl.Int64, strict=False)
        if integers.null_count() == self.values.null_count():
            return self.values.clear()
        return spread_sample(self.values.filter(integers.is_null()))

    @lazy
    def plain(self) -> pl.Series:
        return numbers.parse_plain(self.values)

    @lazy
    def is_plain(self) -> bool:
        """Whether each cell is empty, or a number as a program would write it."""
        # The first cell spares most columns of words and dates the attempt.
        first = self.values[0] or next(filter(None, self.values.head(10).to_list()), "")
        return bool(_PLAIN.fullmatch(first)) and self.plain.count() == self.values.count()

    @lazy
    def text(self) -> pl.Series:
        return present_text(self.values, keeps_na=False)

    @lazy
    def tidied(self) -> dict[str, str | None] | None:
        """Each different cell with its tidy form, unless they are very many."""
        sampled = tidied(self.sampled)
        if len(self.values) <= _SAMPLE_ROWS:
            return sampled
        if len(sampled) <= _FEW and sum((self.values == it).sum() for it in sampled) == self.values.count():
            return sampled
        if len(set(sampled.values()) - {None, "NA"}) > MOST_CATEGORIES:
            return None
        firsts = self.values.hash().arg_unique()  # twice as quick as comparing the texts
        return tidied(set(self.values[firsts].to_list()) - {None}) if len(firsts) <= _MOST_LISTED else None


def columns_of(table: RawTable) -> dict[str, Cells]:
    named = zip(table.cells.columns, table.cells.get_columns(), strict=True)
    return {name: Cells(values, table.places, table.stored.get(name)) for name, values in named}


def spread_sample(values: pl.Series) -> pl.Series:
    """Types are judged on values from all over the file. Converting then checks every cell."""
    values = values.drop_nulls() if values.has_nulls() else values
    if len(values) <= _SAMPLE_ROWS:
        return values
    return values[np.linspace(0, len(values) - 1, _SAMPLE_ROWS).astype(np.int64)]


def for_each(work: Callable[[Cells], Result], columns: Sequence[Cells]) -> list[Result]:
    """Work on long columns of text side by side. An error is always that of the first column at fault."""
    slow = [cells for cells in columns if cells.is_text and len(cells.values) >= _THREADED_ROWS]
    done: dict[Cells, Result] = {}
    if len(slow) > 1:
        with suppress(DataError):  # met again below, in order
            run_tasks(lambda cells: done.setdefault(cells, work(cells)), slow, thread_count(None))
    return [done[cells] if cells in done else work(cells) for cells in columns]
