"""Find the header and the first row of data, below any titles and a row of units."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, pairwise

from nearkin.io.errors import DataError, option, shown
from nearkin.io.names import name_key
from nearkin.io.options import ReadOptions
from nearkin.io.schema import Schema
from nearkin.tables.free_text import is_sentence
from nearkin.tables.parsing.dates import looks_like_date
from nearkin.tables.parsing.markers import MISSING, PADDING
from nearkin.tables.parsing.numbers import looks_like_number

SAMPLE_ROWS = 200
# Wide tables show their layout in their first columns.
SAMPLE_COLUMNS = 60
_JUDGED_CELLS = 25  # of a column, to tell whether it mostly holds values
_VALUE_WORDS = ("true", "false", "inf", "-inf", "infinity", "-infinity")


@dataclass(slots=True)
class Row:
    """A non-blank row, and its line or row number in the file."""

    number: int
    cells: list[str]

    @classmethod
    def trimmed(cls, number: int, cells: Iterable[str | None]) -> "Row":
        return cls(number, [cell.strip(PADDING) if cell else "" for cell in cells])

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Heading:
    """A table's first rows, split into the header, the data, and the titles and units that are skipped."""

    header: Row | None
    data: list[Row]
    skipped: list[Row]

    def first_number(self, top: int) -> int:
        """The number of the first data row, counting empty ones. `top` is the number of the first row."""
        if self.header is None:
            return self.data[0].number if self.skipped else top
        last = max([self.header, *self.skipped], key=lambda row: row.number)
        # In text, a quoted cell may run over several lines.
        return min(last.number + "".join(last.cells).count("\n") + 1, self.data[0].number)

    def describe(self, unit: str) -> tuple[dict[str, str], list[str]]:
        """Entries for `Dataset.layout` and `Dataset.notes`. `unit` is "line" or "row"."""
        layout = {"header": f"{unit} {self.header.number}" if self.header else "none"}
        if not self.skipped:
            return layout, []
        numbers = ", ".join(str(row.number) for row in self.skipped[:8]) + ("..." if self.skipped[8:] else "")
        opening = shown(" ".join(filter(None, self.skipped[0].cells)))
        note = (
            f"Skipped above the data: {unit} {numbers} ({opening}). {option('skip_rows')} says how many to "
            "skip."
        )
        return layout, [note]


def is_value(cell: str) -> bool:
    """Whether a cell holds a number, a date or a boolean, as column names seldom do."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell)
    return cell.lower() in _VALUE_WORDS or looks_like_number(cell, with_unit=True) or looks_like_date(cell)


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells. The largest wins a tie, since titles are short."""
    counts = Counter([len(row.cells) for row in rows])
    return max(counts, key=lambda width: (counts[width], width))


def find_heading(
    rows: list[Row], unit: str, options: ReadOptions, schema: Schema | None, *, spaced: bool = False
) -> Heading:
    """Split a table's first rows. If spaces separate the cells (`spaced`), each word of a title is a cell."""
    grid, header, from_top = _Grid(rows, spaced), options.header, options.skip_rows is not None
    start = 0 if from_top else grid.first_table_row()
    # Where the training data had no header, a mostly empty row is data, and not a title.
    while schema and not schema.named and start and grid.may_be_data(rows[start - 1]):
        start -= 1
    known = next((start + at for at, row in enumerate(rows[start:][:3]) if _names_match(row, schema)), None)
    if header is False:
        names = None
    elif known is not None and not (from_top and known):
        names = known
    elif from_top or not grid.has_only_words(rows[start]):
        names = start if header or grid.is_header(start, unit, default=schema is None) else None
    else:
        names = grid.best_names(start)
    data = start if names is None else names + 1
    if names is not None and not from_top:
        # A row of dashes may be one of missing values, and then it needs its prediction.
        is_data = schema and rows[data:] and not grid.has_only_words(rows[data])
        data = data if is_data else grid.after_units(data)
    skipped = [row for index, row in enumerate(rows[:data]) if index != names]
    return Heading(None if names is None else rows[names], rows[data:], skipped)


def _names_match(row: Row, schema: Schema | None) -> bool:
    if not (schema and schema.named):
        return False
    # A list of rows to remove has ids alone.
    names = set(map(name_key, schema.feature_names or [it.name for it in schema.columns if it.role == "id"]))
    return len(names & set(map(name_key, row.cells))) > len(names) / 2


class _Grid:
    """The first rows. A column is "typed" if its lower cells are numbers, dates or booleans."""

    def __init__(self, rows: list[Row], spaced: bool) -> None:
        self.rows, self.width, self.spaced = rows, usual_width(rows), spaced
        full = [row.cells for row in rows if len(row.cells) == self.width]
        self._columns = list(zip(*full[len(full) // 2 :], strict=True))
        self.used = sum(map(any, self._columns))
        self._typed: dict[int, bool] = {}  # filled on demand

    def _is_typed(self, at: int) -> bool:
        if at not in self._typed:
            present = (cell for cell in reversed(self._columns[at]) if cell.lower() not in MISSING)
            cells = list(islice(present, _JUDGED_CELLS))
            self._typed[at] = sum(map(is_value, cells)) > len(cells) / 2
        return self._typed[at]

    def _present_cells(self, row: Row) -> list[tuple[int, str]]:
        # A header may leave out the name of a first column of row names.
        cells = [""] * (self.width == len(row.cells) + 1) + row.cells
        sampled = enumerate(cells[: min(self.width, SAMPLE_COLUMNS)])
        return [(at, cell) for at, cell in sampled if cell.lower() not in MISSING]

    def _typed_cells(self, row: Row) -> list[str]:
        return [cell for at, cell in self._present_cells(row) if self._is_typed(at)]

    def has_only_words(self, row: Row) -> bool:
        """Whether the row has words, and nothing else, in the typed columns."""
        cells = self._present_cells(row)
        if any(is_value(cell) and self._is_typed(at) for at, cell in cells):
            return False
        return any(self._is_typed(at) for at, _ in cells)

    def may_be_data(self, row: Row) -> bool:
        return (
            len(row.cells) == self.width and not self.has_only_words(row) and not row.cells[0].startswith("#")
        )

    def first_table_row(self) -> int:
        """The first row that is not a title, a comment or a detail of the export."""
        return next((index for index, row in enumerate(self.rows) if not self._is_title(index, row)), 0)

    def _is_title(self, index: int, row: Row) -> bool:
        padded = len(row.cells) > self.width and row.filled > 1 and not any(row.cells[self.width :])
        if row.cells[0].startswith("#") and abs(len(row.cells) - self.width) > 1 and not padded:
            return True
        values = [is_value(cell) for cell in row.cells[:SAMPLE_COLUMNS] if cell]
        like_data = any(values[:1]) or sum(values) > len(values) / 2
        if like_data and not self._header_follows(index):
            return False
        if len(row.cells) == self.width - 1 and row.filled == len(row.cells) > 1:
            return self._header_follows(index)
        is_wordy = self.spaced and len(row.cells) > self.width + (row.cells[0] == "#")
        if len(row.cells) < self.width or is_wordy:
            return True
        # Spreadsheets pad a title to the table's width, and a row of data may be mostly empty too.
        if row.filled < self.used and self._header_follows(index):
            return row.filled <= max(2, self.used / 2)
        return row.filled == 1 < self.used and bool(row.cells[0]) and not self._recurs(index, 0)

    def _header_follows(self, index: int) -> bool:
        below = self.rows[index + 1 : index + 30]
        filled, width = self.rows[index].filled, len(self.rows[index].cells)
        fuller = next((row for row in below if row.filled > filled or len(row.cells) > width), None)
        return fuller is not None and self.has_only_words(fuller)

    def _recurs(self, index: int, at: int) -> bool:
        cell = self.rows[index].cells[at]
        return any(row.cells[at : at + 1] == [cell] for row in self.rows[index + 1 :])

    def best_names(self, start: int) -> int:
        """The header among several rows of words: the first that fits, and has the most distinct names."""
        end = start + 1
        while end < len(self.rows) - 1 and self.has_only_words(self.rows[end]):
            end += 1

        def score(index: int) -> tuple[bool, int]:
            cells = self.rows[index].cells
            return not any(cells[self.width :]), len(set(cells) - {""})

        return max(range(start, min(end, start + 30)), key=score)

    def after_units(self, index: int) -> int:
        """Skip the row at `index` if it gives units: it has no number, and no category of the rows below."""
        if index >= len(self.rows) - 1:
            return index
        row = self.rows[index]
        if not self.has_only_words(row) and set(row.cells) - {""} != {"-"}:
            return index
        if any(cell and self._recurs(index, at) for at, cell in enumerate(row.cells[:SAMPLE_COLUMNS])):
            return index
        return index + (not any(map(is_value, row.cells)))

    def is_header(self, index: int, unit: str, *, default: bool) -> bool:
        row = self.rows[index]
        if self.has_only_words(row):
            return True
        if not any(map(self._is_typed, range(min(self.width, SAMPLE_COLUMNS)))):
            return self._is_header_of_text(index, default)
        cells = self._typed_cells(row)
        values = [cell for cell in cells if is_value(cell)]
        if len(values) < len(cells):
            if len(values) < len(cells) / 2 or _ascending(values):
                return True
            raise DataError(
                f"{unit} {row.number} could be column names or data: it has both numbers and "
                f"{shown(next(cell for cell in cells if not is_value(cell)))}. Say {option('header', True)} "
                f"or {option('header', False)}."
            )
        return self._is_numbered_header(index, values)

    def _is_header_of_text(self, index: int, default: bool) -> bool:
        """A category recurs in its column, and a column's name does not."""
        cells, below = self.rows[index].cells[:SAMPLE_COLUMNS], self.rows[index + 1 :]
        if len(cells) == 1 and is_sentence(cells[0]):
            return False
        again = sum(self._recurs(index, at) for at, cell in enumerate(cells) if cell)
        repeating = sum(
            len({tuple(row.cells[at : at + 1]) for row in below}) < len(below) for at in range(len(cells))
        )
        return again < repeating / 2 if again or repeating else default

    def _is_numbered_header(self, index: int, values: list[str]) -> bool:
        """Columns named 0, 1, 2 (as pandas writes them), or by years or wavelengths."""
        cells = self.rows[index].cells
        below = [self._typed_cells(row) for row in self.rows[index + 1 :]]
        if len(below) < 3 or not _ascending(values) or sum(map(_ascending, below)) > len(below) / 2:
            return False
        words = [at for at, cell in enumerate(cells) if cell and not is_value(cell)]
        if any(self._recurs(index, at) for at in words):
            return False
        # Eight values ascend by chance once in 40,320 rows. Fewer need more evidence.
        if len(values) >= 8:
            return True
        if not all(map(str.isdecimal, values)) or len({int(b) - int(a) for a, b in pairwise(values)}) > 1:
            return False
        fractions = any(not cell.isdecimal() for row in below for cell in row)
        return len(values) >= 5 or (fractions and (bool(words) or values[:2] == ["0", "1"]))


def _ascending(cells: list[str]) -> bool:
    if all(map(looks_like_date, cells)):
        return len(set(cells)) == len(cells) > 1
    try:
        amounts = [float(cell) for cell in cells]
    except ValueError:
        return False
    return len(amounts) > 1 and all(before < after for before, after in pairwise(amounts))
