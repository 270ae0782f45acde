"""Turns a raw table into points whose Euclidean distance gives each column a fair say."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.predictors.encoder import Comparison, Encoder
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.similarity.measures import Categories, Numbers, Vectors, kilometres
from nearkin.predictors.similarity.texts import Texts
from nearkin.runtime.threads import lazy
from nearkin.search import Eligibility, Index, Neighbors
from nearkin.search.eligibility import MISSING_IN_QUERY, MISSING_IN_ROW, SAME
from nearkin.tables.columns import Table, is_missing
from nearkin.tables.reading import read_like

Measure = Numbers | Categories | Vectors | Texts
KILOMETRES = "km"
_MOST_DENSE_LEVELS = 128
_TYPICAL_ROWS = 200


@dataclass(frozen=True, eq=False)
class SimilarityEncoder(Encoder):
    table: Table  # the training rows
    measures: list[Measure]
    weights: np.ndarray  # of each column. Those of text are in its measure too
    ignored: dict[str, str]  # the reason for each column that was taken for an id
    unit: str | None  # of the distances, where one place, date or number is all that is compared

    metric = "euclidean"
    metric_params = None
    keeps_rows = True

    @property
    def used_columns(self) -> list[int]:
        return sorted(at for measure in self.measures for at in measure.columns)

    def attributes(self, index: Index) -> dict[str, Any]:
        names, used = self.table.names, set(self.used_columns)
        weights = {name: float(self.weights[at]) for at, name in enumerate(names) if at in used}
        return {"column_weights_": weights, "ignored_columns_": self.ignored, "unit_": self.unit}

    def read(self, X: Any, predictor: Predictor) -> Table:
        return read_like(X, self.table, self.used_columns, self.columns.names is not None, self.columns.owner)

    def encode(self, rows: Table, threads: int) -> Any:
        blocks = [self._block(at, rows) for at in range(len(self.measures))]
        levels = sum(len(it.levels) for it in self.measures if isinstance(it, Categories))
        if levels > _MOST_DENSE_LEVELS or any(isinstance(it, Texts) for it in self.measures):
            return sparse.hstack(list(map(sparse.csr_array, blocks)), "csr", np.float64)
        return np.hstack([it.toarray() if sparse.issparse(it) else it for it in blocks])

    def _block(self, at: int, rows: Table) -> Any:
        """One measure's axes. A missing value lies at the centre, and off it on an axis of its own."""
        measure = self.measures[at]
        block = measure.coordinates(rows)
        if isinstance(measure, Texts):
            return block
        if not isinstance(measure, Categories):
            lacking = np.isnan(block[:, :1])
            block = np.where(lacking, 0.0, block)
            block = np.hstack([block, lacking * np.sqrt(0.5)]) if self._has_missing[at] else block
        return block if self.unit else block * np.sqrt(self.weights[measure.columns].mean())

    @lazy
    def _has_missing(self) -> list[bool]:
        columns = self.table.columns
        return [any(is_missing(columns[at]).any() for at in it.columns) for it in self.measures]

    def is_blank(self, rows: Table) -> np.ndarray:
        """Mark the rows that have nothing to compare."""
        blank = np.ones(rows.shape[0], bool)
        for measure in self.measures:
            missing = [is_missing(rows.columns[at]) for at in measure.columns]
            blank &= (np.all if isinstance(measure, Texts) else np.any)(missing, axis=0)
        return blank

    @lazy
    def _blank_rows(self) -> np.ndarray:
        return self.is_blank(self.table)

    def restrict(self, rows: Table | None, eligibility: Eligibility | None) -> Eligibility | None:
        """A row with nothing to compare has no neighbours, and is none."""
        stored = self._blank_rows
        asking = stored if rows is None else self.is_blank(rows)
        if not (stored.any() or asking.any()):
            return eligibility
        rules = eligibility or Eligibility.unrestricted(len(stored), len(asking))
        rules = Eligibility(rules.rows.copy(), rules.queries.copy())
        rules.rows[stored, SAME], rules.queries[asking, SAME] = MISSING_IN_ROW[SAME], MISSING_IN_QUERY[SAME]
        return rules

    def in_units(self, found: Neighbors) -> Neighbors:
        return found._replace(distances=kilometres(found.distances)) if self.unit == KILOMETRES else found

    def compare(
        self, index: Index, rows: Table, points: Any, neighbors: list[np.ndarray]
    ) -> Iterator[Comparison]:
        table, typical = self.table, np.arange(0, index.shape[0], -(-index.shape[0] // _TYPICAL_ROWS))
        listed = np.unique(np.concatenate([typical, *neighbors]))
        asking, stored = self._parts(rows), self._parts(table.take(listed))
        for query, (cells, found) in enumerate(zip(rows.cells(slice(None)), neighbors, strict=True)):
            others = listed.searchsorted(np.concatenate([found, typical]))
            terms = np.zeros((len(others), table.shape[1]))
            for measure, own, theirs in zip(self.measures, asking, stored, strict=True):
                differences = [
                    b[others] - a[np.full(len(others), query)] for a, b in zip(own, theirs, strict=True)
                ]
                whole = sum(differences[1:], differences[0])
                # The columns of a place or an embedding have one part, and share it equally.
                shares = np.column_stack([(difference * whole).sum(axis=1) for difference in differences])
                terms[:, measure.columns] = shares * len(differences) / len(measure.columns)
            usual = terms[len(found) :].mean(axis=0)
            yield Comparison(table.names, cells, table.cells(found), terms[: len(found)], usual)

    def _parts(self, rows: Table) -> list[list[Any]]:
        return [
            it.parts(rows) if isinstance(it, Texts) else [self._block(at, rows)]
            for at, it in enumerate(self.measures)
        ]
