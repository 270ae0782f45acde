"""Missing-value markers, such as "NA" and "?", and the trimming of cells."""

from collections.abc import Sequence

import polars as pl

from nearkin.tables.parsing import numbers

_SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# Missing in any column. "NA" is decided for each column of text, since it is also Namibia's code.
_ALWAYS_MISSING = ["", "?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *_SPREADSHEET_ERRORS]
# Missing among numbers, dates and booleans, in any letter case. Among text, "None" and "-" are categories.
MISSING = frozenset(
    [marker.lower() for marker in _ALWAYS_MISSING]
    + ["na", "n.a.", "nat", "none", "missing", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"]
)
# Spaces of every kind, and the NULs that fixed-width exports leave.
PADDING = " \t\n\r\0\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}\N{ZERO WIDTH SPACE}"


def null_where(cells: pl.Series, mask: pl.Series) -> pl.Series:
    return cells.set(mask.fill_null(False), None) if mask.any() else cells


def clean_values(cells: pl.Series, unit: str = "") -> pl.Series:
    """Trim the cells of a column of numbers, dates or booleans, and make the missing ones null.

    A marker still counts with the column's `unit` beside it, as in "null kW".
    """
    bare = cells = cells.str.strip_chars(PADDING)
    if unit:
        bare = cells.str.normalize("NFKC").str.strip_suffix(unit).str.strip_prefix(unit).str.strip_chars()
    return null_where(cells, bare.str.to_lowercase().is_in(list(MISSING)))


def clean_text(cells: pl.Series) -> pl.Series:
    """Trim the cells of a column of text, normalise their Unicode, and make the missing ones null.

    "NA" is kept.
    """
    cells = cells.str.strip_chars(PADDING)
    if (non_ascii := cells.str.len_bytes() != cells.str.len_chars()).any():
        rows = non_ascii.arg_true()
        cells = cells.scatter(rows, cells[rows].str.normalize("NFC"))
    return null_where(cells, cells.is_in(_ALWAYS_MISSING))


def markers_among(cells: pl.Series) -> list[str]:
    """The missing-value markers that occur in a column of text, other than "NA" and the empty cell."""
    return sorted(set(cells.filter(cells.is_in(_ALWAYS_MISSING))) - {""})


def apply_markers(table: pl.DataFrame, markers: Sequence[str]) -> pl.DataFrame:
    """Null the cells that hold one of the user's own markers. -999 also matches -999.0 and -999,00.

    Cells such as -9,999, whose value depends on the decimal mark, are left to `apply_numeric_markers`.
    """
    if not markers:
        return table
    texts = pl.Series([str(marker) for marker in markers], dtype=pl.String)
    amounts = _unambiguous_numbers(texts).drop_nulls().to_list()

    def applied(cells: pl.Series) -> pl.Series:
        if cells.dtype.is_numeric():
            return apply_numeric_markers(cells, markers, ".")
        if cells.dtype != pl.String:
            return cells
        text = cells.str.strip_chars(PADDING)
        return null_where(cells, text.is_in(texts.to_list()) | _unambiguous_numbers(text).is_in(amounts))

    return pl.DataFrame([applied(cells) for cells in table])


def _unambiguous_numbers(texts: pl.Series) -> pl.Series:
    """Parse the numbers whose point or comma cannot be a thousands separator."""
    sure = null_where(texts, texts.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"))
    return sure.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def apply_numeric_markers(values: pl.Series, markers: Sequence[str], decimal: str) -> pl.Series:
    """Null the numbers that equal a marker. An ambiguous marker is parsed with the mark `decimal`."""
    if not markers:
        return values
    texts = numbers.split_unit(pl.Series([str(marker) for marker in markers], dtype=pl.String))[0]
    own = numbers.to_plain(texts, decimal).cast(pl.Float64, strict=False)
    amounts = _unambiguous_numbers(texts).fill_null(null_where(own, ~numbers.fits(texts, decimal)))
    return null_equal(values, amounts.drop_nulls().to_list())


def null_equal(values: pl.Series, amounts: list[float]) -> pl.Series:
    # Compared in the column's own precision, since -999.9 differs between float32 and float64.
    dtype = values.dtype if values.dtype.is_float() else pl.Float64
    return null_where(values, values.cast(dtype).is_in(pl.Series(amounts, dtype=dtype).implode()))
