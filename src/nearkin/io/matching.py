"""Read a table with the column types that were learned from another."""

import re
from dataclasses import replace

import polars as pl

from nearkin.io.cells.column import Cells, columns_of
from nearkin.io.cells.conventions import settle_conventions
from nearkin.io.cells.convert import convert_all
from nearkin.io.cells.markers import blank_markers
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, counted, listed
from nearkin.io.names import name_key
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.io.roles import set_aside
from nearkin.io.schema import Column, Schema
from nearkin.io.targets import as_target
from nearkin.io.totals import TOTAL_WORD

UNUSED_COLUMNS = "Not in the training data, and not used"


class Matcher:
    """Matches a file's columns to a schema on its first batch, and converts every batch alike."""

    def __init__(self, name: str, schema: Schema, options: ReadOptions) -> None:
        self._name, self._schema, self._options = name, schema, options
        # Each of the file's columns, under the file's name for it, and the schema's name for it.
        self._columns: list[Column] = []
        self._known_as: dict[str, str] = {}

    def __call__(self, raw: RawTable) -> Dataset:
        if self._schema.image_shape:
            raise DataError("it holds a table, but the training data holds images.")
        missing = [*self._schema.missing, *self._options.missing]
        table = replace(raw, cells=blank_markers(raw.cells, missing))
        cells, notes = columns_of(table), list(table.notes)
        if not self._columns:
            by_name = table.named and self._schema.named
            matched = self._by_name(table, notes) if by_name else self._by_position(table)
            self._known_as = {name: column.name for name, column in matched.items()}
            self._columns = self._settled(table, cells, matched)
        roles = ("feature", "target") if self._options.needs_target else ("feature",)
        used = [column for column in self._columns if column.role in roles]
        cells |= {it.name: _without_total_word(cells[it.name]) for it in used if it.kind != "text"}
        converted = convert_all(cells, used, notes, missing)
        values = {self._known_as[name]: some for name, some in converted.items()}
        features = {name: _steady(values[name]) for name in self._schema.feature_names}
        X = pl.DataFrame(features or None, height=raw.cells.height)
        y = None
        if self._schema.target and (name := self._schema.target.name) in values:
            y = as_target(values[name], self._schema.task).alias(name)
        aside = set_aside(raw, self._columns)
        described = self._schema, raw.places, raw.layout, notes
        return Dataset(self._name, X, y, aside, *described, cells=raw.cells, known_as=self._known_as)

    def _settled(self, table: RawTable, cells: dict[str, Cells], matched: dict[str, Column]) -> list[Column]:
        columns = [
            replace(matched[name], name=name) if name in matched else Column(name, role="ignored")
            for name in table.cells.columns
        ]
        columns = [replace(c, kind="text") if c.role in ("id", "ignored") else c for c in columns]
        return settle_conventions(table, cells, columns, self._options)

    def _by_name(self, table: RawTable, notes: list[str]) -> dict[str, Column]:
        exact = {column.name: column for column in self._schema.columns}
        matched = {name: exact[name] for name in table.cells.columns if name in exact}
        loose = {name_key(name): column for name, column in exact.items() if name not in matched}
        for name in table.cells.columns:
            if name not in matched and name_key(name) in loose:
                matched[name] = loose.pop(name_key(name))
        found = {column.name for column in matched.values()}
        if absent := [name for name in self._schema.feature_names if name not in found]:
            raise DataError(
                f"it lacks {counted(len(absent), 'column')} of the training data: {listed(absent)}. "
                f"It has {listed(table.cells.columns)}. Add or rename them."
            )
        if extra := [name for name in table.cells.columns if name not in matched]:
            notes.append(f"{UNUSED_COLUMNS}: {listed(extra)}.")
        return matched

    def _by_position(self, table: RawTable) -> dict[str, Column]:
        """With no names to go by, a file may leave out the target, the unused columns, or both."""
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
        cells = columns_of(table)
        try:
            columns = self._settled(table, cells, layout)
            values = convert_all(cells, columns, [])
        except DataError:
            return False
        labels = [column for column in columns if column.role == "target" and column.spellings]
        return all(values[column.name].is_in(column.spellings).any() for column in labels)


def _without_total_word(cells: Cells) -> Cells:
    """A last row of totals is kept like any other, so its "Total" among numbers counts as missing."""
    if not (cells.is_text and re.match(TOTAL_WORD, cells.values[-1] or "")):
        return cells
    return Cells(cells.values.clone().scatter(len(cells.values) - 1, None), cells.places, cells.stored)


def _steady(values: pl.Series) -> pl.Series:
    """One type for a column, whether or not a batch happens to hold fractions or times of day."""
    if values.dtype == pl.Date:
        return values.cast(pl.Datetime("us"))
    if values.dtype.is_integer() and (values.cast(pl.Float64).abs() < 2.0**53).all():
        return values.cast(pl.Float64)
    return values
