"""Turn a training table into a `Dataset`: infer each column's type, and its role as feature, target or id."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from nearkin.io.conversion import (
    convert_column,
    convert_columns,
    describe_bad_rows,
    find_bad_rows,
    raw_columns,
    with_conventions,
)
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, listed, option, option_given, shown
from nearkin.io.names import find_column, find_columns, unnamed
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable
from nearkin.io.schema import Column, Role, Schema
from nearkin.io.targets import guess_label, guess_target, read_target, with_markers_as_classes
from nearkin.io.totals import without_totals
from nearkin.tables.diagnostics.ids import (
    MOST_INDEX_LEVELS,
    SAVED_INDEX,
    VARIED_TEXT,
    identifier_reason,
    index_names,
    last_resort_texts,
)
from nearkin.tables.free_text import is_free_text
from nearkin.tables.parsing.infer import infer_column, verbatim_column
from nearkin.tables.parsing.markers import apply_markers, null_equal
from nearkin.tables.parsing.raw_column import RawColumn, map_columns
from nearkin.tables.parsing.sentinels import find_sentinel
from nearkin.tables.task import guess_task

# These have a null of their own, so a class called "N/A" is a class.
_FORMATS_WITH_NULLS = ("parquet", "frame", "json")


class _GivenRoles:
    """The roles that the options and the file format give to columns."""

    def __init__(self, table: RawTable, options: ReadOptions) -> None:
        names = table.cells.columns
        self.ids, self.kept = find_columns(names, options.id, "id"), find_columns(names, options.keep, "keep")
        self.ignored = find_columns(names, options.ignore, "ignore") | self.ids
        target = table.target if options.target is None else find_column(names, options.target, "target")
        group = None if options.group is None else find_column(names, options.group, "group")
        time = None if options.time is None else find_column(names, options.time, "time")
        if target is not None and target in (group, time):
            raise DataError(
                f"{shown(target)} is the target, so {option('group')} and {option('time')} must name "
                "another column."
            )
        self.ignored |= {name for name in (group, time) if name is not None} - self.kept
        if target in self.ignored:
            raise DataError(
                f"{shown(target)} is both the target and ignored. Pick another with {option('target')}."
            )
        self.target, self.group, self.time = target, group, time
        text = find_columns(names, options.text, "text")
        self.free_text = find_columns(names, options.free_text or (), "free_text")
        self.finds_free_text = options.free_text is not False
        if both := self.free_text & {*text, *self.ignored, target}:
            raise DataError(
                f"{listed(sorted(both))} has another role, so {option('free_text')} cannot name it."
            )
        self.kept |= self.free_text
        self.index = [name for name in saved_index(table) if name not in {*self.kept, *self.ignored, target}]
        # These are never parsed as numbers or dates.
        self.verbatim = {*self.ignored, *self.index, *text, *table.categories} - {time}


def saved_index(table: RawTable) -> list[str]:
    """The columns that are declared or named as an index, or that the header leaves unnamed."""
    names = table.cells.columns
    # pandas and R leave the header empty above their row names, and pandas does so for each index level.
    blanks = next((at for at, name in enumerate(names) if name != unnamed(at)), 0) if table.named else 0
    if blanks > 1 and blanks > min(MOST_INDEX_LEVELS, len(names) - blanks):
        blanks = 0
    unnamed_levels = [
        name for name in names[:blanks] if table.cells[name].count() and name not in table.declared
    ]
    index = {*table.index, *unnamed_levels, *index_names(names)}
    return [name for name in names if name in index]


def interpret(name: str, table: RawTable, options: ReadOptions) -> Dataset:
    """Type the columns and give each its role. `name` is the file's."""
    table = without_totals(replace(table, cells=apply_markers(table.cells, options.missing)))
    given = _GivenRoles(table, options)
    table, raw, columns = _typed(table, given, options)
    notes = list(table.notes)
    values = convert_columns(raw, _used(columns, given), table.places, notes, options.missing)

    empty = [name for name, some in values.items() if not some.count() and name not in given.kept]
    blocks = {name for name in values if columns[name].free_text or columns[name].kind == "vector"}
    candidates = [some for name, some in values.items() if name not in blocks and _may_be_id(raw[name], some)]
    ids = _find_ids(table, candidates, given)
    target = given.target or _guess_target(table, values, empty, {*ids, *blocks}, given, options, notes)
    if target is not None and columns[target].kind == "vector":
        raise DataError(f"the target {shown(target)} holds lists. Pick another with {option('target')}.")
    for column_name, sentinel in _sentinels(values, target, options.task).items():
        columns[column_name] = replace(columns[column_name], sentinel=sentinel)
        values[column_name] = null_equal(values[column_name], [sentinel])
        notes.append(f"In {shown(column_name)}, {sentinel:g} is taken for a missing value.")
    y, task = None, None
    if target is not None:
        if table.layout.get("format") in _FORMATS_WITH_NULLS and columns[target].kind == "text":
            columns[target] = with_markers_as_classes(raw[target], columns[target])
            values[target] = convert_column(raw[target], columns[target], table.places, [])
        columns[target], y, task = read_target(
            raw[target], columns[target], values.pop(target), options.task, notes
        )
    if empty := [name for name in empty if name not in table.declared]:
        notes.append(f"Left out as empty: {listed(empty)}.")
    if not (feature_count := len(values) - len(empty)):
        raise _no_features(list(columns), target, given.index)
    ids = {name: why for name, why in ids.items() if name != target}
    if given.finds_free_text and target is not None:
        for text in set(last_resort_texts(ids, feature_count)) - given.verbatim:
            columns[text] = Column(text, free_text=True)
            values[text] = convert_column(raw[text], columns[text], table.places, [])
            del ids[text]
    ids = dict.fromkeys(given.index, SAVED_INDEX) | (ids if len(ids) < feature_count else {})
    notes += [
        f"{shown(name)} is kept out of the distance: {why}. {option('keep')} uses it."
        + f" {option('free_text')} compares it by its words." * (why == VARIED_TEXT and given.finds_free_text)
        for name, why in ids.items()
    ]
    notes += [
        f"{shown(name)} is free text, and is compared by its words. {option('ignore')} leaves it out."
        for name in values
        if columns[name].free_text and name not in given.free_text
    ]

    roles: dict[str, Role] = dict.fromkeys([*given.ignored, *empty], "ignored")
    roles.update(dict.fromkeys([*ids, *given.ids], "id"))
    if target is not None:
        roles[target] = "target"
    schema = _schema(table, list(columns.values()), roles, task, options)
    features = (values[name] for name in schema.feature_names)
    X = pl.DataFrame([_kept_as_categories(it) if it.name in given.verbatim else it for it in features])
    data = Dataset(name, X, y, set_aside(table, schema.columns), schema, table.places, table.layout, notes)
    times = None if given.time is None else _times(raw[given.time], columns[given.time], table.places)
    return replace(data, groups=None if given.group is None else table.cells[given.group], times=times)


def _typed(
    table: RawTable, given: _GivenRoles, options: ReadOptions
) -> tuple[RawTable, dict[str, RawColumn], dict[str, Column]]:
    """The table, its raw columns and their types. With `skip_bad_rows`, the table lacks the bad rows."""
    whole, skipped = table, table.malformed_rows()
    while True:
        if skipped.all():
            raise DataError(f"every row is bad, so {option('skip_bad_rows', True)} leaves none.")
        if skipped.any():
            note = f"Skipped {describe_bad_rows(whole.places, skipped)}."
            table = whole.take(np.flatnonzero(~skipped)).noting(note)
        raw = raw_columns(table)
        inferred = map_columns(partial(_column_type, table, given), list(raw.values()))
        columns = {column.name: column for column in with_conventions(table, raw, inferred, options)}
        if not options.skip_bad_rows:
            return table, raw, columns
        if not (bad := find_bad_rows(table, raw, _used(columns, given), options.missing)).any():
            return table, raw, columns
        skipped[~skipped] = bad  # and infer again, so that these rows leave no category behind


def _column_type(table: RawTable, given: _GivenRoles, raw: RawColumn) -> Column:
    if raw.name in given.free_text:
        return Column(raw.name, free_text=True)
    if raw.name in given.verbatim:
        return verbatim_column(raw, keeps_markers=raw.name in table.categories)
    column = Column(raw.name, "date") if raw.name in table.date_formats else infer_column(raw)
    may_be_free = given.finds_free_text and raw.is_text and column.kind == "text" and raw.name != given.target
    return (
        Column(raw.name, free_text=True)
        if may_be_free and is_free_text(raw.name, raw.values.drop_nulls())
        else column
    )


def _used(columns: dict[str, Column], given: _GivenRoles) -> list[Column]:
    unused = {*given.ignored, *given.index}
    return [column for name, column in columns.items() if name not in unused]


def _kept_as_categories(values: pl.Series) -> pl.Series:
    """Declare strings such as "1.5" categorical, or an estimator would parse them as numbers."""
    return values if infer_column(RawColumn(values)).kind == "text" else values.cast(pl.Categorical)


def _may_be_id(raw: RawColumn, values: pl.Series) -> bool:
    """False for fractions and repeating categories, which spares a long table from hashing them."""
    if values.dtype == pl.String:
        return not raw.is_text or raw.levels is None or 2 * len(raw.levels) > values.count()
    return values.dtype.is_numeric() and not (values[0] or 0) % 1


def _find_ids(table: RawTable, candidates: list[pl.Series], given: _GivenRoles) -> dict[str, str]:
    """Each id column, with the reason."""
    first = table.cells.columns[0]
    reasons = {it.name: identifier_reason(it, first=it.name == first) for it in candidates}
    return {name: reason for name, reason in reasons.items() if reason and name not in given.kept}


def _guess_target(
    table: RawTable,
    values: dict[str, pl.Series],
    empty: list[str],
    ids: set[str],
    given: _GivenRoles,
    options: ReadOptions,
    notes: list[str],
) -> str | None:
    if not options.needs_target:
        filled = {name: some for name, some in values.items() if name not in empty}
        return guess_label(filled, table.cells, ids, notes, given.kept)
    if options.allows_one_column and table.cells.width == 1:
        notes.append(f"One column is too few to learn from.{_separator_hint()}")
        return None
    # An empty column with a name may be the target, and then the file is one to predict on.
    nameless = {name for at, name in enumerate(table.cells.columns) if name == unnamed(at)}
    strays = {name for name in empty if name in nameless or name.startswith("Unnamed: ")}
    return guess_target(
        {name: it for name, it in values.items() if name not in strays}, table.cells, ids, notes
    )


def _sentinels(values: dict[str, pl.Series], target: str | None, task: str | None) -> dict[str, float]:
    """By column, the number that stands for a missing value. In a target of classes, -999 is a class."""
    found = {name: find_sentinel(it.to_numpy()) for name, it in values.items() if it.dtype.is_numeric()}
    if target and found.get(target) and (task or guess_task(values[target])[0]) == "classification":
        del found[target]
    return {name: sentinel for name, sentinel in found.items() if sentinel is not None}


def _separator_hint() -> str:
    return f" If the file has more columns, name their {option('separator')}."


def _no_features(names: list[str], target: str | None, index: list[str]) -> DataError:
    beside = [f"the target {shown(target)}"] * (target is not None)
    beside += [f"the saved index {listed(index)}, which {option('keep')} uses"] * bool(index)
    hint = _separator_hint() * (len(names) == 1)
    return DataError(
        f"no column is left to learn from, beside {' and '.join(beside) or listed(names)}.{hint}"
    )


def _schema(
    table: RawTable, columns: list[Column], roles: dict[str, Role], task: str | None, options: ReadOptions
) -> Schema:
    for at, column in enumerate(columns):
        if role := roles.get(column.name):  # the values of ids and ignored columns stay out of model files
            columns[at] = replace(column, role=role, spellings=column.spellings if role == "target" else [])
    encoding = table.layout.get("encoding", "utf-8")
    code_page = None if encoding.lower().startswith("utf") else encoding
    return Schema(columns, task, table.named, missing=list(map(str, options.missing)), code_page=code_page)


def _times(raw: RawColumn, column: Column, places: Places) -> pl.Series:
    if column.kind not in ("number", "date"):
        raise DataError(
            f"{option_given('time', column.name)} must hold dates or numbers, which put the rows in order."
        )
    times = convert_column(raw, column, places, [])
    if times.has_nulls():
        place = places[times.is_null().arg_true()[0]]
        raise DataError(
            f"{place}: {option_given('time', column.name)} has no value. Fill it in, or remove the row."
        )
    return times


def set_aside(table: RawTable, columns: list[Column]) -> pl.DataFrame | None:
    """The id and ignored columns, as the file has them."""
    aside = [table.cells[column.name] for column in columns if column.role in ("id", "ignored")]
    return pl.DataFrame(aside) if aside else None
