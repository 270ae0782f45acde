"""Reads the table of an audit, and decides which columns each check gets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, option, shown
from nearkin.io.options import ReadOptions
from nearkin.io.roles import interpret
from nearkin.tables.diagnostics.ids import VARIED_TEXT, identifier_reason, is_named_as_id, only_numbers_rows
from nearkin.workflows import loading
from nearkin.workflows.neighbor_inputs import roles_of
from nearkin.workflows.options import Layout, Roles, given
from nearkin.workflows.sides import Side, find_in_either


@dataclass(frozen=True)
class AuditedTable:
    data: Dataset
    cells: pl.DataFrame  # the rows of `data` as they were written, without the ignored columns
    names: list[pl.Series]  # text that seldom repeats, such as addresses. It predicts nothing, but it matches
    ids: list[pl.Series]
    all_places: np.ndarray  # with those of the rows that `data` leaves out, such as a row of totals

    @property
    def unit(self) -> str:
        return self.data.places.unit

    @property
    def places(self) -> np.ndarray:
        return self.data.places.positions


def read_audited(source: Any, roles: Roles, layout: Layout) -> AuditedTable:
    roles = loading.roles_for(source, roles)
    side = Side.read(source, "the frame", ReadOptions(**given(layout), text=roles.text or ()))
    [named_ids] = find_in_either(roles.id, [side], "id")
    roles = roles_of(source, roles)
    data = _interpret(side, roles, layout)
    if missed := _ids_among_names(data, find_in_either(roles.keep, [side], "keep")[0]):
        data = _interpret(side, replace(roles, id=(named_ids := named_ids + missed)), layout)
    rows = side.take(np.flatnonzero(np.isin(side.table.places.positions, data.places.positions)))
    names = [
        rows.text(it.name)
        for it in data.ids
        if not (it.name in named_ids or is_named_as_id(it.name) or only_numbers_rows(it))
    ]
    ids = [it for it in data.ids if it.name not in {name.name for name in names}]
    outdated = tuple(f"{shown(it.name)} is kept out" for it in names)
    notes = [note for note in data.notes if not note.startswith(outdated)]
    notes += [f"{shown(it.name)} seldom repeats, so it is used only to find duplicates." for it in names]
    cells = rows.table.cells.drop(it.name for it in data.schema.columns if it.role == "ignored")
    # Times of day and durations are compared as seconds, but not shown so.
    clocks = ((name, it) for name, it in rows.table.originals.items() if it.dtype in (pl.Time, pl.Duration))
    cells = cells.with_columns(it.alias(name) for name, it in clocks if name in cells)
    places = side.table.places.positions if side.frame is None else np.arange(len(side.frame)) + 1
    return AuditedTable(loading.announced(replace(data, notes=notes)), cells, names, ids, places)


def _ids_among_names(data: Dataset, kept: list[str]) -> list[str]:
    """In a list of ids, names and addresses alone, reading keeps every column. Its ids would hide copies."""
    columns = pl.DataFrame(data.X)
    reasons = {it.name: identifier_reason(it, first=at == 0) for at, it in enumerate(columns)}
    ids = [name for name, why in reasons.items() if why not in (None, VARIED_TEXT) and name not in kept]
    return ids if VARIED_TEXT in reasons.values() and all(reasons.values()) else []


def _interpret(side: Side, roles: Roles, layout: Layout) -> Dataset:
    """The user or the file's format names the target. A column that is only guessed to be one is put back."""
    is_named = roles.target is not None or side.table.target is not None
    if roles.task and not is_named:
        raise ValueError(f"{option('task')} says what the target holds. Name one with {option('target')}.")
    try:
        data = interpret(side.name, side.table, ReadOptions(**given(roles, layout), needs_target=False))
    except DataError as error:
        raise DataError(f"{side.name}: {error}") from None
    if is_named or data.target is None:
        return data
    [kept] = find_in_either(roles.keep, [side], "keep")
    return _interpret(side, replace(roles, keep=[*kept, data.target]), layout)
