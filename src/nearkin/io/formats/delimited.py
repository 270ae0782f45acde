"""Delimited text: CSV, TSV and tables aligned with spaces."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, compress, pairwise

import numpy as np
import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError, counted, option, shown
from nearkin.io.formats import heading, separators
from nearkin.io.formats.heading import Row
from nearkin.io.formats.joined import without_repeated_headers
from nearkin.io.formats.records import SPACES, Splitter, to_lines
from nearkin.io.formats.trimming import EmptyRows, empty_rows
from nearkin.io.names import column_names, find_column, name_key, verbatim_columns
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable, join_batches
from nearkin.io.schema import Schema
from nearkin.io.source import Source
from nearkin.io.targets import named_target
from nearkin.tables.parsing.numbers import evident_type

_SAMPLE_BYTES = 1 << 17
_THREADED_BYTES, _BLOCKS_AT_ONCE = 24 << 20, 12
# Each column of each block costs some calls, so a wide table is read in larger blocks.
_WIDE, _WIDE_BLOCK_BYTES = 500, 24 << 20
_CONTROLS = bytes([*range(9), *range(14, 26)])
# Declarations above an @data line, as in the .ts files of aeon and sktime. ARFF's were recognised earlier.
_DECLARATIONS = rb"(?i)(?:\xef\xbb\xbf)?(?:\s|[%#][^\r\n]*+)*+(?:@\w[^\r\n]*+(?:\s|[%#][^\r\n]*+)++)+?@data\s"
# A tab, an opening quote, or a mark that is not punctuation as in "yes, please" and "$1,000".
_SIGN_OF_FIELDS = re.compile(r'\t|^"|[,;|](?! |(?<=\d,)\d{3})')
_OTHER_FORMATS = rb"\s*(?:<[?!]|<html|%PDF|BZh\d|SQLite format|ARROW1)"


def read_text(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable]:
    _check_is_table(source, options)
    blocks = source.text(options.encoding, schema.code_page if schema else None)
    block, first_line = _skip_lines(blocks, options.skip_rows or 0)
    separator = separators.parse_separator(options.separator) if options.separator else None
    # Excel's own way to name the separator.
    if hint := re.match(rb'"?sep=([\t -~])"?[\t;,]*\n', block):
        separator, block, first_line = separator or hint[1].decode(), block[hint.end() :], first_line + 1
    lines = _first_lines(block)
    if separator is None and (_heads_only_column(lines, schema) or _is_list_of_texts(lines, schema)):
        separator = "\t"  # so that spaces and commas stay in their cells
    separator, rows = separators.split_head(lines, separator, first_line)
    if not rows:
        return
    limits.check_table(0, heading.usual_width(rows))
    top = heading.find_heading(rows, "line", options, schema, spaced=separator == SPACES)
    if schema and not top.data and any(map(str.strip, lines[rows[-1].number + 1 - first_line :])):
        # The first rows have no values, and still need their predictions.
        top = replace(top, data=[Row(rows[-1].number + 1, [""] * len(rows[-1].cells))])
    if not (data := top.data):
        raise DataError(f"it has column names on line {rows[-1].number}, but no rows of data.")
    header, lacks_first_name = _names(top.header, data, separator)
    names = column_names(header, len(header))
    if options.header is None and separator != SPACES:
        _check_no_names_skipped(top, len(names))
    layout, notes = top.describe("line")
    layout = {"separator": separators.NAMES.get(separator, separator), **layout}

    if lacks_first_name:
        notes.append(f"The header is one name short, so the first column is called {shown(names[0])}.")
    if len(names) > _WIDE:
        source.block_bytes = _WIDE_BLOCK_BYTES
    keeps_empty_rows = schema is not None or options.keeps_empty_rows
    start = top.first_number(first_line) if schema or (keeps_empty_rows and top.header) else data[0].number
    block = block.split(b"\n", start - first_line)[-1]
    # A file to predict on is written out again, and a pipe cannot be read again if numbers prove to be text.
    verbatim = schema or source.verbatim or not source.is_file
    types = dict.fromkeys(names, pl.String) if verbatim else _types(names, data, options)
    splitter = Splitter(separator, types, start, keeps_empty_rows=keeps_empty_rows)
    # Threads pay off on large files, and sooner where columns of text make parsing slower.
    texts = sum(dtype is pl.String for dtype in types.values())
    is_long = source.size > (source.block_bytes if texts > 1 else _THREADED_BYTES)
    count = _BLOCKS_AT_ONCE if is_long and source.whole and len(names) <= _WIDE else 1
    for table in without_repeated_headers(_batches(source, splitter, chain([block], blocks), count), top):
        if not (options.encoding or schema or source.encoding.startswith("utf")):
            guess = (
                f"The encoding {source.encoding} is a guess. If text looks garbled, name the "
                f"{option('encoding')}."
            )
            table = table.noting(guess)
        described = {**layout, "encoding": source.encoding.replace("_", "-")}
        yield replace(
            table,
            named=bool(top.header),
            header=header,
            layout=described,
            notes=notes + table.notes,
            declared=names[:1] * lacks_first_name,
        )


def _heads_only_column(lines: list[str], schema: Schema | None) -> bool:
    """Whether the first line is the name of the only column that is asked for, as in a list of ids."""
    if not (lines and schema and len(schema.columns) == 1):
        return False
    return name_key(lines[0].replace('"', "")) == name_key(schema.columns[0].name)


def _is_list_of_texts(lines: list[str], schema: Schema | None) -> bool:
    """Whether each line is one text, for a model that takes nothing else. A few may look like a table."""
    written = [line for line in lines if line.strip()]
    if not (written and schema and schema.is_text_alone):
        return False
    names = [name_key(name.strip(' "\n')) for name in re.split(r"[,;|\t]", written[0])]
    if name_key(schema.features[0].name) in names:
        return len(names) == 1
    return 2 * sum(bool(_SIGN_OF_FIELDS.search(line)) for line in written) < len(written)


def _types(names: list[str], data: list[Row], options: ReadOptions) -> dict[str, type[pl.DataType]]:
    """Columns that are evidently numbers are parsed as they are read, in a third of the memory."""
    types: dict[str, type[pl.DataType]] = dict.fromkeys(names, pl.String)
    if options.decimal != ",":
        columns = zip(*(row.cells for row in data if len(row.cells) == len(names)), strict=True)
        types |= zip(names, map(evident_type, columns), strict=False)
    # Labels keep their spelling: 007 is not 7.
    target = (
        find_column(names, options.target, "target") if options.target else named_target(names) or names[-1]
    )
    labels = [target] if types[target] is pl.Int64 or options.task == "classification" else []
    return types | dict.fromkeys([*verbatim_columns(names, options), *labels], pl.String)


def _batches(source: Source, splitter: Splitter, blocks: Iterator[bytes], count: int) -> Iterator[RawTable]:
    held, empty = None, EmptyRows()
    while group := splitter.split(blocks, count):
        for number, (cells, lines) in enumerate(group, 1):
            parsed = frozenset(compress(cells.columns, (type(it) is not pl.String for it in cells.dtypes)))
            table = RawTable(cells, Places("line", lines), parsed=parsed, malformed=splitter.malformed)
            table = empty.drop(table, [*splitter.empty_rows, *splitter.malformed])
            # The last block may be tiny. It is joined to the one before, to detect a truncated last cell.
            if held and source.at_end and number == len(group):
                held = join_batches([held, table])
            elif table.cells.height:
                if held:
                    yield held
                held = table
    splitter.finish()
    if held:
        if source.ends_in_mid_line:
            _check_last_cell(held)
        if held.cells.width == 1:  # Blank lines at the end of a file are no rows.
            is_written = ~empty_rows(held) | (held.places.positions == splitter.last_quoted_empty)
            held = held.take(slice(np.flatnonzero(is_written).max(initial=-1) + 1))
        yield held.noting(*splitter.notes)


def _check_last_cell(table: RawTable) -> None:
    """A file that is cut off in its last field has the right width, but ends in part of a category."""
    values = table.cells[:, -1]
    last = values[-1]
    if isinstance(last, str) and not heading.is_value(last.strip()) and (values == last).sum() == 1:
        longer = values.filter(values.str.starts_with(last))[:-1]
        if (repeated := longer.filter(longer.is_duplicated())).len() >= 5:
            raise DataError(
                f"{table.places[-1]}: column {shown(values.name)} holds {shown(last)}, where other rows have "
                f"{shown(repeated[0])}. The file seems cut off. If it is whole, end its last line."
            )


def _check_is_table(source: Source, options: ReadOptions) -> None:
    wide = options.encoding or source.head.startswith((b"\xff\xfe", b"\xfe\xff"))
    controls = len(source.head) - len(source.head.translate(None, _CONTROLS))
    binary = not wide and controls > max(4, len(source.head) / 20)
    if not options.format and (
        binary or re.match(_OTHER_FORMATS, source.head) or re.match(_DECLARATIONS, source.head)
    ):
        raise DataError(
            "it is in none of the formats that nearkin reads. Save a table as CSV, Excel or Parquet, and a "
            f"picture as PNG or JPEG. If it is delimited text, say {option('format', 'text')}, and "
            f"{option('encoding')} if need be."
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
    """The lines from which the layout is guessed: at least twenty, however long they are."""
    end = block.rfind(b"\n", 0, _SAMPLE_BYTES) + 1
    for _ in range(20 - block.count(b"\n", 0, end)):
        end = block.find(b"\n", end) + 1 or end
    return to_lines(block[:end])


def _names(header: Row | None, data: list[Row], separator: str) -> tuple[list[str], bool]:
    """The column names as written, and whether the header leaves out that of a first column of data."""
    width = heading.usual_width(data)
    if header is None:
        return [""] * width, False
    # NumPy writes its header as a comment.
    first, *names = header.cells
    if first != "#" or len(names) != width:
        names.insert(0, first.removeprefix("# "))
    # Trailing separators make no columns.
    if len(names) < width and not any(any(row.cells[len(names) :]) for row in data):
        width = len(names)
    # R writes no name for its column of row names, and people none for a column of labels.
    rows, lacks_first_name = [row.cells for row in data if len(row.cells) == width], False
    if len(names) == width - 1 and _are_row_names([row.cells[0] for row in data]):
        names = ["", *names]
    elif len(names) == width - 1 and _opens_with_labels(rows, separator):
        names, lacks_first_name = ["", *names], True
    if len(names) < width or any(names[width:]):
        line = next(row.number for row in data if len(row.cells) == width)
        raise DataError(
            f"line {header.number} has {counted(header.filled, 'column name')}, but line {line} has "
            f"{counted(width, 'field')}. Correct the file, or say {option('separator')} or "
            f"{option('skip_rows')}."
        )
    return names[:width], lacks_first_name


def _are_row_names(cells: list[str]) -> bool:
    if all(map(str.isdecimal, cells)):
        return len(cells) > 2 and all(int(before) < int(after) for before, after in pairwise(cells))
    return len(set(cells)) == len(cells) > 2 and not any(map(heading.is_value, cells))


def _opens_with_labels(rows: list[list[str]], separator: str) -> bool:
    """Whether only the first field holds words, and no two others could be one number split at a comma."""
    labels, *others = zip(*rows, strict=True)
    if any(map(heading.is_value, labels)) or not all(any(map(heading.is_value, it)) for it in others):
        return False
    whole = [all(re.fullmatch(r"[-+]?\d*", cell) for cell in column) for column in others]
    continues = [all(re.match(r"\d+$|\d{3}\b|$", cell) for cell in column) for column in others[1:]]
    return separator != "," or not any(map(all, zip(whole, continues, strict=False)))


def _check_no_names_skipped(top: heading.Heading, width: int) -> None:
    """Too few names straight above the data may mean that its cells were split at decimal commas."""
    if top.header or not top.skipped:
        return
    row = top.skipped[-1]
    words = row.filled == len(row.cells) and not any(map(heading.is_value, row.cells))
    if words and row.filled >= max(2, width / 2) and row.number + 1 == top.data[0].number:
        raise DataError(
            f"line {row.number} looks like {counted(row.filled, 'column name')}, but the next has "
            f"{counted(width, 'field')}. Numbers with a decimal comma need quotes, or another separator. "
            f"If that line is a title, say {option('header', False)}."
        )
