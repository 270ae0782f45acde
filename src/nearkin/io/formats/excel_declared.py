"""What a sheet declares beside its values: merged ranges, and cells formatted as times or durations.

fastexcel reads the values quickly, but tells of neither. Only a sheet that may have them is loaded again.
"""

import io
import re
from datetime import time, timedelta
from typing import Any
from xml.parsers import expat

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from nearkin.io.errors import DataError
from nearkin.io.formats.archives import open_zip, read_member
from nearkin.runtime.threads import lazy

# The first and the last (row, column), counted from 0.
Range = tuple[tuple[int, int], tuple[int, int]]

# fastexcel writes a time or a duration as a date, counted from the last days of 1899 or from 1904.
_EARLY_DATE = r"^(?:18\d\d|19[01]\d)-\d\d-\d\d "
_DATE_AFTER_1904 = r"^(?:190[5-9]|19[1-9]\d|2\d\d\d)-\d\d-\d\d"
_ISO_DURATION = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")
_SIGNS = re.compile(rb"mergeCell |-spanned=|:time-value=")


class Declarations:
    def __init__(self, content: bytes, sheet: str) -> None:
        self._content, self._name = content, sheet
        self._parts: dict[str, bytes] = {}
        self._is_binary = not content.startswith(b"PK")
        if not self._is_binary:
            with open_zip(io.BytesIO(content)) as archive:
                self._is_binary = "xl/workbook.bin" in archive.namelist()
                parts = ((it.filename, read_member(archive, it)) for it in archive.infolist())
                self._parts = {name: part for name, part in parts if _SIGNS.search(part)}

    @lazy
    def _sheet(self) -> CalamineSheet:
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(self._content))
            return book.get_sheet_by_name(self._name, load_merged_cells="content.xml" not in self._parts)
        except CalamineError as error:
            raise DataError(f"the spreadsheet is damaged ({error}). Save it again.") from error

    def merged_sources(self, shape: tuple[int, int]) -> np.ndarray | None:
        """For each cell, column by column, the position of the cell whose value it shows. None if its own."""
        if "content.xml" in self._parts:
            ranges = _open_document_ranges(self._parts["content.xml"], self._name)
        else:
            ranges = self._sheet.merged_cell_ranges if self._parts or self._is_binary else []
        if not ranges or not self._sheet.start:
            return None
        height, width = shape
        sources, skipped, filled = np.arange(height * width).reshape(width, height), self._sheet.start[1], 0
        for (top, left), (bottom, right) in ranges:
            if (
                left >= skipped
                and (block := sources[left - skipped : right - skipped + 1, top : bottom + 1]).size
            ):
                block[:] = block[0, 0]
                if (filled := filled + block.size) > 2 * sources.size:
                    raise DataError("the spreadsheet is damaged: its merged cells overlap. Save it again.")
        return sources.ravel()

    def may_hold_times(self, words: pl.Series) -> bool:
        return b":time-value=" in self._parts.get("content.xml", b"") or words.str.contains(_EARLY_DATE).any()

    def with_seconds(self, cells: pl.DataFrame, durations: pl.DataFrame) -> pl.DataFrame:
        """Write times of day and durations as seconds. `durations` is the sheet, loaded as that type."""
        try:
            rows = self._sheet.to_python()
        except OverflowError as error:
            raise DataError("a cell is formatted as a duration, but holds far too large a number.") from error
        above, columns = [None] * (cells.height - len(rows)), []
        for text, spans, values in zip(cells, durations, zip(*rows, strict=True), strict=True):
            seconds = pl.Series([*above, *map(_seconds, values)], dtype=pl.Float64)
            # Among dates, a time is the date 0. Among times, a date of 1900 is a time from 24:00 on.
            if seconds.count() and not text.filter(seconds.is_null()).str.contains(_DATE_AFTER_1904).any():
                seconds = seconds.fill_null(spans.dt.total_milliseconds() / 1000)
                text = seconds.cast(pl.String).str.strip_suffix(".0").fill_null(text).alias(text.name)
            columns.append(text)
        return pl.DataFrame(columns)


def _seconds(value: Any) -> float | None:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, str) and (parts := _ISO_DURATION.fullmatch(value)):  # as in an .ods file
        return (-1 if parts[1] else 1) * (3600 * int(parts[2]) + 60 * int(parts[3]) + float(parts[4]))
    return None


def _open_document_ranges(xml: bytes, sheet: str) -> list[Range]:
    """No library at hand gives those of an .ods file."""
    ranges: list[Range] = []
    inside, row, next_row, column = False, 0, 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal inside, row, next_row, column

        def count(name: str) -> int:
            return int(attributes.get(f"table:number-{name}", 1))

        if tag == "table:table":
            inside, next_row = attributes.get("table:name") == sheet, 0
        elif tag == "table:table-row":
            row, next_row, column = next_row, next_row + count("rows-repeated"), 0
        elif inside and tag in ("table:table-cell", "table:covered-table-cell"):
            last = row + count("rows-spanned") - 1, column + count("columns-spanned") - 1
            if last != (row, column):
                ranges.append(((row, column), last))
            column += count("columns-repeated")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    try:
        parser.Parse(xml, True)
    except (expat.ExpatError, ValueError) as error:
        raise DataError(f"the spreadsheet is damaged ({error}). Save it again.") from error
    return ranges


def unmerged(cells: pl.DataFrame, sources: np.ndarray | None) -> pl.DataFrame:
    """Give the empty cells of each merged range its value."""
    if sources is None:
        return cells
    flat = pl.concat(cells.get_columns())
    flat = flat.fill_null(flat.gather(sources))
    return pl.DataFrame(
        {name: flat.slice(at * cells.height, cells.height) for at, name in enumerate(cells.columns)}
    )
