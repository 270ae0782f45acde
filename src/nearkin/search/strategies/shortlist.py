"""Searches for a few neighbours with a list for each query, where collecting hits would cost more.

The lists of many queries fill at once. A query whose list cannot prove its answer, as on a tie, is given up.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from nearkin.metrics.norms import RoughSum
from nearkin.runtime.jit import inlined, kernel
from nearkin.search.engine.collector import Bounds, Results, Verifier, gate_for_worst, slack_below, verify
from nearkin.search.engine.kd_order import kd_order
from nearkin.search.engine.quantizer import SINGLE, Grid
from nearkin.search.engine.rows import Queries, Source
from nearkin.search.engine.strategy import Searcher, Task
from nearkin.search.strategies.scan import fit_grid
from nearkin.search.strategies.tree import Tree
from nearkin.simd.intrinsics import address_of, call, float_from_bits, prefetch
from nearkin.simd.isa import InstructionSet
from nearkin.simd.routine import address, aligned_empty, compiled
from nearkin.simd.shortlist import TableLister, TreeLister
from nearkin.simd.tile import Floats, Interleave

MOST_SHORTLISTED_ROWS = 2048  # their numbers take 11 bits of a score
SPARE_PLACES = 2  # past those that are verified, to show that the next rows are farther
_TIE_PLACES = 16  # past k: so far a list may grow
_MOST_MET_ROWS = 8192  # in the leaves that serve one panel of queries; more would leave a score too few bits


class Lister(NamedTuple):
    routine: int
    interleave: int
    table: np.ndarray  # the routine's; it starts with the number of rows
    number_mask: int
    row_bytes: int


class Listing(NamedTuple):
    """The arrays of one task."""

    queries: np.ndarray
    order: np.ndarray
    ids: np.ndarray  # of the rows, by their numbers in the lists
    panel: np.ndarray
    lists: np.ndarray


class _Shortlist(Searcher):
    def __init__(
        self, source: Source, grid: Grid, recipe: TableLister | TreeLister, fields: list[int], numbers: int
    ) -> None:
        super().__init__(source)
        self.grid, self.bounds, self._lanes = grid, grid.bounds(0.0), recipe.lanes
        routines = compiled(recipe).address, compiled(Interleave(4, recipe.lanes)).address
        mask = (1 << (numbers - 1).bit_length()) - 1
        table = np.array([source.count, source.width, mask, *fields])
        self._lister = Lister(*routines, table, mask, source.rows.strides[0])

    @abstractmethod
    def _order_and_ids(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def search(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        verifier, states = self._start(task)
        coded = self.grid.encode(self.source.queries_to_encode(task.queries.values, task.queries.facts))
        states["blur"], states["excess"] = coded.blur, coded.excess
        panel = aligned_empty((self.source.width, self._lanes), SINGLE)
        lists = aligned_empty((min(task.results.k + _TIE_PLACES, self.source.count), self._lanes), np.int32)
        listing = Listing(coded.codes, *self._order_and_ids(coded.codes), panel, lists)
        unsure = np.ones(len(states), bool)
        _search(self._lister, listing, self.bounds, verifier, task.results, states, unsure)
        return states["kept"], unsure


class TableShortlist(_Shortlist):
    """Every query meets every row of a small table."""

    def __init__(self, source: Source, isa: InstructionSet) -> None:
        grid = fit_grid(source, SINGLE)
        self._ids = source.ids(np.arange(source.count, dtype=np.int32))
        self._codes = grid.encode(source.points_to_encode(self._ids)).codes
        recipe = TableLister(Floats(RoughSum(grid.space.norm), isa.vector_bits, SINGLE))
        super().__init__(source, grid, recipe, [address(self._codes)], source.count)

    def _order_and_ids(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(codes), dtype=np.int32), self._ids


class TreeShortlist(_Shortlist):
    """Queries that lie together descend a float32 tree together. Any that are given up then descend alone."""

    def __init__(self, tree: Tree) -> None:
        self._tree, panels, nodes = tree, tree.panels, tree.nodes
        arrays = panels.data, panels.rows, nodes.boxes, nodes.firsts, nodes.children
        fields = [*map(address, arrays), len(nodes.firsts) - 1]
        super().__init__(tree.source, tree.grid, TreeLister(tree.arithmetic), fields, _MOST_MET_ROWS)

    def most_queries(self, k: int) -> int:
        return 2 * super().most_queries(k)  # they are so quick that a task's Python would show

    def arrange(self, queries: np.ndarray, places: np.ndarray, threads: int) -> np.ndarray:
        return self._tree.arrange(queries, places, threads, group=1024)  # each task finishes the order

    def _order_and_ids(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return kd_order(codes, self._lanes, 1), np.empty(_MOST_MET_ROWS, np.int32)

    def search(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        counts, unsure = super().search(task)
        if len(again := unsure.nonzero()[0]):
            queries = Queries(*(field[again] for field in task.queries))
            results = task.results._replace(places=task.results.places[again])
            counts[again], unsure[again] = self._tree.search(task._replace(queries=queries, results=results))
        return counts, unsure


@inlined
def _prefetch_for(
    listing: Listing, lister: Lister, verifier: Verifier, results: Results, query: int, lane: int
) -> None:
    """Where a query's answer goes, and the rows that it will measure with their facts."""
    rows, _, facts, fact_count = verifier.table[:4]
    for place in (results.places[query] * results.k, (results.places[query] + 1) * results.k - 1):
        prefetch(address_of(results.keys) + 8 * place)
        prefetch(address_of(results.rows) + 8 * place)
    for place in range(results.k):
        row = listing.ids[listing.lists[place, lane] & lister.number_mask]
        prefetch(rows + row * lister.row_bytes)
        prefetch(facts + row * fact_count * 8)


@kernel
def _search(
    lister: Lister,
    listing: Listing,
    bounds: Bounds,
    verifier: Verifier,
    results: Results,
    states: np.ndarray,
    unsure: np.ndarray,
) -> None:
    """Verify each list from the top, until its next score shows that all other rows are farther.

    A row that is not listed scores no less than the last one that is, but for the bits of a number.
    """
    queries, order, ids, panel, lists = listing
    (longest, lanes), mask, rows = lists.shape, lister.number_mask, lister.table[0]
    deepest, failures = results.k, 0  # ties in one panel lengthen the lists of the next
    for first in range(0, len(queries), lanes):
        if failures > 4 * lanes + first // 3:  # the next way will take most queries anyway
            return
        count, length, deepest = min(lanes, len(queries) - first), min(deepest + SPARE_PLACES, longest), 0
        call(lister.interleave, queries, order[first:], count, queries.shape[1], panel, 0)
        if call(lister.routine, lister.table, panel, lists, length, ids):  # it ran out of numbers
            deepest, failures = results.k, failures + count
            continue
        for lane in range(count):
            _prefetch_for(listing, lister, verifier, results, order[first + lane], lane)
        for lane in range(count):
            query, start, stop = np.int64(order[first + lane]), 0, results.k
            slack = slack_below(bounds, states[query])
            while start < stop:
                for place in range(start, stop):
                    row = ids[lists[place, lane] & mask]
                    verifier.work[1, place - start] = max(row, ~row)
                verify(verifier, results, states, query, stop - start)
                start, gate = stop, gate_for_worst(bounds, slack, states[query].worst)
                while stop < length and float_from_bits(lists[stop, lane] & ~mask) <= gate:
                    stop += 1
            unsure[query] = stop == length < rows
            deepest, failures = max(deepest, stop), failures + unsure[query]
