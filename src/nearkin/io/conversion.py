"""Apply the column typing of `tables.parsing` to a file's table, and word its errors and notes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from nearkin.io.errors import DataError, counted, option, shown
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable
from nearkin.tables.parsing.column import Column
from nearkin.tables.parsing.conventions import Hints, resolve_conventions
from nearkin.tables.parsing.convert import convert_all, respelled_values
from nearkin.tables.parsing.errors import CellError
from nearkin.tables.parsing.raw_column import RawColumn

_MOST_LISTED_ROWS = 20


def _remedies() -> dict[str, str]:
    return {
        "value": f"Correct it, name it as a missing value with {option('missing')}, or use "
        f"{option('skip_bad_rows', True)}. "
        f"A column of categories is named with {option('text')}.",
        "decimal": f"Name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}",
        "dates": f"Say {option('dates', 'day-first')} or {option('dates', 'month-first')}.",
    }


def raw_columns(table: RawTable) -> dict[str, RawColumn]:
    named = zip(table.cells.columns, table.cells.get_columns(), strict=True)
    return {name: RawColumn(values, table.stored.get(name)) for name, values in named}


def with_conventions(
    table: RawTable, raw: dict[str, RawColumn], columns: list[Column], options: ReadOptions
) -> list[Column]:
    """The columns with their decimal marks and date formats."""
    hints = Hints(
        decimal=options.decimal or table.decimal,
        date_order=options.dates,
        date_formats=table.date_formats,
        separator=table.layout.get("separator"),
        parsed_from_text=table.layout.get("format") == "text",
    )
    with _as_data_error(table.places):
        return resolve_conventions(raw, columns, hints)


def convert_columns(
    raw: dict[str, RawColumn],
    columns: list[Column],
    places: Places,
    notes: list[str],
    missing: Sequence[str] = (),
) -> dict[str, pl.Series]:
    """The converted columns, by name. Adds a note for each column in which spellings were merged."""
    values, errors = convert_all(raw, columns, missing)
    if errors:
        with _as_data_error(places):
            raise errors[0]
    for column in columns:
        if others := respelled_values(raw[column.name], column):
            other, usual = next(iter(others.items()))
            notes.append(
                f"In {shown(column.name)}, other spellings such as {shown(other)} count as {shown(usual)}. "
                f"{option('text')} keeps them apart."
            )
    return values


def convert_column(raw: RawColumn, column: Column, places: Places, notes: list[str]) -> pl.Series:
    return convert_columns({column.name: raw}, [column], places, notes)[column.name]


def find_bad_rows(
    table: RawTable, raw: dict[str, RawColumn], columns: list[Column], missing: Sequence[str]
) -> np.ndarray:
    """Mark the rows with the wrong number of fields, or with a cell that does not fit its column's type."""
    bad = table.malformed_rows()
    for error in convert_all(raw, columns, missing).errors:
        if error.problem == "value":
            bad[error.rows] = True
    return bad


def describe_bad_rows(places: Places, bad: np.ndarray) -> str:
    """Such as "2 bad rows: line 7, 151"."""
    positions = places.positions[bad]
    more = f" and {len(positions) - _MOST_LISTED_ROWS:,} more" if len(positions) > _MOST_LISTED_ROWS else ""
    listing = ", ".join(map(str, positions[:_MOST_LISTED_ROWS]))
    return f"{counted(len(positions), 'bad row')}: {places.unit} {listing}{more}"


@contextmanager
def _as_data_error(places: Places) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        column = f"column {shown(error.column)}"
        if error.problem == "type":
            raise DataError(
                f"{column} is of type {error.value}, {error.cause}. Leave it out with {option('ignore')}."
            ) from None
        others = len(error.rows) - 1
        more = f" ({others:,} more like it)" if others and error.problem == "value" else ""
        raise DataError(
            f"{places[error.rows[0]]}: {column} holds {shown(error.value)}, {error.cause}{more}. "
            + _remedies()[error.problem]
        ) from None
