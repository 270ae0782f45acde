"""Searches for the training rows that vote on each query, including all that tie at the k-th distance."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.learning.voting.counting import NeighborBatch, measure_lists
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.runtime.progress import unreported
from nearkin.runtime.threads import spans
from nearkin.search import Eligibility, find_duplicates, take_rows
from nearkin.search.index import Index, Matches, Neighbors, subtract_own

Collector = Callable[[NeighborBatch], object]  # is called with each batch of results

NO_TIE_SUMS = np.empty((0, 0))
_BATCH_ITEMS = 1 << 21  # matches, or tie sums, held in memory at a time
_PROBE_QUERIES = 128  # searched first, to see how long the ties run
_SEARCH_COST = 32  # a search costs about as much as fetching this many more rows


class NeighborQuery:
    """Query points, with the index and targets of the training rows that will vote on them.

    With `queries=None` this is leave-one-out: the training rows `own` (by default, all) are the queries, and
    none votes on itself. With `groups`, no row of its own group does either.
    """

    input_rows: Any = None  # the queries in their own units, where a predictor was given any

    def __init__(
        self,
        index: Index,
        encoded: EncodedTargets,
        queries: Any,
        threads: int = 1,
        own: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        self.index = index
        self.encoded, self.queries, self.threads, self.groups = encoded, queries, threads, groups
        self.own = np.arange(encoded.size) if queries is None and own is None else own
        self.size = queries.shape[0] if self.own is None else len(self.own)
        self._eligible = encoded.size - (queries is None)  # the longest possible list

    def points(self, positions: Any) -> Any:
        """The queries at some positions."""
        return self.queries[positions] if self.own is None else take_rows(self.index, self.own[positions])

    def within(self, radius: Any, collect: Collector) -> None:
        """Pass `collect` the rows inside a radius, in batches of bounded size, from any thread."""

        def visit(positions: np.ndarray, found: Matches) -> None:
            collect(NeighborBatch(positions, *found, NO_TIE_SUMS))

        points, eligibility = self.points(slice(None)), self._other_groups(self.own)
        self.index.visit_within(points, radius, visit, self.threads, self.own, eligibility)

    def nearest(self, k: int, collect: Collector, list_ties: bool = False) -> None:
        """Pass `collect` the k nearest rows by sample weight, with their ties, in batches of bounded size.

        Lists start `narrow`, which is enough without ties. A tie that outruns a `wide` list is summed instead
        of listed. With `list_ties` all lists start wide, so what is listed for a query does not depend on the
        others.
        """
        self.encoded.require_enough_weight(k, self.own is not None, self.groups)
        narrow = math.ceil(k * self.encoded.size / self.encoded.total_weight) + 1
        wide = 2 * narrow + 30
        positions = np.arange(self.size)
        try:
            if list_ties:
                narrow = wide
            elif self.size > 4 * _PROBE_QUERIES:
                needed_lengths = self._fetch(positions[:_PROBE_QUERIES], k, wide, wide, collect)
                narrow, positions = _cheapest_width(needed_lengths, wide), positions[_PROBE_QUERIES:]
            self._fetch_in_batches(positions, k, narrow, wide, collect)
        except ValueError:
            if self.own is None:  # raise it again with the bad row's number among all queries, not in a batch
                self.index.nearest(self.queries, 1, self.threads)
            raise

    def _other_groups(self, own: np.ndarray | None) -> Eligibility | None:
        return None if self.groups is None or own is None else Eligibility.other_groups(self.groups, own)

    def _fetch_in_batches(
        self, positions: np.ndarray, k: int, width: int, wide: int, collect: Collector
    ) -> None:
        step = max(1, _BATCH_ITEMS // width)
        for start in range(0, len(positions), step):
            self._fetch(positions[start : start + step], k, width, wide, collect)

    def _fetch(self, positions: np.ndarray, k: int, width: int, wide: int, collect: Collector) -> np.ndarray:
        """Collect the queries for which `width` rows are enough, and search again for the others.

        Returns the list length that each query needs, as `measure_lists` gives it.
        """
        width = min(width, self._eligible)
        found = self._search(positions, width)
        kth_distances, needed_lengths = np.empty(len(positions)), np.empty(len(positions), np.int64)
        sample_weights = self.encoded.outputs[0].sample_weights
        if (
            not measure_lists(*found, sample_weights, float(k), kth_distances, needed_lengths)
            or width == self._eligible
        ):
            collect(as_batch(positions, found, NO_TIE_SUMS))
            return needed_lengths
        short = needed_lengths > width
        collect(as_batch(np.where(short, -1, positions), found, NO_TIE_SUMS))
        # A wide list that reaches k and is still short ends in a long tie.
        tied = short & ~np.isnan(kth_distances) & (width >= wide)
        with unreported():  # these queries have counted towards the progress already
            self._fetch_in_batches(positions[short & ~tied], k, max(wide, 2 * width), wide, collect)
            tied = np.flatnonzero(tied)
            for span in spans(len(tied), max(1, _BATCH_ITEMS // self.encoded.tally_width)):
                some = tied[span]
                lists = Neighbors(found.distances[some], found.rows[some])
                collect(
                    as_batch(positions[some], lists, self._tie_sums(positions[some], kth_distances[some]))
                )
        return needed_lengths

    def _search(self, positions: np.ndarray, width: int) -> Neighbors:
        if self.own is not None:
            own = self.own[positions]
            return self.index.nearest_others(width, self.threads, own, self._other_groups(own))
        if len(positions) == self.size:
            return self.index.nearest(self.queries, width, self.threads)
        consecutive = positions[-1] - positions[0] + 1 == len(positions)
        queries = self.queries[positions[0] : positions[-1] + 1] if consecutive else self.queries[positions]
        return self.index.nearest(queries, width, self.threads)

    def _tie_sums(self, positions: np.ndarray, kth_distances: np.ndarray) -> np.ndarray:
        """Sum the targets' `payload` over the rows at each query's k-th distance.

        Long ties come from tables with few distinct rows, so duplicate queries are summed once.
        """
        index, payload, queries = self.index, self.encoded.payload, self.points(positions)
        own = None if self.own is None else self.own[positions]
        shared = np.full(
            len(kth_distances), isinstance(queries, np.ndarray) and index.metric.name != "precomputed"
        )
        if own is not None:
            # At distance 0 the left-out row is in the tie itself, and can be subtracted from a shared sum.
            shared &= (kth_distances == 0) & (self.groups is None)
        tie_sums = np.empty((len(kth_distances), self.encoded.tally_width))
        if shared.any():
            points = np.ascontiguousarray(queries[shared])
            distinct, duplicate_of = find_duplicates(points)
            tie_sums[shared] = sums = index.tally(
                points[distinct], kth_distances[shared][distinct], payload, self.threads
            ).band[duplicate_of]
            if own is not None:
                cancelled = subtract_own(sums, payload[own[shared]])  # marks sums that lost their precision
                tie_sums[shared] = sums
                shared[np.flatnonzero(shared)[cancelled]] = False
        if not shared.all():
            rest = np.flatnonzero(~shared)
            left_out = None if own is None else own[rest]
            tie_sums[rest] = index.tally(
                queries[rest],
                kth_distances[rest],
                payload,
                self.threads,
                left_out,
                self._other_groups(left_out),
            ).band
        return tie_sums


def as_batch(positions: np.ndarray, found: Neighbors, tie_sums: np.ndarray) -> NeighborBatch:
    """Make a batch from lists of equal length."""
    offsets = np.arange(0, found.rows.size + 1, found.rows.shape[1])
    return NeighborBatch(positions, offsets, found.distances.ravel(), found.rows.ravel(), tie_sums)


def _cheapest_width(needed_lengths: np.ndarray, wide: int) -> int:
    """Choose the list length with the least cost, counting a second search for each list that is short."""
    widths = np.arange(min(needed_lengths.min(), wide), wide + 1)
    short = 1 - np.searchsorted(np.sort(needed_lengths), widths, side="right") / len(needed_lengths)
    second_search = np.where(widths < wide, short * (_SEARCH_COST + wide), 0)
    return int(widths[np.argmin(widths + second_search)])
