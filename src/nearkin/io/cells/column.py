"""One column as its file has it, with what several steps ask of it, worked out once."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar, cast

import numpy as np
import polars as pl

from nearkin.io.cells import numbers
from nearkin.io.errors import DataError, shown
from nearkin.io.raw import Places, RawTable
from nearkin.runtime.threads import lazy, run_tasks, thread_count

Result = TypeVar("Result")

_SAMPLE_ROWS = 2000
_MOST_COUNTED = 10_000  # different values. With more, counting them costs more than it saves
_THREADED_ROWS = 20_000  # on shorter columns the time goes to Python, which threads do not share out
_PLAIN = re.compile(r"[-+]?[\d.]*(?:[eE][-+]?\d+)?|(?i:[-+]?inf\w*)")


class Cells:
    def __init__(self, values: pl.Series, places: Places) -> None:
        self.values, self.places = values, places
        self.name, self.is_text = values.name, values.dtype == pl.String

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.values[rows], self.places.take(rows))

    def quote(self, row: int) -> str:
        """The opening of a message on one cell."""
        return f"{self.places[row]}: column {shown(self.name)} holds {shown(self.values[row])}"

    @lazy
    def sample(self) -> pl.Series:
        return spread_sample(self.values)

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
        return bool(_PLAIN.fullmatch(self.values[0] or "")) and self.plain.count() == self.values.count()

    @lazy
    def counts(self) -> pl.DataFrame | None:
        """Each `value` with its `count`, unless they are very many."""
        if len(self.values) > _MOST_COUNTED and cast(int, self.values.approx_n_unique()) > _MOST_COUNTED:
            return None
        return self.values.alias("value").value_counts()


def columns_of(table: RawTable) -> dict[str, Cells]:
    return {values.name: Cells(values, table.places) for values in table.cells}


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
