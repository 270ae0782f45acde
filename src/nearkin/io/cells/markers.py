"""The spellings of "no value"."""

from collections.abc import Sequence

import polars as pl

# Among text, words such as "None" and "-" are often real categories.
_IN_TEXT = ["", "?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N"]
_SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
MISSING = frozenset(
    [marker.lower() for marker in _IN_TEXT + _SPREADSHEET_ERRORS]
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
    cells = cells.str.strip_chars(PADDING)
    if cells.str.len_bytes().sum() != cells.str.len_chars().sum():
        cells = cells.str.normalize("NFC")
    return blank_where(cells, cells.is_in(_IN_TEXT + _SPREADSHEET_ERRORS + ([] if keeps_na else ["NA"])))


def blank_markers(table: pl.DataFrame, markers: Sequence[str]) -> pl.DataFrame:
    """Empty the cells that hold one of the user's own markers. -999 also stands for -999.0."""
    texts = [str(marker) for marker in markers]
    amounts = pl.Series(texts, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_list()

    def blanked(cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.String:
            trimmed = cells.str.strip_chars(PADDING)
            marked = trimmed.is_in(texts) | trimmed.cast(pl.Float64, strict=False).is_in(amounts)
            return blank_where(cells, marked)
        return (
            blank_where(cells, cells.cast(pl.Float64).is_in(amounts)) if cells.dtype.is_numeric() else cells
        )

    return pl.DataFrame([blanked(cells) for cells in table]) if markers else table
