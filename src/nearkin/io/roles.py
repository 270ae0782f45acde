"""Give a table its meaning when nothing is known of it: types, target, task and ids."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from nearkin.io.cells.column import Cells, columns_of, for_each
from nearkin.io.cells.conventions import settle_conventions
from nearkin.io.cells.convert import convert, convert_all
from nearkin.io.cells.infer import infer_column
from nearkin.io.cells.markers import blank_markers, present_text
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, listed, shown
from nearkin.io.names import find_column, find_columns, unnamed
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.io.schema import Column, Role, Schema
from nearkin.io.targets import guess_label, guess_target, settle_task
from nearkin.tables.identifiers import identifier_reason, is_named_as_id


class _Named(NamedTuple):
    """The columns that the options name."""

    target: str | None
    group: str | None
    time: str | None
    ids: set[str]
    kept: set[str]
    ignored: set[str]  # with the ids
    verbatim: set[str]  # never taken for numbers or dates


def _named(table: RawTable, options: ReadOptions) -> _Named:
    names = table.cells.columns
    ids, kept = find_columns(names, options.id, "id"), find_columns(names, options.keep, "keep")
    ignored = find_columns(names, options.ignore, "ignore") | ids
    target = table.target if options.target is None else find_column(names, options.target, "target")
    group = None if options.group is None else find_column(names, options.group, "group")
    time = None if options.time is None else find_column(names, options.time, "time")
    if target is not None and target in (group, time):
        raise DataError(f"{shown(target)} is the target, so --group and --time must name another column.")
    ignored |= {name for name in (group, time) if name is not None} - kept
    if target in ignored:
        raise DataError(f"{shown(target)} is both the target and ignored. Pick another with --target.")
    verbatim = ignored | find_columns(names, options.text, "text") | set(table.categories)
    return _Named(target, group, time, ids, kept, ignored, {name for name in verbatim if name != time})


def interpret(name: str, table: RawTable, options: ReadOptions) -> Dataset:
    table = replace(table, cells=blank_markers(table.cells, options.missing))
    target, group, time, named_ids, kept, ignored, verbatim = _named(table, options)
    cells, names, notes = columns_of(table), table.cells.columns, list(table.notes)
    columns = for_each(lambda it: _described(it, it.name in verbatim), list(cells.values()))
    columns = settle_conventions(table, cells, columns, options)
    values = convert_all(cells, [column for column in columns if column.name not in ignored], notes)

    blank = {name for position, name in enumerate(names) if name == unnamed(position)}
    empty = [name for name, some in values.items() if not some.count() and name not in kept]
    ids = _ids(table, cells, {name: some for name, some in values.items() if name not in kept}, blank)
    if target is None and not options.needs_target:
        filled = [some for name, some in values.items() if name not in empty]
        target = guess_label(filled, set(ids), notes, kept)
    elif target is None:
        # An empty column with a name may be the target, and then the file is one to predict on.
        strays = blank.intersection(empty) | {name for name in empty if name.startswith("Unnamed: ")}
        target = guess_target([some for name, some in values.items() if name not in strays], set(ids), notes)
    y, task = (None, None) if target is None else settle_task(values.pop(target), options.task, notes)
    if empty := [name for name in empty if name not in table.declared]:
        notes.append(f"Left out as empty: {listed(empty)}.")
    ids = {name: why for name, why in ids.items() if name != target}
    if len(values) == len(empty):
        hint = " If the file has more columns, name their --separator." * (len(names) == 1)
        raise DataError(f"no column is left to learn from, beside the target {shown(target)}.{hint}")
    if len(ids) == len(values) - len(empty):
        ids = {}
    notes += [
        f"{shown(name)} is kept out of the distance: {why}. --keep uses it." for name, why in ids.items()
    ]

    roles: dict[str, Role] = dict.fromkeys([*ignored, *empty], "ignored")
    roles.update(dict.fromkeys([*ids, *named_ids], "id"))
    if target is not None:
        roles[target] = "target"
    columns = [
        _with_role(column, roles[column.name]) if column.name in roles else column for column in columns
    ]
    encoding = table.layout.get("encoding", "utf-8")
    code_page = None if encoding.lower().startswith("utf") else encoding
    schema = Schema(columns, task, table.named, missing=list(map(str, options.missing)), code_page=code_page)
    X = pl.DataFrame([values[column.name] for column in schema.features])
    data = Dataset(name, X, y, set_aside(table, columns), schema, table.places, table.layout, notes)
    times = None if time is None else _times(cells[time], columns[names.index(time)])
    return replace(data, groups=None if group is None else table.cells[group], times=times)


def _times(cells: Cells, column: Column) -> pl.Series:
    if column.kind not in ("number", "date"):
        raise DataError(
            f"--time {shown(column.name)} must hold dates or numbers, which put the rows in order."
        )
    times = convert(cells, column, [])
    if times.has_nulls():
        place = cells.places[times.is_null().arg_true()[0]]
        raise DataError(f"{place}: --time {shown(column.name)} has no value. Fill it in, or remove the row.")
    return times


def _described(cells: Cells, verbatim: bool) -> Column:
    if verbatim:
        return Column(cells.name, keeps_na=True)
    column = infer_column(cells)
    # Ids such as 536365 and C536379 mix freely.
    if column.kind == "number" and cells.is_text and not cells.is_plain and is_named_as_id(cells.name):
        text = present_text(cells.values, keeps_na=False)
        if text.filter(text.cast(pl.Float64, strict=False).is_null()).str.contains("[A-Za-z]").any():
            return Column(cells.name)
    return column


def _ids(
    table: RawTable, cells: dict[str, Cells], values: dict[str, pl.Series], blank: set[str]
) -> dict[str, str]:
    """Each id column, with the reason."""
    first = table.cells.columns[0]
    if table.named and first in blank and first in values:
        # The gap that pandas and R leave above their row names.
        values = {**values, first: values[first].alias("")}
    names = [name for name, some in values.items() if _may_be_id(cells[name], some)]
    reasons = {name: identifier_reason(values[name], first=name == first) for name in names}
    return {name: reason for name, reason in reasons.items() if reason}


def _may_be_id(cells: Cells, values: pl.Series) -> bool:
    """Fractions and categories need no closer look, which takes time in a wide or a long table."""
    if values.dtype == pl.String:
        return not cells.is_text or cells.counts is None or 2 * cells.counts.height > values.count()
    return not (values.dtype.is_float() and (values[0] or 0) % 1)


def _with_role(column: Column, role: Role) -> Column:
    # A model has no use for a list of its training rows' ids.
    return replace(column, role=role, spellings=column.spellings if role == "target" else [])


def set_aside(table: RawTable, columns: list[Column]) -> pl.DataFrame | None:
    aside = [table.cells[column.name] for column in columns if column.role in ("id", "ignored")]
    return pl.DataFrame(aside) if aside else None
