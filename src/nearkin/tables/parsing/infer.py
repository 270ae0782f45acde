"""Infer a column's type from a sample of its cells."""

import polars as pl

from nearkin.tables.diagnostics.ids import is_named_as_id
from nearkin.tables.parsing import categories, clock, dates, numbers
from nearkin.tables.parsing.column import Column
from nearkin.tables.parsing.convert import native_kind
from nearkin.tables.parsing.markers import clean_values, markers_among
from nearkin.tables.parsing.raw_column import RawColumn, spread_sample

_FEW_LEVELS = 12  # as on a scale of grades. Measurements have more distinct values
_MOST_UNITS = 3  # more distinct suffixes are words, as in street addresses
# Shorter lists may be categories, as the interval [0, 5] is.
_WRITTEN_VECTOR = r"^\[\s*(?:[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?[,\s]+){7}[-+0-9.eE,\s]+\]$"
_SHORTEST_CODE = 4  # digits, as in a postcode


def infer_column(raw: RawColumn) -> Column:
    """A few cells may not fit the inferred type. Converting then refuses them by name."""
    name = raw.name
    if native_kind(raw) == "vector":
        return _vector_column(name, raw.values.cast(pl.List(pl.Float64)).list.len())
    if not raw.is_text:
        return Column(name, native_kind(raw) or "text")
    if raw.is_plain:
        return Column(name, "number")
    sample = clean_values(raw.sample).drop_nulls()
    if sample.is_empty():  # any values lie outside the sample
        sample = spread_sample(clean_values(raw.values))
    if sample.is_empty():
        return text_column(raw) if set(raw.cleaned) - {None, "NA"} else Column(name, "number")
    if sample.str.contains(_WRITTEN_VECTOR).all():
        return _vector_column(name, sample.str.count_matches(r"[^\[\],\s]+"))
    if sample.str.contains("(?i)^(?:true|false)$").all():
        return Column(name, "boolean")
    # Beside a few levels, as in "none, 1, 2", the word is a level too.
    if not sample.str.contains(r"\d").any() or ("none" in raw.sample and sample.n_unique() <= _FEW_LEVELS):
        return text_column(raw)
    return _temporal_column(name, sample) or _number_column(raw, sample) or text_column(raw)


def _vector_column(name: str, lengths: pl.Series) -> Column:
    """The commonest length holds, and converting refuses the others."""
    return Column(name, "vector", width=min(lengths.filter(lengths > 0).mode(), default=1))


def text_column(raw: RawColumn) -> Column:
    if raw.levels is None:
        return Column(raw.name)
    distinct = set(raw.cleaned.drop_nulls())
    if not (keeps_na := categories.is_na_a_category(distinct)):
        distinct.discard("NA")
    return Column(raw.name, keeps_na=keeps_na, spellings=categories.usual_spellings(distinct, raw.values))


def verbatim_column(raw: RawColumn, *, keeps_markers: bool) -> Column:
    """A column that is declared as categories, and so is neither parsed nor respelled."""
    markers = markers_among(raw.values) if keeps_markers and raw.is_text else []
    return Column(raw.name, keeps_na=True, kept_markers=markers)


def _mostly(values: pl.Series, fitting: pl.Series) -> bool:
    """Whether the values that do not fit are mistakes, and not a sign that the column holds categories."""
    if fitting.all() or 2 * fitting.sum() <= len(values):
        return fitting.all()
    good, bad = values.filter(fitting), values.filter(~fitting)
    if good.n_unique() <= _FEW_LEVELS and bad.is_duplicated().all():
        return False
    return len(bad) <= max(1, 0.1 * len(values)) or (bad.n_unique() <= 3 and good.n_unique() > 20)


def _temporal_column(name: str, sample: pl.Series) -> Column | None:
    is_clock = _mostly(sample, sample.str.contains(clock.PATTERN))
    is_date = _mostly(sample, sample.str.contains(dates.PATTERN))
    if is_clock and is_date:  # 18.05.24 could be either, and 18.00.00 cannot
        is_date = _mostly(sample, dates.parse(sample, dates.DAY_FIRST).is_not_null())
    if is_date:
        return Column(name, "date")
    return Column(name, "number", notation="clock") if is_clock else None


def _number_column(raw: RawColumn, sample: pl.Series) -> Column | None:
    if not sample.str.contains(numbers.OPENING).any():
        return None
    bare, units = numbers.split_unit(sample)
    is_number = bare.str.contains(numbers.ANY_PATTERN)
    if not is_number.any() or _holds_codes(raw, sample):
        return None
    if has_magnitudes := _has_magnitudes(sample.filter(is_number)):
        units = numbers.split_magnitude(sample)[1]
    found = units.filter(is_number)
    unit = str(found.drop_nulls().mode().min()) if found.count() > len(found) / 2 else ""
    column = Column(raw.name, "number", unit=unit, notation="magnitude" if has_magnitudes else None)
    present = clean_values(sample, unit).is_not_null()
    if _mostly(sample.filter(present), (is_number & (units == unit).fill_null(True)).filter(present)):
        return column
    # Measurements in mixed units are numbers too, so that converting refuses them and none is dropped.
    # One letter straight after an integer makes a code, such as seat 12A.
    is_measured = bare.n_unique() > _FEW_LEVELS and found.drop_nulls().n_unique() <= _MOST_UNITS
    is_lettered = sample.str.contains(r"^\d+[A-Za-z]?$").all()
    return column if is_measured and not is_lettered and _mostly(sample, is_number) else None


def _has_magnitudes(sample: pl.Series) -> bool:
    """Whether suffixes such as K and M multiply. One that all values share is a unit, as in 300 K."""
    _, currency, suffix = numbers.split_affixes(sample)
    suffixes = set(suffix.drop_nulls())
    if not suffixes or not suffixes <= numbers.MAGNITUDES.keys():
        return False
    if currency.count() or len(suffixes) > 1:
        return suffixes != {"B", "T"} or sample.str.contains(r"\W").any()
    # As in 950 and 1.2K, but not house numbers 12 and 12B.
    return suffix.has_nulls() and suffixes.isdisjoint("BT") and not sample.str.contains(r" \D").any()


def _holds_codes(raw: RawColumn, sample: pl.Series) -> bool:
    """Whether digits name things here. Cells with more than digits show it, however rare they are."""
    # Ids such as 536365 and C536379 mix freely.
    if is_named_as_id(raw.name):
        values = clean_values(raw.values)
        if values.filter(values.cast(pl.Float64, strict=False).is_null()).str.contains("[A-Za-z]").any():
            return True
    # Codes of one width, some with an extension: 55101 and 55101-0001, or 10115 and D-10115.
    widths = set(sample.filter(sample.str.contains(r"^\d+$")).str.len_chars())
    if len(widths) != 1 or (width := widths.pop()) < _SHORTEST_CODE:
        return False
    code = rf"\d{{{width}}}"
    values = clean_values(raw.values)
    others = values.filter(~values.str.contains(rf"^{code}$"))
    return len(others) > 0 and others.str.contains(rf"^(?:{code}[-/]\w+|\w+-{code})$").all()
