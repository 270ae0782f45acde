"""Work out each column's type."""

from collections import Counter

import polars as pl

from nearkin.io.cells import categories, dates, numbers
from nearkin.io.cells.column import Cells, spread_sample
from nearkin.io.cells.convert import native_kind
from nearkin.io.cells.markers import present_text, present_values
from nearkin.io.schema import Column

_FEW_LEVELS = 12  # as on a scale of grades. Measurements have more values
_NUMBER = "|".join(numbers.PATTERNS.values())
# How any number or date opens. It spares a column of words the slower patterns.
_OPENING = rf"^\P{{L}}*(?:[A-Z]{{1,2}}\p{{Sc}}\P{{L}}*|{dates.MONTH} )?\d"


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
        return Column(cells.name, native_kind(cells.values) or "text")
    if cells.is_plain:
        return Column(cells.name, "number")
    values = present_values(cells.sample).drop_nulls()
    if values.is_empty():
        values = spread_sample(present_values(cells.values))
    if values.is_empty():
        has_words = present_text(cells.sample, keeps_na=False).count()
        return _text_column(cells) if has_words else Column(cells.name, "number")
    if values.str.contains(r"^(?i:true|false)$").all():
        return Column(cells.name, "boolean")
    if values.str.contains(_OPENING).any() and not _is_graded(cells, values):
        if _mostly(values, values.str.contains(dates.PATTERN)):
            return Column(cells.name, "date")
        bare, units = numbers.split_unit(values)
        # Many different "units" are words, as in street addresses.
        if _mostly(values, bare.str.contains(_NUMBER)) and _few_units(bare, units):
            unit = units.drop_nulls().mode().min() if units.count() > len(units) / 2 else ""
            return Column(cells.name, "number", unit=str(unit))
    return _text_column(cells)


def _is_graded(cells: Cells, values: pl.Series) -> bool:
    """Beside a few levels, as in "none, 1, 2", the word is a level too."""
    return values.n_unique() <= _FEW_LEVELS and bool((cells.sample == "none").any())


def _few_units(bare: pl.Series, units: pl.Series) -> bool:
    distinct = units.drop_nulls().n_unique()
    return distinct <= 1 or (distinct <= 3 and bare.n_unique() > _FEW_LEVELS)


def _text_column(cells: Cells) -> Column:
    if cells.counts is None:
        return Column(cells.name)
    counts: Counter[str] = Counter()
    tidy = present_text(cells.counts["value"], keeps_na=True)
    for value, count in zip(tidy.to_list(), cells.counts["count"].to_list(), strict=True):
        if value is not None:
            counts[value] += count
    if not (keeps_na := categories.holds_codes(counts)):
        del counts["NA"]
    return Column(cells.name, keeps_na=keeps_na, spellings=categories.usual_spellings(counts))
