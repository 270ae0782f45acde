"""Read a table to test or predict on, with the column types of the training data."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from nearkin.io.conversion import (
    convert_columns,
    describe_bad_rows,
    find_bad_rows,
    raw_columns,
    with_conventions,
)
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, counted, listed
from nearkin.io.names import name_key
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.io.roles import set_aside
from nearkin.io.schema import Column, Schema
from nearkin.io.targets import as_target
from nearkin.io.totals import TOTAL_WORD
from nearkin.tables.parsing.markers import apply_markers
from nearkin.tables.parsing.raw_column import RawColumn

UNUSED_COLUMNS = "Not in the training data, and not used"


class Matcher:
    """Matches a file's columns to a schema on its first batch, and converts every batch the same way."""

    def __init__(self, name: str, schema: Schema, options: ReadOptions) -> None:
        self._name, self._schema, self._options = name, schema, options
        # The description of each of the file's columns, and a map from their names to the schema's.
        self._columns: list[Column] = []
        self._known_as: dict[str, str] = {}

    def __call__(self, raw: RawTable) -> Dataset:
        if self._schema.image_shape:
            raise DataError("it holds a table, but the training data holds images.")
        missing = [*self._schema.missing, *self._options.missing]
        table = replace(raw, cells=apply_markers(raw.cells, missing))
        cells, notes = raw_columns(table), list(table.notes)
        if not self._columns:
            by_name = table.named and self._schema.named
            matched = self._by_name(table, notes) if by_name else self._by_position(table)
            self._known_as = {name: column.name for name, column in matched.items()}
            self._columns = self._described(table, cells, matched)
        roles = ("feature", "target") if self._options.needs_target else ("feature",)
        used = [column for column in self._columns if column.role in roles]
        cells |= {it.name: _without_total_word(cells[it.name]) for it in used if it.kind != "text"}
        if self._options.skip_bad_rows and (bad := find_bad_rows(table, cells, used, missing)).any():
            # Every row needs its prediction. The other cells of a bad row may be shifted, so none is used.
            notes.append(f"Every value counts as missing in {describe_bad_rows(table.places, bad)}.")
            cells = {it.name: _nulled(cells[it.name], np.flatnonzero(bad)) for it in used}
        converted = convert_columns(cells, used, table.places, notes, missing)
        values = {self._known_as[name]: some for name, some in converted.items()}
        features = {name: _stable_type(values[name]) for name in self._schema.feature_names}
        X = pl.DataFrame(features or None, height=raw.cells.height)
        y = None
        if self._schema.target and (name := self._schema.target.name) in values:
            y = as_target(values[name], self._schema.task).alias(name)
        aside = set_aside(raw, self._columns)
        described = self._schema, raw.places, raw.layout, notes
        return Dataset(self._name, X, y, aside, *described, cells=raw.cells, known_as=self._known_as)

    def _described(
        self, table: RawTable, cells: dict[str, RawColumn], matched: dict[str, Column]
    ) -> list[Column]:
        columns = [
            replace(matched[name], name=name) if name in matched else Column(name, role="ignored")
            for name in table.cells.columns
        ]
        columns = [replace(c, kind="text") if c.role in ("id", "ignored") else c for c in columns]
        return with_conventions(table, cells, columns, self._options)

    def _by_name(self, table: RawTable, notes: list[str]) -> dict[str, Column]:
        exact = {column.name: column for column in self._schema.columns}
        matched = {name: exact[name] for name in table.cells.columns if name in exact}
        loose = {name_key(name): column for name, column in exact.items() if name not in matched}
        for name in table.cells.columns:
            if name not in matched and name_key(name) in loose:
                matched[name] = loose.pop(name_key(name))
        found = {column.name for column in matched.values()}
        if not self._options.needs_all_features and found.intersection(self._schema.feature_names):
            self._schema = self._schema.with_features(found)
        if absent := [name for name in self._schema.feature_names if name not in found]:
            raise DataError(
                f"it lacks {counted(len(absent), 'column')} of the training data: {listed(absent)}. "
                f"It has {listed(table.cells.columns)}. Add or rename them."
            )
        if extra := [name for name in table.cells.columns if name not in matched]:
            notes.append(f"{UNUSED_COLUMNS}: {listed(extra)}.")
        return matched

    def _by_position(self, table: RawTable) -> dict[str, Column]:
        """Without a header, a file may leave out the target, the unused columns, or both."""
        names, columns = table.cells.columns, self._schema.columns
        if not any(column.role == "id" for column in columns):
            names = [name for name in names if name not in table.index]
        # A trailing separator makes an empty column.
        while len(names) > len(columns) and not table.cells[names[-1]].count():
            names.pop()
        layouts: list[dict[str, Column]] = []
        for absent in [(), ("target",), ("id", "ignored"), ("target", "id", "ignored")]:
            present = [column for column in columns if column.role not in absent]
            layout = dict(zip(names, present, strict=False))
            if len(present) == len(names) and layout not in layouts:
                layouts.append(layout)
        if not layouts:
            raise DataError(
                f"it has {counted(len(names), 'column')}, but the training data has {len(columns)}, of which "
                f"{len(self._schema.features)} are features: {listed(self._schema.feature_names)}."
            )
        if len(layouts) > 1:
            layouts = [layout for layout in layouts if self._fits(table, layout)] or layouts[:1]
        if len(layouts) > 1:
            raise DataError(
                f"its {len(names)} columns could be {listed(c.name for c in layouts[0].values())} or "
                f"{listed(c.name for c in layouts[1].values())}. Give all the columns of the training data, "
                "or the features alone."
            )
        return layouts[0]

    def _fits(self, table: RawTable, layout: dict[str, Column]) -> bool:
        cells = raw_columns(table)
        try:
            columns = self._described(table, cells, layout)
            values = convert_columns(cells, columns, table.places, [])
        except DataError:
            return False
        labels = [column for column in columns if column.role == "target" and column.spellings]
        return all(values[column.name].is_in(column.spellings).any() for column in labels)


def _without_total_word(raw: RawColumn) -> RawColumn:
    """A last row of totals is kept like any other, so its "Total" among numbers counts as missing."""
    is_total = raw.is_text and re.match(TOTAL_WORD, raw.values[-1] or "")
    return _nulled(raw, np.array([len(raw.values) - 1])) if is_total else raw


def _nulled(raw: RawColumn, rows: np.ndarray) -> RawColumn:
    kept = pl.int_range(len(raw.values), eager=True).scatter(rows, None)
    return RawColumn(raw.values.gather(kept), raw.stored)


def _stable_type(values: pl.Series) -> pl.Series:
    """The same type in every batch, whether or not it happens to hold fractions or times of day."""
    if values.dtype == pl.Date:
        return values.cast(pl.Datetime("us"))
    if values.dtype.is_integer() and (values.cast(pl.Float64).abs() < 2.0**53).all():
        return values.cast(pl.Float64)
    return values
