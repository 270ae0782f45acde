"""Rows, images and prototypes, as the page shows them."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.predictors.contents import has_prototypes
from nearkin.report.pictures import Painter
from nearkin.report.text import cell, label
from nearkin.workflows.evaluating.folds import Fold

_PICTURES, _ROWS = 600, 300  # of prototypes, in all
_ROWS_OF_A_CLASS = 10


class Example(NamedTuple):
    place: str
    name: str  # its id, or its file
    target: str
    cells: list[str]
    picture: str


class ClassPrototypes(NamedTuple):
    name: str
    total: int
    shown: list[tuple[Example, int]]  # each with the number of training rows that it stands for


class Showcase:
    """Shows a table's rows by some of their `columns`, and images as pictures."""

    def __init__(self, train: Dataset, columns: list[str]) -> None:
        self.columns = columns
        self._keys: list[Any] = columns
        if train.schema.sparse:  # a matrix knows its columns only by position
            self._keys = list(map(train.schema.feature_names.index, columns))
        self.paint = Painter(train.X) if isinstance(train.X, np.ndarray) else None

    def row(self, data: Dataset, row: int) -> Example:
        assert data.y is not None
        names = data.aside.get_columns() if self.paint and data.aside is not None else data.ids
        name = cell(names[0][row]) if names else ""
        target = label(data.y[row]) if data.task == "classification" else cell(data.y[row])
        picture = self.paint(np.asarray(data.X[row])) if self.paint else ""
        cells = [cell(data.X[row, key]) for key in self._keys]
        place = data.places[row]
        return Example(label(place), "" if name in place.partition(" ")[2:] else name, target, cells, picture)

    def stored_row(self, fold: Fold, row: int) -> Example:
        """One of the rows that a model keeps: a training row, or a prototype."""
        fitted, frame = fold.predictor.attributes(), fold.train.X
        if not has_prototypes(fold.predictor):
            return self.row(fold.train, row)
        if fitted["prototype_rows_"] is not None:
            return self.row(fold.train, int(fitted["prototype_rows_"][row]))
        values, cells, picture = fitted["prototypes_"][row], [], ""
        if isinstance(frame, pl.DataFrame):
            cells = [cell(values[frame.get_column_index(column)], 4) for column in self.columns]
        else:
            picture = Painter(fitted["prototypes_"])(values)
        return Example(f"prototype {row + 1}", "", label(fitted["prototype_labels_"][row]), cells, picture)

    def prototypes(self, fold: Fold) -> list[ClassPrototypes]:
        """The commonest of each class, as many as the page has room for."""
        labels, counts = (
            fold.predictor.findings[name] for name in ("prototype_labels_", "prototype_counts_")
        )
        room = _PICTURES if self.paint else _ROWS
        classes = np.unique(labels)[:room]
        each = min(room // len(classes), room if self.paint else _ROWS_OF_A_CLASS)
        groups = []
        for name in classes:
            rows = np.flatnonzero(labels == name).tolist()
            shown = [(self.stored_row(fold, row), int(counts[row])) for row in rows[:each]]
            groups.append(ClassPrototypes(label(name), len(rows), shown))
        return groups
