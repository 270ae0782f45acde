"""Work out each column's type, and the file's way of writing numbers and dates."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from nearkin.io.cells import categories, dates, numbers
from nearkin.io.cells.convert import native_kind, refuse_unsure_mark
from nearkin.io.cells.markers import present_text, present_values
from nearkin.io.errors import DataError
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.io.schema import Column

# Types are judged on rows spread over the file. Converting then checks every cell.
_SAMPLE_ROWS = 2000
_FEW_LEVELS = 12
_SURE_POINT = re.compile(r"-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))")
_NUMBER = "|".join(numbers.PATTERNS.values())


def _sample(cells: pl.Series) -> pl.Series:
    cells = cells.drop_nulls() if cells.has_nulls() else cells
    if len(cells) <= _SAMPLE_ROWS:
        return cells
    return cells[np.linspace(0, len(cells) - 1, _SAMPLE_ROWS).astype(np.int64)]


def _is_plain(cells: pl.Series) -> bool:
    return not cells.cast(pl.Float64, strict=False).has_nulls()


def _mostly(values: pl.Series, fitting: pl.Series) -> bool:
    """Whether the values that do not fit are slips, and not a sign that the column holds categories."""
    good, bad = values.filter(fitting), values.filter(~fitting)
    if bad.is_empty():
        return True
    if len(good) <= len(bad) or (good.n_unique() <= _FEW_LEVELS and bad.is_duplicated().all()):
        return False
    return len(bad) <= max(1, 0.1 * len(values)) or (bad.n_unique() <= 3 and good.n_unique() > 20)


def infer_column(cells: pl.Series) -> Column:
    if cells.dtype != pl.String:
        return Column(cells.name, native_kind(cells) or "text")
    sample = _sample(cells)
    if not sample.is_empty() and _is_plain(sample):
        return Column(cells.name, "number")
    values = present_values(sample).drop_nulls()
    if values.is_empty():
        values = _sample(present_values(cells))
    if values.is_empty():
        return (
            text_column(cells)
            if present_text(sample, keeps_na=False).count()
            else Column(cells.name, "number")
        )
    if values.str.contains(r"^(?i:true|false)$").all():
        return Column(cells.name, "boolean")
    # Beside a few levels, as in "none, 1, 2", the word is a level too.
    graded = values.n_unique() <= _FEW_LEVELS and (sample == "none").any()
    if values.str.contains(r"\d").any() and not graded:
        if _mostly(values, values.str.contains(dates.PATTERN)):
            return Column(cells.name, "date")
        bare, units = numbers.split_unit(values)
        # Many different "units" are words, as in street addresses.
        if _mostly(values, bare.str.contains(_NUMBER)) and _few_units(bare, units):
            unit = units.drop_nulls().mode().min() if units.count() > len(units) / 2 else ""
            return Column(cells.name, "number", unit=str(unit))
    return text_column(cells)


def _few_units(bare: pl.Series, units: pl.Series) -> bool:
    distinct = units.drop_nulls().n_unique()
    return distinct <= 1 or (distinct <= 3 and bare.n_unique() > _FEW_LEVELS)


def text_column(cells: pl.Series) -> Column:
    counts = cells.alias("value").value_counts()
    counts = (
        counts.with_columns(present_text(counts["value"], keeps_na=True)).drop_nulls().group_by("value").sum()
    )
    keeps_na = categories.holds_codes(counts["value"])
    spellings = categories.usual_spellings(counts if keeps_na else counts.filter(pl.col("value") != "NA"))
    return Column(cells.name, "text", keeps_na=keeps_na, spellings=spellings)


def settle_conventions(table: RawTable, columns: list[Column], options: ReadOptions) -> list[Column]:
    """Give each column of numbers its decimal mark, and each column of dates its format.

    An option wins; then what the column's own cells prove; then what the other columns prove; then what the
    column already has from an earlier file.
    """
    written = [column for column in columns if table.cells[column.name].dtype == pl.String]
    settled = {
        **_settle_decimals(table, [column for column in written if column.kind == "number"], options),
        **_settle_dates(table, [column for column in written if column.kind == "date"], options),
    }
    return [settled.get(column.name, column) for column in columns]


def _marked_sample(cells: pl.Series) -> pl.Series | None:
    """Some of the column's numbers, without their units, unless they are all plain integers."""
    sample = _sample(cells)
    if not sample.cast(pl.Int64, strict=False).has_nulls():
        return None
    return sample if _is_plain(sample) else numbers.split_unit(present_values(sample).drop_nulls())[0]


def _proven_decimal(values: pl.Series) -> str | None:
    # Most columns show it at once, which spares a wide table two searches for each.
    if len(values) and _SURE_POINT.fullmatch(values[0]) and _is_plain(values):
        return "."
    point, comma = numbers.fits(values, ".").sum(), numbers.fits(values, ",").sum()
    return None if point == comma else "." if point > comma else ","


def _settle_decimals(table: RawTable, columns: list[Column], options: ReadOptions) -> dict[str, Column]:
    if stated := options.decimal or table.decimal:
        return {column.name: replace(column, decimal=stated) for column in columns}
    samples = {c.name: sample for c in columns if (sample := _marked_sample(table.cells[c.name])) is not None}
    proven = {name: _proven_decimal(sample) for name, sample in samples.items()}
    marks = {mark for mark in proven.values() if mark}
    common = next(iter(marks)) if len(marks) == 1 else None
    # A spreadsheet's own numbers come with a point, whatever its owner sees.
    if table.layout.get("format") == "excel":
        proven |= {name: "." for name in samples if _is_plain(present_values(table.cells[name]).drop_nulls())}
    # Semicolons are how places with a decimal comma save tables, so 1.234 could be either there.
    separator = table.layout.get("separator")
    suspect = "," in marks or separator == "semicolon"
    settled = {}
    for column in columns:
        decimal = proven.get(column.name) or common
        if decimal is None and column.name in samples:
            if column.decimal is None and samples[column.name].str.contains(r"\.").any():
                if suspect:
                    _refuse_any(table, column.name, ".")
                decimal = "."
            # The separator speaks against the mark that the training data had.
            if (column.decimal, separator) in ((".", "semicolon"), (",", "comma")):
                _refuse_any(table, column.name, "," if column.decimal == "." else ".")
        settled[column.name] = replace(column, decimal=decimal or column.decimal)
    return settled


def _refuse_any(table: RawTable, name: str, mark: str) -> None:
    if (unsure := table.cells[name].str.contains(rf"\d[{mark}]\d")).any():
        refuse_unsure_mark(table, name, unsure)


def _settle_dates(table: RawTable, columns: list[Column], options: ReadOptions) -> dict[str, Column]:
    values = {column.name: present_values(table.cells[column.name]) for column in columns}
    possible = {name: dates.best_formats(cells) for name, cells in values.items()}
    orders = {dates.DAY_FIRST, dates.MONTH_FIRST}
    proven = {formats[0] for formats in possible.values() if len(formats) == 1} & orders
    stated = {"day-first": dates.DAY_FIRST, "month-first": dates.MONTH_FIRST}.get(options.dates or "")
    settled = {}
    for column in columns:
        formats = possible[column.name]
        if stated and set(formats) <= orders:
            formats = [stated]
        elif len(formats) > 1 and set(formats) <= orders:
            known = proven or {column.date_format} & orders
            if len(known) != 1:
                first = values[column.name].is_not_null().arg_true()[0]
                raise DataError(
                    f"{table.cell(column.name, first)}, and no date shows whether the day or the month "
                    "comes first. Say --dates day-first or --dates month-first."
                )
            formats = [form for form in formats if form in known]
        chosen = column.date_format if column.date_format in formats else formats[0]
        settled[column.name] = replace(column, date_format=chosen)
    return settled
