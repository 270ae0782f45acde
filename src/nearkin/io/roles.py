"""Give a table its meaning when nothing is known of it: types, target, task and ids."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from nearkin.io.cells.convert import convert
from nearkin.io.cells.infer import infer_column, settle_conventions
from nearkin.io.cells.markers import blank_where, present_text
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, listed, shown
from nearkin.io.options import ColumnRef, ReadOptions
from nearkin.io.raw import RawTable, unnamed
from nearkin.io.schema import Column, Schema
from nearkin.tables.identifiers import identifier_reason, is_named_as_id
from nearkin.tables.task import guess_task

# In order of precedence. "y" is left out: it is as often a coordinate.
_TARGET_NAMES = ["target", "label", "outcome", "survived", "diagnosis", "class", "species"]


def name_key(name: str) -> str:
    """Names match whatever their letter case and spacing."""
    return " ".join(name.replace("_", " ").split()).casefold()


def find_column(names: list[str], reference: ColumnRef, option: str) -> str:
    if isinstance(reference, str):
        alike = [name for name in names if name == reference] or [
            name for name in names if name_key(name) == name_key(reference)
        ]
        if len(alike) == 1:
            return alike[0]
    if str(reference).isdecimal() and 1 <= int(reference) <= len(names):
        return names[int(reference) - 1]
    raise DataError(
        f"--{option} {shown(reference)} is not a column. Give a position from 1 to {len(names)}, "
        f"or one of {listed(names, 30)}."
    )


def _find_columns(names: list[str], references: Sequence[ColumnRef], option: str) -> set[str]:
    """A reference that is no name itself may list several, with commas."""
    parts = [
        part
        for reference in references
        for part in (
            [reference]
            if reference in names
            else str(reference).split(",")
            if isinstance(reference, str)
            else [reference]
        )
    ]
    return {find_column(names, part, option) for part in parts}


def blank_markers(table: RawTable, markers: Sequence[str]) -> RawTable:
    """Empty the cells that hold one of the user's own markers for a missing value."""
    if not markers:
        return table
    texts = [str(marker) for marker in markers]
    amounts = pl.Series(texts).cast(pl.Float64, strict=False).drop_nulls().to_list()

    def blanked(cells: pl.Series) -> pl.Series:
        values = cells.str.strip_chars() if cells.dtype == pl.String else cells
        if cells.dtype == pl.String:
            cells = blank_where(cells, values.is_in(texts))
        if amounts and (cells.dtype == pl.String or cells.dtype.is_numeric()):
            cells = blank_where(cells, values.cast(pl.Float64, strict=False).is_in(amounts))
        return cells

    return replace(table, cells=pl.DataFrame([blanked(cells) for cells in table.cells]))


def interpret(name: str, table: RawTable, options: ReadOptions) -> Dataset:
    table = blank_markers(table, options.missing)
    names, notes = table.cells.columns, list(table.notes)
    ignored = _find_columns(names, options.ignore, "ignore")
    kept = _find_columns(names, options.keep, "keep")
    target = None if options.target is None else find_column(names, options.target, "target")
    if target in ignored:
        raise DataError(f"{shown(target)} is both the target and ignored. Drop one of the options.")
    verbatim = _find_columns(names, options.text, "text") | set(table.categories)
    columns, values = _typed(table, options, ignored, verbatim, notes)

    usable = [column.name for column in columns if column.name not in ignored]
    if empty := [
        name for name in usable if not values[name].count() and name not in (target, *kept, *table.declared)
    ]:
        notes.append(f"Left out as empty: {listed(empty)}.")
        ignored |= set(empty)
        usable = [name for name in usable if name not in ignored]
    ids = {
        name: reason
        for position, name in enumerate(names)
        if name in values and name not in ignored and name not in (target, table.target) and name not in kept
        if (reason := identifier_reason(values[name], first=position == 0, named=name != unnamed(position)))
    }
    if target is None:
        target = _guess_target(table, usable, ids, notes)
    ids.pop(target, None)
    features = [name for name in usable if name != target]
    if not features:
        raise DataError(
            f"no column is left to learn from, beside the target {shown(target)}.{_one_column_hint(table)}"
        )
    if len(ids) == len(features):
        ids = {}
    notes += [
        f"{shown(name)} is kept out of the distance: {why}. --keep uses it." for name, why in ids.items()
    ]

    roles = {**dict.fromkeys(ignored, "ignored"), **dict.fromkeys(ids, "id"), target: "target"}
    columns = [_with_role(column, roles.get(column.name, "feature")) for column in columns]
    y, task = settle_task(values[target], options.task, notes)
    schema = Schema(columns, task, table.named, missing=[str(marker) for marker in options.missing])
    X = pl.DataFrame([values[column.name] for column in schema.features])
    return Dataset(name, X, y, set_aside(table, columns), schema, table.places, table.layout, notes)


def _with_role(column: Column, role: str) -> Column:
    # A model has no use for a list of its training rows' ids.
    spellings = column.spellings if role in ("feature", "target") else []
    return replace(column, role=role, spellings=spellings)  # type: ignore[arg-type]


def _one_column_hint(table: RawTable) -> str:
    return " If the file has more columns, name their --separator." if table.cells.width == 1 else ""


def _typed(
    table: RawTable, options: ReadOptions, ignored: set[str], verbatim: set[str], notes: list[str]
) -> tuple[list[Column], dict[str, pl.Series]]:
    """Each column's description, and the values of all but the ignored ones."""

    def described(cells: pl.Series) -> Column:
        if cells.name in ignored or cells.name in verbatim:
            return Column(cells.name, keeps_na=True)
        column = infer_column(cells)
        # Ids such as 536365 and C536379 mix freely.
        if column.kind == "number" and cells.dtype == pl.String and is_named_as_id(cells.name):
            text = present_text(cells, keeps_na=False)
            if (
                text.str.contains("[A-Za-z]").any()
                and text.cast(pl.Float64, strict=False).count() < text.count()
            ):
                return Column(cells.name)
        return column

    columns = settle_conventions(table, [described(cells) for cells in table.cells], options)
    return columns, {
        column.name: convert(table, column, notes) for column in columns if column.name not in ignored
    }


def _guess_target(table: RawTable, usable: list[str], ids: dict[str, str], notes: list[str]) -> str:
    if not usable:
        raise DataError("every column is empty or ignored.")
    if table.target in usable:
        return str(table.target)
    by_key = {name_key(name): name for name in usable}
    named = next((by_key[key] for key in _TARGET_NAMES if key in by_key), None)
    target = named or ([name for name in usable if name not in ids] or usable)[-1]
    why = (
        "for its name"
        if named
        else "as the last column"
        if target == usable[-1]
        else "as the last but for ids"
    )
    notes.append(f"{shown(target)} is taken as the target, {why}. --target picks another.")
    return target


def settle_task(target: pl.Series, stated: str | None, notes: list[str]) -> tuple[pl.Series, str]:
    if not target.count():
        raise DataError(f"the target {shown(target.name)} is empty. Pick another with --target.")
    if target.dtype.is_temporal():
        raise DataError(f"the target {shown(target.name)} holds dates. Pick another with --target.")
    task, reason = guess_task(target)
    if stated == "regression" and not target.dtype.is_numeric():
        raise DataError(
            f"regression needs numbers, but the target {shown(target.name)} holds "
            f"{shown(target.drop_nulls()[0])}. Pick another with --target, or drop --task."
        )
    if stated is None and target.dtype.is_numeric() and reason != "holds fractions":
        notes.append(f"The task is {task}: the target {reason}. --task picks the other.")
    task = stated or task
    return as_target(target, task), task


def as_target(values: pl.Series, task: str | None) -> pl.Series:
    """Classes are never floats, which scikit-learn takes for measurements."""
    if task != "classification" or not values.dtype.is_float():
        return values
    if (values == values.floor()).all() and (values.abs() < 2.0**63).all():
        return values.cast(pl.Int64)
    return values.cast(pl.String).str.strip_suffix(".0")


def set_aside(table: RawTable, columns: list[Column]) -> pl.DataFrame | None:
    aside = [table.cells[column.name] for column in columns if column.role in ("id", "ignored")]
    return pl.DataFrame(aside) if aside else None
