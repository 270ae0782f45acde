"""Turn a column into the type that its `Column` says, or name the cell that does not fit."""

import math
from typing import NoReturn

import polars as pl

from nearkin.io.cells import categories, dates, numbers
from nearkin.io.cells.markers import present_text, present_values
from nearkin.io.errors import DataError, shown
from nearkin.io.raw import RawTable
from nearkin.io.schema import Column, Kind

_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}


def native_kind(values: pl.Series) -> Kind | None:
    """The kind of a column that its format has typed."""
    if values.dtype == pl.Boolean:
        return "boolean"
    if values.dtype.is_numeric() or values.dtype == pl.Null:
        return "number"
    return "date" if values.dtype in (pl.Date, pl.Datetime) else None


def convert(table: RawTable, column: Column, notes: list[str]) -> pl.Series:
    cells = table.cells[column.name]
    if cells.dtype != pl.String:
        if native_kind(cells) == column.kind:
            return _tidy_native(table, cells)
        if native_kind(cells) is None:
            raise DataError(
                f"column {shown(column.name)} is of type {cells.dtype}, which has no distance. "
                "Leave it out with --ignore."
            )
        if cells.dtype.is_float():
            cells = numbers.parse_plain(cells.fill_nan(None).cast(pl.String))
        cells = cells.cast(pl.String)
    if column.kind == "text":
        return _to_text(cells, column, notes)
    if column.kind == "number":
        return _finite(table, _to_numbers(table, cells, column))
    values = present_values(cells)
    if column.kind == "boolean":
        parsed = values.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
        return _all_parsed(table, values, parsed, "which is neither true nor false")
    day_format = column.date_format or dates.YEAR_FIRST
    order = {dates.DAY_FIRST: " with the day first", dates.MONTH_FIRST: " with the month first"}
    parsed = dates.parse(values, day_format)
    return _all_parsed(table, values, parsed, f"which is not a date{order.get(day_format, '')}")


def _tidy_native(table: RawTable, values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.cast_time_unit("us")
    if values.dtype.is_decimal() or values.dtype == pl.Null:
        values = values.cast(pl.Float64)
    return _finite(table, values.fill_nan(None)) if values.dtype.is_float() else values


def _to_text(cells: pl.Series, column: Column, notes: list[str]) -> pl.Series:
    values = present_text(cells, keeps_na=column.keeps_na)
    if others := categories.respellings(values, column.spellings):
        other, usual = next(iter(others.items()))
        notes.append(
            f"In {shown(column.name)}, other spellings such as {shown(other)} count as {shown(usual)}. "
            "--text keeps them apart."
        )
        return values.replace(others)
    return values


def _to_numbers(table: RawTable, cells: pl.Series, column: Column) -> pl.Series:
    if (plain := numbers.parse_plain(cells)).null_count() == cells.null_count() and column.decimal != ",":
        return plain
    values = present_values(cells)
    bare, units = numbers.split_unit(values)
    if (wrong := units != column.unit).any():
        expected = f"the column's unit is {shown(column.unit)}" if column.unit else "the column has no unit"
        _refuse(table, column.name, wrong, f"but {expected}")
    decimal = column.decimal or "."
    if (wrong := ~numbers.fits(bare, decimal)).any():
        mark = " with a decimal comma" if decimal == "," else ""
        _refuse(table, column.name, wrong, f"which is not a number{mark}")
    if (
        column.decimal is None
        and (unsure := bare.str.contains(",", literal=True) & numbers.fits(bare, ",")).any()
    ):
        refuse_unsure_mark(table, column.name, unsure)
    parsed = numbers.parse_plain(numbers.to_plain(bare, decimal))
    return _all_parsed(table, values, parsed, "which is not a number")


def refuse_unsure_mark(table: RawTable, name: str, unsure: pl.Series) -> NoReturn:
    raise DataError(
        f"{table.cell(name, unsure.arg_true()[0])}, where the mark could set off decimals or thousands. "
        "Name the decimal mark with --decimal . or --decimal ,"
    )


def _finite(table: RawTable, values: pl.Series) -> pl.Series:
    if values.dtype.is_float() and not math.isfinite(values.sum()) and values.is_infinite().any():
        _refuse(table, values.name, values.is_infinite(), "which is not a finite number")
    return values


def _all_parsed(table: RawTable, values: pl.Series, parsed: pl.Series, cause: str) -> pl.Series:
    if parsed.null_count() > values.null_count():
        _refuse(table, values.name, parsed.is_null() & values.is_not_null(), cause)
    return parsed


def _refuse(table: RawTable, name: str, wrong: pl.Series, cause: str) -> NoReturn:
    more = f" ({wrong.sum() - 1:,} more like it)" if wrong.sum() > 1 else ""
    raise DataError(
        f"{table.cell(name, wrong.arg_true()[0])}, {cause}{more}. Correct it, or name it as a missing "
        "value with --missing. A column of categories is named with --text."
    )
