"""What a format's reader yields: cells or pixels, before column types and roles are inferred."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Places:
    """Each row's location in its file. `places[i]` gives text such as "line 12"."""

    unit: str
    positions: np.ndarray

    @classmethod
    def counting(cls, unit: str, rows: int, first: int = 1) -> Self:
        return cls(unit, np.arange(first, first + rows))

    def __getitem__(self, row: int | np.integer) -> str:
        return f"{self.unit} {self.positions[row]}"

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, positions=self.positions[rows])


@dataclass(frozen=True)
class RawTable:
    """A table, or one batch of it. Columns of text are typed later; other columns are taken as they are."""

    cells: pl.DataFrame
    places: Places
    named: bool = True
    layout: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # What the format itself declares: the target, the categorical columns, and the decimal mark.
    target: str | None = None
    categories: Sequence[str] = ()
    decimal: str | None = None
    # The columns that hold a data frame's index, and a strptime pattern for columns of dates.
    index: Sequence[str] = ()
    date_formats: dict[str, str] = field(default_factory=dict)
    # Columns that hold data, even if they are empty or have no name.
    declared: Sequence[str] = ()
    # Columns of a text file that were parsed as numbers while reading, and so lost their spelling.
    parsed: frozenset[str] = frozenset()
    # By column, a mask of the fractions that a spreadsheet stores as numbers. See `RawColumn`.
    stored: dict[str, pl.Series] = field(default_factory=dict)
    # By position in the file, what is wrong with each row that could not be split into the table's columns.
    malformed: dict[int, str] = field(default_factory=dict)
    # For writing the table back: the names as they were written, and the columns whose type the file states.
    header: Sequence[str] = ()
    originals: dict[str, pl.Series] = field(default_factory=dict)

    def take(self, rows: np.ndarray | slice) -> Self:
        stored, originals = (
            {name: it[rows] for name, it in columns.items()} for columns in (self.stored, self.originals)
        )
        places = self.places.take(rows)
        return replace(self, cells=self.cells[rows], places=places, stored=stored, originals=originals)

    def malformed_rows(self) -> np.ndarray:
        """A mask of the rows that are `malformed`."""
        return np.isin(self.places.positions, list(self.malformed))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])


@dataclass(frozen=True)
class RawImages:
    pixels: np.ndarray
    labels: pl.Series | None
    places: Places
    files: pl.DataFrame | None = None
    layout: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    pictures: np.ndarray | None = None
    white_level: int | None = None  # as in Schema


@dataclass(frozen=True)
class RawSparse:
    """A table whose file lists only the non-zero values."""

    # The columns that are not known to hold plain numbers, such as the labels.
    table: RawTable
    # All columns, in order. Those of `table` are empty in `values`.
    names: list[str]
    values: "csr_array"
    layout: dict[str, str] = field(default_factory=dict)

    @property
    def places(self) -> Places:
        return self.table.places


RawBatch = RawTable | RawImages | RawSparse


def join_batches(batches: list[RawTable]) -> RawTable:
    if len(batches) == 1:
        return batches[0]
    positions = np.concatenate([batch.places.positions for batch in batches])
    return replace(
        batches[0],
        # Relaxed, since a column that opens with numbers may go on as text.
        cells=pl.concat([batch.cells for batch in batches], how="vertical_relaxed"),
        places=Places(batches[0].places.unit, positions),
        layout={key: value for batch in batches for key, value in batch.layout.items()},
        parsed=frozenset().union(*(batch.parsed for batch in batches)),
        malformed={at: fault for batch in batches for at, fault in batch.malformed.items()},
        notes=list(dict.fromkeys(note for batch in batches for note in batch.notes)),
        originals={},
    )
