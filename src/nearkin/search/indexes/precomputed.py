"""The index for distances that the user computed: a dense matrix, or a sparse neighbour graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.metrics import Metric
from nearkin.runtime.threads import spans
from nearkin.search.indexes.blockwise import BLOCK_DISTANCES, BlockIndex
from nearkin.search.values import is_sparse


class _Precomputed(Metric):
    name = "precomputed"


class PrecomputedIndex(BlockIndex):
    """A query is its row of distances to the training rows."""

    _subset_cost = None

    def __init__(self, distances: Any) -> None:
        _check_values(distances)
        if distances.shape[0] != distances.shape[1]:
            raise ValueError(
                "Precomputed matrix must be square. Input is a {}x{} matrix.".format(*distances.shape)
            )
        super().__init__(distances.copy(), _Precomputed())

    def __reduce__(self) -> tuple[Any, ...]:
        return PrecomputedIndex, (self.rows,)

    def _batches(self, queries: Any) -> Iterator[tuple[int, Any]]:
        yield 0, queries  # a graph must stay sparse, or its missing distances would read as 0

    def _accept(self, queries: Any) -> Any:
        if queries.shape[1] != self.shape[0]:
            raise ValueError(
                f"The queries have distances to {queries.shape[1]} rows; there are {self.shape[0]}."
            )
        _check_values(queries)
        return queries

    def _distances(self, queries: Any) -> Any:
        return queries

    def _tasks(self, queries: Any, threads: int) -> tuple[list[slice], int]:
        count = queries.shape[0]  # a sparse matrix's size counts its stored values
        return spans(count, max(1, BLOCK_DISTANCES * count // max(queries.size, 1))), threads


def fewest_stored(distances: Any) -> int:
    """The fewest distances that any row has."""
    return int(np.diff(distances.indptr).min()) if is_sparse(distances) else distances.shape[1]


def require_stored(graph: Any, k: int) -> None:
    """Refuse a graph in which some row has fewer than k distances."""
    if is_sparse(graph) and (fewest := fewest_stored(graph)) < k:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {fewest} in the "
            "precomputed graph. Lower n_neighbors, or store more distances."
        )


def _check_values(distances: Any) -> None:
    values = distances.data if is_sparse(distances) else distances
    if values.size and not (values.min() >= 0 and values.max() < np.inf):
        first = np.argmin((values >= 0) & (values < np.inf), axis=None)
        if is_sparse(distances):
            row, column = np.searchsorted(distances.indptr, first, "right") - 1, distances.indices[first]
        else:
            row, column = divmod(first, distances.shape[1])
        fault = "Negative values" if values.flat[first] < 0 else "NaN or infinity"
        raise ValueError(
            f"{fault} in data passed to precomputed distance matrix. See row {row}, column {column}."
        )
