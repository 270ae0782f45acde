"""Find and drop empty rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nearkin.io.raw import RawTable
from nearkin.tables.parsing.markers import PADDING


def empty_rows(table: RawTable) -> np.ndarray:
    """Mark the rows that hold nothing but spaces."""
    empty = np.zeros(table.cells.height, bool)
    first = table.cells.to_series(0)
    # No space sorts between "!" and DEL, and finding the extremes is far quicker than trimming.
    low, high = (str(first.min()), str(first.max())) if first.dtype == pl.String else ("!", "!")
    if not first.has_nulls() and low >= "!" and high < "\x7f":
        return empty
    rows = pl.int_range(table.cells.height, eager=True)
    for cells in table.cells:
        left = cells.gather(rows)
        is_text = left.dtype == pl.String
        rows = rows.filter(left.str.strip_chars(PADDING).fill_null("") == "" if is_text else left.is_null())
        if rows.is_empty():
            break
    empty[rows.to_numpy()] = True
    return empty


class EmptyRows:
    """Drops empty rows batch by batch, with a note if any lies above a row of data."""

    def __init__(self) -> None:
        self._first: int | None = None

    def drop(self, table: RawTable, spared: Sequence[int] = ()) -> RawTable:
        """`spared` has the file positions of empty rows to keep."""
        if (empty := empty_rows(table) & ~np.isin(table.places.positions, spared)).any():
            self._first = self._first or int(table.places.positions[empty.argmax()])
            table = table.take(np.flatnonzero(~empty))
        if self._first is None or not (table.places.positions[-1:] > self._first).any():
            return table
        return table.noting(f"Empty rows are skipped, the first at {table.places.unit} {self._first}.")
