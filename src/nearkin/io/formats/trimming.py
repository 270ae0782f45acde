"""Leave out the rows below a header that are no data: empty ones, and a last row of totals."""

import re

import numpy as np
import polars as pl

from nearkin.io.cells.markers import PADDING
from nearkin.io.formats.heading import is_value
from nearkin.io.raw import RawTable

_TOTAL = r"(?i)^(?:grand )?(?:totals?|sum|summe|gesamt|totale|totaal|suma|合计|总计|итого):?$"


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

    def drop(self, table: RawTable) -> RawTable:
        if (empty := empty_rows(table)).any():
            self._first = self._first or int(table.places.positions[empty.argmax()])
            table = table.take(np.flatnonzero(~empty))
        if self._first is None or not (table.places.positions[-1:] > self._first).any():
            return table
        return table.noting(f"Empty rows are skipped, the first at {table.places.unit} {self._first}.")


def drop_total_row(table: RawTable) -> RawTable:
    """Leave out a last row that opens with a word such as "Total", which no other row has there."""
    if table.cells.height < 3:
        return table
    last = (cell.strip(PADDING) if isinstance(cell, str) else "" for cell in table.cells.row(-1))
    at, word = next(((at, cell) for at, cell in enumerate(last) if cell and not is_value(cell)), (0, ""))
    if not re.match(_TOTAL, word) or table.cells[:, at].str.contains(_TOTAL).sum() > 1:
        return table
    return table.take(slice(-1)).noting(f"Left out as a row of totals: {table.places[-1]}.")
