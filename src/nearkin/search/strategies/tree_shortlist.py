"""Searches the kd-tree with 16 nearby queries at once, like packet traversal in ray tracing.

Each vector lane is one query, and keeps a *shortlist* of its best rows (see `simd/shortlist.py`). That avoids
the collector's work for each hit, which is most of the cost of many queries with a small k in few dimensions.
A query whose shortlist cannot prove its answer, as on a long tie, descends the tree alone.
In a filtered search, only eligible rows enter a shortlist.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined, kernel
from nearkin.search.eligibility import eligible_lanes, new_packet_rules, put_in_lane
from nearkin.search.engine.collector import (
    ErrorBounds,
    ResultBuffers,
    Verifier,
    slack_below,
    threshold_for_key,
    verify,
)
from nearkin.search.engine.kd_order import kd_order
from nearkin.search.engine.strategy import DenseSearcher, Outcome, Searcher, Task
from nearkin.search.strategies.tree import KdTree, TreeSearcher
from nearkin.simd.boxes import BRANCHES
from nearkin.simd.intrinsics import address_of, call, float_from_bits, prefetch
from nearkin.simd.routine import address, aligned_empty, compiled
from nearkin.simd.shortlist import LAST_KEY, MOST_NUMBERS, NUMBER_MASK, PacketDescent
from nearkin.simd.tile import Interleave

_LARGEST_K = 48  # every row that enters a shortlist is compared with all of it
_SPARE_ENTRIES = 2  # beyond those that are verified, to show that the next rows are farther
_TIE_ENTRIES = 16  # how far beyond k a shortlist may grow
_FEW_ROWS = 256  # in so small a tree, ordering the queries costs more than it saves


class KdTreeWithShortlists(KdTree):
    """The float32 tree, searched by packets where that pays, and else one query at a time."""

    def suits_packets(self, k: int, queries: int) -> bool:
        """Whether the queries are so dense that a packet meets few more leaves than a single query does."""
        return 0 < k <= _LARGEST_K and queries > 256 + self.training.count * self._visits(k) ** 2 / 6000

    def searcher_for(self, k: int, queries: int) -> Searcher:
        assert isinstance(self.searcher, TreeSearcher)
        return ShortlistSearcher(self.searcher) if self.suits_packets(k, queries) else self.searcher

    def _cost_of_hits(self, k: int, queries: int) -> float:
        return super()._cost_of_hits(k, queries) / (4 if self.suits_packets(k, queries) else 1)


class _Descent(NamedTuple):
    """How the kernel fills the shortlists of a packet."""

    routine: int
    interleave: int  # the routine that packs the queries of a packet
    table: np.ndarray  # describes the tree to `routine`. It starts with the number of rows.
    row_bytes: int


class _Packets(NamedTuple):
    """The arrays of one task."""

    queries: np.ndarray  # their codes
    order: np.ndarray  # in which nearby queries are adjacent
    ids: np.ndarray  # of the rows, by the numbers that they have in the shortlists
    panel: np.ndarray  # the queries of the current packet
    shortlists: np.ndarray  # (entries, queries of the packet)
    rules: np.ndarray  # of the current packet, if the descent skips ineligible rows. Else it is empty.


class ShortlistSearcher(DenseSearcher):
    def __init__(self, tree: TreeSearcher) -> None:
        super().__init__(tree.training)
        self._tree, training, panels, nodes = tree, tree.training, tree.panels, tree.nodes
        arrays = panels.data, panels.ids, nodes.boxes, nodes.firsts, nodes.children
        table = np.array([training.count, training.width, *map(address, arrays), len(nodes.firsts) - 1])
        self._layout = compiled(Interleave(4, BRANCHES)).address, table, training.rows.strides[0]

    def most_queries(self, k: int) -> int:
        return 2 * super().most_queries(k)  # they are so quick that the Python of a task would show

    def arrange(self, queries: np.ndarray, indices: np.ndarray, threads: int) -> np.ndarray:
        return self._tree.arrange(queries, indices, threads, group=1024)  # each task refines the order

    def search(self, task: Task) -> Outcome:
        training, tree, results = self.training, self._tree, task.results
        states = task.new_states()
        quantized = tree.quantizer.quantize(training.queries_to_quantize(task.queries, task.statistics))
        quantized.note_errors(states)
        lane_rules = new_packet_rules(task.rules)
        routine = compiled(PacketDescent(tree.arithmetic, eligible_lanes if len(lane_rules) else None))
        ordered_down_to = BRANCHES if training.count > _FEW_ROWS else len(states)
        packets = _Packets(
            queries=quantized.codes,
            order=kd_order(quantized.codes, ordered_down_to, 1),
            ids=np.empty(MOST_NUMBERS, np.int32),
            panel=aligned_empty((training.width, BRANCHES), np.float32),
            shortlists=aligned_empty((min(results.k + _TIE_ENTRIES, training.count), BRANCHES), np.int32),
            rules=lane_rules,
        )
        descent = _Descent(routine.address, *self._layout)
        counts, unproven = states["found"], np.ones(len(states), bool)
        _search(descent, packets, tree.bounds, self.verifier_for(task), results, states, unproven)
        if len(again := unproven.nonzero()[0]):
            results = results._replace(query_indices=results.query_indices[again])
            rules = None if task.rules is None else task.rules[again]
            alone = Task(task.queries[again], task.statistics[again], results, None, task.budget, rules)
            counts[again], unproven[again] = tree.search(alone)
        return Outcome(counts, unproven)


@inlined
def _prefetch_for(
    packets: _Packets, descent: _Descent, verifier: Verifier, results: ResultBuffers, query: int, lane: int
) -> None:
    """Prefetch where a query's answer goes, and the rows that it will verify, with their statistics."""
    rows, _, statistics, statistic_count = verifier.table[:4]
    first = results.query_indices[query] * results.k
    for slot in (first, first + results.k - 1):
        prefetch(address_of(results.keys) + 8 * slot)
        prefetch(address_of(results.rows) + 8 * slot)
    for entry in range(results.k):
        row = packets.ids[packets.shortlists[entry, lane] & NUMBER_MASK]
        prefetch(rows + row * descent.row_bytes)
        prefetch(statistics + row * statistic_count * 8)


@kernel
def _search(
    descent: _Descent,
    packets: _Packets,
    bounds: ErrorBounds,
    verifier: Verifier,
    results: ResultBuffers,
    states: np.ndarray,
    unproven: np.ndarray,
) -> None:
    """Verify each shortlist from the top, until its next score shows that all other rows are farther.

    A row that is not listed scores no less than the last one that is, apart from the bits of its number.
    """
    queries, order, ids, panel, shortlists, rules = packets
    (longest, lanes), rows = shortlists.shape, descent.table[0]
    deepest, failures = results.k, 0  # ties in one packet lengthen the shortlists of the next
    for first in range(0, len(queries), lanes):
        if failures > 4 * lanes + first // 3:  # most queries will have to descend alone anyway
            return
        count, length, deepest = min(lanes, len(queries) - first), min(deepest + _SPARE_ENTRIES, longest), 0
        call(descent.interleave, queries, order[first:], count, queries.shape[1], panel, 0)
        for lane in range(lanes if len(rules) else 0):
            put_in_lane(rules, lane, states[order[first + min(lane, count - 1)]].rule)
        if call(descent.routine, descent.table, panel, shortlists, length, ids, rules):  # out of numbers
            deepest, failures = results.k, failures + count
            continue
        for lane in range(count):
            _prefetch_for(packets, descent, verifier, results, order[first + lane], lane)
        for lane in range(count):
            query, listed = np.int64(order[first + lane]), length
            if len(rules):
                states[query].rule = 0  # so that `verify` does not test the rows again
                # Drop the entries at the end that hold no eligible row.
                while listed and shortlists[listed - 1, lane] | NUMBER_MASK == LAST_KEY:
                    listed -= 1
            start, stop = 0, min(results.k, listed)
            slack = slack_below(bounds, states[query])
            while start < stop:
                for entry in range(start, stop):
                    row = ids[shortlists[entry, lane] & NUMBER_MASK]
                    verifier.work[1, entry - start] = max(row, ~row)
                verify(verifier, results, states, query, stop - start)
                start, threshold = stop, threshold_for_key(bounds, slack, states[query].worst_key)
                missing = results.k - states[query].found  # for groups that were not eligible
                end = min(listed, stop + missing) if missing else listed
                while stop < end and float_from_bits(shortlists[stop, lane] & ~NUMBER_MASK) <= threshold:
                    stop += 1
            unproven[query] = stop == length < rows
            deepest, failures = max(deepest, stop), failures + unproven[query]
