"""Guess the field separator of a text table."""

import csv
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial

from nearkin.io.errors import DataError, option, shown
from nearkin.io.formats.heading import SAMPLE_COLUMNS, SAMPLE_ROWS, Row, is_value, usual_width
from nearkin.io.formats.records import SPACES, split_lines
from nearkin.tables.parsing.numbers import looks_like_number

NAMES = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "space"}


class _Trial:
    """How well one separator splits the first lines."""

    def __init__(self, mark: str, rows: list[Row]) -> None:
        self.mark, self.rows, self.width = mark, rows, usual_width(rows)
        self.usual = [row for row in rows if len(row.cells) == self.width]
        self.is_regular = len(self.usual) >= 0.6 * len(rows)

    def value_characters(self) -> int:
        recent = self.usual[-40:]
        cells = (cell for row in recent for cell in row.cells[:SAMPLE_COLUMNS])
        return round(40 * sum(map(len, filter(is_value, cells))) / len(recent))


def parse_separator(text: str) -> str:
    by_name = {name: separator for separator, name in NAMES.items()} | {"\\t": "\t"}
    separator = by_name.get(text.lower(), text)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise DataError(f"{option('separator')} must be one character, 'tab' or 'space', not {shown(text)}.")
    return separator


def split_head(lines: list[str], separator: str | None, first_line: int) -> tuple[str, list[Row]]:
    """The separator, guessed if none is given, and the first rows."""
    split = cache(partial(_first_rows, lines, first_line))
    if separator is None:
        sampled = lines[: 2 * SAMPLE_ROWS]
        rest = _without_comments(sampled)
        separator = _guess_separator(rest, split if rest == sampled else partial(_first_rows, rest, 0))
    return separator, split(separator)


def _first_rows(lines: list[str], first_line: int, separator: str) -> list[Row]:
    rows = []
    with suppress(csv.Error):  # Reading the whole file reports it, with its line.
        for offset, cells in split_lines(lines, separator, strict=False):
            if any((row := Row.trimmed(first_line + offset, cells)).cells):
                rows.append(row)
            if len(rows) == SAMPLE_ROWS:
                break
    return rows


def _without_comments(lines: list[str]) -> list[str]:
    if "#" not in "".join(lines):
        return lines
    # Where most lines open with a # and a word, those are rows with ids or colours.
    hashed_ids = sum(bool(re.match(r"#\w", line)) for line in lines) > len(lines) / 2
    comment = re.compile(r"#(?!\w)" if hashed_ids else "#")
    return [line for line in lines if not comment.match(line)] or lines


def _guess_separator(lines: list[str], split: Callable[[str], list[Row]]) -> str:
    """The separator that gives rows of one width, and the most cells that are whole values."""
    text = "".join(lines)

    def trials(marks: Iterable[str]) -> list[_Trial]:
        present = (mark for mark in marks if mark in text or (mark == SPACES and "\t" in text))
        tried = (_Trial(mark, rows) for mark in present if (rows := split(mark)))
        return [trial for trial in tried if trial.width > 1]

    marked = trials(mark for mark in NAMES if mark != SPACES)
    # Under a header of one name, commas in sentences are punctuation.
    is_prose = all(it.mark == "," and len(it.rows[0].cells) == 1 and not it.is_regular for it in marked)
    if is_prose and any(map(_are_sentences, trials(SPACES))):
        return "\t"  # so that spaces and commas stay in their cells
    if not marked:
        return SPACES if trials(SPACES) else ","
    best = max(marked, key=lambda it: (it.is_regular, marked[1:] and it.value_characters(), len(it.usual)))
    return SPACES if any(_spaces_win(spaced, best) for spaced in trials(SPACES)) else best.mark


def _are_sentences(spaced: _Trial) -> bool:
    """Whether lines with spaces and no other separator are one column of text, and not a table."""
    cells = [cell for row in spaced.rows for cell in row.cells[:SAMPLE_COLUMNS]]
    if sum(map(is_value, cells)) >= len(cells) / 2:
        return False
    has_one_name = len(spaced.rows[0].cells) == 1
    columns = zip(*(row.cells[:SAMPLE_COLUMNS] for row in spaced.usual[-40:]), strict=True)
    has_values = any(sum(map(is_value, column)) > len(column) / 2 for column in columns)
    return has_one_name or len(spaced.usual) < (0.6 if has_values else 0.9) * len(spaced.rows)


def _is_decimal(word: str, mark: str) -> bool:
    return looks_like_number(word) and word[-1] != mark


def _spaces_win(spaced: _Trial, marked: _Trial) -> bool:
    """Spaces also occur inside fields, so they win only where the other separator splits lines badly."""
    if not spaced.is_regular:
        return False
    if marked.mark == "\t":
        # Uneven runs of tabs, or aligned numbers between two tabs.
        is_uneven = len(spaced.usual) > len(marked.usual) + 2
        return is_uneven or _joins_numbers(r"[-+.,\d]+  +[-+.,\d]+(?: |$)", marked.rows)
    if not marked.is_regular:
        return spaced.value_characters() >= marked.value_characters()
    # The mark is a decimal comma, unless a header splits at it and not at spaces.
    words = [cell for row in spaced.usual[-40:] for cell in row.cells if marked.mark in cell]
    in_numbers = sum(_is_decimal(word, marked.mark) for word in words) >= 0.9 * len(words)
    return in_numbers and (
        len(spaced.usual) >= len(marked.usual) or _joins_numbers(r"\d+\s+[-+]?\d+$", marked.rows)
    )


def _joins_numbers(two_numbers: str, rows: list[Row]) -> bool:
    """Whether a separator leaves two numbers in one cell in most rows."""
    cells = (cell for row in rows for cell in row.cells[:SAMPLE_COLUMNS])
    return sum(not is_value(cell) for cell in filter(re.compile(two_numbers).match, cells)) > len(rows) / 2
