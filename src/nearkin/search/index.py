"""The questions that every index answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Metric

TIE_BAND = 1e-9  # distances within this relative gap count as equal in a vote


class Neighbors(NamedTuple):
    """Each query's k nearest rows, as (queries, k) arrays sorted by (distance, row)."""

    distances: np.ndarray
    rows: np.ndarray


class Matches(NamedTuple):
    """Ragged lists: query i owns offsets[i]:offsets[i + 1], sorted by (distance, row)."""

    offsets: np.ndarray
    distances: np.ndarray
    rows: np.ndarray

    def owners(self) -> np.ndarray:
        """The query of each match."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def keep(self, wanted: np.ndarray) -> "Matches":
        kept_before = np.concatenate(([0], np.cumsum(wanted)))
        return Matches(kept_before[self.offsets], self.distances[wanted], self.rows[wanted])


class Tally(NamedTuple):
    """Sums of a payload, (queries, payload columns), over the rows inside a radius and on its tie band."""

    inside: np.ndarray
    band: np.ndarray


# Takes the positions of some queries, and their matches.
Visitor = Callable[[np.ndarray, Matches], None]


class Index(ABC):
    """Exact search in fixed rows. An index implements `_nearest` and `_visit`; the rest follows."""

    def __init__(self, rows: Any, metric: Metric) -> None:
        self.rows = rows
        self.metric = metric

    def nearest(self, queries: Any, k: int, threads: int = 1) -> Neighbors:
        """Find each query's k nearest rows."""
        if not 1 <= k <= self.rows.shape[0]:
            raise ValueError(f"Cannot find {k} neighbours among {self.rows.shape[0]} training rows.")
        return self._nearest(self._accept(queries), k, threads)

    def nearest_others(self, k: int, threads: int = 1, own: np.ndarray | None = None) -> Neighbors:
        """Find the k nearest other rows of the training rows `own` (by default, of all)."""
        queries = self.rows if own is None else self.rows[own]
        own = np.arange(self.rows.shape[0]) if own is None else own
        found = self.nearest(queries, k + 1, threads)
        others = found.rows != own[:, None]
        others[others.all(axis=1), k] = False  # k + 1 copies came before the row itself
        return Neighbors(found.distances[others].reshape(-1, k), found.rows[others].reshape(-1, k))

    def visit_within(
        self, queries: Any, radii: Any, visit: Visitor, threads: int = 1, own: np.ndarray | None = None
    ) -> None:
        """Hand `visit` the rows at most `radii` from the queries, in bounded batches, from any thread.

        Each query comes once. `own` names a row for each query to leave out.
        """
        queries = self._accept(queries)
        radii = np.full(queries.shape[0], radii, dtype=np.float64)

        def visit_others(positions: np.ndarray, found: Matches) -> None:
            visit(
                positions, found if own is None else found.keep(found.rows != own[positions][found.owners()])
            )

        self._visit(queries, radii, visit_others, threads)

    def within(self, queries: Any, radii: Any, threads: int = 1, own: np.ndarray | None = None) -> Matches:
        """Find the rows at most `radii` (one for all, or one each) from the queries."""
        batches: list[tuple[np.ndarray, Matches]] = []
        self.visit_within(queries, radii, lambda *batch: batches.append(batch), threads, own)
        offsets = np.zeros(queries.shape[0] + 1, np.int64)
        for positions, found in batches:
            offsets[positions + 1] = np.diff(found.offsets)
        np.cumsum(offsets, out=offsets)
        whole = Matches(offsets, np.empty(offsets[-1]), np.empty(offsets[-1], np.int64))
        while batches:
            positions, found = batches.pop()
            shifts = np.repeat(offsets[positions] - found.offsets[:-1], np.diff(found.offsets))
            places = np.arange(len(found.rows)) + shifts
            whole.distances[places], whole.rows[places] = found.distances, found.rows
        return whole

    def tally(
        self, queries: Any, radii: np.ndarray, payload: Any, threads: int = 1, own: np.ndarray | None = None
    ) -> Tally:
        """Sum `payload`, a float64 array or CSR matrix with a row for each training row, around each query."""
        from scipy.sparse import csr_array, issparse

        sums = Tally(*np.zeros((2, queries.shape[0], payload.shape[1])))

        def add(positions: np.ndarray, found: Matches) -> None:
            inside = found.distances < (radii[positions] * (1 - TIE_BAND))[found.owners()]
            for total, part in zip(sums, (found.keep(inside), found.keep(~inside)), strict=True):
                shape = (len(positions), payload.shape[0])
                summed = csr_array((np.ones(len(part.rows)), part.rows, part.offsets), shape) @ payload
                total[positions] = summed.toarray() if issparse(summed) else summed

        self.visit_within(queries, radii * (1 + TIE_BAND), add, threads, own)
        return sums

    def _accept(self, queries: Any) -> Any:
        """Check queries, and bring them into the form that `_nearest` and `_visit` take."""
        from nearkin.search.values import accept_queries

        return accept_queries(queries, self.rows, self.metric)

    @abstractmethod
    def _nearest(self, queries: Any, k: int, threads: int) -> Neighbors: ...

    @abstractmethod
    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None: ...
