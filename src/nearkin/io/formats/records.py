"""Split blocks of delimited text into rows of cells, and check that each row has the table's width.

Polars parses each regular block. It pads short rows silently and is lenient about stray quotes, so any other
block goes through Python's slower csv module, which can name the line at fault.
"""

import csv
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from operator import length_hint

import numpy as np
import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError, counted, option, shown
from nearkin.io.formats.trimming import empty_rows
from nearkin.io.raw import Places, RawTable
from nearkin.runtime.threads import run_tasks, thread_count
from nearkin.tables.parsing.markers import PADDING

_Rows = tuple[pl.DataFrame, np.ndarray]
_Attempt = tuple[bytes, int, _Rows | None]  # a block, its number of lines, and its rows if it is regular

# Stands for any run of spaces and tabs.
SPACES = " "
_QUOTE, _NEWLINE = ord('"'), ord("\n")
_MOST_CELLS_A_BYTE = 4  # Polars would pad each of a million empty lines to the table's width
_MOST_PADDED_CELLS = 5_000_000  # in one block's malformed rows, which are padded too
# A cell that opens with a quote, and is no properly quoted cell.
_BARE_QUOTE = re.compile(rb'(?<![^\t\n])(?!"(?:[^"\t\n]|"")*+" *[\t\n])"[^\t\n]*')
_WORD = re.compile(r'"((?:[^"]|"")*+)"(?![^ \t\n])|([^ \t\n]+)')


def split_lines(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line, from 0, and its cells. The lines keep their ends."""
    if separator == SPACES:
        for offset, line in enumerate(lines):
            yield offset, [bare or quoted.replace('""', '"') for quoted, bare in _WORD.findall(line)]
        return
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    reader, offset = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 0
    for cells in reader:
        yield offset, cells
        offset = reader.line_num


def is_comment(cells: list[str]) -> bool:
    """True for "# a note" and "#a note", but not for a row that opens with "#1042" or "#ff0000"."""
    return bool(re.match(r"#(?!\w)|```" if any(cells[1:]) else r"#(?!\w\S*\s*$)|```", cells[0]))


def to_lines(block: bytes) -> list[str]:
    return [line + "\n" for line in block.decode().split("\n")[:-1]]


class Splitter:
    """Splits one block after another. A quoted cell may run on from one block into the next.

    A column is parsed as its given type until a cell does not fit, and from then on is kept as text.
    A record with the wrong number of fields is padded or cut, and listed in `malformed` by its line.
    With `keeps_empty_rows`, `empty_rows` has the lines of the last `split` that are rows without values,
    such as ",,". A blank line is such a row only in a table of one column.
    """

    def __init__(
        self,
        separator: str,
        types: Mapping[str, type[pl.DataType]],
        first_line: int,
        *,
        keeps_empty_rows: bool = False,
    ) -> None:
        self._keeps_empty_rows, self.empty_rows = keeps_empty_rows, list[int]()
        self._separator, self._types, self._width, self._line = separator, dict(types), len(types), first_line
        # A header also stops Polars from taking a first cell such as "x^2" for compressed data.
        self._header = separator.join(f'"{at}"' for at in range(len(types))).encode() + b"\n"
        self.malformed: dict[int, str] = {}
        self.last_quoted_empty = 0  # the last line that is "", as pandas writes a lone missing value
        self._rest, self._met_empty = b"", False
        self._comments, self._first_comment = 0, ""

    @property
    def notes(self) -> list[str]:
        note = f"Skipped as comments: {counted(self._comments, 'line')}, the first at {self._first_comment}."
        return [note] if self._comments else []

    def split(self, blocks: Iterator[bytes], count: int) -> list[_Rows]:
        """Split up to `count` more blocks. Gives each block's rows, and the line on which each row starts."""
        types, parts, tried = dict(self._types), [], dict[int, _Attempt]()
        numbered, lock = enumerate(blocks), threading.Lock()
        self.empty_rows, self.malformed = [], {}

        def try_next(_: int) -> None:
            with lock:
                at, block = next(numbered, (0, b""))
            if block:
                tried[at] = self._attempt(block)

        # One block leaves Polars' threads idle at its start and its end, so several are tried at once.
        run_tasks(try_next, range(count), thread_count(None) if count > 1 else 1)
        for at in range(len(tried)):
            block, lines, regular = tried.pop(at)
            if self._rest or types != self._types:
                block, lines, regular = self._attempt(self._rest + block)
            first_line, self._rest = self._line, b""
            cells, offsets = regular or self._split_irregular(block)
            cells.columns = list(self._types)
            if list(map(type, cells.dtypes)) != list(self._types.values()):
                cells = pl.DataFrame([self._typed(column) for column in cells])
            self._line += lines - self._rest.count(b"\n")
            if len(self._rest) > limits.ROW_BYTES:
                self.finish()
            parts.append((cells, offsets + first_line))
            if self._keeps_empty_rows:
                self.empty_rows += self._empty_rows(
                    block, RawTable(cells, Places("line", offsets)), first_line
                )
        return parts

    def _empty_rows(self, block: bytes, table: RawTable, first_line: int) -> list[int]:
        offsets = table.places.positions[empty_rows(table)].tolist()
        lines, separator = block.split(b"\n") if offsets else [], self._separator.strip(" ").encode() or b'"'
        if quoted := [first_line + at for at in offsets if b'"' in lines[at]]:
            self.last_quoted_empty = quoted[-1]
        return [first_line + at for at in offsets if self._width == 1 or separator in lines[at]]

    def _attempt(self, block: bytes) -> _Attempt:
        if self._separator == SPACES and b'"' not in block:
            block = _single_spaced(block)
        lines = int(np.count_nonzero(np.frombuffer(block, np.uint8) == _NEWLINE))
        regular = self._split_regular(block, lines)
        if self._separator == "\t" and self._width > 1 and (regular is None or regular[0].height < lines):
            block, written = _with_bare_quotes_escaped(block, self._width), block
            regular = regular if block == written else self._split_regular(block, lines)
        return block, lines, regular

    def finish(self) -> None:
        """Refuse a file that ends inside quotes."""
        if self._rest:
            raise DataError(
                f"line {self._line}: a quote opens and never closes. It is a stray, or the file is cut off."
            )

    def _typed(self, text: pl.Series) -> pl.Series:
        values = text.cast(self._types[text.name], strict=False)
        if values.count() == text.count():
            return values
        self._types[text.name] = pl.String
        return text

    def _parse(self, block: bytes, types: Iterable[type[pl.DataType]]) -> pl.DataFrame | None:
        schema = {str(position): dtype for position, dtype in enumerate(types)}
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(self._header + block, separator=self._separator, schema=schema)
        return None

    def _split_regular(self, block: bytes, lines: int) -> _Rows | None:
        if lines * self._width > _MOST_CELLS_A_BYTE * len(block):
            return None
        data, separator = np.frombuffer(block, np.uint8), ord(self._separator)
        quotes = np.flatnonzero(data == _QUOTE) if b'"' in block else np.empty(0, np.intp)
        if len(quotes):
            neighbours = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
            fitting = (neighbours == separator) | (neighbours == _NEWLINE) | (neighbours == _QUOTE)
            if len(quotes) % 2 or not fitting.all() or self._separator == SPACES:
                return None
        cells = self._parse(block, self._types.values())
        if cells is None and (cells := self._parse(block, [pl.String] * self._width)) is None:
            return None
        # Polars refuses a long row, and pads a short one.
        if cells.height == lines and not cells.to_series(-1).has_nulls():
            return cells, np.arange(lines)
        ends, is_separator = np.flatnonzero(data == _NEWLINE), data == separator
        last_lines = np.flatnonzero(np.searchsorted(quotes, ends) % 2 == 0)
        if len(quotes):
            is_separator &= ~np.bitwise_xor.accumulate(data == _QUOTE)
        filled_rows = np.count_nonzero(np.diff(ends[last_lines], prepend=-1) > 1)
        separators = filled_rows * (self._width - 1)
        if np.count_nonzero(is_separator) != separators or cells.height != len(last_lines):
            return None
        return cells, np.concatenate([[0], last_lines + 1])[:-1]

    def _split_irregular(self, block: bytes) -> _Rows:
        lines, rows, offsets = to_lines(block), [], []
        unread, done = iter(lines), 0
        try:
            for offset, cells in split_lines(unread, self._separator, strict=True):
                done = len(lines) - length_hint(unread)
                if len(cells) == self._width or self._is_row(cells, offset):
                    rows.append(cells[: self._width] + [""] * (self._width - len(cells)))
                    offsets.append(offset)
                    if self.malformed and len(rows) * self._width > _MOST_PADDED_CELLS + 4 * len(block):
                        raise DataError("line {} {}".format(*next(iter(self.malformed.items()))))
        except csv.Error as error:
            if "unexpected end of data" not in str(error):
                raise DataError(
                    f"line {self._line + done}: a quoted cell has text after its closing quote, or a quote "
                    'never closes. Inside quotes, a quote is written twice: "5"" nail".'
                ) from error
            self._rest = "".join(lines[done:]).encode()
        columns = zip(*rows, strict=True) if rows else [()] * self._width
        frame = pl.DataFrame(
            [pl.Series(name, cells, pl.String) for name, cells in zip(self._types, columns, strict=True)]
        )
        return frame.with_columns(pl.all().replace("", None)), np.array(offsets, np.int64)

    def _is_row(self, cells: list[str], offset: int) -> bool:
        """For a record of another width: False for a comment, and for most empty lines."""
        filled = [position for position, cell in enumerate(cells) if cell.strip(PADDING)]
        if not filled and self._keeps_empty_rows and (len(cells) > 1 or self._width == 1):
            return True
        if not filled:  # The first empty row is passed on, so that a note can name it.
            is_first, self._met_empty = not self._met_empty, True
            return is_first
        if filled[-1] < self._width < len(cells) and (len(filled) > 1 or not is_comment(cells)):
            return True
        if is_comment(cells):
            self._comments += 1
            if not self._first_comment:
                self._first_comment = f"line {self._line + offset} ({shown(self._separator.join(cells))})"
            return False
        short = len(cells) < self._width
        cause = (
            "It may be cut off, or be a note." if short else "A cell that holds the separator needs quotes."
        )
        self.malformed[self._line + offset] = (
            f"has {counted(len(cells), 'field')}, but the table has {self._width}: "
            f"{shown(self._separator.join(cells))}. {cause} Correct the line, name another "
            f"{option('separator')}, or use {option('skip_bad_rows', True)}."
        )
        return True


def _with_bare_quotes_escaped(block: bytes, width: int) -> bytes:
    """Tab-separated corpora quote nothing, so a text may open with a quote that is a part of it.

    That is known where every line is a whole row. The last line's cell may run on into the next block.
    """
    if b'"' not in block or any(line.count(b"\t") != width - 1 for line in block.split(b"\n") if line):
        return block
    last = block.rfind(b"\n", 0, -1) + 1
    return _BARE_QUOTE.sub(lambda cell: b'"%b"' % cell[0].replace(b'"', b'""'), block[:last]) + block[last:]


def _single_spaced(block: bytes) -> bytes:
    text = pl.Series([block]).cast(pl.String)
    return text.str.replace_all(r"[ \t]{2,}|\t", " ").str.replace_all(r"(?m)^ | $", "").cast(pl.Binary)[0]
