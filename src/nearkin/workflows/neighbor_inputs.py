"""Reads the rows and the queries of `neighbors`, with the columns that its options name."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, listed, option, shown
from nearkin.io.matching import UNUSED_COLUMNS, Matcher
from nearkin.io.options import ReadOptions
from nearkin.io.roles import interpret
from nearkin.tables.diagnostics.ids import is_named_as_id
from nearkin.workflows import loading
from nearkin.workflows.notices import notify
from nearkin.workflows.options import Layout, Roles, given
from nearkin.workflows.search_rules import Rules
from nearkin.workflows.sides import Side, as_list, find_in_either, pair_columns
from nearkin.workflows.similarity import named_weights


@dataclass(frozen=True, kw_only=True)
class Choosing:
    """`nearkin.neighbors` documents them."""

    on: Any = None
    column_weights: Any = None
    columns: Any = None


@dataclass(frozen=True)
class NeighborInputs:
    rows: Dataset
    queries: Iterable[Dataset] | None  # in one batch, if there are `sides`
    rules: Rules
    sides: tuple[Side, Side] | None = None  # the cells of the queries and the rows, if options name columns
    weights: dict[str, float] = field(default_factory=dict)
    # For the queries and the rows: the columns to copy, by their names in the result.
    carried: list[tuple[Side, dict[str, str]]] = field(default_factory=list)


def read_inputs(
    data: Any, query: Any, choosing: Choosing, rules: Rules, roles: Roles, layout: Layout, is_plain: bool
) -> NeighborInputs:
    """Unless the distance `is_plain`, it compares only the columns that the queries have too."""
    roles = loading.roles_for(data, roles)
    rules = _with_roles(rules, roles, data)
    if rules.name_columns or given(choosing):
        return _read_named(data, query, choosing, rules, roles, layout, is_plain)
    rows = loading.announced(loading.read(data, roles, layout, needs_target=False))
    if query is None:
        return NeighborInputs(rows, None, rules)
    layout = replace(layout, labels=None)
    batches = loading.load_queries([query], rows.schema, layout, needs_all_features=is_plain)
    first = next(batches)
    return NeighborInputs(_with_shared_features(rows, first), chain([first], batches), rules)


def _with_shared_features(rows: Dataset, queries: Dataset) -> Dataset:
    shared = queries.schema.feature_names
    if not (absent := [name for name in rows.schema.feature_names if name not in shared]):
        return rows
    notify(f"Not in the queries, and so not compared: {listed(absent)}.", UserWarning)
    return _with_features(rows, shared)


def _with_features(rows: Dataset, names: list[str]) -> Dataset:
    return replace(rows, X=pl.DataFrame(rows.X).select(names), schema=rows.schema.with_features(names))


def _with_roles(rules: Rules, roles: Roles, data: Any) -> Rules:
    """`group` means other groups only, and `time` earlier rows only."""
    read = (data.groups, data.times) if isinstance(data, Dataset) else (None, None)
    for role, rule, values in zip(("group", "time"), ("different", "before"), read, strict=True):
        if (column := getattr(roles, role) or getattr(values, "name", None)) is None:
            continue
        if getattr(rules, rule) not in (None, column):
            raise ValueError(f"{option(role)} and {option(rule)} set the same rule. Give one of them.")
        rules = replace(rules, **{rule: column})
    return rules


def _read_named(
    data: Any, query: Any, choosing: Choosing, rules: Rules, roles: Roles, layout: Layout, is_plain: bool
) -> NeighborInputs:
    options = ReadOptions(**given(layout), text=roles.text or ())
    stored = Side.read(data, "the frame", options)
    asking = stored if query is None else _read_queries(query, stored)
    for role in ("group", "time"):
        pair_columns(getattr(roles, role), asking, stored, role)
    on = pair_columns(choosing.on, asking, stored, "on")
    weights = named_weights(choosing.column_weights, stored, dict(on))
    keys = [other for _, other in rules.key_columns(asking, stored)]
    rows = _typed(stored, roles_of(data, roles), layout, [other for _, other in on], list(weights), keys)
    if len(rows) < len(stored):  # a row of totals or a bad row was left out
        kept = np.isin(stored.table.places.positions, rows.places.positions)
        if np.ndim(rules.where) == 1 and len(rules.where) == len(kept):
            rules = replace(rules, where=np.asarray(rules.where)[kept])
        stored = stored.take(np.flatnonzero(kept))
    loading.announced(rows)
    sides = (stored if query is None else asking), stored
    is_all = as_list(choosing.columns) == ["*"]
    names = [it.names for it in sides] if is_all else find_in_either(choosing.columns, sides, "columns")
    carried = [
        (
            side,
            {prefix + name + " (input)" * (name in (side.table.places.unit, "index")): name for name in some},
        )
        for prefix, side, some in zip(("query_", "neighbor_"), sides, names, strict=True)
    ]
    if query is None:
        return NeighborInputs(rows, None, rules, sides, weights, carried)
    queries = _matched(asking, rows, dict(on), is_plain)
    return NeighborInputs(_with_shared_features(rows, queries), [queries], rules, sides, weights, carried)


def _read_queries(query: Any, stored: Side) -> Side:
    """A file of queries has a header if the table has one."""
    header = stored.table.named if stored.options.header is None else stored.options.header
    return Side.read(query, "the queries", replace(stored.options, header=header))


def roles_of(data: Any, roles: Roles) -> Roles:
    """The columns of a `Dataset` keep their roles."""
    if not isinstance(data, Dataset):
        return roles
    named = {
        role: [it.name for it in data.schema.columns if it.role == role]
        for role in ("id", "ignored", "feature")
    }
    settled = Roles(target=data.target, id=named["id"], ignore=named["ignored"], keep=named["feature"])
    return replace(settled, **given(roles))


def _typed(
    side: Side, roles: Roles, layout: Layout, on: list[str], weighted: list[str], keys: list[str]
) -> Dataset:
    """Give the rows with only the columns `on` as features, or else with all but the `keys` of rules."""
    named = {
        key: find_in_either(getattr(roles, key), [side], key)[0] for key in ("keep", "ignore", "id", "target")
    }
    if both := set(on) & set(named["target"]):
        raise ValueError(f"{shown(both.pop())} is the target, so {option('on')} cannot name it.")
    keep = [*named["keep"], *on, *weighted]
    # Keys are read as categories, so that none is taken for the target. One that is named as an id stays one.
    aside = {*keep, *named["ignore"], *named["id"], *named["target"]}
    categories = [name for name in keys if not is_named_as_id(name) and name not in aside]
    roles = replace(
        roles,
        keep=keep + categories,
        text=as_list(roles.text, side) + categories,
        ignore=[name for name in named["ignore"] if name not in on],
        id=[name for name in named["id"] if name not in on],
    )
    try:
        rows = interpret(side.name, side.table, ReadOptions(**given(roles, layout), needs_target=False))
    except DataError as error:
        raise DataError(f"{side.name}: {error}") from None
    features = [it for it in rows.schema.feature_names if (it in on if on else it in keep or it not in keys)]
    return _with_features(rows, features or rows.schema.feature_names)


def _matched(side: Side, rows: Dataset, renamed: dict[str, str], needs_all: bool) -> Dataset:
    """Give the queries the rows' column types, and their names for the columns that are compared."""
    cells = side.table.cells.with_columns(
        side.table.cells[own].alias(other) for own, other in renamed.items()
    )
    match = Matcher(
        side.name, rows.schema, replace(side.options, needs_target=False, needs_all_features=needs_all)
    )
    try:
        queries = match(replace(side.table, cells=cells))
    except DataError as error:
        raise DataError(f"{side.name}: {error}") from None
    loading.tell_notes(side.name, [note for note in queries.notes if not note.startswith(UNUSED_COLUMNS)])
    return queries
