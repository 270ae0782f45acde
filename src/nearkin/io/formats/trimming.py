"""Leave out the empty rows below a header."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nearkin.io.cells.markers import PADDING
from nearkin.io.raw import RawTable


def empty_rows(table: RawTable) -> np.ndarray:
    """Mark the rows that hold nothing but spaces."""
    empty = np.zeros(table.cells.height, bool)
    first = table.cells.to_series(0)
    # No space lies in this range, and comparing is far quicker than trimming.
    low, high = (str(first.min()), str(first.max())) if first.dtype == pl.String else ("!", "!")
    if not first.has_nulls() and low >= "!" and high < "\x7f":
        return empty
    rows = pl.int_range(table.cells.height, eager=True)
    for cells in table.cells:
        rows = rows.filter(cells.gather(rows).cast(pl.String).str.strip_chars(PADDING).fill_null("") == "")
        if rows.is_empty():
            break
    empty[rows.to_numpy()] = True
    return empty


class EmptyRows:
    """Drops them batch by batch, and tells where they shift the rows that follow."""

    def __init__(self) -> None:
        self._first: int | None = None

    def drop(self, table: RawTable, spared: Sequence[int] = ()) -> RawTable:
        """`spared` has the places of empty rows that are to stay."""
        if (empty := empty_rows(table) & ~np.isin(table.places.positions, spared)).any():
            self._first = self._first or int(table.places.positions[empty.argmax()])
            table = table.take(np.flatnonzero(~empty))
        if self._first is None or not (table.places.positions[-1:] > self._first).any():
            return table
        return table.noting(f"Empty rows are skipped, the first at {table.places.unit} {self._first}.")
