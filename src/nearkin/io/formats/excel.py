"""Spreadsheets: .xlsx, .xls, .xlsb and .ods."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace

import fastexcel
import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError, listed, shown
from nearkin.io.formats import heading
from nearkin.io.formats.archives import open_zip, read_member
from nearkin.io.names import column_names
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import Source

# The library holds a sheet as a full rectangle, at 32 bytes a cell.
_MOST_CELLS = 100_000_000


def read_excel(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable]:
    with source.seekable() as file:
        content = file.read()
    if content.startswith(b"PK"):
        _check_size(content)
    try:
        book = fastexcel.read_excel(content)
        sheet, cells = _pick_sheet(book, options.sheet)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"the spreadsheet is damaged, or has a password ({cause}). Save it again.") from error
    table = RawTable(cells, Places.counting("row", cells.height))
    skip = options.skip_rows or 0
    table = heading.drop_blank_rows(
        replace(table, cells=cells[skip:], places=table.places.take(slice(skip, None)))
    )
    if table.cells.is_empty():
        return
    cells = pl.DataFrame([column for column in table.cells if column.count()])
    first = zip(
        table.places.positions, cells.head(heading.SAMPLE_ROWS).fill_null("").iter_rows(), strict=False
    )
    rows = [heading.Row.trimmed(int(number), list(row)) for number, row in first]
    top = heading.find_heading(rows, "row", options, schema)
    if top.first_data is None:
        raise DataError(f"sheet {shown(sheet)} has column names, but no rows of data.")
    start = rows.index(top.first_data)
    cells.columns = column_names(top.header.cells if top.header else [], cells.width)
    layout, notes = top.describe("row")
    if options.sheet is None and len(book.sheet_names) > 1:
        notes.append(f"Read sheet {shown(sheet)} of {listed(book.sheet_names)}. --sheet picks another.")
    places = table.places.take(slice(start, None))
    yield heading.drop_total_row(
        RawTable(cells[start:], places, bool(top.header), {"sheet": sheet, **layout}, notes)
    )


def _check_size(content: bytes) -> None:
    """The library sets aside what a file claims, and ends the process if it cannot."""
    with open_zip(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            part = read_member(archive, member)
            if "worksheets/" in member.filename.lower():
                rows, columns = _extent(part)
                if rows * columns > _MOST_CELLS:
                    raise DataError(
                        f"a sheet spans {rows:,} rows x {columns:,} columns, above the limit of "
                        f"{_MOST_CELLS:,} cells. Delete any stray cells far from the table."
                    )
            elif (texts := re.search(rb"uniqueCount=.(\d{1,30})", part)) and int(texts[1]) > len(part):
                raise DataError("the spreadsheet claims more texts than it can hold. Save it again.")


def _extent(sheet: bytes) -> tuple[int, int]:
    """The last row and column. A binary sheet states them in a record near its start."""
    if stated := re.search(rb"\x94\x01\x10.{4}(.{4}).{4}(.{4})", sheet[:256], re.DOTALL):
        return int.from_bytes(stated[1], "little") + 1, int.from_bytes(stated[2], "little") + 1
    names = {name.upper() for name in set(re.findall(rb"\sr=[\"']([A-Za-z]{1,9})\d", sheet))}
    last = max(names, key=lambda name: (len(name), name), default=b"A")
    rows = max(map(int, set(re.findall(rb"\sr=[\"'][A-Za-z]*(\d{1,18})", sheet))), default=0)
    return rows, sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last)))


def _pick_sheet(book: fastexcel.ExcelReader, wanted: str | None) -> tuple[str, pl.DataFrame]:
    """The sheet asked for, or else the visible one with the most cells."""
    names = book.sheet_names
    if not names:
        raise DataError("the spreadsheet has no sheets, and may be damaged. Save it again.")
    if wanted is not None:
        alike = [name for name in names if name.casefold() == str(wanted).casefold()]
        if not alike:
            raise DataError(f"--sheet {shown(wanted)} is not one of {listed(names)}.")
        names = alike
    sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
    sheet = max(sheets, key=lambda sheet: (sheet.visible == "visible", sheet.height * sheet.width))
    if not sheet.height * sheet.width:
        return sheet.name, pl.DataFrame()
    limits.check_table(sheet.height, sheet.width)
    amounts = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return sheet.name, pl.DataFrame([_exact(*pair) for pair in zip(sheet.to_polars(), amounts, strict=True)])


def _exact(text: pl.Series, amounts: pl.Series) -> pl.Series:
    """The library rounds a number to nine decimals when it writes it as text."""
    rounded = text.cast(pl.Float64, strict=False) != amounts
    return amounts.cast(pl.String).zip_with(rounded.fill_null(False), text)
