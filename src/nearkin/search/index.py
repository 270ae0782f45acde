"""The interface of every index, and the types of its results.

An index answers two questions exactly: which k rows are nearest to a query, and which rows lie within a
radius of it. Leave-one-out searches and tallies are derived from those here. The indexes are in `indexes/`.

With an `Eligibility`, a search gives what it would give on each query's eligible rows alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Metric
from nearkin.runtime.progress import advance, unreported
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.eligibility import Eligibility, keys_allow
from nearkin.search.subsets import SubsetCost, SubsetSearch, split_search
from nearkin.search.values import accept_queries, is_sparse

TIE_BAND = 1e-9  # distances within this relative gap count as equal in a vote
_DENSE_BLOCK_VALUES = 1 << 21  # bounds temporary arrays
_CACHED_VALUES = 1 << 15
_PROBE_QUERIES, _PROBE_ROWS = 12, 32
_SMALL_PART = 1 << 14  # rows and queries. Parts with fewer are searched side by side, each on one thread.


def offsets_of(counts: np.ndarray) -> np.ndarray:
    """Where lists of these lengths start when they are concatenated, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(counts)))


def ragged_range(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Concatenate range(start, start + count) for each start and count."""
    ends = np.cumsum(counts)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - ends + counts, counts)


def subtract_own(sums: np.ndarray, own: Any) -> np.ndarray:
    """Subtract each query's own payload from its sums, in place. Marks those that lost too many digits."""
    own = own.toarray() if is_sparse(own) else own
    exact = (np.abs(own) <= 2**20) & (own == np.rint(own)) & (sums == np.rint(sums))
    sums -= own
    return ((np.abs(own) > 1e3 * np.abs(sums)) & ~exact).any(axis=1)


def _take(rows: Any, indices: np.ndarray) -> Any:
    """Of an array, `take` is quicker than indexing."""
    return rows.take(indices, axis=0) if isinstance(rows, np.ndarray) else rows[indices]


class Neighbors(NamedTuple):
    """Each query's k nearest rows, as (queries, k) arrays sorted by (distance, row)."""

    distances: np.ndarray
    rows: np.ndarray

    @classmethod
    def empty(cls, queries: int, k: int) -> "Neighbors":
        return cls(np.empty((queries, k)), np.empty((queries, k), np.int64))

    @classmethod
    def unfilled(cls, queries: int, k: int) -> "Neighbors":
        """A slot that no row fills holds row -1, at an infinite distance."""
        return cls(np.full((queries, k), np.inf), np.full((queries, k), -1))

    def filled(self) -> "Matches":
        """The slots that hold a row."""
        offsets = np.arange(0, self.rows.size + 1, self.rows.shape[1])
        found = Matches(offsets, self.distances.ravel(), self.rows.ravel())
        return found if found.rows.min(initial=0) >= 0 else found.keep(found.rows >= 0)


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

    def eligible(self, row_keys: np.ndarray, query_keys: np.ndarray) -> "Matches":
        """The matches that the keys of an `Eligibility` allow."""
        asking = query_keys.repeat(np.diff(self.offsets), axis=0)
        return self.keep(keys_allow(row_keys.take(self.rows, axis=0), asking))


class Tally(NamedTuple):
    """Sums of per-row values (a *payload*) around each query, as (queries, payload columns) arrays.

    `band` covers the rows within TIE_BAND of the radius, and `inside` the nearer ones. A vote uses a tally
    for a tie that is too long to list.
    """

    inside: np.ndarray
    band: np.ndarray


def merge(parts: Sequence[Neighbors]) -> tuple[Neighbors, np.ndarray]:
    """Join lists whose rows are numbered as in the whole table, and sort them by (distance, row).

    Also returns the order that sorts the concatenated lists. Undefined distances sort last,
    but before the slots that are unfilled.
    """
    distances, rows = (np.concatenate(field, axis=1) for field in zip(*parts, strict=True))
    keys = np.empty(distances.shape, np.complex128)  # complex numbers sort by both parts in one pass
    keys.real, keys.imag = distances, rows
    keys[rows < 0] = complex(np.nan, np.nan)
    order = np.argsort(keys, axis=1, kind="stable")
    return Neighbors(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)), order


# Takes the indices of some queries, and their matches.
Visitor = Callable[[np.ndarray, Matches], None]


class Index(ABC):
    """Exact search in rows that never change. A subclass implements `_nearest` and `_visit`."""

    _subset_cost: SubsetCost | None = SubsetCost()  # None if `_subset` cannot be used
    _measures_lists = False  # whether `_nearest` makes use of `Eligibility.lists`

    def __init__(self, rows: Any, metric: Metric) -> None:
        self.rows = rows
        self.metric = metric
        self.shape: tuple[int, int] = rows.shape

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the rows and the metric. All else holds memory addresses, and is quick to rebuild."""
        return import_module("nearkin.search").build_index, (self.rows, self.metric)

    def nearest(
        self, queries: Any, k: int, threads: int = 1, eligibility: Eligibility | None = None
    ) -> Neighbors:
        """Find each query's k nearest rows."""
        if not 1 <= k <= self.shape[0]:
            raise ValueError(f"Cannot find {k} neighbours among {self.shape[0]} training rows.")
        queries = self._accept(queries)
        if not eligibility and not is_sparse(queries):  # how models are served, so it takes no further call
            return self._nearest(queries, k, threads)
        if not eligibility:
            return self._nearest_in_batches(queries, k, threads, None)
        found = Neighbors.empty(queries.shape[0], k)

        def search(part: SubsetSearch, threads: int) -> None:
            nonlocal found
            width = k if part.rows is None else min(k, len(part.rows))
            if width < k:
                found.distances[part.queries, width:], found.rows[part.queries, width:] = np.inf, -1
            if not width:
                advance(len(part.queries))
                return
            index, some, keys = self._restricted(part, queries, eligibility)
            near = index._nearest_in_batches(some, width, threads, keys)
            if part.rows is not None:
                numbers = np.append(part.rows, -1)  # so that -1 stays
                for span in spans(len(near.rows), _CACHED_VALUES // width + 1):  # in place, to save a copy
                    near.rows[span] = numbers.take(near.rows[span])
            if near.rows.shape == found.rows.shape:  # the only part
                found = near
            else:
                found.distances[part.queries, :width], found.rows[part.queries, :width] = near

        self._for_each_part(search, queries, eligibility, threads, self._measures_lists)
        return found

    def nearest_others(
        self, k: int, threads: int = 1, own: np.ndarray | None = None, eligibility: Eligibility | None = None
    ) -> Neighbors:
        """Leave-one-out: find the k nearest other rows of the training rows `own` (by default, of all)."""
        queries = self.rows if own is None else self.rows[own]
        own = np.arange(self.shape[0]) if own is None else own
        found = self.nearest(queries, k + 1, threads, eligibility)
        flat = [part.reshape(-1) for part in found]
        for span in spans(len(own), _DENSE_BLOCK_VALUES // (8 * k + 8) + 1):  # in place, to save a copy
            others = found.rows[span] != own[span, None]
            others[others.all(axis=1), k] = False  # the row itself is not on its list
            for part, values in zip(found, flat, strict=True):
                values[span.start * k : span.stop * k] = part[span][others]
        return Neighbors(*(values[: len(own) * k].reshape(-1, k) for values in flat))

    def visit_within(
        self,
        queries: Any,
        radii: Any,
        visit: Visitor,
        threads: int = 1,
        own: np.ndarray | None = None,
        eligibility: Eligibility | None = None,
    ) -> None:
        """Hand `visit` the rows at most `radii` from the queries, in bounded batches, from any thread.

        Each query comes once. `own` names a row for each query to leave out.
        """
        queries = self._accept(queries)
        if np.size(radii) not in (1, queries.shape[0]) or np.isnan(radii).any():
            raise ValueError(f"The radius must be one number, or one for each of {queries.shape[0]} queries.")
        radii = np.full(queries.shape[0], radii, dtype=np.float64)

        def visit_others(indices: np.ndarray, found: Matches) -> None:
            visit(indices, found if own is None else found.keep(found.rows != own[indices][found.owners()]))

        if not eligibility:
            self._visit_in_batches(queries, radii, visit_others, threads, None)
            return

        def search(part: SubsetSearch, threads: int) -> None:
            def renumber(indices: np.ndarray, found: Matches) -> None:
                rows = found.rows if part.rows is None else part.rows[found.rows]
                visit_others(part.queries[indices], found._replace(rows=rows))

            if part.rows is not None and not len(part.rows):
                visit(part.queries, Neighbors.unfilled(len(part.queries), 1).filled())
                return
            index, some, keys = self._restricted(part, queries, eligibility)
            index._visit_in_batches(some, radii[part.queries], renumber, threads, keys)

        self._for_each_part(search, queries, eligibility, threads)

    def within(
        self,
        queries: Any,
        radii: Any,
        threads: int = 1,
        own: np.ndarray | None = None,
        eligibility: Eligibility | None = None,
    ) -> Matches:
        """Find the rows at most `radii` (one for all, or one each) from the queries."""
        batches: list[tuple[np.ndarray, Matches]] = []

        def keep_batch(indices: np.ndarray, found: Matches) -> None:
            batches.append((indices, found))
            advance(len(indices))

        self.visit_within(queries, radii, keep_batch, threads, own, eligibility)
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
        self,
        queries: Any,
        radii: np.ndarray,
        payload: Any,
        threads: int = 1,
        own: np.ndarray | None = None,
        eligibility: Eligibility | None = None,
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

        self.visit_within(queries, radii * (1 + TIE_BAND), add, threads, own, eligibility)
        return sums

    def _accept(self, queries: Any) -> Any:
        """Check queries, and bring them into the form that `_nearest` and `_visit` take."""
        return accept_queries(queries, self.rows, self.metric)

    def _subset(self, rows: np.ndarray) -> "Index":
        """A temporary index of some of the rows."""
        return import_module("nearkin.search").build_index(_take(self.rows, rows), self.metric, copy=False)

    def _for_each_part(
        self,
        search: Callable[[SubsetSearch, int], None],
        queries: Any,
        eligibility: Eligibility,
        threads: int,
        lists: bool = False,
    ) -> None:
        """Call `search` with each part of a filtered search, and the threads that it may use."""
        if not len(eligibility.queries):
            return
        if not self._subset_cost or eligibility.offsets is not None:
            search(SubsetSearch(np.arange(len(eligibility.queries)), None), threads)
            return

        def is_crowded(indices: np.ndarray) -> bool:
            some = indices[:: -(-len(indices) // _PROBE_QUERIES)]
            with unreported():
                near = self._nearest_in_batches(queries[some], min(_PROBE_ROWS, self.shape[0]), threads, None)
            allowed = keys_allow(eligibility.rows[near.rows], eligibility.queries[some, None])
            return bool(allowed.mean(axis=1).min() < 0.25)

        small = []
        for part in split_search(eligibility, self._subset_cost, is_crowded, lists):
            if part.rows is None or len(part.rows) + len(part.queries) > _SMALL_PART:
                search(part, threads)
            else:
                small.append(part)
        together = 1 if callable(self.metric.name) else max(1, min(threads, len(small)))
        run_tasks(lambda part: search(part, threads // together), small, together)

    def _restricted(
        self, part: SubsetSearch, queries: Any, eligibility: Eligibility
    ) -> tuple["Index", Any, Eligibility | None]:
        """The index, the queries and the keys of a part. It has no keys if all its pairs are eligible."""
        index, keys = self, eligibility
        if len(part.queries) < queries.shape[0]:
            queries, keys = _take(queries, part.queries), keys.of(part.queries)
        if part.lists:
            return index, queries, keys._replace(lists=part.lists)
        if part.rows is not None:
            index, keys = self._subset(part.rows), keys._replace(rows=keys.rows.take(part.rows, axis=0))
        return index, queries, None if keys.allows_all() else keys

    def _nearest_in_batches(
        self, queries: Any, k: int, threads: int, eligibility: Eligibility | None
    ) -> Neighbors:
        if not is_sparse(queries):
            return self._nearest(queries, k, threads, eligibility)
        found = [
            self._nearest(
                batch, k, threads, eligibility and eligibility.of(slice(first, first + batch.shape[0]))
            )
            for first, batch in self._batches(queries)
        ]
        return Neighbors(*map(np.concatenate, zip(*found, strict=True)))

    def _visit_in_batches(
        self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int, eligibility: Eligibility | None
    ) -> None:
        def visit_from(first: int, indices: np.ndarray, found: Matches) -> None:
            visit(indices + first, found)

        for first, batch in self._batches(queries):
            span = slice(first, first + batch.shape[0])
            if keys := eligibility and eligibility.of(span):
                self._visit_eligible(batch, radii[span], partial(visit_from, first), threads, keys)
            else:
                self._visit(batch, radii[span], partial(visit_from, first), threads)

    def _visit_eligible(
        self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int, eligibility: Eligibility
    ) -> None:
        """Whether a row is within a radius does not depend on the other rows, so the rules can come last."""

        def keep_eligible(indices: np.ndarray, found: Matches) -> None:
            visit(indices, found.eligible(eligibility.rows, eligibility.queries[indices]))

        self._visit(queries, radii, keep_eligible, threads)

    def _batches(self, queries: Any) -> Iterator[tuple[int, Any]]:
        """Yield batches of queries with their first indices. Sparse queries become dense for dense rows."""
        if not is_sparse(queries) or is_sparse(self.rows):
            yield 0, queries
            return
        for span in spans(queries.shape[0], _DENSE_BLOCK_VALUES // self.shape[1] + 1) or [slice(0, 0)]:
            yield span.start, queries[span].toarray()

    @abstractmethod
    def _nearest(
        self, queries: Any, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        """`nearest` for queries that have been checked. It tests the rows that it meets for eligibility."""

    @abstractmethod
    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        """`visit_within` for queries that have been checked, with a radius each and no row left out."""
