"""Find what separates the fields of a text table."""

import csv
import re
from typing import NamedTuple

from nearkin.io.cells.numbers import looks_like_number
from nearkin.io.errors import DataError, shown
from nearkin.io.formats.heading import SAMPLE_COLUMNS, SAMPLE_ROWS, Row, is_value, usual_width
from nearkin.io.formats.records import SPACES, split_lines

NAMES = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "space"}


class _Trial(NamedTuple):
    """How well one separator splits the first lines. The larger, the better."""

    regular: bool
    value_characters: int
    rows: int


def parse_separator(text: str) -> str:
    by_name = {name: separator for separator, name in NAMES.items()} | {"\\t": "\t"}
    separator = by_name.get(text.lower(), text)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise DataError(f"--separator must be one character, 'tab' or 'space', not {shown(text)}.")
    return separator


def first_rows(lines: list[str], separator: str, first_line: int) -> list[Row]:
    rows = []
    try:
        for offset, cells in split_lines(lines, separator, strict=False):
            if (row := Row.trimmed(first_line + offset, cells)).filled:
                rows.append(row)
            if len(rows) == SAMPLE_ROWS:
                break
    except csv.Error:
        pass  # Reading the whole file reports it, with its line.
    return rows


def guess_separator(lines: list[str]) -> str:
    """The separator that gives rows of one width, and the most cells that are whole values."""
    lines = lines[: 2 * SAMPLE_ROWS]
    # Where most lines open with a # and a word, those are rows with ids or colours.
    hashed_ids = sum(bool(re.match(r"#\w", line)) for line in lines) > len(lines) / 2
    comment = re.compile(r"#(?!\w)" if hashed_ids else "#")
    lines = [line for line in lines if not comment.match(line)] or lines
    text = "".join(lines)
    present = [
        separator for separator in NAMES if separator in text or (separator == SPACES and "\t" in text)
    ]
    if present == [","]:
        return ","
    tables = {separator: first_rows(lines, separator, 0) for separator in present}
    tables = {separator: rows for separator, rows in tables.items() if rows and usual_width(rows) > 1}
    spaced = tables.pop(SPACES, None)
    if not tables:
        return SPACES if spaced else ","
    trials = (
        {separator: _trial(rows) for separator, rows in tables.items()} if len(tables) > 1 or spaced else {}
    )
    best = max(tables, key=lambda separator: trials.get(separator, ()))
    if spaced and _spaces_win(spaced, tables[best], best, trials[best]):
        return SPACES
    return best


def _usual_rows(rows: list[Row]) -> list[Row]:
    width = usual_width(rows)
    return [row for row in rows if len(row.cells) == width]


def _trial(rows: list[Row]) -> _Trial:
    usual = _usual_rows(rows)
    recent = usual[-40:]
    characters = sum(len(cell) for row in recent for cell in row.cells[:SAMPLE_COLUMNS] if is_value(cell))
    return _Trial(len(usual) >= 0.6 * len(rows), round(40 * characters / len(recent)), len(usual))


def _spaces_win(spaced: list[Row], marked: list[Row], mark: str, trial: _Trial) -> bool:
    """Spaces also stand inside fields, so they must explain something that the other separator does not."""
    by_spaces = _trial(spaced)
    if not by_spaces.regular:
        return False
    if mark == "\t":
        # Uneven runs of tabs, or aligned numbers between two tabs.
        return by_spaces.rows > trial.rows + 2 or _glues(r"[-+.,\d]+  +[-+.,\d]+(?: |$)", marked)
    if not trial.regular:
        return by_spaces.value_characters >= trial.value_characters
    # The mark is a decimal comma, unless a header splits at it and not at spaces.
    words = [cell for row in _usual_rows(spaced)[-40:] for cell in row.cells if mark in cell]
    in_numbers = sum(looks_like_number(word) and word[-1] != mark for word in words) >= 0.9 * len(words)
    return in_numbers and (by_spaces.rows >= trial.rows or _glues(r"\d+\s+[-+]?\d+$", marked))


def _glues(two_numbers: str, rows: list[Row]) -> bool:
    """Whether a separator leaves two numbers in one cell in most rows."""
    cells = (cell for row in rows for cell in row.cells[:SAMPLE_COLUMNS])
    return sum(not is_value(cell) for cell in filter(re.compile(two_numbers).match, cells)) > len(rows) / 2
