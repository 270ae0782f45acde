"""The result of `read`."""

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
    """The rows of one file, ready to learn from, and a record of how they were read.

    Attributes
    ----------
    name : str
        The file's path.
    X : polars.DataFrame, numpy.ndarray or scipy.sparse.csr_array
        The feature columns, or images of shape (n, height, width[, channels]). It is a sparse array, with the
        columns `schema.feature_names`, where `schema.sparse` is true. Text is String, or Categorical where
        it could be mistaken for numbers or dates.
    y : polars.Series or None
        The target, if the file has one.
    target, task : str or None
        The target's name, and "classification" or "regression".
    aside : polars.DataFrame or None
        The id and ignored columns, or the images' file names.
    schema : Schema
        The columns' types and roles. Pass it to `read` to read another file the same way.
    places : Places
        `places[i]` is the location of row i in the file, such as "line 12".
    layout : dict
        The format, separator, encoding and header that were used.
    notes : list of str
        A sentence for each guess or change that you should know of.
    cells : polars.DataFrame or None
        All columns as the file has them. Only kept when reading with a schema.
    known_as : dict
        For each of those columns that the schema has, the schema's name for it.
    pictures : numpy.ndarray or None
        If images to predict on were resized, an object array of them in their own shapes.
    groups, times : polars.Series or None
        The columns that were named as `group` and `time`.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("pets.csv").write_text("weight,pet\\n4.5,cat\\n21.5,dog\\n3.5,cat\\n")
    >>> data = nearkin.read("pets.csv")
    >>> data.X.shape, data.y.to_list(), data.places[0]
    ((3, 1), ['cat', 'dog', 'cat'], 'line 2')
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
        """The training data's id columns, as far as this file has them."""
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
        """The rows that have a target."""
        if self.y is None or not self.y.has_nulls():
            return self
        empty = self.y.is_null().to_numpy()
        first = self.places[empty.argmax()]
        note = f"Rows with no target are left out: {empty.sum():,}, the first at {first}."
        return replace(self.take(np.flatnonzero(~empty)), notes=[*self.notes, note])

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.X.shape))
        return f"<Dataset {self.name!r}: {shape}, target {self.target!r}, {self.task}>"
