"""Guess which column is the target, and whether it calls for classification or regression."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from nearkin.io.errors import DataError, option, shown
from nearkin.io.names import name_key
from nearkin.io.schema import Column
from nearkin.tables.parsing.infer import text_column
from nearkin.tables.parsing.markers import clean_values, markers_among
from nearkin.tables.parsing.raw_column import RawColumn
from nearkin.tables.task import guess_task

# In order of precedence. "y" is left out: it is as often a coordinate.
_TARGET_NAMES = ["target", "label", "outcome", "survived", "diagnosis", "class", "species"]
# Whole numbers that are codes: padded with zeros, or too long for an integer.
_CODE = r"^(?:0\d+|\d{19,})$"
# Spellings that parsing would lose: trailing zeros in a fraction, or a plus sign. The +1 that goes with -1
# is a number by convention.
_LOST_SPELLING = r"^\+(?:[02-9]|1.)|[.,]\d*[1-9]0+$"


def named_target(names: Iterable[str]) -> str | None:
    by_key = {name_key(name): name for name in names}
    return next((by_key[key] for key in _TARGET_NAMES if key in by_key), None)


def guess_target(
    columns: dict[str, pl.Series], written: pl.DataFrame, ids: set[str], notes: list[str]
) -> str:
    """The column that is named like a target, or else the last one that could be predicted."""
    if not columns:
        raise DataError("every column is empty or ignored.")
    if target := named_target(columns):
        why = "for its name"
    else:
        last = next(reversed(columns))
        target = next(
            (name for name in reversed(columns) if _could_be_target(columns[name], written[name], ids)), last
        )
        why = "as the last column" + " that is no id, date or constant" * (target != last)
    notes.append(f"{shown(target)} is taken as the target, {why}. {option('target')} picks another.")
    return target


def guess_label(
    columns: dict[str, pl.Series], written: pl.DataFrame, ids: set[str], notes: list[str], kept: set[str]
) -> str | None:
    """The target where none is needed. It must be named as one, or hold classes."""
    if len(columns) < 2:
        return None
    values = columns[name := guess_target(columns, written, ids, [])]
    is_codes = guess_task(values)[0] == "classification" and len(values) >= 10 * values.n_unique()
    is_classes = is_codes if values.dtype.is_numeric() else not values.dtype.is_temporal()
    is_label = is_classes and name not in ids and values.n_unique() > 1
    if name in kept or not (is_label or name_key(name) in _TARGET_NAMES):
        return None
    notes.append(
        f"{shown(name)} is taken as the target, and kept out of the distance. {option('keep')} uses it."
    )
    return name


def _could_be_target(values: pl.Series, written: pl.Series, ids: set[str]) -> bool:
    constant = len(values) >= 10 and values.n_unique() - values.has_nulls() == 1
    if constant and written.dtype == pl.String and written.str.contains(_CODE).any():
        constant = written.drop_nulls().n_unique() == 1  # 007 and 07 are two classes
    return values.name not in ids and not values.dtype.is_temporal() and not constant


def read_target(
    raw: RawColumn, column: Column, values: pl.Series, stated: str | None, notes: list[str]
) -> tuple[Column, pl.Series, str]:
    """The target's description, its values and the task. Classes keep the spelling that they were given."""
    if _are_codes(raw, values, column, stated):
        written = clean_values(raw.values).set(values.is_null(), None)
        column, values = text_column(RawColumn(written)), written
        if not stated:
            notes.append(
                f"The task is classification: the target {shown(raw.name)} holds codes such as "
                f"{shown(written.drop_nulls()[0])}. {option('task')} picks the other."
            )
    elif column.kind == "text" and raw.is_text and not column.keeps_na and (raw.values == "NA").any():
        notes.append(f"In {shown(raw.name)}, 'NA' counts as missing. {option('text')} makes it a class.")
    task = _task(values, stated, notes)
    values = as_target(values, task)
    if task == "classification" and raw.is_text and column.kind != "text":
        column = replace(column, written_as=_commonest_spellings(raw, values))
    return column, values, task


def with_markers_as_classes(raw: RawColumn, column: Column) -> Column:
    return replace(column, keeps_na=True, kept_markers=markers_among(raw.values)) if raw.is_text else column


def _commonest_spellings(raw: RawColumn, classes: pl.Series) -> dict[str, str]:
    """The file's spelling of each class whose value prints differently, such as TRUE or 1.0."""
    pairs = pl.DataFrame({"value": classes, "cell": raw.values}).drop_nulls().group_by("value", "cell").len()
    commonest = (
        pairs.sort("len", "cell", descending=[True, False]).unique("value", keep="first").sort("value")
    )
    spellings = zip(commonest["value"].cast(pl.String), clean_values(commonest["cell"]), strict=True)
    return {value: cell for value, cell in spellings if value != cell}


def _are_codes(cells: RawColumn, values: pl.Series, column: Column, stated: str | None) -> bool:
    """Whether a target that parses as numbers holds classes whose names would be lost, such as 007."""
    if stated == "regression" or not (cells.is_text and values.dtype.is_numeric() and values.count()):
        return False
    is_classes = (stated or guess_task(values)[0]) == "classification"
    if not is_classes and values.dtype.is_float() and (values != values.floor()).any():
        return False
    written = clean_values(cells.values.unique()).drop_nulls().unique()
    if written.str.contains(_CODE).any():
        return is_classes or 2 * len(written) <= values.count()
    if not is_classes or not (column.unit or column.notation or written.str.contains(_LOST_SPELLING).any()):
        return False
    # +2 beside 2 is one class, typed in two ways. 1.10 beside 1.1 is another section or version.
    return len(written) == values.drop_nulls().n_unique() or (values != values.floor()).any()


def _task(target: pl.Series, stated: str | None, notes: list[str]) -> str:
    name = shown(target.name)
    if not target.count():
        raise DataError(f"the target {name} is empty. Fill it in, or pick another with {option('target')}.")
    if target.dtype.is_temporal():
        raise DataError(f"the target {name} holds dates. Pick another with {option('target')}.")
    if stated == "regression" and not target.dtype.is_numeric():
        raise DataError(
            f"regression needs numbers, but the target {name} holds {shown(target.drop_nulls()[0])}. "
            f"Pick another with {option('target')}, or drop {option('task')}."
        )
    task, doubt = (stated, None) if stated else guess_task(target)
    if doubt:
        notes.append(f"The task is {task}: the target {doubt}. {option('task')} picks the other.")
    return task


def as_target(values: pl.Series, task: str | None) -> pl.Series:
    """Make classes integers or text, since scikit-learn refuses floats as classes."""
    if task != "classification" or not values.dtype.is_float():
        return values
    if (values == values.floor()).all() and (values.abs() < 2.0**63).all():
        return values.cast(pl.Int64)
    return values.cast(pl.String).str.strip_suffix(".0")
