"""The index for distances that the user computed: a dense matrix, or a sparse graph of the near ones."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse

from nearkin.metrics import Metric
from nearkin.runtime.progress import advance
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.blocks import BLOCK_DISTANCES, sorted_matches
from nearkin.search.index import Index, Matches, Neighbors, Visitor


class PrecomputedIndex(Index):
    """A query is its row of distances to the training rows.

    Where a graph stores fewer than k, the list ends in row -1 at an infinite distance.
    """

    def __init__(self, distances: Any) -> None:
        _check_values(distances)
        if distances.shape[0] != distances.shape[1]:
            raise ValueError(
                "Precomputed matrix must be square. Input is a {}x{} matrix.".format(*distances.shape)
            )
        super().__init__(distances.copy(), cast(Metric, SimpleNamespace(name="precomputed")))

    def __reduce__(self) -> tuple[Any, ...]:
        return PrecomputedIndex, (self.rows,)

    def _parts(self, queries: Any) -> Iterator[tuple[int, Any]]:
        yield 0, queries  # made dense, a graph's missing distances would read as 0

    def _accept(self, queries: Any) -> Any:
        if queries.shape[1] != self.shape[0]:
            raise ValueError(
                f"The queries have distances to {queries.shape[1]} rows; there are {self.shape[0]}."
            )
        _check_values(queries)
        return queries

    def _nearest(self, queries: Any, k: int, threads: int) -> Neighbors:
        found = Neighbors(np.full((queries.shape[0], k), np.inf), np.full((queries.shape[0], k), -1))

        def search(span: slice) -> None:
            block = queries[span]
            limits = (
                np.full(block.shape[0], np.inf) if issparse(block) else np.partition(block, k - 1)[:, k - 1]
            )
            near = _matches(block, limits)
            owners = near.owners()
            ranks = np.arange(len(owners)) - near.offsets[owners]
            first = ranks < k
            places = owners[first] + span.start, ranks[first]
            found.distances[places], found.rows[places] = near.distances[first], near.rows[first]
            advance(block.shape[0])

        run_tasks(search, _blocks(queries), threads)
        return found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        def search(span: slice) -> None:
            visit(np.arange(span.start, span.stop), _matches(queries[span], radii[span]))

        run_tasks(search, _blocks(queries), threads)


def fewest_stored(distances: Any) -> int:
    """The fewest distances that any row has."""
    return int(np.diff(distances.indptr).min()) if issparse(distances) else distances.shape[1]


def require_stored(graph: Any, k: int) -> None:
    """Refuse a graph in which some row has fewer than k distances."""
    if issparse(graph) and (fewest := fewest_stored(graph)) < k:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {fewest} in the "
            "precomputed graph. Lower n_neighbors, or store more distances."
        )


def _check_values(distances: Any) -> None:
    values = distances.data if issparse(distances) else distances
    if values.size and not (values.min() >= 0 and values.max() < np.inf):
        first = np.argmin((values >= 0) & (values < np.inf), axis=None)
        if issparse(distances):
            row, column = np.searchsorted(distances.indptr, first, "right") - 1, distances.indices[first]
        else:
            row, column = divmod(first, distances.shape[1])
        fault = "Negative values" if values.flat[first] < 0 else "NaN or infinity"
        raise ValueError(
            f"{fault} in data passed to precomputed distance matrix. See row {row}, column {column}."
        )


def _blocks(queries: Any) -> list[slice]:
    stored = queries.nnz if issparse(queries) else queries.size
    return spans(queries.shape[0], max(1, BLOCK_DISTANCES * queries.shape[0] // max(stored, 1)))


def _matches(block: Any, limits: np.ndarray) -> Matches:
    if issparse(block):
        owners = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
        near = block.data <= limits[owners]
        owners, rows, distances = owners[near], block.indices[near], block.data[near]
    else:
        owners, rows = np.nonzero(block <= limits[:, None])
        distances = block[owners, rows]
    return sorted_matches(block.shape[0], owners, rows, distances)
