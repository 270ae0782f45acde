"""Spreadsheets: .xlsx, .xls, .xlsb and .ods."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError, listed, option, option_given, shown
from nearkin.io.formats import heading
from nearkin.io.formats.excel_declared import Declarations, unmerged
from nearkin.io.formats.excel_guard import check_spreadsheet
from nearkin.io.formats.joined import without_repeated_headers
from nearkin.io.formats.trimming import EmptyRows, empty_rows
from nearkin.io.names import column_names, unnamed
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import Source
from nearkin.runtime.threads import run_tasks, thread_count

# What a number with a decimal comma, or with points between its thousands, must hold.
_COMMA_OR_GROUPS = r"[,\uff0c]\d|\d[,\uff0c]\W*$|[.\uff0e]\d{3}\W\d{3}"


def read_excel(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable]:
    with source.seekable() as file:
        content = file.read()
    check_spreadsheet(content)
    try:
        book = fastexcel.read_excel(content)
        sheet = _pick_sheet(book, options.sheet)
        cells, words = _cells(content, sheet)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"the spreadsheet is damaged, or has a password ({cause}). Save it again.") from error
    declared, as_dates = Declarations(content, sheet), cells
    if cells.width and declared.may_hold_times(words):
        cells = declared.with_seconds(cells, _load(content, sheet, "duration"))
    table = RawTable(cells, Places.counting("row", cells.height)).take(slice(options.skip_rows, None))
    table = replace(table, cells=pl.DataFrame([column for column in table.cells if column.count()]))
    if table.cells.is_empty() or not len(filled := np.flatnonzero(~empty_rows(table))):
        return
    head = table.take(filled[: heading.SAMPLE_ROWS])
    numbered = zip(head.places.positions.tolist(), head.cells.rows(), strict=True)
    rows = [heading.Row.trimmed(number, row) for number, row in numbered]
    top = heading.find_heading(rows, "row", options, schema)
    if not top.data:
        raise DataError(f"sheet {shown(sheet)} has column names, but no rows of data.")
    first = table.places.positions[0]
    start = (
        top.first_number(first) if (schema or options.keeps_empty_rows) and top.header else top.data[0].number
    )
    table = table.take(slice(start - first, filled[-1] + 1))
    in_sheet = table.cells.columns
    sources = declared.merged_sources(cells.shape)
    header = _merged_header(top.header, unmerged(cells, sources)[in_sheet], schema) if top.header else []
    table.cells.columns = names = column_names(header, table.cells.width)
    layout, notes = top.describe("row")
    if options.sheet is None and len(book.sheet_names) > 1:
        notes.append(
            f"Read sheet {shown(sheet)} of {listed(book.sheet_names)}. {option('sheet')} picks another."
        )
    layout, header = {"sheet": sheet, **layout}, header[: len(names)]
    table = replace(table, named=bool(top.header), header=header, layout=layout, notes=notes)
    table = table if schema or options.keeps_empty_rows else EmptyRows().drop(table)
    if cells is not as_dates and schema:  # times that a model has learned as dates stay dates
        dates = {column.name for column in schema.columns if column.kind == "date"}
        cells = cells.with_columns(
            as_dates[it] for it, name in zip(in_sheet, names, strict=True) if name in dates
        )
    if sources is not None or cells is not as_dates:
        table = _with_merged_values(table, unmerged(cells, sources)[in_sheet])
    if cells is not as_dates and not schema:
        timed = (name for it, name in zip(in_sheet, names, strict=True) if not cells[it].equals(as_dates[it]))
        table = replace(table, originals={name: _as_clock(table.cells[name]) for name in timed})
    # Telling numbers from text takes a third load, which only a sheet that may use decimal commas needs.
    marks = [options.decimal, *(column.decimal for column in (schema.columns if schema else []))]
    if "," in marks or words.str.contains(_COMMA_OR_GROUPS).any():
        truths = _load(content, sheet, "boolean")  # null for text
        if cells is not as_dates:  # seconds are stored numbers too
            truths = pl.DataFrame(
                [it.scatter(cells[it.name].ne_missing(as_dates[it.name]).arg_true(), True) for it in truths]
            )
        truths = unmerged(truths, sources)[table.places.positions - 1, in_sheet]
        pairs = zip(table.cells, truths, strict=True)
        fractions = (text.str.contains(".", literal=True) & truth.is_not_null() for text, truth in pairs)
        table = replace(table, stored={mask.name: mask.fill_null(False) for mask in fractions if mask.any()})
    yield from without_repeated_headers([table], top)


def _as_clock(cells: pl.Series) -> pl.Series:
    """Seconds as a spreadsheet shows them, such as 8:30:00 or 36:00:00. Other cells stay."""
    seconds = pl.first().cast(pl.Float64, strict=False)
    size = seconds.abs()
    hours, minutes = (
        (size // 3600).cast(pl.Int64, strict=False),
        (size // 60 % 60).cast(pl.Int64, strict=False),
    )
    rest = (size % 60).round(6).cast(pl.String).str.replace(r"^(\d\.)", "0${1}").str.strip_suffix(".0")
    sign = pl.when(seconds < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    clock = pl.format("{}{}:{}:{}", sign, hours, minutes.cast(pl.String).str.zfill(2), rest)
    return cells.to_frame().select(pl.coalesce(clock, pl.first()).alias(cells.name)).to_series()


def _merged_header(header: heading.Row, sheet: pl.DataFrame, schema: Schema | None) -> list[str]:
    """A name may stand in a merged cell. A column that the schema knows by its position stays unnamed."""
    known = {column.name for column in schema.columns} if schema else set()
    merged = heading.Row.trimmed(header.number, sheet.row(header.number - 1)).cells
    return [header.cells[at] if unnamed(at) in known else name for at, name in enumerate(merged)]


def _with_merged_values(table: RawTable, sheet: pl.DataFrame) -> RawTable:
    shown = sheet[table.places.positions - 1]
    shown.columns = table.cells.columns
    # A row that shows one text all across is a subtitle or a footnote, and not a value for each column.
    first, width = shown.to_series(), shown.width
    is_caption = shown.select(pl.all_horizontal(pl.all().eq_missing(first))).to_series() & (width > 1)
    return replace(table, cells=pl.DataFrame([it.zip_with(is_caption, shown[it.name]) for it in table.cells]))


def _pick_sheet(book: fastexcel.ExcelReader, wanted: str | None) -> str:
    """The sheet asked for, or else the visible one with the most cells."""
    names = book.sheet_names
    if not names:
        raise DataError("the spreadsheet has no sheets, and may be damaged. Save it again.")
    if wanted is not None:
        alike = [name for name in names if name.casefold() == str(wanted).casefold()]
        if not alike:
            raise DataError(f"{option_given('sheet', wanted)} is not one of {listed(names)}.")
        names = alike
    if len(names) == 1:
        return names[0]
    sheets = (book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names)
    return max(sheets, key=lambda sheet: (sheet.visible == "visible", sheet.height * sheet.width)).name


def _load(content: bytes, name: str, kind: Any) -> pl.DataFrame:
    sheet = fastexcel.read_excel(content).load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)
    limits.check_table(sheet.height, sheet.width)
    return sheet.to_polars() if sheet.height * sheet.width else pl.DataFrame()


def _cells(content: bytes, name: str) -> tuple[pl.DataFrame, pl.Series]:
    """The cells, and those among them that are no plain numbers."""
    # The library gives a column one type, so the sheet is loaded twice, side by side.
    kinds, loaded = ["string", "float"], dict[str, pl.DataFrame]()
    run_tasks(lambda kind: loaded.setdefault(kind, _load(content, name, kind)), kinds, thread_count(None))
    texts, amounts = (loaded[kind].get_columns() for kind in kinds)
    words = pl.concat(texts).filter(pl.concat(amounts).is_null()) if texts else pl.Series()
    return pl.DataFrame([_exact(*pair) for pair in zip(texts, amounts, strict=True)]), words


def _exact(text: pl.Series, amounts: pl.Series) -> pl.Series:
    """The library rounds a number to nine decimals when it writes it as text."""
    rounded = text.cast(pl.Float64, strict=False) != amounts
    return amounts.cast(pl.String).zip_with(rounded.fill_null(False), text) if rounded.any() else text
