"""Finds the rows that have a vote on each query."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.learning.voting.counting import NeighborBatch, measure_lists
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.leave_group_out import WithoutGroups
from nearkin.runtime.progress import unreported
from nearkin.runtime.threads import spans
from nearkin.search import find_duplicates, take_rows
from nearkin.search.index import Index, Matches, Neighbors, take_off

Collector = Callable[[NeighborBatch], object]

NO_TIE_SUMS = np.empty((0, 0))
_BATCH_ITEMS = 1 << 21  # matches, or sums of a tally, held at a time
_PROBE_QUERIES = 128  # enough to see how long the ties run
_SEARCH_COST = 32  # a search costs about as much as fetching this many more rows


class NeighborQuery:
    """Queries put to an index's rows.

    With `queries=None` the training rows `own` (by default, all) are the queries, and each is left out, with
    all rows that have its number in `groups`.
    """

    def __init__(
        self,
        index: Index,
        encoded: EncodedTargets,
        queries: Any,
        threads: int = 1,
        own: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        self.index = index if groups is None else WithoutGroups(index, groups)
        self.encoded, self.queries, self.threads, self.groups = encoded, queries, threads, groups
        self.own = np.arange(encoded.size) if queries is None and own is None else own
        self.size = queries.shape[0] if self.own is None else len(self.own)
        self._others = encoded.size - (queries is None)

    def points(self, positions: Any) -> Any:
        """The queries at some positions."""
        return self.queries[positions] if self.own is None else take_rows(self.index, self.own[positions])

    def within(self, radius: Any, collect: Collector) -> None:
        """Hand `collect` the rows inside a radius, in bounded batches, from any thread."""

        def visit(positions: np.ndarray, found: Matches) -> None:
            collect(NeighborBatch(positions, *found, NO_TIE_SUMS))

        self.index.visit_within(self.points(slice(None)), radius, visit, self.threads, self.own)

    def nearest(self, k: int, collect: Collector, list_ties: bool = False) -> None:
        """Hand `collect` the rows that fill k places, in bounded batches.

        With `list_ties`, how much of a long tie is listed does not depend on the other queries.
        """
        self.encoded.require_enough_weight(k, self.own is not None, self.groups)
        narrow = math.ceil(k * self.encoded.size / self.encoded.total_weight) + 1
        wide = 2 * narrow + 30
        positions = np.arange(self.size)
        try:
            if list_ties:
                narrow = wide
            elif self.size > 4 * _PROBE_QUERIES:
                needs = self._gather(positions[:_PROBE_QUERIES], k, wide, wide, collect)
                narrow, positions = _cheapest_width(needs, wide), positions[_PROBE_QUERIES:]
            self._gather_in_batches(positions, k, narrow, wide, collect)
        except ValueError:
            if self.own is None:  # a bad value should be named by its place in all queries, not in a batch
                self.index.nearest(self.queries, 1, self.threads)
            raise

    def _gather_in_batches(
        self, positions: np.ndarray, k: int, width: int, wide: int, collect: Collector
    ) -> None:
        step = max(1, _BATCH_ITEMS // width)
        for start in range(0, len(positions), step):
            self._gather(positions[start : start + step], k, width, wide, collect)

    def _gather(self, positions: np.ndarray, k: int, width: int, wide: int, collect: Collector) -> np.ndarray:
        """Fetch `width` rows; where that falls short, fetch more, and past `wide` tally the last tie."""
        width = min(width, self._others)
        found = self._search(positions, width)
        radii, needs = np.empty(len(positions)), np.empty(len(positions), np.int64)
        sample_weights = self.encoded.outputs[0].sample_weights
        if not measure_lists(*found, sample_weights, float(k), radii, needs) or width == self._others:
            collect(as_batch(positions, found, NO_TIE_SUMS))
            return needs
        short = needs > width
        collect(as_batch(np.where(short, -1, positions), found, NO_TIE_SUMS))
        tied = short & ~np.isnan(radii) & (width >= wide)
        with unreported():
            self._gather_in_batches(positions[short & ~tied], k, max(wide, 2 * width), wide, collect)
            tied = np.flatnonzero(tied)
            for span in spans(len(tied), max(1, _BATCH_ITEMS // self.encoded.tally_width)):
                some = tied[span]
                lists = Neighbors(found.distances[some], found.rows[some])
                collect(as_batch(positions[some], lists, self._bands(positions[some], radii[some])))
        return needs

    def _search(self, positions: np.ndarray, width: int) -> Neighbors:
        if self.own is not None:
            return self.index.nearest_others(width, self.threads, self.own[positions])
        if len(positions) == self.size:
            return self.index.nearest(self.queries, width, self.threads)
        unbroken = positions[-1] - positions[0] + 1 == len(positions)
        queries = self.queries[positions[0] : positions[-1] + 1] if unbroken else self.queries[positions]
        return self.index.nearest(queries, width, self.threads)

    def _bands(self, positions: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Tally the ties. Long ones come from tables of few distinct rows, so equal queries share a tally."""
        index, payload, queries = self.index, self.encoded.payload, self.points(positions)
        own = None if self.own is None else self.own[positions]
        shared = np.full(len(radii), isinstance(queries, np.ndarray) and index.metric.name != "precomputed")
        if own is not None:
            # At distance 0 the row left out is on the band too, and can be taken off again.
            shared &= (radii == 0) & (self.groups is None)
        bands = np.empty((len(radii), self.encoded.tally_width))
        if shared.any():
            same = np.ascontiguousarray(queries[shared])
            distinct, copies = find_duplicates(same)
            bands[shared] = sums = index.tally(
                same[distinct], radii[shared][distinct], payload, self.threads
            ).band[copies]
            if own is not None:
                cancelled = take_off(sums, payload[own[shared]])
                bands[shared] = sums
                shared[np.flatnonzero(shared)[cancelled]] = False
        if not shared.all():
            rest = np.flatnonzero(~shared)
            left_out = None if own is None else own[rest]
            bands[rest] = index.tally(queries[rest], radii[rest], payload, self.threads, left_out).band
        return bands


def as_batch(positions: np.ndarray, found: Neighbors, bands: np.ndarray) -> NeighborBatch:
    offsets = np.arange(0, found.rows.size + 1, found.rows.shape[1])
    return NeighborBatch(positions, offsets, found.distances.ravel(), found.rows.ravel(), bands)


def _cheapest_width(needs: np.ndarray, wide: int) -> int:
    """Weigh longer lists for all queries against a second search for those whose lists fall short."""
    widths = np.arange(min(needs.min(), wide), wide + 1)
    short = 1 - np.searchsorted(np.sort(needs), widths, side="right") / len(needs)
    second_search = np.where(widths < wide, short * (_SEARCH_COST + wide), 0)
    return int(widths[np.argmin(widths + second_search)])
