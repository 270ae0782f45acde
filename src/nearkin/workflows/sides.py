"""One of the two tables of a search or a join, whose columns are typed only when they are asked for."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.io import reader
from nearkin.io.conversion import convert_columns, with_conventions
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, listed, option, shown
from nearkin.io.formats.frames import frame_table, is_pandas
from nearkin.io.names import find_column
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.io.schema import Column
from nearkin.tables.parsing.convert import convert
from nearkin.tables.parsing.errors import CellError
from nearkin.tables.parsing.infer import infer_column, text_column
from nearkin.tables.parsing.markers import apply_markers
from nearkin.tables.parsing.raw_column import RawColumn
from nearkin.workflows import loading
from nearkin.workflows.notices import reading
from nearkin.workflows.splitting import group_names

_KINDS = {"number": "numbers", "boolean": "numbers", "date": "dates", "text": "text", "vector": "lists"}
_CODE = r"^\s*(?:0\d|\+|\d{16})"  # as a number, it would lose a leading zero, a plus, or digits


@dataclass(frozen=True)
class Side:
    name: str
    table: RawTable
    options: ReadOptions
    frame: Any = None  # the user's own, if they gave one
    _typed: dict[str, tuple[Column, pl.Series]] = field(default_factory=dict)

    @classmethod
    def read(cls, data: Any, role: str, options: ReadOptions) -> Self:
        """`role` is what messages call a frame."""
        if loading.is_path(data):
            with reading(str(data)):
                return cls(*reader.read_cells(data, options), options)
        if isinstance(data, Dataset):
            if not isinstance(data.X, pl.DataFrame):
                raise DataError(f"{data.name}: it is no table, so its columns cannot be named.")
            return cls(data.name, replace(frame_table(loading.cells_of(data)), places=data.places), options)
        frame = loading.as_frame(data)
        try:
            return cls(role, frame_table(frame), options, frame)
        except DataError as error:
            raise DataError(f"{role}: {error}") from None

    def __len__(self) -> int:
        return self.table.cells.height

    @property
    def names(self) -> list[str]:
        return self.table.cells.columns

    def take(self, rows: np.ndarray) -> Self:
        frame = self.frame.iloc[rows] if is_pandas(self.frame) else None
        return replace(self, table=self.table.take(rows), frame=frame, _typed={})

    def lookup(self, column: Any) -> str | None:
        """The column with this name or position from 1. A pandas frame's integer labels are names."""
        if type(column) is int and is_pandas(self.frame) and column in self.frame.columns:
            column = str(column)
        with suppress(DataError):
            return find_column(self.names, column, "")
        return None

    def find(self, column: Any, keyword: str) -> str:
        if (name := self.lookup(column)) is not None:
            return name
        hint = "".join(f" Did you mean {shown(it)}?" for it in get_close_matches(str(column), self.names, 1))
        raise DataError(
            f"{option(keyword)} names {shown(column)}, which is no column of {self.name}.{hint} "
            f"Its columns are {listed(self.names, 30)}."
        )

    def kind(self, name: str) -> str:
        """What a column holds, in words."""
        return _KINDS[self._parsed(name)[0].kind]

    def unit(self, name: str) -> str:
        return self._parsed(name)[0].unit

    def values(self, name: str) -> pl.Series:
        """A column as numbers, dates, text or vectors, with null for a missing value."""
        return self._parsed(name)[1]

    def text(self, name: str) -> pl.Series:
        """A column as text, whatever it holds."""
        cells = self._raw(name).values
        if cells.dtype.is_float():  # one missing cell turns whole numbers into floats
            cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        raw = RawColumn(cells.cast(pl.String))
        return convert_columns({name: raw}, [replace(text_column(raw), spellings=[])], self.table.places, [])[
            name
        ]

    def lossless(self, name: str) -> pl.Series:
        """A column as plain numbers or dates where that loses nothing, and else as the table has it."""
        cells = self.table.cells[name]
        if cells.dtype == pl.String:
            with suppress(DataError):
                column, values = self._parsed(name)
                is_number = column.kind == "number" and not (column.unit or column.notation)
                if column.kind in ("date", "boolean") or (is_number and not cells.str.contains(_CODE).any()):
                    return values
        return cells

    def parsed_like(self, name: str, text: str) -> pl.Series | None:
        """A value that is written as a column's own are, such as 01/02/2024. None if it is not."""
        with suppress(CellError):
            return convert(RawColumn(pl.Series(name, [text])), self._parsed(name)[0])
        return None

    def _raw(self, name: str) -> RawColumn:
        cells = apply_markers(self.table.cells[name].to_frame(), self.options.missing).to_series()
        return RawColumn(cells, self.table.stored.get(name))

    def _parsed(self, name: str) -> tuple[Column, pl.Series]:
        if name in self._typed:
            return self._typed[name]
        table, raw = self.table, self._raw(name)
        if name in table.categories or name in map(self.lookup, as_list(self.options.text, self)):
            return self._typed.setdefault(name, (Column(name), self.text(name)))
        try:
            column = Column(name, "date") if name in table.date_formats else infer_column(raw)
            [column] = with_conventions(table, {name: raw}, [replace(column, spellings=[])], self.options)
            values = convert_columns({name: raw}, [column], table.places, [], self.options.missing)[name]
        except DataError as error:
            raise DataError(f"{self.name}: {error}") from None
        return self._typed.setdefault(name, (column, values))


def as_list(given: Any, *sides: Side) -> list[Any]:
    """The columns that an option lists. Text that is not itself a name may hold several, with commas."""
    items = [] if given is None else [given] if isinstance(given, str | int) else list(given)
    names = {name for side in sides for name in side.names}
    return [
        part
        for item in items
        for part in (item.split(",") if isinstance(item, str) and item not in names else [item])
    ]


def pair_columns(given: Any, left: Side, right: Side, keyword: str) -> list[tuple[str, str]]:
    """Each column that an option names, as the left and the right table call it: "name" or "name=title"."""
    pairs = []
    for item in given.items() if isinstance(given, dict) else as_list(given, left, right):
        if isinstance(item, str) and "=" in item and left.lookup(item) is None:
            item = [part.strip() for part in item.split("=", 1)]
        own, other = item if isinstance(item, tuple | list) else (item, item)
        if not (left.lookup(own) or right.lookup(other)) and left.lookup(other) and right.lookup(own):
            own, other = other, own
        pairs.append((left.find(own, keyword), right.find(other, keyword)))
    return list(dict.fromkeys(pairs))


def comparable(left: Side, right: Side, pair: tuple[str, str]) -> tuple[pl.Series, pl.Series]:
    """The values of a pair of columns, which must be of one kind, and not in two units."""
    (own, other), values = pair, (left.values(pair[0]), right.values(pair[1]))
    if all(units := (left.unit(own), right.unit(other))) and units[0] != units[1]:
        raise DataError(
            f"{shown(own)} is in {shown(units[0])} in {left.name}, but {shown(other)} is in "
            f"{shown(units[1])} in {right.name}. Convert one, or leave the column out."
        )
    if left.kind(own) == right.kind(other) or not all(it.count() for it in values):
        return values
    if own in left.table.categories or other in right.table.categories:
        return left.text(own), right.text(other)
    examples = [shown(it.drop_nulls()[0]) for it in values]
    raise DataError(
        f"{shown(own)} holds {left.kind(own)} in {left.name}, such as {examples[0]}, but "
        f"{shown(other)} holds {right.kind(other)} in {right.name}, such as {examples[1]}. "
        f"Convert one, or take both as text with {option('text')}."
    )


def folded(texts: pl.Series) -> pl.Series:
    """Letter case, outer spaces and the Unicode form make no other value. A blank is missing."""
    return group_names(texts.str.normalize("NFKC")).replace("", None)


def find_in_either(given: Any, sides: Iterable[Side], keyword: str) -> list[list[str]]:
    """For each side, those of the columns that it has. Each must be in one of them."""
    sides = list(sides)
    columns = as_list(given, *sides)
    for column in columns:
        if not any(side.lookup(column) for side in sides):
            sides[-1].find(column, keyword)
    return [list(dict.fromkeys(filter(None, map(side.lookup, columns)))) for side in sides]
