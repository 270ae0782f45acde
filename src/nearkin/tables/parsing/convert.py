"""Convert a column to the type that its `Column` gives, or raise a `CellError` for the bad cells."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables.parsing import categories, clock, dates, numbers
from nearkin.tables.parsing.column import Column, Kind
from nearkin.tables.parsing.errors import CellError
from nearkin.tables.parsing.markers import (
    PADDING,
    apply_numeric_markers,
    clean_values,
    null_equal,
    null_where,
)
from nearkin.tables.parsing.raw_column import RawColumn, map_columns

_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
_ORDER_NAMES = {dates.DAY_FIRST: " with the day first", dates.MONTH_FIRST: " with the month first"}


class Converted(NamedTuple):
    values: dict[str, pl.Series]  # by name, the columns that could be converted
    errors: list[CellError]  # one for each other column, in order


def native_kind(raw: RawColumn) -> Kind | None:
    """The kind of a column that is not text. None for a type that has no distance."""
    if raw.is_float or raw.dtype.is_numeric() or raw.dtype == pl.Null:
        return "number"
    if raw.dtype == pl.Boolean:
        return "boolean"
    if isinstance(raw.dtype, pl.List | pl.Array) and raw.dtype.inner.is_numeric():
        return "vector"
    return "date" if raw.dtype in (pl.Date, pl.Datetime) else None


def convert_all(
    raw: Mapping[str, RawColumn], columns: Sequence[Column], missing: Sequence[str] = ()
) -> Converted:
    """Convert the columns of a file, where an infinity is an error. `missing` has the user's own markers."""
    described = {column.name: column for column in columns}

    def attempt(cells: RawColumn) -> pl.Series | CellError:
        try:
            return _finite(cells, convert(cells, described[cells.name], missing))
        except CellError as error:
            return error

    results = dict(zip(described, map_columns(attempt, [raw[name] for name in described]), strict=True))
    values = {name: result for name, result in results.items() if isinstance(result, pl.Series)}
    return Converted(values, [result for result in results.values() if isinstance(result, CellError)])


def convert(raw: RawColumn, column: Column, missing: Sequence[str] = ()) -> pl.Series:
    if column.kind == "vector":
        return _to_vectors(raw, column)
    if not raw.is_text and native_kind(raw) == column.kind:
        values = _standard_type(raw)
    else:
        raw = raw if raw.is_text else _as_text(raw)
        values = _PARSERS[column.kind](raw, column)
        if column.kind == "number":
            values = apply_numeric_markers(values, missing, column.decimal or ".")
    return values if column.sentinel is None else null_equal(values, [column.sentinel])


def _standard_type(raw: RawColumn) -> pl.Series:
    values, dtype = raw.values, raw.dtype
    if isinstance(dtype, pl.Datetime):
        return values.to_physical().cast(pl.Datetime(dtype.time_unit)).cast(pl.Datetime("us"))  # in UTC
    return values.cast(pl.Float64) if dtype.is_decimal() or dtype == pl.Null else values


def _as_text(raw: RawColumn) -> RawColumn:
    values = raw.values
    if native_kind(raw) in (None, "vector"):
        raise CellError(raw.name, np.arange(len(values)), raw.dtype, "which has no distance", "type")
    if raw.is_float:  # so that 7.0 is the category "7"
        values = numbers.parse_plain(values.cast(pl.String))
    return RawColumn(values.cast(pl.String))


def respelled_values(raw: RawColumn, column: Column) -> dict[str, str]:
    """The values that `convert` replaces by their category's usual spelling."""
    if not (raw.is_text and column.spellings):
        return {}
    return categories.respellings(raw.cleaned.unique(), column.spellings)


def _to_text(raw: RawColumn, column: Column) -> pl.Series:
    written, text = raw.values if raw.levels is None else raw.levels, raw.cleaned
    if not column.keeps_na:
        text = null_where(text, text == "NA")
    if others := respelled_values(raw, column):
        text = text.replace(others)
    if column.kept_markers:
        trimmed = written.str.strip_chars(PADDING)
        text = trimmed.zip_with(trimmed.is_in(column.kept_markers).fill_null(False), text)
    if raw.levels is None:
        return text
    return raw.values if text.equals(written) else raw.values.replace_strict(written, text)


def _to_vectors(raw: RawColumn, column: Column) -> pl.Series:
    """Give arrays of one width. An empty list is a missing value, and text may spell a list, as in [1, 2]."""
    values = raw.values
    if raw.is_text:
        values = clean_values(values).str.strip_chars("[] ").str.extract_all(r"[^,\s]+")
    elif not isinstance(values.dtype, pl.List | pl.Array) and values.count():
        raw.refuse(values.is_not_null(), "which is not a list of numbers")
    inner = pl.Float32 if getattr(values.dtype, "inner", None) == pl.Float32 else pl.Float64
    lists = values.cast(pl.List(inner), strict=False)
    if raw.is_text and (bad := lists.list.drop_nulls().list.len() < values.list.len()).any():
        raw.refuse(bad, "which is not a list of numbers")
    lengths = lists.list.len()
    if (odd := (lengths > 0) & (lengths != column.width)).any():
        found = odd.arg_true().to_numpy()
        cause = f"where the column's lists have {column.width}"
        raise CellError(raw.name, found, f"{lengths[int(found[0])]} numbers", cause, "value")
    if (infinite := lists.list.eval(pl.element().is_infinite()).list.any()).any():
        raise CellError(
            raw.name, infinite.arg_true().to_numpy(), "inf", "which is not a finite number", "value"
        )
    return (
        pl.select(pl.when(lengths > 0).then(lists))
        .to_series()
        .alias(raw.name)
        .list.to_array(column.width or 1)
    )


def _to_booleans(raw: RawColumn, column: Column) -> pl.Series:
    values = clean_values(raw.values)
    parsed = values.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
    return _require_parsed(raw, values, parsed, "which is neither true nor false")


def _unparsed_rows(raw: RawColumn, parsed: pl.Series) -> np.ndarray:
    return (parsed.is_null() & raw.values.is_not_null()).arg_true().to_numpy()


def _to_numbers(raw: RawColumn, column: Column) -> pl.Series:
    """Plain numbers are cast. Only the other cells go through the slower regular expressions."""
    text = raw.values
    if column.decimal == ",":  # make 1,5 plain, and 1.500 not
        text = text.str.replace(".", "'", literal=True).str.replace(",", ".", literal=True)
        text = text if raw.stored is None else raw.values.zip_with(raw.stored, text)
    parsed = raw.plain if text is raw.values else numbers.parse_plain(text)
    if parsed.null_count() == text.null_count():
        return parsed
    rest = _unparsed_rows(raw, parsed)
    rewrite = _clock_to_plain if column.notation == "clock" else _formatted_to_plain
    return numbers.parse_plain(text.clone().scatter(rest, rewrite(raw.take(rest), column)))


def _clock_to_plain(raw: RawColumn, column: Column) -> pl.Series:
    values = clean_values(raw.values)
    return _require_parsed(raw, values, clock.parse(values), "which is not a time").cast(pl.String)


def _formatted_to_plain(raw: RawColumn, column: Column) -> pl.Series:
    values = clean_values(raw.values, column.unit)
    if not values.count():
        return values
    if column.notation == "magnitude":
        bare, units, powers = numbers.split_magnitude(values)
    else:
        bare, units = numbers.split_unit(values)
    decimal = column.decimal or "."
    plain = numbers.to_plain(bare, decimal)
    if column.notation == "magnitude":  # as an exponent, since 1.1 * 1000 is not exactly 1100
        plain = (plain + "e" + powers.cast(pl.String)).zip_with(powers > 0, plain)
    is_number = numbers.fits(bare, decimal) & plain.cast(pl.Float64, strict=False).is_not_null()
    if (bad := (values.is_not_null() & ~is_number) | (units != column.unit)).any():
        if is_number.filter(bad)[0]:
            expected = f"the column's unit is {column.unit!r}" if column.unit else "the column has no unit"
            raw.refuse(bad, f"but {expected}")
        raw.refuse(bad, "which is not a number" + " with a decimal comma" * (decimal == ","))
    if column.decimal is None:
        refuse_ambiguous_marks(raw, bare.str.contains(",", literal=True) & numbers.fits(bare, ","))
    return plain


def _to_dates(raw: RawColumn, column: Column) -> pl.Series:
    form = column.date_format or dates.YEAR_FIRST
    if dates.is_declared(form):
        values = clean_values(raw.values)
        cause = f"which is not a date of the declared form {form}"
        return _require_parsed(raw, values, dates.parse_declared(values, form), cause)
    parsed = dates.parse(values := raw.values.str.strip_chars(PADDING), form)
    if len(rest := _unparsed_rows(raw, parsed)):
        cause = f"which is not a date{_ORDER_NAMES.get(form, '')}"
        _require_parsed(raw.take(rest), clean_values(values[rest]), parsed[rest], cause)
    return parsed


_PARSERS = {"text": _to_text, "number": _to_numbers, "date": _to_dates, "boolean": _to_booleans}


def refuse_ambiguous_marks(raw: RawColumn, ambiguous: pl.Series) -> None:
    if ambiguous.any():
        raw.refuse(ambiguous, "where the mark could set off decimals or thousands", "decimal")


def _finite(raw: RawColumn, values: pl.Series) -> pl.Series:
    """NaN is a missing value, and an infinity an error."""
    if not values.dtype.is_float() or math.isfinite(values.sum()):
        return values
    if (infinite := values.is_infinite()).any():
        raw.refuse(infinite, "which is not a finite number")
    return values.fill_nan(None)


def _require_parsed(raw: RawColumn, values: pl.Series, parsed: pl.Series, cause: str) -> pl.Series:
    if parsed.null_count() > values.null_count():
        raw.refuse(parsed.is_null() & values.is_not_null(), cause)
    return parsed
