"""A variant of the scan for a few thousand rows, where collecting hits would take longer than scoring.

It keeps all the scores of a query, and reads them twice. The first pass deals them into 64 lanes and finds
the lowest of each. At least k rows score no more than the k-th lowest of those, so it gives a proven
threshold, and one that is near the final one. The second pass collects the few hits.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined, kernel
from nearkin.search.engine.collector import (
    CandidatePool,
    ErrorBounds,
    ResultBuffers,
    Verifier,
    add_hits,
    lower_to_kth_score,
    new_pool,
    prune,
    start_query,
)
from nearkin.search.engine.panels import Panels, QueryCodes, pack_queries
from nearkin.search.engine.quantizer import Quantizer
from nearkin.search.engine.rows import TrainingRows
from nearkin.search.engine.strategy import DenseSearcher, Outcome, Task
from nearkin.simd.intrinsics import call, kth_lane_minimum, lowest_bit, mask_up_to
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import MOST_LANES, AllScores, Tile

_MOST_ROWS = 8192
_ROWS_PER_NEIGHBOR = 1024  # with more, hits are so rare that keeping every score costs more than it saves
_LARGEST_K = 48  # nearer to the number of lanes, the threshold is loose


class Scratch(NamedTuple):
    routine: int  # writes `scores`
    scores: np.ndarray  # a line for each query of a tile
    masks: np.ndarray  # a queue of the hits among MOST_LANES slots
    firsts: np.ndarray  # and the first of those slots
    hit_scores: np.ndarray
    hit_rows: np.ndarray


def suits(panels: Panels, k: int) -> bool:
    return k <= _LARGEST_K and len(panels.data) * panels.panel_rows <= min(_MOST_ROWS, _ROWS_PER_NEIGHBOR * k)


class TwoPassSearcher(DenseSearcher):
    """Reads the panels of a scan of integer codes. It takes no rules and no radii."""

    def __init__(
        self, training: TrainingRows, quantizer: Quantizer, tile: Tile, panels: Panels, bounds: ErrorBounds
    ) -> None:
        super().__init__(training)
        self._quantizer, self._tile, self._panels, self._bounds = quantizer, tile, panels, bounds

    def search(self, task: Task) -> Outcome:
        tile, panels, states = self._tile, self._panels, task.new_states()
        points = self.training.queries_to_quantize(task.queries, task.statistics)
        codes, quantized = pack_queries(tile, self._quantizer, points)
        quantized.note_errors(states)
        pool = new_pool(states, self._bounds, task.results.k, task.budget, one_by_one=True)
        slots = len(panels.data) * panels.panel_rows
        room, spare_lines = slots + MOST_LANES, -(-MOST_LANES // slots)  # whole vectors are read
        scratch = Scratch(
            routine=compiled(AllScores(tile)).address,
            scores=aligned_empty((tile.queries + spare_lines, slots), np.float32),
            masks=np.empty(room, np.int64),
            firsts=np.empty(room, np.int64),
            hit_scores=np.empty(room, np.float32),
            hit_rows=np.empty(room, np.int32),
        )
        _scan_twice(tile.queries, panels, codes, scratch, pool, self.verifier_for(task), task.results)
        return Outcome(states["found"], pool.abandoned())


@inlined
def _list_hits(scores: np.ndarray, ids: np.ndarray, count: int, threshold: float, scratch: Scratch) -> int:
    """Returns their number. A mask gives up one hit and queues again, so no branch depends on the scores."""
    masks, firsts, queued, taken = scratch.masks, scratch.firsts, np.uint64(0), np.uint64(0)
    for first in range(0, count, MOST_LANES):
        mask = mask_up_to(scores[first:], count - first, threshold)
        masks[queued], firsts[queued] = mask, first
        queued += np.uint64(mask != 0)
    while taken < queued:
        mask, first = masks[taken], firsts[taken]
        slot, rest = np.uint64(first + lowest_bit(mask)), mask & (mask - 1)
        scratch.hit_scores[taken], scratch.hit_rows[taken] = scores[slot], ids[slot]
        masks[queued], firsts[queued] = rest, first
        queued += np.uint64(rest != 0)
        taken += np.uint64(1)
    return int(np.int64(taken))


@kernel
def _scan_twice(
    tile_queries: int,
    panels: Panels,
    queries: QueryCodes,
    scratch: Scratch,
    pool: CandidatePool,
    verifier: Verifier,
    results: ResultBuffers,
) -> None:
    k, count = results.k, len(panels.ids) - MOST_LANES
    for query in range(len(pool.states)):
        if query % tile_queries == 0:
            words, offsets = queries.words[query], queries.offsets[query:]
            call(scratch.routine, panels.data, len(panels.data), panels.steps, words, offsets, scratch.scores)
        scores = scratch.scores[query % tile_queries]
        start_query(pool, k, query)
        lower_to_kth_score(pool, query, kth_lane_minimum(scores, panels.ids, count, k))
        hits = _list_hits(scores, panels.ids, count, pool.thresholds[query], scratch)
        for first in range(0, hits, MOST_LANES):
            some = scratch.hit_scores[first:]
            mask = mask_up_to(some, hits - first, pool.thresholds[query])
            if mask and add_hits(pool, k, query, some, scratch.hit_rows[first:], mask, MOST_LANES):
                prune(pool, verifier, results, query, k, False)
        if pool.thresholds[query] >= 0:
            prune(pool, verifier, results, query, k, True)
