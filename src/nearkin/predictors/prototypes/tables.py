"""Raw tables as input to prototypes: encoded as the Auto estimators do, and shown in their own units."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.prototypes.axes import MOST_OWN_AXES
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.tables.columns import NUMBER, TEXT, Table, is_missing, kind_of
from nearkin.tables.encoding.features import columns_of
from nearkin.tables.encoding.fitting import draw_sample, learn_space, scale_space
from nearkin.tables.encoding.spaces import LearnedSpace, ScaledSpace, sum_by_column
from nearkin.tables.frames import is_frame
from nearkin.tables.reading import read_like, read_table

_STUDIED_ROWS = 500


def as_table(X: Any) -> Table | None:
    """Read X as a table. Gives None for a complete numeric array, or a frame of pixels or embeddings."""
    if not (is_frame(X) or np.ma.is_masked(X)):
        array = np.asarray(X)
        if array.dtype.kind in "iub" or (array.dtype.kind == "f" and not np.isnan(array).any()):
            return None
    table = read_table(X)
    if lists := [name for name, column in zip(table.names, table.columns, strict=True) if column.ndim == 2]:
        raise ValueError(
            f"Column {lists[0]!r} holds lists, which prototypes cannot use. Give each value its own column."
        )
    plain = all(kind_of(column) == NUMBER and not is_missing(column).any() for column in table.columns)
    return None if plain and table.shape[1] > MOST_OWN_AXES else table


class TableInput(NamedTuple):
    """Rows of a table of numbers, text and dates, which may have missing values."""

    heading: Table  # no rows: the columns' names and kinds
    space: LearnedSpace | ScaledSpace
    shared: np.ndarray  # (features, shared axes): each feature's share of each axis's variance

    def read(self, X: Any, named: bool, owner: str) -> Table:
        return read_like(X, self.heading, columns_of(self.space.features), named, owner)

    def encode(self, rows: Table, threads: int) -> np.ndarray:
        return self.space.points(rows)

    def typical(self, rows: Table) -> np.ndarray:
        """Each column's median or most frequent value. An unused one that varies, as ids do, is empty."""
        cells = Table(rows.names, [column[[_typical_row(column)]] for column in rows.columns]).cells([0])[0]
        used = set(columns_of(self.space.features))
        for at, column in enumerate(rows.columns):
            if at not in used and (column != column[0]).any():
                cells[at] = None
        return cells

    def as_array(self, rows: Table) -> np.ndarray:
        return rows.cells(slice(None))

    def values(self, cells: np.ndarray) -> np.ndarray:
        return cells

    def by_column(self, terms: np.ndarray) -> np.ndarray:
        features, columns = self.space.features, self.heading.shape[1]
        if isinstance(self.space, ScaledSpace):
            return self.space.terms(np.zeros(terms.shape[1]), terms, columns, "manhattan", {})
        parts = terms[:, : len(features)] + terms[:, len(features) :] @ self.shared.T
        return sum_by_column(parts, [feature.column for feature in features], columns)


def learn_table_input(
    table: Table,
    columns: list[int],
    encoded: EncodedTargets,
    learned: bool,
    random: np.random.Generator,
    threads: int,
) -> TableInput:
    """Encode some columns: by a `learned` metric where the rows allow one, or else standardised."""
    heading = table.take([]).without_absent_categories()
    if learned:
        sample = draw_sample(table, columns, encoded, None, random)
        if fit := learn_space(table, columns, encoded, sample, random, threads):
            studied = table.take(random.permutation(sample.rows)[:_STUDIED_ROWS])
            spreads = fit.space.parts(studied)[:, :, 1:].var(axis=0) + 1e-30
            return TableInput(heading, fit.space, (spreads / spreads.sum(axis=0)).astype(np.float32))
    space = scale_space(table, columns, encoded, "standard")
    if space.scaling is not None:  # standardised, a rare level would outweigh all else
        space.scaling.spread[[kind_of(table.columns[at]) == TEXT for at in space.owners()]] = 1
    return TableInput(heading, space, np.empty((0, 0), np.float32))


def _typical_row(column: np.ndarray) -> int:
    if kind_of(column) == TEXT:
        values = column.tolist()
        return values.index(Counter(values).most_common(1)[0][0])
    missing = is_missing(column)
    if missing.mean() > 0.5:
        return int(missing.argmax())
    return int(np.argsort(column)[(np.count_nonzero(~missing) - 1) // 2])  # NaN sorts last
