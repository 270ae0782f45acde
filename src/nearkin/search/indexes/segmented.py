"""Adds rows to an index and removes them, without rebuilding all of it.

As in a log-structured merge tree, added rows form a new *segment* with an index of its own, and segments of
similar size are merged (the logarithmic method of Bentley and Saxe). No index is ever changed: each function
returns a new one, which shares the untouched segments with the old.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from nearkin.runtime.progress import unreported
from nearkin.search.eligibility import Eligibility
from nearkin.search.index import Index, Matches, Neighbors, Tally, Visitor, merge
from nearkin.search.indexes.build import build_index
from nearkin.search.indexes.deduplicated import DeduplicatedIndex
from nearkin.search.indexes.equidistant import MetricIndex
from nearkin.search.values import is_read_only_map, is_sparse

_SMALL_VALUES = 1 << 15  # copying this many takes less time than one search of a further segment
# In nanoseconds: what a further segment adds to a search, and what merging and new filters cost.
_CALL_COST, _NEIGHBOUR_COST = 40_000, 60
_ROW_COST, _VALUE_COST = 80, 2


def with_rows(index: Index, rows: Any, threads: int = 1, device: str = "cpu") -> Index:
    """Index `rows` after those of `index`."""
    segments = _segments(index)
    sparse = device == "cpu" and is_sparse(segments[0].rows)
    segments.append(build_index(_in_form(rows, sparse), index.metric, threads, device))
    # Sizes at least halve from one segment to the next, so there are few, and a row is seldom copied.
    start, count = len(segments) - 1, rows.shape[0]
    while start and not _is_mapped(before := segments[start - 1], device):
        if before.shape[0] >= 2 * count and before.shape[0] * before.shape[1] > _SMALL_VALUES:
            break
        start, count = start - 1, count + before.shape[0]
    return _joined([*segments[:start], _merged(segments[start:], threads, device)], device)


def without_rows(index: Index, kept: np.ndarray, threads: int = 1, device: str = "cpu") -> Index:
    """Index the rows that the mask `kept` marks. A segment that loses a row is built anew."""
    left = []
    for segment, start in _with_starts(_segments(index)):
        own = kept[start : start + segment.shape[0]]
        if own.all():
            left.append(segment)
        elif own.any():
            left.append(build_index(segment.rows[np.flatnonzero(own)], index.metric, threads, device))
    return _joined(left, device)


def take_rows(index: Index, positions: np.ndarray) -> Any:
    """`index.rows[positions]`, without joining the segments."""
    if not isinstance(index, SegmentedIndex):
        return index.rows[positions]
    parts, taken = [], []
    for segment, start in _with_starts(index.segments):
        taken.append(np.flatnonzero((positions >= start) & (positions < start + segment.shape[0])))
        parts.append(segment.rows[positions[taken[-1]] - start])
    return stacked(parts)[np.argsort(np.concatenate(taken), kind="stable")]


def stacked(tables: Sequence[Any]) -> Any:
    """One table, dense or sparse as the first is, of a type that holds the values of all."""
    if not is_sparse(tables[0]):
        return np.concatenate([_in_form(table, False) for table in tables])
    from scipy.sparse import vstack

    return type(tables[0])(vstack([_in_form(table, True) for table in tables], "csr"))


class SegmentedIndex(MetricIndex):
    """The rows of several indexes, one after another. They are merged once searches would repay that."""

    _subset_cost = None  # each segment makes its own subsets

    def __init__(self, segments: Sequence[Index], device: str) -> None:
        self.segments, self._device, self.metric = tuple(segments), device, segments[0].metric
        self.shape = sum(segment.shape[0] for segment in segments), segments[0].shape[1]
        first = segments[0]
        values = first.rows.size if device == "cpu" else first.shape[0] * first.shape[1]
        self._merging_cost = (_ROW_COST + _VALUE_COST * values / first.shape[0]) * self.shape[0]
        self._overhead = 0.0

    @property
    def rows(self) -> Any:
        segments = self.segments
        return stacked([it.rows for it in segments]) if len(segments) > 1 else segments[0].rows

    def nearest(
        self, queries: Any, k: int, threads: int = 1, eligibility: Eligibility | None = None
    ) -> Neighbors:
        segments = self._segments_to_search(queries, k, threads)
        if len(segments) == 1:
            return segments[0].nearest(queries, k, threads, eligibility)
        # Each segment sets its equidistant queries aside.
        return Index.nearest(self, queries, k, threads, eligibility)

    def _tally(
        self, queries: Any, radii: np.ndarray, payload: Any, threads: int, own: np.ndarray | None
    ) -> Tally:
        """Merge first if there are many duplicates, since only a single index can tally them by the group."""
        if any(isinstance(segment, DeduplicatedIndex) for segment in self.segments):
            self._merge(threads)
        if len(segments := self.segments) == 1:
            return segments[0].tally(queries, radii, payload, threads, own)
        return super()._tally(queries, radii, payload, threads, own)

    def _accept(self, queries: Any) -> Any:
        return queries if hasattr(queries, "shape") else np.asarray(queries)  # each segment checks them

    def _batches(self, queries: Any) -> Iterator[tuple[int, Any]]:
        yield 0, queries.tocsr() if is_sparse(queries) else queries

    def _nearest(
        self, queries: Any, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        def search(segment: Index, start: int) -> Neighbors:
            count = segment.shape[0]
            keys = eligibility and eligibility._replace(rows=eligibility.rows[start : start + count])
            distances, rows = segment.nearest(queries, min(k, count), threads, keys)
            return Neighbors(distances, np.add(rows, start, out=rows, where=rows >= 0) if start else rows)

        first, *later = _with_starts(self.segments)
        found = search(*first)
        for segment, start in later:
            with unreported():
                distances, rows = search(segment, start)
            if found.rows.shape[1] < k:
                merged, _ = merge([found, Neighbors(distances, rows)])
                found = Neighbors(*(field[:, :k].copy() for field in merged))
                continue
            changed = np.flatnonzero(~(distances[:, 0] >= found.distances[:, -1]))
            if len(changed):
                lists = Neighbors(found.distances[changed], found.rows[changed])
                merged, _ = merge([lists, Neighbors(distances[changed], rows[changed])])
                found.distances[changed], found.rows[changed] = (field[:, :k] for field in merged)
        return found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        """Pass each batch of one segment's matches on to the next segment, so that batches stay bounded."""
        (first, _), *later = _with_starts(self._segments_to_search(queries, 1, threads))

        def pass_on(done: int, positions: np.ndarray, found: Matches) -> None:
            if done == len(later):
                visit(positions, found)
                return
            segment, start = later[done]

            def add(some: np.ndarray, more: Matches) -> None:
                both = _interleaved(found.of(some), more._replace(rows=more.rows + start))
                pass_on(done + 1, positions[some], both)

            segment.visit_within(queries[positions], radii[positions], add)

        first.visit_within(queries, radii, lambda *batch: pass_on(0, *batch), threads)

    def _segments_to_search(self, queries: Any, k: int, threads: int) -> tuple[Index, ...]:
        """Count what the further segments add to this search, and merge them once that exceeds merging."""
        if further := len(self.segments) - 1:
            self._overhead += further * (_CALL_COST + _NEIGHBOUR_COST * (k + 2) * np.shape(queries)[0])
            if self._overhead > self._merging_cost:
                self._merge(threads)
        return self.segments

    def _merge(self, threads: int) -> None:
        """This needs no lock: other threads keep the segments that they hold, which give the same answers."""
        segments, self._overhead = self.segments, 0.0
        # The costs above are not a GPU's, and a memory map may be larger than memory.
        if self._device == "cpu" and not any(_is_mapped(segment, "cpu") for segment in segments):
            self.segments = (_merged(segments, threads, "cpu"),)


def _segments(index: Index) -> list[Index]:
    return list(index.segments) if isinstance(index, SegmentedIndex) else [index]


def _with_starts(segments: Sequence[Index]) -> list[tuple[Index, int]]:
    """Each segment with the number of its first row."""
    return list(zip(segments, accumulate((it.shape[0] for it in segments), initial=0), strict=False))


def _joined(segments: Sequence[Index], device: str) -> Index:
    return SegmentedIndex(segments, device) if len(segments) > 1 else segments[0]


def _merged(segments: Sequence[Index], threads: int, device: str) -> Index:
    if len(segments) == 1:
        return segments[0]
    return build_index(stacked([it.rows for it in segments]), segments[0].metric, threads, device)


def _in_form(rows: Any, sparse: bool) -> Any:
    if is_sparse(rows) == sparse:
        return rows
    from scipy.sparse import csr_array

    return csr_array(rows, dtype=np.promote_types(rows.dtype, np.float32)) if sparse else rows.toarray()


def _is_mapped(segment: Index, device: str) -> bool:
    return device == "cpu" and is_read_only_map(segment.rows)


def _interleaved(early: Matches, late: Matches) -> Matches:
    """Join the ragged lists of the same queries, where all rows of `late` come after those of `early`."""
    if not len(late.rows):
        return early
    distances, rows = (
        np.concatenate([early.distances, late.distances]),
        np.concatenate([early.rows, late.rows]),
    )
    keys = np.empty(len(rows), np.complex128)  # two sorted runs, which a stable sort merges in one pass
    keys.real, keys.imag = np.concatenate([early.owners(), late.owners()]), distances
    order = np.argsort(keys, kind="stable")
    return Matches(early.offsets + late.offsets, distances[order], rows[order])
