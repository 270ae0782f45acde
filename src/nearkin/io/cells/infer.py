"""Work out each column's type."""

import re

import polars as pl

from nearkin.io.cells import categories, dates, numbers
from nearkin.io.cells.column import Cells
from nearkin.io.cells.convert import native_kind
from nearkin.io.cells.markers import present_values, tidied
from nearkin.io.schema import Column

_FEW_LEVELS = 12  # as on a scale of grades. Measurements have more values
_NUMBER = "|".join(numbers.PATTERNS.values())
_BARE_SHAPE = re.compile(r"-?0+(?:[.,]0+)?")


def _mostly(values: pl.Series, fitting: pl.Series) -> bool:
    """Whether the values that do not fit are slips, and not a sign that the column holds categories."""
    good, bad = values.filter(fitting), values.filter(~fitting)
    if bad.is_empty():
        return True
    if len(good) <= len(bad) or (good.n_unique() <= _FEW_LEVELS and bad.is_duplicated().all()):
        return False
    return len(bad) <= max(1, 0.1 * len(values)) or (bad.n_unique() <= 3 and good.n_unique() > 20)


def infer_column(cells: Cells) -> Column:
    if not cells.is_text:
        return Column(cells.name, native_kind(cells) or "text")
    if cells.is_plain:
        return Column(cells.name, "number")
    # Where the sample holds only missing values, any that are present lie elsewhere.
    judged = cells if cells.shapes else Cells(present_values(cells.values), cells.places)
    if not (shapes := judged.shapes):
        has_words = set(tidied(cells.sampled).values()) - {None, "NA"}
        return text_column(cells) if has_words else Column(cells.name, "number")
    if all(shape.casefold() in ("true", "false") for shape in shapes):
        return Column(cells.name, "boolean")
    if "none" not in cells.sampled and all(map(_BARE_SHAPE.fullmatch, shapes)):
        return Column(cells.name, "number")
    if "none" not in cells.sampled and all(map(dates.looks_like_date, shapes)):
        return Column(cells.name, "date")
    if not any(numbers.may_be_number(shape) or dates.looks_like_date(shape) for shape in shapes):
        return text_column(cells)
    values = present_values(judged.sample).drop_nulls()
    # Beside a few levels, as in "none, 1, 2", the word is a level too.
    if "none" not in cells.sampled or values.n_unique() > _FEW_LEVELS:
        if _mostly(values, values.str.contains(dates.PATTERN)):
            return Column(cells.name, "date")
        bare, units = numbers.split_unit(values)
        # Many different "units" are words, as in street addresses.
        kinds = units.drop_nulls().n_unique()
        are_units = kinds <= 1 or (kinds <= 3 and bare.n_unique() > _FEW_LEVELS)
        if are_units and _mostly(values, bare.str.contains(_NUMBER)):
            unit = units.drop_nulls().mode().min() if units.count() > len(units) / 2 else ""
            return Column(cells.name, "number", unit=str(unit))
    return text_column(cells)


def text_column(cells: Cells) -> Column:
    if cells.tidied is None:
        _ = cells.text  # now, while other threads list their columns' categories
        return Column(cells.name)
    distinct = set(filter(None, cells.tidied.values()))
    if not (keeps_na := categories.holds_codes(distinct)):
        distinct.discard("NA")
    return Column(cells.name, keeps_na=keeps_na, spellings=categories.usual_spellings(distinct, cells.values))
