"""Searches a small table for a few neighbours, where collecting hits would cost more than the scan."""

from typing import NamedTuple

import numpy as np

from nearkin.metrics.norms import RoughSum
from nearkin.runtime.jit import kernel
from nearkin.search.collector import Bounds, Results, Verifier, gate_for_worst, slack_below, verify
from nearkin.search.grid import SINGLE
from nearkin.search.scan import fit_grid
from nearkin.search.searcher import Searcher, Task
from nearkin.search.source import Source
from nearkin.simd.intrinsics import call, float_from_bits
from nearkin.simd.isa import InstructionSet
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.shortlist import Shortlister
from nearkin.simd.tile import Floats, Interleave

MOST_SHORTLISTED_ROWS = 2048  # their numbers take 11 bits of a score
SPARE_PLACES = 2  # past k, to show that the next rows are farther


class Lister(NamedTuple):
    routine: int
    interleave: int
    codes: np.ndarray
    ids: np.ndarray
    row_mask: int


class Shortlist(Searcher):
    def __init__(self, source: Source, isa: InstructionSet) -> None:
        super().__init__(source)
        self.grid = fit_grid(source, SINGLE)
        self.bounds = self.grid.bounds(0.0)
        recipe = Shortlister(Floats(RoughSum(self.grid.space.norm), isa.vector_bits, SINGLE))
        self._panel_queries = recipe.panel_queries
        ids = source.ids(np.arange(len(source), dtype=np.int32))
        codes = self.grid.encode(source.points_to_encode(ids)).codes
        routines = compiled(recipe).address, compiled(Interleave(4, self._panel_queries)).address
        self._lister = Lister(*routines, codes, ids, (1 << (len(codes) - 1).bit_length()) - 1)

    def search(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        verifier, states = self._start(task)
        coded = self.grid.encode(self.source.queries_to_encode(task.queries.values, task.queries.facts))
        length = min(task.results.k + SPARE_PLACES, len(self.source))
        panel = aligned_empty((self.source.width, self._panel_queries), SINGLE)
        lists = aligned_empty((length, self._panel_queries), np.int32)
        states["blur"], states["excess"] = coded.blur, coded.excess
        _search(self._lister, coded.codes, panel, lists, self.bounds, verifier, task.results, states)
        return states["kept"], states["count"] > 0


@kernel
def _search(
    lister: Lister,
    queries: np.ndarray,
    panel: np.ndarray,
    lists: np.ndarray,
    bounds: Bounds,
    verifier: Verifier,
    results: Results,
    states: np.ndarray,
) -> None:
    """Verify each list from the top, until its next score shows that all other rows are farther."""
    (length, lanes), width, mask = lists.shape, queries.shape[1], lister.row_mask
    for first in range(0, len(queries), lanes):
        count = min(lanes, len(queries) - first)
        call(lister.interleave, queries[first], 0, count, width, panel, 0)
        call(lister.routine, lister.codes, len(lister.codes), width, panel, mask, length, lists)
        for lane in range(count):
            query, start, stop = first + lane, 0, results.k
            slack = slack_below(bounds, states[query])
            while start < stop:
                for place in range(start, stop):
                    verifier.work[1, place - start] = lister.ids[lists[place, lane] & mask]
                verify(verifier, results, states, query, stop - start)
                start, gate = stop, gate_for_worst(bounds, slack, states[query].worst)
                while stop < length and float_from_bits(lists[stop, lane] & ~mask) <= gate:
                    stop += 1
            states[query].count = len(lister.ids) - length if stop == length else 0  # rows still in doubt
