"""Exports that were joined into one file, so that the header occurs again among the rows."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from nearkin.io.errors import DataError
from nearkin.io.formats.heading import Heading, Row, is_value
from nearkin.io.raw import RawTable, join_batches

_MOST_TITLES = 10  # rows above a repeated header


def without_repeated_headers(batches: Iterable[RawTable], top: Heading) -> Iterator[RawTable]:
    """Drop each row that repeats the header, and the titles directly above it."""
    header = top.header
    # In one column, or with numbers for names, a row of data could equal the header.
    if header is None or header.filled < 2 or all(map(is_value, filter(None, header.cells))):
        yield from batches
        return
    pending, first = None, None
    for batch in batches:
        table = batch if pending is None else join_batches([pending, batch])
        if repeats := _repeats(table, header):
            first = first or table.places[repeats[0]]
            keep = np.ones(table.cells.height, bool)
            for row in repeats:
                keep[_first_title(table, row, has_titles=bool(top.skipped)) : row + 1] = False
            table = table.take(np.flatnonzero(keep))
        if first:
            table = table.noting(
                f"The header is repeated, first at {first}. The parts are read as one table."
            )
        # Titles at the end of a batch wait for the header that may open the next.
        end = _first_title(table, table.cells.height, has_titles=True)
        pending = table.take(slice(end, None)) if end < table.cells.height else None
        yield table if pending is None else table.take(slice(end))
    if pending is not None:
        yield pending


def _repeats(table: RawTable, header: Row) -> list[int]:
    names = [name for name in header.cells if name]
    # An index column has no name, and a column that was parsed as numbers holds none.
    first = table.cells.to_series(0 if header.cells[0] and len(header.cells) >= table.cells.width else 1)
    if first.dtype != pl.String:
        return []
    candidates = (first.is_in(names) | first.str.starts_with(f"{names[0]} ")).arg_true()
    if candidates.is_empty():
        return []
    repeats = []
    for row, cells in zip(candidates, table.cells[candidates].cast(pl.String).iter_rows(), strict=True):
        if (found := list(filter(None, Row.trimmed(row, cells).cells))) == names:
            repeats.append(row)
        elif sorted(found) == sorted(names):
            raise DataError(
                f"{table.places[row]} repeats the header with its columns in another order. "
                "Give every part of the file the same order."
            )
    return repeats


def _first_title(table: RawTable, end: int, *, has_titles: bool) -> int:
    """The first of the titles directly above the row `end`, or `end` if there are none.

    A spreadsheet pads a title to the table's width, which makes it look like a row with one value. That
    counts as a title only below an empty line, or if the file `has_titles` at its top.
    """
    start, lines = end, table.places.positions
    for row in range(end - 1, max(-1, end - 1 - _MOST_TITLES), -1):
        cells = Row.trimmed(row, (None if cell is None else str(cell) for cell in table.cells.row(row)))
        is_short = lines[row] in table.malformed and not is_value(cells.cells[0])
        if not (is_short or (cells.filled <= 1 and not any(map(is_value, cells.cells)))):
            break
        follows_blank = row == 0 or lines[row] > lines[row - 1] + 1 or not cells.filled
        if is_short or has_titles or follows_blank:
            start = row
    return start
