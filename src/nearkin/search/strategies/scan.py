"""The scan: every query meets every row, on 8-bit, 16-bit or float32 codes, a register tile at a time."""

import copy
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from nearkin.metrics.norms import Norm, RoughSum
from nearkin.runtime.jit import inlined, kernel
from nearkin.search.engine.collector import (
    Bounds,
    Pool,
    Results,
    Verifier,
    admit,
    begin,
    drop_guess,
    from_degree,
    likely_rank,
    review,
    to_degree,
)
from nearkin.search.engine.panels import Panels, Probes, code_width, encode_queries, pack_rows, real_slots
from nearkin.search.engine.quantizer import BYTES, SHORTS, Coded, Grid
from nearkin.search.engine.rows import BLOCK_VALUES, Source
from nearkin.search.engine.strategy import Searcher, Task, given_up, new_pool, waiting_room
from nearkin.simd.intrinsics import address_of, call, lowest_bit, prefetch
from nearkin.simd.isa import BIT_GAP, InstructionSet
from nearkin.simd.routine import compiled
from nearkin.simd.tile import HIT, MOST_LANES, Arithmetic, Floats, Integers, Tile

WIDEST_BYTES = 32_768  # a sum of squared byte gaps fits int32
_RUN_BYTES = 28 << 10  # the panels of a run stay in the level-1 cache while all queries pass


class Sweep(NamedTuple):
    routine: int
    tile_queries: int
    longest_run: int
    hits: np.ndarray
    gates: np.ndarray  # the tile's: the pool's own, unless the panels hold a sketch
    is_shuffled: bool  # only then do the first rows tell where the gate will end


class SecondLook(NamedTuple):
    """Where panels hold only a sketch of the rows: the whole codes, to score each hit on."""

    routine: int = 0
    codes: np.ndarray = np.empty((0, 0), np.uint8)
    starts: np.ndarray = np.empty(0, np.int32)
    probes: Probes = Probes(np.empty((0, 0), np.uint8), np.empty(0, np.int32))
    gain: float = 0.0  # sketches are at most gain * the distance of the codes + slack apart
    slacks: np.ndarray = np.empty(0)
    cost: float = 0.0


def scan_tile(isa: InstructionSet, norm: Norm, dtype: np.dtype, packed: bool = False) -> Tile:
    if dtype.kind == "f":
        kind: Arithmetic = Floats(RoughSum(norm), isa.vector_bits, dtype)
    else:
        product, gap = isa.short_product if dtype == SHORTS else isa.product, BIT_GAP if packed else isa.gap
        step = product if norm.p == 2 else gap
        kind = Integers(step, isa.vector_bits, squared=norm.p == 2)
    return Tile(kind, isa.tile_queries, isa.tile_vectors * kind.lanes)


def fit_grid(source: Source, dtype: np.dtype) -> Grid:
    assert source.space
    if source.space.packed:
        return Grid(source.space, dtype, np.zeros(source.width), 1.0)
    most, values = {BYTES: (1024, BLOCK_VALUES), SHORTS: (1024, 1 << 14)}.get(dtype, (17, 1 << 14))
    values = min(values, max(1 << 14, source.count * source.width // 16))
    count = min(most, max(9, values // source.width, min(256, source.count // 64)))
    return Grid.fit(source.space, dtype, source.points(source.scattered(count)).values)


class Scan(Searcher):
    """Sweeps a tile over panels. A subclass builds them."""

    grid: Grid
    tile: Tile
    panels: Panels
    bounds: Bounds
    is_shuffled = True

    @property
    def panel_bytes(self) -> int:
        return self.panels.data.shape[1]

    def most_queries(self, k: int) -> int:
        query_bytes = self.panels.steps * self.tile.arithmetic.query_word + 4 * waiting_room(k) // 3
        return max(48, min(super().most_queries(k), (600 << 10) // query_bytes))

    def parts(self, count: int) -> list[Searcher]:
        ends = [len(self.panels.data) * number // count for number in range(count + 1)]
        return [self.part(slice(*pair)) for pair in pairwise(ends)]

    def part(self, span: slice) -> Self:
        """A scan of some of the panels."""
        part, (data, steps, panel_rows, rows) = copy.copy(self), self.panels
        rows = rows[span.start * panel_rows : span.stop * panel_rows + MOST_LANES]
        part.panels = Panels(data[span], steps, panel_rows, rows)
        return part

    def search(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        verifier, states = self._start(task)
        tile = self.tile if len(states) > 2 else replace(self.tile, queries=1)
        probes, coded, second_look = self._encode(task, tile)
        states["blur"], states["excess"] = coded.blur, coded.excess
        pool = new_pool(task, states, self.bounds, seats=len(states))
        longest_run = max(1, min(64, _RUN_BYTES // self.panel_bytes))
        hits = np.empty(longest_run * tile.queries + 1, HIT)
        gates = pool.gates.copy() if second_look.routine else pool.gates
        sweep = Sweep(compiled(tile).address, tile.queries, longest_run, hits, gates, self.is_shuffled)
        _scan(sweep, self.panels, probes, second_look, pool, verifier, task.results)
        return given_up(pool.gates, states)

    def _encode(self, task: Task, tile: Tile) -> tuple[Probes, Coded, SecondLook]:
        points = self.source.queries_to_encode(task.queries.values, task.queries.facts)
        return *encode_queries(tile, self.grid, points), SecondLook()


class CodeScan(Scan):
    """Packs every row's whole code."""

    def __init__(self, source: Source, isa: InstructionSet, dtype: np.dtype, threads: int) -> None:
        super().__init__(source)
        self.grid = fit_grid(source, dtype)
        self.tile = scan_tile(isa, self.grid.space.norm, dtype, self.grid.space.packed)
        # In a sorted table, row after row would come nearer, and each would be a hit.
        ids, width = source.scattered(source.count), code_width(self.tile, self.grid)

        def coded_at(span: slice) -> Coded:
            codes = np.empty((len(ids[span]), width), dtype)
            codes[:, source.width :] = 0
            return self.grid.encode(source.points_to_encode(ids[span]), codes)

        self.panels, blur = pack_rows(self.tile, self.grid, ids, coded_at, threads)
        self.bounds = self.grid.bounds(blur)


@inlined
def _open_sketch_gate(sweep: Sweep, look: SecondLook, pool: Pool, query: int) -> None:
    bounds, gate = pool.bounds, pool.gates[query]
    if gate >= 0:
        farthest = from_degree(gate + bounds.floor, bounds.degree) * look.gain + look.slacks[query]
        gate = np.float32(to_degree(farthest * bounds.stretch, bounds.degree))
    sweep.gates[query] = gate


@inlined
def _look_again(
    look: SecondLook,
    query: int,
    first_slot: int,
    scores: np.ndarray,
    mask: int,
    gate: float,
    states: np.ndarray,
) -> int:
    """Score the hits on their whole codes. Returns the mask of those that pass again."""
    words, offset, passed = look.probes.words[query], look.probes.offsets[query], 0
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        slot = np.uint64(first_slot + lane)
        score = np.float32(
            call(look.routine, look.codes[slot], words, look.codes.shape[1], look.starts[slot], offset)
        )
        scores[lane] = score
        passed |= int(score <= gate) << lane
        states[query].spent += look.cost
    return passed


@kernel
def _scan(
    sweep: Sweep,
    panels: Panels,
    probes: Probes,
    look: SecondLook,
    pool: Pool,
    verifier: Verifier,
    results: Results,
) -> None:
    count, panel_count = len(pool.states), len(panels.data)
    panel_share = panels.panel_rows / (len(panels.rows) - MOST_LANES)
    rank = likely_rank(results.k, panel_share, 0 if sweep.is_shuffled else results.k)
    for query in range(count):
        begin(pool, rank, query)
        if look.routine:
            _open_sketch_gate(sweep, look, pool, query)
    start = 0
    while start < panel_count:
        # Gates fall fast at first, and a tile reads them once a run.
        run = min(start // 2 + 1, sweep.longest_run, panel_count - start)
        rank = likely_rank(results.k, (start + run) * panel_share, rank)
        coming = address_of(look.codes) + (start + run) * panels.panel_rows * look.codes.shape[1]
        lines = min(64, run * panels.panel_rows * look.codes.shape[1] * sweep.tile_queries // (64 * count))
        for first in range(0, count, sweep.tile_queries):
            for _ in range(lines if count > 200 else 0):
                prefetch(coming)
                coming += 64
            hit_count = call(
                sweep.routine,
                panels.data[start],
                run,
                panels.steps,
                probes.words[first],
                probes.offsets[first:],
                sweep.gates[first:],
                sweep.hits,
            )
            for number in range(hit_count):
                hit = sweep.hits[number]
                query, first_slot = first + hit.query, (start + hit.panel) * panels.panel_rows
                if query >= count or pool.gates[query] < 0:
                    continue
                mask = hit.mask & real_slots(panels, first_slot)
                if look.routine:
                    mask = _look_again(
                        look, query, first_slot, hit.scores, mask, pool.gates[query], pool.states
                    )
                due = mask != 0 and admit(
                    pool, rank, query, hit.scores, panels.rows[first_slot:], mask, panels.panel_rows
                )
                if due or pool.states[query].spent > pool.budget:
                    review(pool, verifier, results, query, rank, False)
                if look.routine and (mask or pool.gates[query] < 0):
                    _open_sketch_gate(sweep, look, pool, query)
        start += run
    for query in range(count):
        guessed = pool.gates[query]
        if guessed >= 0:
            drop_guess(pool, results.k, query)
            review(pool, verifier, results, query, results.k, True)
            if not pool.gates[query] <= guessed:
                pool.gates[query] = -np.inf  # given up: a row that belongs may have been dropped
