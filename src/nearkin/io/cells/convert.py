"""Turn a column into the type that its `Column` says, or name the cell that does not fit."""

import math
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import polars as pl

from nearkin.io.cells import categories, dates, numbers
from nearkin.io.cells.column import Cells, for_each
from nearkin.io.cells.markers import PADDING, blank_amounts, present_text, present_values
from nearkin.io.errors import DataError, shown
from nearkin.io.schema import Column, Kind

_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}


def native_kind(cells: Cells) -> Kind | None:
    """The kind of a column that its format has typed."""
    if cells.is_float or cells.dtype.is_numeric() or cells.dtype == pl.Null:
        return "number"
    if cells.dtype == pl.Boolean:
        return "boolean"
    return "date" if cells.dtype in (pl.Date, pl.Datetime) else None


def convert_all(
    cells: dict[str, Cells], columns: list[Column], notes: list[str], missing: Sequence[str] = ()
) -> dict[str, pl.Series]:
    wanted = {column.name: column for column in columns}
    own_notes: dict[str, list[str]] = {name: [] for name in wanted}
    used = [cells[name] for name in wanted]
    values = for_each(lambda it: convert(it, wanted[it.name], own_notes[it.name], missing), used)
    notes += [note for some in own_notes.values() for note in some]
    return dict(zip(wanted, values, strict=True))


def convert(cells: Cells, column: Column, notes: list[str], missing: Sequence[str] = ()) -> pl.Series:
    if not cells.is_text:
        if native_kind(cells) == column.kind:
            return _tidy_native(cells)
        cells = _as_text(cells)
    if column.kind == "text":
        text = _to_text(cells, column, notes)
        if column.kept_markers:
            written = cells.values.str.strip_chars(PADDING)
            text = written.zip_with(written.is_in(column.kept_markers).fill_null(False), text)
        return text
    if column.kind == "number":
        values = blank_amounts(_to_numbers(cells, column), missing, column.decimal or ".")
        return _finite(cells, values) if values.dtype.is_float() else values
    if column.kind == "date":
        return _to_dates(cells, column.date_format or dates.YEAR_FIRST)
    values = present_values(cells.values)
    parsed = values.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
    return _all_parsed(cells, values, parsed, "which is neither true nor false")


def _tidy_native(cells: Cells) -> pl.Series:
    values, dtype = cells.values, cells.dtype
    if cells.is_float:
        return _finite(cells, values)
    if isinstance(dtype, pl.Datetime):
        if dtype.time_zone:
            values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return values.cast(pl.Datetime("us"))
    return values.cast(pl.Float64) if dtype.is_decimal() or dtype == pl.Null else values


def _as_text(cells: Cells) -> Cells:
    values = cells.values
    if native_kind(cells) is None:
        raise DataError(
            f"column {shown(cells.name)} is of type {values.dtype}, which has no distance. "
            "Leave it out with --ignore."
        )
    if cells.is_float:  # so that 7.0 is the category "7"
        values = numbers.parse_plain(values.cast(pl.String))
    return Cells(values.cast(pl.String), cells.places)


def _to_text(cells: Cells, column: Column, notes: list[str]) -> pl.Series:
    values, tidied = cells.values, cells.tidied
    if tidied is None:
        values = present_text(values, keeps_na=True) if column.keeps_na else cells.text
        tidied = {value: value for value in values.unique()} if column.spellings else {}
    elif not column.keeps_na and "NA" in tidied.values():
        tidied = {cell: None if value == "NA" else value for cell, value in tidied.items()}
    if others := categories.respellings(tidied.values(), column.spellings):
        other, usual = next(iter(others.items()))
        notes.append(
            f"In {shown(column.name)}, other spellings such as {shown(other)} count as {shown(usual)}. "
            "--text keeps them apart."
        )
        tidied = {cell: value and others.get(value, value) for cell, value in tidied.items()}
    if list(tidied) == list(tidied.values()):
        return values
    return values.replace_strict(tidied, return_dtype=pl.String)


def _odd_rows(cells: Cells, quick: pl.Series) -> np.ndarray | None:
    """The rows that a quick parse has left to a careful one."""
    if quick.null_count() == cells.values.null_count():
        return None
    return (quick.is_null() & cells.values.is_not_null()).arg_true().to_numpy()


def _to_numbers(cells: Cells, column: Column) -> pl.Series:
    text = cells.values
    if column.decimal == ",":  # make 1,5 plain, and 1.500 not
        text = text.str.replace(".", "'", literal=True).str.replace(",", ".", literal=True)
        text = text if cells.stored is None else cells.values.zip_with(cells.stored, text)
    quick = cells.plain if text is cells.values else numbers.parse_plain(text)
    if (odd := _odd_rows(cells, quick)) is None:
        return quick
    return numbers.parse_plain(text.clone().scatter(odd, _written_plainly(cells.take(odd), column)))


def _written_plainly(cells: Cells, column: Column) -> pl.Series:
    values = present_values(cells.values)
    if not values.count():
        return values
    bare, units = numbers.split_unit(values)
    if (wrong := units != column.unit).any():
        expected = f"the column's unit is {shown(column.unit)}" if column.unit else "the column has no unit"
        _refuse(cells, wrong, f"but {expected}")
    decimal = column.decimal or "."
    if (wrong := ~numbers.fits(bare, decimal)).any():
        _refuse(cells, wrong, "which is not a number" + " with a decimal comma" * (decimal == ","))
    if column.decimal is None:
        refuse_unsure_marks(cells, bare.str.contains(",", literal=True) & numbers.fits(bare, ","))
    plain = numbers.to_plain(bare, decimal)
    _all_parsed(cells, values, plain.cast(pl.Float64, strict=False), "which is not a number")
    return plain


def _to_dates(cells: Cells, day_format: str) -> pl.Series:
    if dates.is_declared(day_format):
        values = present_values(cells.values)
        cause = f"which is not a date of the declared form {day_format}"
        return _all_parsed(cells, values, dates.parse_declared(values, day_format), cause)
    quick = dates.parse_like_first(cells.values, day_format)
    if (odd := _odd_rows(cells, quick)) is None:
        return quick
    values = present_values((cells := cells.take(odd)).values)
    order = {dates.DAY_FIRST: " with the day first", dates.MONTH_FIRST: " with the month first"}
    cause = f"which is not a date{order.get(day_format, '')}"
    rest = _all_parsed(cells, values, dates.parse(values, day_format), cause)
    both = rest.dtype if quick.dtype == pl.Date else quick.dtype
    return quick.cast(both).scatter(odd, rest.cast(both))


def refuse_unsure_marks(cells: Cells, unsure: pl.Series) -> None:
    if unsure.any():
        raise DataError(
            f"{cells.quote(unsure.arg_true()[0])}, where the mark could set off decimals or thousands. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )


def _finite(cells: Cells, values: pl.Series) -> pl.Series:
    """NaN is a missing value, and an infinity an error."""
    if math.isfinite(values.sum()):
        return values
    if (infinite := values.is_infinite()).any():
        _refuse(cells, infinite, "which is not a finite number")
    return values.fill_nan(None)


def _all_parsed(cells: Cells, values: pl.Series, parsed: pl.Series, cause: str) -> pl.Series:
    if parsed.null_count() > values.null_count():
        _refuse(cells, parsed.is_null() & values.is_not_null(), cause)
    return parsed


def _refuse(cells: Cells, wrong: pl.Series, cause: str) -> NoReturn:
    more = f" ({wrong.sum() - 1:,} more like it)" if wrong.sum() > 1 else ""
    raise DataError(
        f"{cells.quote(wrong.arg_true()[0])}, {cause}{more}. Correct it, or name it as a missing "
        "value with --missing. A column of categories is named with --text."
    )
