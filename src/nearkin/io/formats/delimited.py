"""Tables in text, with fields set apart by a separator or aligned with spaces."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from nearkin.io import limits
from nearkin.io.errors import DataError, counted
from nearkin.io.formats import heading, separators
from nearkin.io.formats.heading import Row
from nearkin.io.formats.records import Splitter, to_lines
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import Source

_SAMPLE_BYTES = 1 << 17
_FOREIGN = rb"\s*(?:\{\s*\"|\[\s*[\[{]|<[?!]|<html|%PDF|BZh\d|SQLite format|ARROW1)"


def read_delimited(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable]:
    _check_is_table(source, options)
    blocks = source.text(options.encoding)
    block, first_line = _skip_lines(blocks, options.skip_rows or 0)
    separator = separators.parse_separator(options.separator) if options.separator else None
    # Excel's own way to name the separator.
    if hint := re.match(rb'"?sep=([\t -~])"?[\t;,]*\n', block):
        separator, block, first_line = separator or hint[1].decode(), block[hint.end() :], first_line + 1
    lines = _first_lines(block)
    separator = separator or separators.guess_separator(lines)
    rows = [_uncommented(row) for row in separators.first_rows(lines, separator, first_line)]
    if not (rows := [row for row in rows if row.filled]):
        return
    limits.check_table(0, heading.usual_width(rows))
    top = heading.find_heading(rows, "line", options.header, options.skip_rows is not None, schema)
    if top.first_data is None:
        raise DataError(f"it has column names on line {rows[-1].number}, but no rows of data.")
    names = _names(top.header, [row for row in rows if row.number >= top.first_data.number])
    layout, notes = top.describe("line")
    layout = {"separator": separators.NAMES.get(separator, separator), **layout}

    splitter = Splitter(separator, len(names), top.first_data.number)
    block = block.split(b"\n", top.first_data.number - first_line)[-1]
    # A batch is held back until the next has rows, since the last may end in totals.
    held = None
    for text in chain([block], blocks):
        cells, numbers = splitter.split(text)
        cells.columns = names
        described = {**layout, "encoding": source.encoding.replace("_", "-")}
        table = heading.drop_blank_rows(RawTable(cells, Places("line", numbers), bool(top.header), described))
        if table.cells.height:
            if held:
                yield held
            held, notes = replace(table, notes=notes), []
    splitter.finish()
    if held:
        yield heading.drop_total_row(held)


def _check_is_table(source: Source, options: ReadOptions) -> None:
    wide = options.encoding or source.head.startswith((b"\xff\xfe", b"\xfe\xff"))
    controls = len(re.findall(rb"[\0-\x08\x0e-\x19]", source.head))
    binary = not wide and controls > max(4, len(source.head) / 20)
    if not options.format and (binary or re.match(_FOREIGN, source.head)):
        raise DataError(
            "it is in none of the formats that nearkin reads. Save it as CSV, Excel or Parquet. "
            "If it is delimited text, say --format text, and --encoding if need be."
        )


def _skip_lines(blocks: Iterator[bytes], count: int) -> tuple[bytes, int]:
    """The first text after that many lines, and the number of its first line."""
    left = count
    for block in blocks:
        *skipped, rest = block.split(b"\n", left)
        left -= len(skipped)
        if rest:
            return rest, count + 1
    return b"", count + 1


def _first_lines(block: bytes) -> list[str]:
    """Enough to judge a layout by: twenty lines at least, however long they are."""
    end = block.rfind(b"\n", 0, _SAMPLE_BYTES) + 1
    for _ in range(20 - block.count(b"\n", 0, end)):
        end = block.find(b"\n", end) + 1 or end
    return to_lines(block[:end])


def _uncommented(row: Row) -> Row:
    """NumPy writes its header as a comment."""
    first, *others = row.cells
    if first.startswith("# ") and others:
        return Row(row.number, [first[2:], *others])
    return row


def _names(header: Row | None, data: list[Row]) -> list[str]:
    width = heading.usual_width(data)
    # Trailing separators make no columns.
    while width > (len(header.cells) if header else 1) and not any(
        any(row.cells[width - 1 :]) for row in data
    ):
        if header is None and len(data) == heading.SAMPLE_ROWS:
            break
        width -= 1
    if header is None:
        return heading.column_names(None, width)
    if header.cells[0] == "#" and len(header.cells) == width + 1:
        header = Row(header.number, header.cells[1:])
    # R writes no name for its column of row names.
    if len(header.cells) == width - 1 and len({row.cells[0] for row in data}) == len(data) > 1:
        header = Row(header.number, ["", *header.cells])
    if len(header.cells) < width or any(header.cells[width:]):
        raise DataError(
            f"line {header.number} has {counted(header.filled, 'column name')}, but line "
            f"{next(row.number for row in data if len(row.cells) >= width)} has {counted(width, 'field')}. "
            "Correct the names, or say --separator or --skip-rows."
        )
    return heading.column_names(header, width)
