"""One column before it is parsed, with cached views that several steps need."""

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

import numpy as np
import polars as pl

from nearkin.runtime.threads import lazy, run_tasks, thread_count
from nearkin.tables.parsing import numbers
from nearkin.tables.parsing.categories import MOST_CATEGORIES
from nearkin.tables.parsing.errors import CellError, Problem
from nearkin.tables.parsing.markers import clean_text

Result = TypeVar("Result")

_SAMPLE_ROWS = 2000
_THREADED_ROWS = 20_000  # shorter columns spend their time in Python, where threads do not help


class RawColumn:
    """`stored` marks cells that a spreadsheet stores as numbers, whose decimal mark is always a point.

    `rows` has each cell's position in the whole column, if this is a subset of one.
    """

    def __init__(
        self, values: pl.Series, stored: pl.Series | None = None, rows: np.ndarray | None = None
    ) -> None:
        self.values, self.name, self.dtype = values, values.name, values.dtype
        self.is_text, self.is_float = type(self.dtype) is pl.String, self.dtype.is_float()
        self.stored, self._rows = stored, rows

    def take(self, rows: np.ndarray) -> "RawColumn":
        return RawColumn(self.values[rows], rows=rows)

    def without_stored(self) -> "RawColumn":
        return self if self.stored is None else RawColumn(self.values.set(self.stored, None))

    def refuse(self, bad: pl.Series, cause: str, problem: Problem = "value") -> NoReturn:
        """Raise a `CellError` for the cells where `bad` is true."""
        found = bad.arg_true().to_numpy()
        rows = found if self._rows is None else self._rows[found]
        raise CellError(self.name, rows, self.values[int(found[0])], cause, problem)

    @lazy
    def sample(self) -> pl.Series:
        return spread_sample(self.values)

    @lazy
    def non_integer_sample(self) -> pl.Series:
        """A sample that includes cells other than plain integers, however rare. Empty if there are none."""
        if self.sample.cast(pl.Int64, strict=False).has_nulls():
            return self.sample
        return spread_sample(self.values.filter(self.values.cast(pl.Int64, strict=False).is_null()))

    @lazy
    def plain(self) -> pl.Series:
        return numbers.parse_plain(self.values)

    @lazy
    def is_plain(self) -> bool:
        """Whether each cell is empty, or a number as a program would write it."""
        if self.values.head(10).drop_nulls().cast(pl.Float64, strict=False).has_nulls():
            return False
        return self.plain.count() == self.values.count()

    @lazy
    def levels(self) -> pl.Series | None:
        """The distinct cells, or None if the sample shows that they are too many for categories."""
        if self.sample.n_unique() > MOST_CATEGORIES:
            return None
        return self.values[self.values.hash().arg_unique()].drop_nulls()

    @lazy
    def cleaned(self) -> pl.Series:
        """`clean_text` of the `levels`, or of every cell if there are none."""
        return clean_text(self.values if self.levels is None else self.levels)


def spread_sample(values: pl.Series) -> pl.Series:
    """Non-null values at even steps. Types are inferred from these, and converting then checks every cell."""
    values = values.drop_nulls()
    if len(values) <= _SAMPLE_ROWS:
        return values
    return values[np.linspace(0, len(values) - 1, _SAMPLE_ROWS).astype(np.int64)]


def map_columns(work: Callable[[RawColumn], Result], columns: Sequence[RawColumn]) -> list[Result]:
    """Apply `work` to each column, in parallel for long columns of text."""
    long = [column for column in columns if column.is_text and len(column.values) >= _THREADED_ROWS]
    done: dict[RawColumn, Result] = {}
    if len(long) > 1:
        run_tasks(lambda column: done.setdefault(column, work(column)), long, thread_count(None))
    return [done[column] if column in done else work(column) for column in columns]
