"""The spellings of "no value"."""

import unicodedata
from collections.abc import Collection, Sequence

import polars as pl

from nearkin.io.cells import numbers
from nearkin.runtime.threads import spans

_JOINED_CELLS = 50_000
_SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# Among text, words such as "None" and "-" are often real categories.
_IN_TEXT = {"", "?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *_SPREADSHEET_ERRORS}
MISSING = frozenset(
    [marker.lower() for marker in _IN_TEXT]
    + ["na", "n.a.", "nat", "none", "missing", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"]
)
# Spaces of every kind, and the NULs that fixed-width exports leave.
PADDING = " \t\n\r\0\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}\N{ZERO WIDTH SPACE}"


def blank_where(cells: pl.Series, mask: pl.Series) -> pl.Series:
    return cells.set(mask.fill_null(False), None) if mask.any() else cells


def present_values(cells: pl.Series) -> pl.Series:
    """The cells of a column of numbers, dates or booleans, trimmed, with null for each missing one."""
    cells = cells.str.strip_chars(PADDING)
    return blank_where(cells, cells.str.to_lowercase().is_in(list(MISSING)))


def present_text(cells: pl.Series, *, keeps_na: bool) -> pl.Series:
    """The cells of a column of text, trimmed, in one Unicode form, with null for each missing one."""
    # Ids seldom need either step, and a look at their joined text is quicker than taking it.
    texts = (cells[span].str.join("").item() for span in spans(len(cells), _JOINED_CELLS))
    if not all(text.isascii() and not any(space in text for space in PADDING) for text in texts):
        cells = cells.str.strip_chars(PADDING)
        if cells.str.len_bytes().sum() != cells.str.len_chars().sum():
            cells = cells.str.normalize("NFC")
    return blank_where(cells, cells.is_in([*_IN_TEXT] + ["NA"] * (not keeps_na)))


def tidied(cells: Collection[str]) -> dict[str, str | None]:
    """What `present_text` makes of each cell, with "NA" kept. On a few, one call to Polars costs more."""
    tidy = [unicodedata.normalize("NFC", cell.strip(PADDING)) for cell in cells]
    return {cell: None if text in _IN_TEXT else text for cell, text in zip(cells, tidy, strict=True)}


def markers_among(cells: pl.Series) -> list[str]:
    """The words for "no value" that stand in a column of text."""
    return sorted(set(cells.filter(cells.is_in(list(_IN_TEXT - {""})))))


def blank_markers(table: pl.DataFrame, markers: Sequence[str]) -> pl.DataFrame:
    """Empty the cells that hold one of the user's own markers. -999 also stands for -999.0 and -999,00.

    What only the column's decimal mark or unit can settle, as -9,999, is left to `blank_amounts`.
    """
    if not markers:
        return table
    texts = pl.Series([str(marker) for marker in markers], dtype=pl.String)
    amounts = _sure_amounts(texts).drop_nulls().to_list()

    def blanked(cells: pl.Series) -> pl.Series:
        if cells.dtype.is_numeric():
            return blank_amounts(cells, markers, ".")
        if cells.dtype != pl.String:
            return cells
        text = cells.str.strip_chars(PADDING)
        return blank_where(cells, text.is_in(texts.to_list()) | _sure_amounts(text).is_in(amounts))

    return pl.DataFrame([blanked(cells) for cells in table])


def _sure_amounts(texts: pl.Series) -> pl.Series:
    """The numbers whose point or comma cannot set off thousands."""
    sure = blank_where(texts, texts.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"))
    return sure.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def blank_amounts(values: pl.Series, markers: Sequence[str], decimal: str) -> pl.Series:
    """Empty the numbers that equal a marker. One that could be read in two ways is read with `decimal`."""
    if not markers:
        return values
    texts = numbers.split_unit(pl.Series([str(marker) for marker in markers], dtype=pl.String))[0]
    own = numbers.to_plain(texts, decimal).cast(pl.Float64, strict=False)
    amounts = _sure_amounts(texts).fill_null(blank_where(own, ~numbers.fits(texts, decimal))).drop_nulls()
    # In single precision, -999.9 is another number than in double.
    dtype = values.dtype if values.dtype.is_float() else pl.Float64
    return blank_where(values, values.cast(dtype).is_in(amounts.cast(dtype).implode()))
