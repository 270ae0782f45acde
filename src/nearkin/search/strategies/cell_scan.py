"""The kernel of `cells.py`: it chooses the cells that each query must scan, and scans them.

In each of three *rounds*, the queries mark the cells that they want: the home cell, then some more near ones,
then all that the bound leaves. The queries that want a cell then share the tiles that scan it.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined, kernel
from nearkin.search.engine.collector import (
    CandidatePool,
    ResultBuffers,
    Verifier,
    add_hits,
    prune,
    start_query,
)
from nearkin.search.engine.panels import Panels, QueryCodes
from nearkin.search.engine.partition import CentreScorer, invert_slopes, score_centres
from nearkin.simd.intrinsics import LANES, address_of, call, lane_minima, list_bits, mask_up_to

LONGEST_RUN = 8  # of panels in one call of a tile
WORD = 32  # bits


class Cells(NamedTuple):
    """The rows, packed cell by cell. Each cell starts a new panel."""

    panels: Panels
    first_panels: np.ndarray
    sizes: np.ndarray
    margins: np.ndarray  # [a, b] is the margin of cell b against centre a
    centres: QueryCodes
    prefix_steps: int
    prefix_starts: np.ndarray  # as at the head of a panel, but for the first columns alone


class Visits(NamedTuple):
    """A task's scratch space for choosing cells."""

    scorer: CentreScorer
    home_scorer: CentreScorer  # for one centre at a time
    nearest: np.ndarray  # (queries, LANES): near cells, home first
    wanted: np.ndarray  # (words, cells): a bit for each query that has to scan the cell in this round


class Batch(NamedTuple):
    """The queries that share one call of a `PrefixTile`."""

    routine: int
    single_routine: int  # of a tile for one query
    prefix_offsets: np.ndarray  # of all the task's queries
    waiting: np.ndarray  # all the queries that want the current cell
    addresses: np.ndarray
    offsets: np.ndarray
    thresholds: np.ndarray
    hits: np.ndarray


@inlined
def _want(visits: Visits, query: int, cells: np.ndarray) -> None:
    """Set a query's bit for some cells."""
    for cell in cells:
        visits.wanted[query // WORD, np.uint64(cell)] |= 1 << query % WORD


@inlined
def _want_the_rest(cells: Cells, queries: QueryCodes, visits: Visits, pool: CandidatePool) -> None:
    """Each query wants the cells that it has not scanned, and that may hold a row within its threshold."""
    home, inverse_slopes = -1, visits.home_scorer.scores[0]
    for query in range(len(pool.states)):
        scores = visits.scorer.scores[score_centres(visits.scorer, queries, query)]
        if visits.nearest[query, 0] != home:
            home = visits.nearest[query, 0]
            score_centres(visits.home_scorer, cells.centres, home)
            invert_slopes(inverse_slopes)
        own, margins = scores[home], cells.margins[home]
        for cell in visits.nearest[query]:
            scores[cell] = np.nan
        # NaN fails every comparison. It is also the reach of an abandoned query.
        reach = np.float32(np.sqrt(pool.thresholds[query] + pool.bounds.score_error) * pool.bounds.stretch)
        wanted, bit = visits.wanted[query // WORD], np.uint32(1 << query % WORD)
        for cell in range(len(scores)):
            bound = (scores[cell] - own + margins[cell]) * inverse_slopes[cell]
            wanted[cell] |= bit if bound <= reach else np.uint32(0)


@inlined
def _take_waiting(wanted: np.ndarray, cell: int, waiting: np.ndarray) -> int:
    """List the queries that want a cell, and clear their bits. Returns their number."""
    count = 0
    for word in range(len(wanted)):
        if wanted[word, cell]:
            count += list_bits(wanted[word, cell], WORD * word, address_of(waiting) + 4 * count)
            wanted[word, cell] = 0
    return count


@inlined
def _scan_cell(
    cells: Cells,
    cell: int,
    waiting: np.ndarray,
    queries: QueryCodes,
    batch: Batch,
    pool: CandidatePool,
    verifier: Verifier,
    results: ResultBuffers,
) -> None:
    """Score the `waiting` queries against the rows of a cell, and collect the hits."""
    panels, k, stop = cells.panels, results.k, cells.first_panels[cell + 1]
    last_slot = cells.first_panels[cell] * panels.panel_rows + cells.sizes[cell]
    for start in range(cells.first_panels[cell], stop, LONGEST_RUN):
        first = 0
        while first < len(waiting):
            alone = len(waiting) - first <= 2
            routine, size = (batch.single_routine, 1) if alone else (batch.routine, len(batch.addresses))
            for line in range(size):
                query = np.uint64(waiting[np.uint64(min(first + line, len(waiting) - 1))])
                batch.addresses[line] = address_of(queries.words[query])
                batch.offsets[line] = queries.offsets[query]
                batch.offsets[size + line] = batch.prefix_offsets[query]
                batch.thresholds[line] = pool.thresholds[query] if first + line < len(waiting) else -np.inf
            hit_count = call(
                routine,
                panels.data[start],
                min(LONGEST_RUN, stop - start),
                panels.steps,
                cells.prefix_steps,
                cells.prefix_starts[start * panels.panel_rows :],
                batch.addresses,
                batch.offsets,
                batch.thresholds,
                batch.hits,
            )
            for number in range(hit_count):
                hit = batch.hits[number]
                asking, first_slot = waiting[first + hit.query], (start + hit.panel) * panels.panel_rows
                filled = min(panels.panel_rows, last_slot - first_slot)
                mask = mask_up_to(hit.scores, filled, pool.thresholds[asking])
                if mask and add_hits(
                    pool, k, asking, hit.scores, panels.ids[first_slot:], mask, panels.panel_rows
                ):
                    prune(pool, verifier, results, asking, k, False)
            first += size


@kernel
def scan_cells(
    cells: Cells,
    rounds: int,
    queries: QueryCodes,
    visits: Visits,
    batch: Batch,
    pool: CandidatePool,
    verifier: Verifier,
    results: ResultBuffers,
) -> int:
    """Returns the number of pairs that were scored. With fewer than three `rounds`, rows may be missed."""
    count, pairs = len(pool.states), 0
    for query in range(count):
        start_query(pool, results.k, query)
        scores = visits.scorer.scores[score_centres(visits.scorer, queries, query)]
        lane_minima(scores, len(scores), visits.nearest[query])
    for round_number in range(rounds):
        if round_number == 2:
            _want_the_rest(cells, queries, visits, pool)
        else:
            for query in range(count):
                _want(visits, query, visits.nearest[query, round_number : LANES if round_number else 1])
        for cell in range(len(cells.sizes)):
            waiting = batch.waiting[: _take_waiting(visits.wanted, cell, batch.waiting)]
            _scan_cell(cells, cell, waiting, queries, batch, pool, verifier, results)
            pairs += len(waiting) * cells.sizes[cell]
        for query in range(count if round_number else 0):  # exact distances give the tightest threshold
            if pool.thresholds[query] >= 0:
                prune(pool, verifier, results, query, results.k, True)
    return pairs
