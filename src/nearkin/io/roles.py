"""Give a table its meaning when nothing is known of it: types, target, task and ids."""

from dataclasses import replace

import polars as pl

from nearkin.io.cells.column import Cells, columns_of, for_each
from nearkin.io.cells.conventions import settle_conventions
from nearkin.io.cells.convert import convert, convert_all
from nearkin.io.cells.infer import infer_column, text_column
from nearkin.io.cells.markers import blank_markers, markers_among, present_values
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, listed, shown
from nearkin.io.names import find_column, find_columns, unnamed
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.io.schema import Column, Role, Schema
from nearkin.io.targets import are_spelled_labels, guess_label, guess_target, settle_task
from nearkin.io.totals import without_totals
from nearkin.tables.diagnostics.ids import (
    MOST_INDEX_LEVELS,
    SAVED_INDEX,
    identifier_reason,
    index_names,
    is_named_as_id,
)


class _Named:
    """The columns that the options name."""

    def __init__(self, table: RawTable, options: ReadOptions) -> None:
        names = table.cells.columns
        self.ids, self.kept = find_columns(names, options.id, "id"), find_columns(names, options.keep, "keep")
        self.ignored = find_columns(names, options.ignore, "ignore") | self.ids
        target = table.target if options.target is None else find_column(names, options.target, "target")
        group = None if options.group is None else find_column(names, options.group, "group")
        time = None if options.time is None else find_column(names, options.time, "time")
        if target is not None and target in (group, time):
            raise DataError(f"{shown(target)} is the target, so --group and --time must name another column.")
        self.ignored |= {name for name in (group, time) if name is not None} - self.kept
        if target in self.ignored:
            raise DataError(f"{shown(target)} is both the target and ignored. Pick another with --target.")
        self.target, self.group, self.time = target, group, time
        text = find_columns(names, options.text, "text")
        self.index = [name for name in _saved_index(table) if name not in {*self.kept, *self.ignored, target}]
        # These are never taken for numbers or dates.
        self.verbatim = {*self.ignored, *self.index, *text, *table.categories} - {time}


def _saved_index(table: RawTable) -> list[str]:
    """What the format declares as an index, what has an index's name, and what a header leaves unnamed."""
    names = table.cells.columns
    # pandas and R leave a gap above their row names, and pandas one for each level.
    gaps = next((at for at, name in enumerate(names) if name != unnamed(at)), 0) if table.named else 0
    if gaps > 1 and gaps > min(MOST_INDEX_LEVELS, len(names) - gaps):
        gaps = 0
    unnamed_levels = [name for name in names[:gaps] if table.cells[name].count()]
    index = {*table.index, *unnamed_levels, *index_names(names)}
    return [name for name in names if name in index]


def interpret(name: str, table: RawTable, options: ReadOptions) -> Dataset:
    table = without_totals(replace(table, cells=blank_markers(table.cells, options.missing)))
    named = _Named(table, options)
    target, group, time, kept = named.target, named.group, named.time, named.kept
    cells, names, notes = columns_of(table), table.cells.columns, list(table.notes)
    columns = for_each(lambda it: _described(table, it, it.name in named.verbatim), list(cells.values()))
    columns = settle_conventions(table, cells, columns, options)
    used = [column for column in columns if column.name not in {*named.ignored, *named.index}]
    values = convert_all(cells, used, notes, options.missing)

    empty = [name for name, some in values.items() if not some.count() and name not in kept]
    suspects = [it.name for it in used if _may_be_id(cells[it.name], it, values[it.name])]
    ids = _ids(table, [values[name] for name in suspects if name not in kept])
    if target is None and not options.needs_target:
        filled = {name: some for name, some in values.items() if name not in empty}
        target = guess_label(filled, table.cells, set(ids), notes, kept)
    elif target is None:
        # An empty column with a name may be the target, and then the file is one to predict on.
        blank = {name for at, name in enumerate(names if empty else ()) if name == unnamed(at)}
        strays = {name for name in empty if name in blank or name.startswith("Unnamed: ")}
        candidates = {name: some for name, some in values.items() if name not in strays}
        target = guess_target(candidates, table.cells, set(ids), notes)
    y, task = None, None
    if target is not None:
        at = names.index(target)
        columns[at], y, task = settle_target(
            cells[target], columns[at], values.pop(target), options.task, notes
        )
    if empty := [name for name in empty if name not in table.declared]:
        notes.append(f"Left out as empty: {listed(empty)}.")
    ids = {name: why for name, why in ids.items() if name != target}
    if len(values) == len(empty):
        beside = [f"the target {shown(target)}"] * (target is not None)
        beside += [f"the saved index {listed(named.index)}, which --keep uses"] * bool(named.index)
        hint = " If the file has more columns, name their --separator." * (len(names) == 1)
        raise DataError(
            f"no column is left to learn from, beside {' and '.join(beside) or listed(names)}.{hint}"
        )
    if len(ids) == len(values) - len(empty):
        ids = {}
    ids = dict.fromkeys(named.index, SAVED_INDEX) | ids
    notes += [
        f"{shown(name)} is kept out of the distance: {why}. --keep uses it." for name, why in ids.items()
    ]

    roles: dict[str, Role] = dict.fromkeys([*named.ignored, *empty], "ignored")
    roles.update(dict.fromkeys([*ids, *named.ids], "id"))
    if target is not None:
        roles[target] = "target"
    for at, column in enumerate(columns):
        if role := roles.get(column.name):  # A model has no use for a list of its training rows' ids.
            columns[at] = replace(column, role=role, spellings=column.spellings if role == "target" else [])
    encoding = table.layout.get("encoding", "utf-8")
    code_page = None if encoding.lower().startswith("utf") else encoding
    schema = Schema(columns, task, table.named, missing=list(map(str, options.missing)), code_page=code_page)
    X = pl.DataFrame([values[column.name] for column in schema.features])
    data = Dataset(name, X, y, set_aside(table, columns), schema, table.places, table.layout, notes)
    times = None if time is None else _times(cells[time], columns[names.index(time)])
    return replace(data, groups=None if group is None else table.cells[group], times=times)


def settle_target(
    cells: Cells, column: Column, values: pl.Series, stated: str | None, notes: list[str]
) -> tuple[Column, pl.Series, str]:
    """The target's description, its values and the task. Classes keep the names that they were given."""
    if are_spelled_labels(cells, values, column.unit, stated):
        written = present_values(cells.values).set(values.is_null(), None)
        column, values = text_column(Cells(written, cells.places)), written
        if not stated:
            notes.append(
                f"The task is classification: the target {shown(cells.name)} holds codes such as "
                f"{shown(written.drop_nulls()[0])}. --task picks the other."
            )
    elif column.kind == "text" and cells.is_text and not column.keeps_na and (cells.values == "NA").any():
        notes.append(f"In {shown(cells.name)}, 'NA' counts as missing. --text makes it a class.")
    return column, *settle_task(values, stated, notes)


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


def _described(table: RawTable, cells: Cells, verbatim: bool) -> Column:
    if verbatim:
        is_declared = cells.name in table.categories and cells.is_text
        return Column(
            cells.name, keeps_na=True, kept_markers=markers_among(cells.values) if is_declared else []
        )
    if cells.name in table.date_formats:
        return Column(cells.name, "date")
    column = infer_column(cells)
    # Ids such as 536365 and C536379 mix freely.
    if column.kind == "number" and cells.is_text and not cells.is_plain and is_named_as_id(cells.name):
        others = cells.text.filter(cells.text.cast(pl.Float64, strict=False).is_null())
        if others.str.contains("[A-Za-z]").any():
            return Column(cells.name)
    return column


def _ids(table: RawTable, suspects: list[pl.Series]) -> dict[str, str]:
    """Each id column, with the reason."""
    first = table.cells.columns[0]
    reasons = {values.name: identifier_reason(values, first=values.name == first) for values in suspects}
    return {name: reason for name, reason in reasons.items() if reason}


def _may_be_id(cells: Cells, column: Column, values: pl.Series) -> bool:
    """Fractions and categories need no closer look, which takes time in a wide or a long table."""
    if column.kind == "text":
        return not cells.is_text or cells.tidied is None or 2 * len(cells.tidied) > values.count()
    return column.kind == "number" and not (values[0] or 0) % 1


def set_aside(table: RawTable, columns: list[Column]) -> pl.DataFrame | None:
    aside = [table.cells[column.name] for column in columns if column.role in ("id", "ignored")]
    return pl.DataFrame(aside) if aside else None
