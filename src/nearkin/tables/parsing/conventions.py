"""Find a table's decimal mark and its order of day and month, from the evidence of all its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from nearkin.tables.parsing import dates, numbers
from nearkin.tables.parsing.column import Column
from nearkin.tables.parsing.convert import refuse_ambiguous_marks
from nearkin.tables.parsing.markers import clean_values
from nearkin.tables.parsing.raw_column import RawColumn

_FIRST_CELLS = 10  # among which most columns of fractions prove their decimal point
# These are written with a decimal point, so $76,571 has thousands.
_POINT_CURRENCIES = ("$", "£", "¥", "₹", "USD", "GBP", "JPY", "CNY", "INR", "Rs")
_ORDERS = {"day-first": dates.DAY_FIRST, "month-first": dates.MONTH_FIRST}


@dataclass(frozen=True)
class Hints:
    """What the user or the file format says about the conventions."""

    decimal: str | None = None
    date_order: str | None = None  # "day-first" or "month-first"
    date_formats: Mapping[str, str] = field(default_factory=dict)  # declared strptime patterns, by column
    separator: str | None = None  # the name of a text file's separator
    # Whether numeric columns were parsed from text, and so are evidence of a decimal point.
    parsed_from_text: bool = False
    has_decimal_points: bool = False  # in numeric columns that are not passed on


def resolve_conventions(raw: Mapping[str, RawColumn], columns: list[Column], hints: Hints) -> list[Column]:
    """Give each column of numbers its decimal mark, and each column of dates its format.

    In order of precedence: a declared date format, a hint, what the column's own cells prove, what the other
    columns prove, and what the column already has from the training data.
    """
    written = [column for column in columns if raw[column.name].is_text or hints.parsed_from_text]
    amounts = [column for column in written if column.kind == "number" and column.notation != "clock"]
    dated = [column for column in written if column.kind == "date"]
    declared = {it.name: form for it in dated if (form := _declared_format(raw[it.name], it, hints))}
    resolved = [
        *(replace(it, date_format=declared[it.name]) for it in dated if it.name in declared),
        *_with_decimals(raw, amounts, hints),
        *_with_date_orders(raw, [column for column in dated if column.name not in declared], hints),
    ]
    return list({column.name: column for column in columns + resolved}.values())


def _declared_format(raw: RawColumn, column: Column, hints: Hints) -> str | None:
    """The file's own pattern, or else the one that the training file declared, if these dates fit it."""
    if own := hints.date_formats.get(column.name):
        return own
    if not (column.date_format and dates.is_declared(column.date_format)):
        return None
    values = clean_values(raw.sample)
    all_fit = dates.parse_declared(values, column.date_format).count() == values.count()
    return column.date_format if all_fit else None


def _proven_decimals(columns: list[RawColumn]) -> dict[str, str | None]:
    """The mark that each column's own cells prove, or None. Columns of plain integers are left out."""
    proven: dict[str, str | None] = {}
    for raw in columns:
        if not raw.is_text:
            if raw.is_float:
                proven[raw.name] = "."
        elif numbers.proves_decimal_point(raw.values.head(_FIRST_CELLS).to_list()) and raw.is_plain:
            proven[raw.name] = "."
        elif len(raw.non_integer_sample):
            values = numbers.split_unit(clean_values(raw.non_integer_sample))[0]
            point, comma = numbers.fits(values, ".").sum(), numbers.fits(values, ",").sum()
            proven[raw.name] = None if point == comma else "." if point > comma else ","
    return proven


def _with_decimals(raw: Mapping[str, RawColumn], columns: list[Column], hints: Hints) -> list[Column]:
    if hints.decimal:
        return [replace(column, decimal=hints.decimal) for column in columns]
    # A spreadsheet's stored numbers come with a point whatever its owner types, so they prove nothing.
    typed = {column.name: raw[column.name].without_stored() for column in columns}
    proven = _proven_decimals(list(typed.values()))
    marks = {mark for mark in proven.values() if mark} | set("." * hints.has_decimal_points)
    common = next(iter(marks)) if len(marks) == 1 else None
    proven = {name: "." for name in typed if raw[name].stored is not None} | proven
    # Locales with a decimal comma separate fields with semicolons, so 1.234 could be either there.
    point_is_doubtful = "," in marks or hints.separator == "semicolon"
    resolved = []
    for column in columns:
        decimal, cells = proven.get(column.name) or common, typed[column.name]
        if decimal is None and column.name in proven:
            doubtful = None
            if column.decimal is None and cells.non_integer_sample.str.contains(r"\d\.|\.\d").any():
                decimal, doubtful = ".", "." if point_is_doubtful else None
            elif column.decimal is None and column.unit in _POINT_CURRENCIES and not point_is_doubtful:
                decimal = "."
            # The separator contradicts the mark that the training data had.
            if (column.decimal, hints.separator) in ((".", "semicolon"), (",", "comma")):
                doubtful = "," if column.decimal == "." else "."
            if doubtful:
                refuse_ambiguous_marks(cells, cells.values.str.contains(rf"\d[{doubtful}]\d"))
        resolved.append(replace(column, decimal=decimal) if decimal else column)
    return resolved


def _with_date_orders(raw: Mapping[str, RawColumn], columns: list[Column], hints: Hints) -> list[Column]:
    possible = {column.name: _possible_orders(raw[column.name]) for column in columns}
    swappable = set(_ORDERS.values())
    proven = {orders[0] for orders in possible.values() if len(orders) == 1} & swappable
    resolved = []
    for column in columns:
        orders, cells = possible[column.name], raw[column.name]
        if hints.date_order and set(orders) <= swappable:
            orders = [_ORDERS[hints.date_order]]
        elif len(orders) > 1 and set(orders) <= swappable:
            known = proven or {column.date_format} & swappable
            if len(known) != 1:
                cause = "and no date shows whether the day or the month comes first"
                cells.refuse(clean_values(cells.values).is_not_null(), cause, "dates")
            orders = [order for order in orders if order in known]
        chosen = column.date_format if column.date_format in orders else orders[0]
        resolved.append(replace(column, date_format=chosen))
    return resolved


def _possible_orders(raw: RawColumn) -> list[str]:
    """If the sample leaves the order open, one date anywhere in the column may still settle it."""
    orders = dates.best_orders(clean_values(raw.sample))
    return orders if len(orders) == 1 else dates.best_orders(clean_values(raw.values.unique()))
