"""Brings queries into the space of the prototypes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nearkin.images.regions import REGIONS
from nearkin.learning.prototypes.axes import Axes
from nearkin.predictors.encoder import Comparison, Encoder
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.prototypes.arrays import ImageInput, NumberInput, require_finite
from nearkin.predictors.prototypes.tables import TableInput
from nearkin.predictors.validation import read_matrix
from nearkin.runtime.threads import spans
from nearkin.search import Index
from nearkin.tables.columns import Table

_BLOCK_VALUES = 1 << 20
_TYPICAL_PROTOTYPES = 100  # an explanation compares a neighbour's differences with the mean over this many


@dataclass(frozen=True, eq=False)
class PrototypeEncoder(Encoder):
    input: NumberInput | ImageInput | TableInput  # turns rows into numbers
    axes: Axes | None  # a learned projection and weighting of those numbers
    prototypes: np.ndarray  # as they are shown, in the data's own units
    metric: ClassVar = "sqeuclidean"
    metric_params: ClassVar = None

    def read(self, X: Any, predictor: Predictor) -> Any:
        if isinstance(self.input, ImageInput):
            return self.input.intake.apply(X, predictor.threads)
        if isinstance(self.input, TableInput):
            return self.input.read(X, self.columns.names is not None, self.columns.owner)
        return require_finite(read_matrix(X, self.columns))

    def encode(self, rows: Any, threads: int) -> np.ndarray:
        def encode_block(block: Any) -> np.ndarray:
            numbers = self.input.encode(block, threads)
            return numbers if self.axes is None else self.axes.apply(numbers)

        return in_blocks(encode_block, rows)

    def attributes(self, index: Index) -> dict[str, Any]:
        return {"prototypes_": self.prototypes}

    def compare(
        self, index: Index, rows: Any, points: np.ndarray, neighbors: list[np.ndarray]
    ) -> Iterator[Comparison]:
        source, centres = self.input, index.rows
        typical = centres[:: len(centres) // _TYPICAL_PROTOTYPES + 1]
        names = REGIONS if isinstance(source, ImageInput) else self.columns.labels(slice(None))

        def terms(differences: np.ndarray) -> np.ndarray:
            return source.by_column(
                np.square(differences) if self.axes is None else self.axes.terms(differences)
            )

        queries = source.values(source.as_array(rows))
        for query, point, found in zip(queries, points.astype(np.float64), neighbors, strict=True):
            values, usual = source.values(self.prototypes[found]), terms(typical - point).mean(axis=0)
            yield Comparison(list(names), query, values, terms(centres[found] - point), usual)


def in_blocks(convert: Callable[[Any], np.ndarray], rows: Any) -> np.ndarray:
    """Convert rows a block at a time, so that temporary arrays stay small."""
    size = max(256, _BLOCK_VALUES // math.prod(rows.shape[1:]))
    return np.concatenate([convert(take(rows, span)) for span in spans(rows.shape[0], size)])


def take(rows: Any, positions: Any) -> Any:
    return rows.take(positions) if isinstance(rows, Table) else rows[positions]
