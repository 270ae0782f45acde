"""What the reader returns."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from nearkin.io.raw import Places
from nearkin.io.schema import Schema

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, repr=False)
class Dataset:
    """The rows of one file, ready to learn from, with an account of how they were read.

    Attributes
    ----------
    X : Polars frame of the feature columns, or an array of shape (n, height, width[, channels]).
        Where `schema.sparse` is true, a SciPy CSR array whose columns are `schema.feature_names`.
    y : Polars series, or None where the file holds no target.
    aside : the id and ignored columns, or the images' file names. None where there are none.
    schema : the columns' types and roles. Pass it to `read` to read another file alike.
    places : `places[i]` names where row i stands in the file, such as "line 12".
    layout : what was taken as format, separator, encoding and header.
    notes : a sentence for each guess or change that the user should know of.
    cells : all columns as the file has them. Only kept when reading with a schema.
    known_as : for those columns that the schema has, its name for each.
    pictures : where images to predict on had to be resized, an object array of them in their own shapes.
    groups, times : the columns that were named as `group` and `time`.
    """

    name: str
    X: "pl.DataFrame | np.ndarray | csr_array"
    y: pl.Series | None
    aside: pl.DataFrame | None
    schema: Schema
    places: Places
    layout: dict[str, str]
    notes: list[str]
    cells: pl.DataFrame | None = None
    known_as: dict[str, str] = field(default_factory=dict)
    pictures: np.ndarray | None = None
    groups: pl.Series | None = None
    times: pl.Series | None = None

    @property
    def task(self) -> str | None:
        return self.schema.task

    @property
    def target(self) -> str | None:
        return self.schema.target.name if self.schema.target else None

    @property
    def ids(self) -> list[pl.Series]:
        """Those of the training data's id columns that this file has."""
        names = {column.name for column in self.schema.columns if column.role == "id"}
        aside = [] if self.aside is None else self.aside.get_columns()
        return [cells for cells in aside if self.known_as.get(cells.name, cells.name) in names]

    def __len__(self) -> int:
        return self.X.shape[0]

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions, counted from 0."""
        names = "X", "y", "aside", "cells", "pictures", "groups", "times"
        parts = {name: getattr(self, name) for name in names}
        taken = {name: part[rows] for name, part in parts.items() if part is not None}
        return replace(self, places=self.places.take(rows), **taken)

    def labelled(self) -> Self:
        """Without the rows that have no target."""
        if self.y is None or not self.y.has_nulls():
            return self
        empty = self.y.is_null().to_numpy()
        first = self.places[empty.argmax()]
        note = f"Rows with no target are left out: {empty.sum():,}, the first at {first}."
        return replace(self.take(np.flatnonzero(~empty)), notes=[*self.notes, note])

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.X.shape))
        return f"<Dataset {self.name!r}: {shape}, target {self.target!r}, {self.task}>"
