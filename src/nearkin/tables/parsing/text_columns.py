"""Parse the text columns of a data frame or array, by the same rules as the columns of a file.

Columns come and go as NumPy arrays. Text is an object array of strings, with None for a missing value.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from nearkin.tables.parsing.column import Column
from nearkin.tables.parsing.conventions import Hints, resolve_conventions
from nearkin.tables.parsing.convert import convert
from nearkin.tables.parsing.errors import CellError
from nearkin.tables.parsing.infer import infer_column, text_column
from nearkin.tables.parsing.raw_column import RawColumn

_POSTCODE_DIGITS = 5


def parse_training(
    texts: dict[str, np.ndarray], *, is_frame: bool, is_typed: bool, has_fractions: bool
) -> dict[str, tuple[Column, np.ndarray]]:
    """Infer each column's type, and convert it.

    `is_typed` says that the table has columns other than text, and `has_fractions` that one holds fractions.
    """
    raw = {name: _raw(name, cells) for name, cells in texts.items()}
    columns = [
        text_column(cells) if is_frame and _are_digit_codes(cells, is_typed) else infer_column(cells)
        for cells in raw.values()
    ]
    columns = resolve_conventions(raw, columns, Hints(has_decimal_points=has_fractions))
    return {column.name: (column, _to_numpy(convert(raw[column.name], column))) for column in columns}


def parse_like(texts: np.ndarray, column: Column) -> np.ndarray:
    """Convert with the training data's conventions or, if the values contradict those, with their own."""
    raw = _raw(column.name, texts)
    try:
        return _to_numpy(convert(raw, column))
    except CellError:
        if column.kind == "boolean":  # it is a number to a model, as it is where the frame has booleans
            column = replace(column, kind="number")
        [own] = resolve_conventions({column.name: raw}, [column], Hints())
        return _to_numpy(convert(raw, own))


def _raw(name: str, texts: np.ndarray) -> RawColumn:
    return RawColumn(pl.Series(name, texts.tolist(), pl.String))


def _are_digit_codes(raw: RawColumn, is_typed: bool) -> bool:
    """In a frame that has typed columns, digits were left as text on purpose, as for a postcode.

    A frame of text alone declares nothing, so there the digits must also look like codes.
    """
    sample = raw.sample
    if sample.is_empty() or not sample.str.contains(r"^\d+$").all():
        return False
    widths = sample.str.len_chars()
    return is_typed or (widths.n_unique() == 1 and widths[0] >= _POSTCODE_DIGITS)


def _to_numpy(values: pl.Series) -> np.ndarray:
    if values.dtype == pl.Date:
        values = values.cast(pl.Datetime("us"))
    elif values.dtype == pl.Boolean and values.has_nulls():
        values = values.cast(pl.Float64)
    return values.to_numpy(writable=True)
