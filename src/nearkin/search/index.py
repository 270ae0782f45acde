"""The interface of every index, and the types of its results.

An index answers two questions exactly: which k rows are nearest to a query, and which rows lie within a
radius of it. Leave-one-out searches and tallies are derived from those here. The indexes are in `indexes/`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Metric
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.values import accept_queries, is_sparse

TIE_BAND = 1e-9  # distances within this relative gap count as equal in a vote
_DENSE_BLOCK_VALUES = 1 << 21  # bounds temporary arrays


def offsets_of(counts: np.ndarray) -> np.ndarray:
    """Where lists of these lengths start when they are concatenated, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(counts)))


def ragged_range(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Concatenate range(start, start + count) for each start and count."""
    ends = np.cumsum(counts)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - ends + counts, counts)


def take_off(sums: np.ndarray, own: Any) -> np.ndarray:
    """Subtract each query's own payload from its sums, in place. Marks those that lost too many digits."""
    own = own.toarray() if is_sparse(own) else own
    exact = (np.abs(own) <= 2**20) & (own == np.rint(own)) & (sums == np.rint(sums))
    sums -= own
    return ((np.abs(own) > 1e3 * np.abs(sums)) & ~exact).any(axis=1)


class Neighbors(NamedTuple):
    """Each query's k nearest rows, as (queries, k) arrays sorted by (distance, row)."""

    distances: np.ndarray
    rows: np.ndarray

    @classmethod
    def empty(cls, queries: int, k: int) -> "Neighbors":
        return cls(np.empty((queries, k)), np.empty((queries, k), np.int64))


class Matches(NamedTuple):
    """A list of rows for each query, as in a CSR matrix, sorted by (distance, row)."""

    offsets: np.ndarray
    distances: np.ndarray
    rows: np.ndarray

    def owners(self) -> np.ndarray:
        """The query of each match."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def of(self, queries: np.ndarray) -> "Matches":
        """The lists of some of the queries."""
        counts = np.diff(self.offsets)[queries]
        slots = ragged_range(self.offsets[queries], counts)
        return Matches(offsets_of(counts), self.distances[slots], self.rows[slots])

    def keep(self, wanted: np.ndarray) -> "Matches":
        """The matches that a mask selects."""
        return Matches(offsets_of(wanted)[self.offsets], self.distances[wanted], self.rows[wanted])


class Tally(NamedTuple):
    """Sums of per-row values (a *payload*) around each query, as (queries, payload columns) arrays.

    `band` covers the rows within TIE_BAND of the radius, and `inside` the nearer ones. A vote uses a tally
    for a tie that is too long to list.
    """

    inside: np.ndarray
    band: np.ndarray


def merge(parts: Sequence[Neighbors]) -> tuple[Neighbors, np.ndarray]:
    """Join lists whose rows are numbered as in the whole table, and sort them by (distance, row).

    Also returns the order that sorts the concatenated lists. Undefined distances sort last.
    """
    distances, rows = (np.concatenate(field, axis=1) for field in zip(*parts, strict=True))
    keys = np.empty(distances.shape, np.complex128)  # complex numbers sort by both parts in one pass
    keys.real, keys.imag = distances, rows
    order = np.argsort(keys, axis=1, kind="stable")
    return Neighbors(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)), order


# Takes the indices of some queries, and their matches.
Visitor = Callable[[np.ndarray, Matches], None]


class Index(ABC):
    """Exact search in rows that never change. A subclass implements `_nearest` and `_visit`."""

    def __init__(self, rows: Any, metric: Metric) -> None:
        self.rows = rows
        self.metric = metric
        self.shape: tuple[int, int] = rows.shape

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the rows and the metric. All else holds memory addresses, and is quick to rebuild."""
        return import_module("nearkin.search").build_index, (self.rows, self.metric)

    def nearest(self, queries: Any, k: int, threads: int = 1) -> Neighbors:
        """Find each query's k nearest rows."""
        if not 1 <= k <= self.shape[0]:
            raise ValueError(f"Cannot find {k} neighbours among {self.shape[0]} training rows.")
        queries = self._accept(queries)
        if not is_sparse(queries):
            return self._nearest(queries, k, threads)
        parts = [self._nearest(part, k, threads) for _, part in self._parts(queries)]
        return Neighbors(*map(np.concatenate, zip(*parts, strict=True)))

    def nearest_others(self, k: int, threads: int = 1, own: np.ndarray | None = None) -> Neighbors:
        """Leave-one-out: find the k nearest other rows of the training rows `own` (by default, of all)."""
        queries = self.rows if own is None else self.rows[own]
        own = np.arange(self.shape[0]) if own is None else own
        found = self.nearest(queries, k + 1, threads)
        flat = [part.reshape(-1) for part in found]
        for span in spans(len(own), _DENSE_BLOCK_VALUES // (8 * k + 8) + 1):  # in place, to save a copy
            others = found.rows[span] != own[span, None]
            others[others.all(axis=1), k] = False  # k + 1 duplicates came before the row itself
            for part, values in zip(found, flat, strict=True):
                values[span.start * k : span.stop * k] = part[span][others]
        return Neighbors(*(values[: len(own) * k].reshape(-1, k) for values in flat))

    def visit_within(
        self, queries: Any, radii: Any, visit: Visitor, threads: int = 1, own: np.ndarray | None = None
    ) -> None:
        """Hand `visit` the rows at most `radii` from the queries, in bounded batches, from any thread.

        Each query comes once. `own` names a row for each query to leave out.
        """
        queries = self._accept(queries)
        if np.size(radii) not in (1, queries.shape[0]) or np.isnan(radii).any():
            raise ValueError(f"The radius must be one number, or one for each of {queries.shape[0]} queries.")
        radii = np.full(queries.shape[0], radii, dtype=np.float64)

        def visit_others(first: int, indices: np.ndarray, found: Matches) -> None:
            indices = indices + first
            visit(indices, found if own is None else found.keep(found.rows != own[indices][found.owners()]))

        for first, part in self._parts(queries):
            self._visit(part, radii[first : first + part.shape[0]], partial(visit_others, first), threads)

    def within(self, queries: Any, radii: Any, threads: int = 1, own: np.ndarray | None = None) -> Matches:
        """Find the rows at most `radii` (one for all, or one each) from the queries."""
        batches: list[tuple[np.ndarray, Matches]] = []
        self.visit_within(queries, radii, lambda *batch: batches.append(batch), threads, own)
        offsets = np.zeros(queries.shape[0] + 1, np.int64)
        for indices, found in batches:
            offsets[indices + 1] = np.diff(found.offsets)
        np.cumsum(offsets, out=offsets)
        whole = Matches(offsets, np.empty(offsets[-1]), np.empty(offsets[-1], np.int64))

        def copy_batch(_: int) -> None:
            indices, found = batches.pop()  # which frees it
            slots = ragged_range(offsets[indices], np.diff(found.offsets))
            whole.distances[slots], whole.rows[slots] = found.distances, found.rows

        run_tasks(copy_batch, range(len(batches)), threads if offsets[-1] > _DENSE_BLOCK_VALUES // 16 else 1)
        return whole

    def tally(
        self, queries: Any, radii: np.ndarray, payload: Any, threads: int = 1, own: np.ndarray | None = None
    ) -> Tally:
        """Sum `payload`, a float64 array or CSR matrix of a line for each training row, around each query."""
        from scipy.sparse import csr_array, issparse

        sums = Tally(*np.zeros((2, queries.shape[0], payload.shape[1])))

        def add(indices: np.ndarray, found: Matches) -> None:
            inside = found.distances < (radii[indices] * (1 - TIE_BAND))[found.owners()]
            for total, part in zip(sums, (found.keep(inside), found.keep(~inside)), strict=True):
                shape = (len(indices), payload.shape[0])
                summed = csr_array((np.ones(len(part.rows)), part.rows, part.offsets), shape) @ payload
                total[indices] = summed.toarray() if issparse(summed) else summed

        self.visit_within(queries, radii * (1 + TIE_BAND), add, threads, own)
        return sums

    def _accept(self, queries: Any) -> Any:
        """Check queries, and bring them into the form that `_nearest` and `_visit` take."""
        return accept_queries(queries, self.rows, self.metric)

    def _parts(self, queries: Any) -> Iterator[tuple[int, Any]]:
        """Yield batches of queries with their first indices. Sparse queries become dense for dense rows."""
        if not is_sparse(queries) or is_sparse(self.rows):
            yield 0, queries
            return
        for span in spans(queries.shape[0], _DENSE_BLOCK_VALUES // self.shape[1] + 1) or [slice(0, 0)]:
            yield span.start, queries[span].toarray()

    @abstractmethod
    def _nearest(self, queries: Any, k: int, threads: int) -> Neighbors:
        """`nearest` for queries that have been checked."""

    @abstractmethod
    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        """`visit_within` for queries that have been checked, with a radius each and no row left out."""
