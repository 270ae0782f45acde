"""`Block`: the map from a column of texts or vectors to a few numeric axes, which then join the distance."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.runtime.threads import spans
from nearkin.tables.blocks.ngrams import NGrams, document_frequencies
from nearkin.tables.blocks.pretrained import Pretrained
from nearkin.tables.columns import Table, is_missing
from nearkin.tables.vectors import vector_keys

FEWEST_TEXTS = 2  # an n-gram of a single training text teaches nothing about others
_SKETCH_AXES = 256
_BATCH_ROWS = 20_000


class Block(NamedTuple):
    """Maps values to features, and those linearly to axes.

    The features of a text are its n-grams, followed by its embedding if there is a `model`. Those of a vector
    are its numbers. Without `weights` nothing was learned, and the axes keep the features' own geometry.
    """

    columns: list[int]  # one column, or those of an embedding. The axes belong to the first.
    ngrams: NGrams | None = None
    model: Pretrained | None = None
    centre: np.ndarray | None = None  # of the vectors or embeddings
    spread: float = 1.0  # their typical distance from it
    weights: np.ndarray | None = None  # (features, axes)
    offsets: np.ndarray | None = None

    def values(self, table: Table) -> np.ndarray:
        """Give its texts, or its (rows, dimensions) vectors."""
        columns = [table.columns[at] for at in self.columns]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def vectors(self, values: np.ndarray) -> np.ndarray | None:
        """The dense features of values that are not missing, before they are centred."""
        if self.model:
            return self.model.embed(values)
        return values if values.ndim == 2 else None

    def features(self, values: np.ndarray) -> sparse.csr_array:
        parts = [] if self.ngrams is None else [self.ngrams.rows(values)]
        if (vectors := self.vectors(values)) is not None:
            centred = np.nan_to_num((vectors - self.centre) / self.spread).clip(-1e6, 1e6)
            parts.append(sparse.csr_array(centred.astype(np.float32)))
        return parts[0] if len(parts) == 1 else sparse.hstack(parts, "csr")

    def axes(self, values: np.ndarray) -> np.ndarray:
        """Give (rows, axes) coordinates. Those of a missing value are NaN."""
        known = np.flatnonzero(~is_missing(values))
        axes = np.full((len(values), self.width), np.nan, np.float32)
        for span in spans(len(known) if self.width else 0, _BATCH_ROWS):
            axes[known[span]] = self._axes(values[known[span]])
        return axes

    @property
    def width(self) -> int:
        """The number of axes."""
        if self.weights is not None:
            return self.weights.shape[1]
        return _SKETCH_AXES if self.centre is None else len(self.centre)

    def _axes(self, values: np.ndarray) -> np.ndarray:
        if self.weights is not None:
            return self.features(values) @ self.weights + self.offsets
        if self.ngrams is None:
            return np.asarray(self.vectors(values))
        # A count sketch: each n-gram adds to one axis with a random sign, which keeps cosines roughly.
        buckets = self.ngrams.buckets
        signs = np.where(buckets // _SKETCH_AXES % 2, 1, -1)
        where = np.arange(len(buckets)), buckets % _SKETCH_AXES
        sketch = sparse.csr_array((signs, where), (len(buckets) + 1, _SKETCH_AXES))
        return (self.ngrams.rows(values) @ sketch).toarray()

    def confined_to(self, table: Table) -> "Block":
        """Forget the n-grams that a fit on the rows of `table` would not know."""
        if (ngrams := self.ngrams) is None:
            return self
        texts = list(set(self.values(table).tolist()))
        frequencies = document_frequencies(texts, ngrams.lengths, ngrams.words)[ngrams.buckets]
        kept = frequencies >= (1 if self.weights is None else FEWEST_TEXTS)
        weights = None if self.weights is None else np.delete(self.weights, np.flatnonzero(~kept), axis=0)
        ngrams = ngrams._replace(buckets=ngrams.buckets[kept], idf=ngrams.idf[kept])
        return self._replace(ngrams=ngrams, weights=weights)


class KnownValues:
    """Encodes queries for a block. A value that a training row has gets that row's cross-fitted axes."""

    def __init__(self, block: Block, values: np.ndarray, axes: np.ndarray) -> None:
        self.block, self._axes = block, axes
        self._rows = {key: row for row, key in enumerate(_keys(values))}

    def axes(self, values: np.ndarray) -> np.ndarray:
        rows = np.fromiter((self._rows.get(key, -1) for key in _keys(values)), np.intp, len(values))
        axes = self._axes[rows]
        axes[rows < 0] = self.block.axes(values[rows < 0])
        return axes


def _keys(values: np.ndarray) -> Iterator[Hashable]:
    return iter(values.tolist()) if values.ndim == 1 else vector_keys(values)
