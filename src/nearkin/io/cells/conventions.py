"""Work out a file's way of writing numbers and dates."""

from dataclasses import replace

from nearkin.io.cells import dates, numbers
from nearkin.io.cells.column import Cells
from nearkin.io.cells.convert import refuse_unsure_marks
from nearkin.io.cells.markers import present_values
from nearkin.io.errors import DataError
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.io.schema import Column

_GLANCE = 10  # cells, among which most columns of fractions have a sure point
_ORDERS = {"day-first": dates.DAY_FIRST, "month-first": dates.MONTH_FIRST}


def settle_conventions(
    table: RawTable, cells: dict[str, Cells], columns: list[Column], options: ReadOptions
) -> list[Column]:
    """Give each column of numbers its decimal mark, and each column of dates its format.

    A declared date format wins; then an option; then what the column's own cells prove; then what the other
    columns prove; then what the column already has from an earlier file.
    """
    is_delimited = table.layout.get("format") == "text"
    written = [column for column in columns if cells[column.name].is_text or is_delimited]
    dated = [column for column in written if column.kind == "date"]
    declared = {it.name: form for it in dated if (form := _declared_format(table, cells[it.name], it))}
    settled = [
        *(replace(it, date_format=declared[it.name]) for it in dated if it.name in declared),
        *_settle_decimals(table, cells, [column for column in written if column.kind == "number"], options),
        *_settle_dates(cells, [column for column in dated if column.name not in declared], options),
    ]
    return list({column.name: column for column in columns + settled}.values())


def _declared_format(table: RawTable, cells: Cells, column: Column) -> str | None:
    """The file's own pattern, or else the one that the training file declared, if these dates fit it."""
    if own := table.date_formats.get(column.name):
        return own
    if not (column.date_format and dates.is_declared(column.date_format)):
        return None
    values = present_values(cells.sample)
    return (
        column.date_format
        if dates.parse_declared(values, column.date_format).count() == values.count()
        else None
    )


def _proven_decimals(columns: list[Cells]) -> dict[str, str | None]:
    """The mark that each column's own cells prove, if any. Columns of bare integers are left out."""
    proven: dict[str, str | None] = {}
    for cells in columns:
        if not cells.is_text:  # parsed as it was read
            if cells.is_float:
                proven[cells.name] = "."
        # Most columns show it at once, which spares a wide table several searches for each.
        elif numbers.shows_a_point(cells.values.head(_GLANCE).to_list()) and cells.is_plain:
            proven[cells.name] = "."
        elif len(cells.marked):
            values = numbers.split_unit(present_values(cells.marked))[0]
            point, comma = numbers.fits(values, ".").sum(), numbers.fits(values, ",").sum()
            proven[cells.name] = None if point == comma else "." if point > comma else ","
    return proven


def _settle_decimals(
    table: RawTable, cells: dict[str, Cells], columns: list[Column], options: ReadOptions
) -> list[Column]:
    if stated := options.decimal or table.decimal:
        return [replace(column, decimal=stated) for column in columns]
    # The numbers that a sheet stores come with a point, whatever its owner types, so they prove nothing.
    cells = {column.name: cells[column.name].without_stored() for column in columns}
    proven = _proven_decimals(list(cells.values()))
    marks = {mark for mark in proven.values() if mark}
    common = next(iter(marks)) if len(marks) == 1 else None
    proven = dict.fromkeys(table.stored, ".") | proven
    # Semicolons are how places with a decimal comma save tables, so 1.234 could be either there.
    separator = table.layout.get("separator")
    suspect = "," in marks or separator == "semicolon"
    settled = []
    for column in columns:
        decimal, own = proven.get(column.name) or common, cells[column.name]
        if decimal is None and column.name in proven:
            unsure = None
            if column.decimal is None and own.marked.str.contains(r"\d\.|\.\d").any():
                decimal, unsure = ".", "." if suspect else None
            # The separator speaks against the mark that the training data had.
            if (column.decimal, separator) in ((".", "semicolon"), (",", "comma")):
                unsure = "," if column.decimal == "." else "."
            if unsure:
                refuse_unsure_marks(own, own.values.str.contains(rf"\d[{unsure}]\d"))
        settled.append(replace(column, decimal=decimal) if decimal else column)
    return settled


def _settle_dates(cells: dict[str, Cells], columns: list[Column], options: ReadOptions) -> list[Column]:
    possible = {column.name: _possible_formats(cells[column.name]) for column in columns}
    orders = set(_ORDERS.values())
    proven = {formats[0] for formats in possible.values() if len(formats) == 1} & orders
    settled = []
    for column in columns:
        formats, own = possible[column.name], cells[column.name]
        if options.dates and set(formats) <= orders:
            formats = [_ORDERS[options.dates]]
        elif len(formats) > 1 and set(formats) <= orders:
            known = proven or {column.date_format} & orders
            if len(known) != 1:
                raise DataError(
                    f"{own.quote(present_values(own.values).is_not_null().arg_true()[0])}, and no date shows "
                    "whether the day or the month comes first. Say --dates day-first or --dates month-first."
                )
            formats = [form for form in formats if form in known]
        chosen = column.date_format if column.date_format in formats else formats[0]
        settled.append(replace(column, date_format=chosen))
    return settled


def _possible_formats(cells: Cells) -> list[str]:
    """One date anywhere in the file may show the order."""
    if cells.shapes and all(shape.startswith("0000") for shape in cells.shapes):
        return [dates.YEAR_FIRST]
    sample, orders = cells.sample, _ORDERS.values()
    formats = [it for it in orders if len(sample) and not dates.parse_like_first(sample, it).has_nulls()]
    formats = formats if len(formats) == 1 else dates.best_formats(present_values(sample))
    return formats if len(formats) == 1 else dates.best_formats(present_values(cells.values.unique()))
