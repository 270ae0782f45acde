"""The quantized scan: scores every query against the code of every row, and verifies the hits.

This is a VA-file (Weber, Schek and Blott, 1998) computed like a matrix product, one register tile at a time.
Narrow codes are quicker, and wide ones let fewer false hits through. Rows are met in a scattered order, so a
part of the scan predicts the final threshold. The scan uses that guess, and checks it at the end.

`row_scan.py` and `sketch.py` run the same loop on other panels.
"""

import copy
import math
from abc import abstractmethod
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from nearkin.metrics.norms import Norm, RoughSum
from nearkin.runtime.jit import inlined, kernel
from nearkin.runtime.threads import lazy
from nearkin.search.engine.collector import (
    CandidatePool,
    ErrorBounds,
    ResultBuffers,
    Verifier,
    add_hits,
    from_degree,
    most_candidates,
    new_pool,
    prune,
    restore_proven_threshold,
    start_query,
    to_degree,
)
from nearkin.search.engine.panels import Panels, QueryCodes, code_width, filled_slots, pack_queries, pack_rows
from nearkin.search.engine.quantizer import BYTES, FITTING_COST, SHORTS, SINGLE, Quantized, Quantizer
from nearkin.search.engine.rows import TrainingRows
from nearkin.search.engine.strategy import (
    FILTER_CALL_COST,
    DenseSearcher,
    Outcome,
    Precision,
    Searcher,
    Strategy,
    Task,
)
from nearkin.search.strategies import two_pass
from nearkin.simd.intrinsics import address_of, call, lowest_bit, prefetch
from nearkin.simd.isa import UNEQUAL_BITS, InstructionSet
from nearkin.simd.routine import compiled
from nearkin.simd.tile import HIT, MOST_LANES, Arithmetic, Floats, Integers, Tile

_WIDEST_INTEGER_CODE = 32_768  # a sum of so many squared differences of bytes fits int32
_RUN_BYTES = 28 << 10  # a run of panels stays in the L1 cache while all queries pass over it
_PART_ROWS = 256  # for each neighbour, in one thread's part of the rows, since every part collects k
_GUESS_CONFIDENCE = 9.0  # -log of a bound on the chance of a wrong guess; about 1 query in 20,000 is retried


class CodeScan(Strategy):
    """The cost of a scan on codes of `dtype`."""

    dtype: np.dtype
    fixed_build_cost: float
    value_build_cost: float
    speedup = 1.0  # of its tile over the float32 one

    def __init__(self, training: TrainingRows, isa: InstructionSet) -> None:
        super().__init__(training, isa)
        rows, width = training.count, training.width
        self.nbytes = rows * (width * self.dtype.itemsize + 16)
        self.build_cost = (
            self.fixed_build_cost + FITTING_COST * width + rows * (20 + self.value_build_cost * width)
        )

    def cost(self, k: int, queries: int) -> float:
        scanning = self.training.count * self.pair_cost
        return FILTER_CALL_COST + 0.025 * self.nbytes + queries * (scanning + self.cost_of_hits(k))

    @lazy
    def pair_cost(self) -> float:
        return 0.025 + self.float_cost / self.speedup * self.training.width

    def cost_of_hits(self, k: int) -> float:
        return self.collecting_cost(k, math.log2(2 * self.training.count / k))

    def build(self, threads: int) -> Searcher:
        return CodeScanSearcher(self.training, self.isa, self.dtype, threads)


class FloatScan(CodeScan):
    """Its error is relative to the distance, so it copes with mixed scales. It takes any norm."""

    precision, dtype = Precision.FLOAT32, SINGLE
    fixed_build_cost, value_build_cost = 50_000, 0.7


class ShortScan(CodeScan):
    """For Euclidean points with heavy tails or thousands of columns, where bytes are too coarse."""

    precision, dtype = Precision.SHORTS, SHORTS
    fixed_build_cost, value_build_cost, speedup = 150_000, 0.65, 1.9

    @classmethod
    def applies(cls, training: TrainingRows) -> bool:
        return bool(training.space and training.space.norm.p == 2 and training.width <= _WIDEST_INTEGER_CODE)


class ByteScan(CodeScan):
    """The quickest scan, for Euclidean and Manhattan points, and for packed bits."""

    precision, dtype = Precision.BYTES, BYTES
    fixed_build_cost, value_build_cost = 250_000, 0.55

    def __init__(self, training: TrainingRows, isa: InstructionSet) -> None:
        super().__init__(training, isa)
        self.speedup = isa.product.group

    @classmethod
    def applies(cls, training: TrainingRows) -> bool:
        space = training.space
        return bool(
            space and (space.packed or (space.norm.p in (1, 2) and training.width <= _WIDEST_INTEGER_CODE))
        )

    def cost_of_hits(self, k: int) -> float:
        training = self.training
        cost = self.collecting_cost(k, 1.5 * math.log2(2 * training.count / k))
        if training.width <= 128 or self._has_few_values:
            return cost
        # With more columns, distances concentrate while the quantization error grows, so false hits multiply.
        passing = min(training.count, k * math.exp(0.08 * training.width**0.5))
        return cost + (passing - k) * 2 * training.measure_cost

    @lazy
    def _has_few_values(self) -> bool:
        """Whether the first points take so few values that bytes may hold them exactly, as with pixels."""
        training = self.training
        values = training.points(training.ids(np.arange(min(2, training.count), dtype=np.int32))).values
        return len(np.unique(values[:, :: training.width // 400 + 1])) <= 256


class TileLoop(NamedTuple):
    """How the kernel calls a tile."""

    routine: int
    tile_queries: int
    longest_run: int  # of panels in one call
    hits: np.ndarray  # the tile's output
    thresholds: np.ndarray  # the tile's input: the pool's own, unless the panels hold sketches
    is_shuffled: bool  # only then do the first rows predict the final threshold


class Rescoring(NamedTuple):
    """If the panels hold only sketches: the full codes, on which each hit is scored again."""

    routine: int = 0  # 0 for no rescoring
    codes: np.ndarray = np.empty((0, 0), np.uint8)
    starts: np.ndarray = np.empty(0, np.int32)
    queries: QueryCodes = QueryCodes(np.empty((0, 0), np.uint8), np.empty(0, np.int32))
    gain: float = 0.0  # two sketches are at most gain * the distance of their codes + the query's slack apart
    slacks: np.ndarray = np.empty(0)
    cost: float = 0.0  # of one hit


def scan_tile(isa: InstructionSet, norm: Norm, dtype: np.dtype, packed: bool = False) -> Tile:
    """The largest tile that the registers hold, for codes of `dtype`."""
    if dtype.kind == "f":
        arithmetic: Arithmetic = Floats(RoughSum(norm), isa.vector_bits, dtype)
    elif norm.p == 2:
        arithmetic = Integers(
            isa.short_product if dtype == SHORTS else isa.product, isa.vector_bits, squared=True
        )
    else:
        arithmetic = Integers(UNEQUAL_BITS if packed else isa.difference, isa.vector_bits, squared=False)
    return Tile(arithmetic, isa.tile_queries, isa.tile_vectors * arithmetic.lanes)


class ScanSearcher(DenseSearcher):
    """Runs a tile over panels. A subclass builds these four."""

    quantizer: Quantizer
    tile: Tile
    panels: Panels
    bounds: ErrorBounds
    is_shuffled = True

    def search(self, task: Task) -> Outcome:
        states = task.new_states()
        tile = self.tile if len(states) > 2 else replace(self.tile, queries=1)
        query_codes, quantized, rescoring = self._pack_queries(task, tile)
        quantized.note_errors(states)
        pool = new_pool(states, self.bounds, task.results.k, task.budget)
        longest_run = max(1, min(64, _RUN_BYTES // self.panel_bytes))
        hits = np.empty(longest_run * tile.queries + 1, HIT)
        thresholds = pool.thresholds.copy() if rescoring.routine else pool.thresholds
        loop = TileLoop(compiled(tile).address, tile.queries, longest_run, hits, thresholds, self.is_shuffled)
        _scan(loop, self.panels, query_codes, rescoring, pool, self.verifier_for(task), task.results)
        return Outcome(states["found"], pool.abandoned())

    def most_queries(self, k: int) -> int:
        query_bytes = self.panels.steps * self.tile.arithmetic.query_word + 4 * most_candidates(k) // 3
        return max(48, min(super().most_queries(k), (600 << 10) // query_bytes))

    def parts(self, count: int, k: int) -> list[Searcher]:
        count = min(count, self.training.count // (_PART_ROWS * k))
        if count <= 1:
            return [self]
        ends = [len(self.panels.data) * number // count for number in range(count + 1)]
        return [self.part(slice(*pair)) for pair in pairwise(ends)]

    @property
    def panel_bytes(self) -> int:
        return self.panels.data.shape[1]

    def part(self, span: slice) -> Self:
        """A searcher of some of the panels."""
        part, (data, steps, panel_rows, ids) = copy.copy(self), self.panels
        ids = ids[span.start * panel_rows : span.stop * panel_rows + MOST_LANES]
        part.panels = Panels(data[span], steps, panel_rows, ids)
        return part

    def _pack_queries(self, task: Task, tile: Tile) -> tuple[QueryCodes, Quantized, Rescoring]:
        points = self.training.queries_to_quantize(task.queries, task.statistics)
        return *pack_queries(tile, self.quantizer, points), Rescoring()


class PackedScanSearcher(ScanSearcher):
    """Its panels hold codes of the rows, which it can pack in any order."""

    def repacked(self, ids: np.ndarray, threads: int) -> Self:
        """A searcher that meets the rows in the order of `ids`."""
        other = copy.copy(self)
        other.is_shuffled = False
        other._pack_rows(ids, threads)
        return other

    @abstractmethod
    def _pack_rows(self, ids: np.ndarray, threads: int) -> None:
        """Build `panels` and `bounds`."""


class CodeScanSearcher(PackedScanSearcher):
    """Its panels hold the full code of every row."""

    def __init__(self, training: TrainingRows, isa: InstructionSet, dtype: np.dtype, threads: int) -> None:
        super().__init__(training)
        self.quantizer = quantizer = Quantizer.for_rows(training, dtype)
        self.tile = scan_tile(isa, quantizer.space.norm, dtype, quantizer.space.packed)
        # In the order of a sorted table, row after row could come nearer, and each would be a hit.
        self._pack_rows(training.scattered(training.count), threads)

    def without_rules(self, k: int, queries: int) -> Searcher:
        is_integer = isinstance(self.tile.arithmetic, Integers)
        if is_integer and queries >= self.tile.queries and two_pass.suits(self.panels, k):
            return two_pass.TwoPassSearcher(
                self.training, self.quantizer, self.tile, self.panels, self.bounds
            )
        return self

    def _pack_rows(self, ids: np.ndarray, threads: int) -> None:
        training, quantizer, width = self.training, self.quantizer, code_width(self.tile, self.quantizer)

        def quantize_slots(span: slice) -> Quantized:
            codes = np.empty((len(ids[span]), width), quantizer.dtype)
            codes[:, training.width :] = 0
            return quantizer.quantize(training.points_to_quantize(ids[span]), codes)

        self.panels, row_error = pack_rows(self.tile, quantizer, ids, quantize_slots, threads)
        self.bounds = quantizer.bounds(row_error)


@inlined
def _likely_rank(k: int, share: float, rank: int) -> int:
    """The lowest rank, from `rank` on, whose score in a `share` of the rows should bound the final k-th.

    It does if fewer than that many of the k nearest lie in the share. Chernoff's bound gives the chance.
    """
    rank = max(rank, min(k, int(k * share) + 1))
    while rank < k:
        seen = rank / k
        divergence = seen * math.log(seen / share) + (1 - seen) * math.log((1 - seen) / (1 - share))
        if k * divergence > _GUESS_CONFIDENCE:
            break
        rank += 1
    return rank


@inlined
def _update_sketch_threshold(loop: TileLoop, rescoring: Rescoring, pool: CandidatePool, query: int) -> None:
    """Convert a query's threshold on full codes into one on sketches."""
    bounds, threshold = pool.bounds, pool.thresholds[query]
    if threshold >= 0:
        farthest = (
            from_degree(threshold + bounds.score_error, bounds.degree) * rescoring.gain
            + rescoring.slacks[query]
        )
        threshold = np.float32(to_degree(farthest * bounds.stretch, bounds.degree))
    loop.thresholds[query] = threshold


@inlined
def _rescore(
    rescoring: Rescoring,
    query: int,
    first_slot: int,
    scores: np.ndarray,
    mask: int,
    threshold: float,
    states: np.ndarray,
) -> int:
    """Score the hits of one panel on their full codes. Returns the mask of those that pass again."""
    words, offset, passed = rescoring.queries.words[query], rescoring.queries.offsets[query], 0
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        slot = np.uint64(first_slot + lane)
        code, start = rescoring.codes[slot], rescoring.starts[slot]
        score = np.float32(call(rescoring.routine, code, words, rescoring.codes.shape[1], start, offset))
        scores[lane] = score
        passed |= int(score <= threshold) << lane
        states[query].spent += rescoring.cost
    return passed


@kernel
def _scan(
    loop: TileLoop,
    panels: Panels,
    queries: QueryCodes,
    rescoring: Rescoring,
    pool: CandidatePool,
    verifier: Verifier,
    results: ResultBuffers,
) -> None:
    """For each run of panels, for each tile of queries: score all pairs, and collect the hits."""
    count, panel_count = len(pool.states), len(panels.data)
    panel_share = panels.panel_rows / (len(panels.ids) - MOST_LANES)
    rank = _likely_rank(results.k, panel_share, 0 if loop.is_shuffled else results.k)
    for query in range(count):
        start_query(pool, rank, query)
        if rescoring.routine:
            _update_sketch_threshold(loop, rescoring, pool, query)
    start = 0
    while start < panel_count:
        # A tile reads the thresholds once a run, and they fall fast at first, so the first runs are short.
        run = min(start // 2 + 1, loop.longest_run, panel_count - start)
        rank = _likely_rank(results.k, (start + run) * panel_share, rank)
        # With many queries, rescoring needs most full codes of the next run, so each tile prefetches some.
        next_codes = (
            address_of(rescoring.codes) + (start + run) * panels.panel_rows * rescoring.codes.shape[1]
        )
        lines = min(
            64, run * panels.panel_rows * rescoring.codes.shape[1] * loop.tile_queries // (64 * count)
        )
        for first in range(0, count, loop.tile_queries):
            for _ in range(lines if count > 200 else 0):
                prefetch(next_codes)
                next_codes += 64
            hit_count = call(
                loop.routine,
                panels.data[start],
                run,
                panels.steps,
                queries.words[first],
                queries.offsets[first:],
                loop.thresholds[first:],
                loop.hits,
            )
            for number in range(hit_count):
                hit = loop.hits[number]
                query, first_slot = first + hit.query, (start + hit.panel) * panels.panel_rows
                if query >= count or pool.thresholds[query] < 0:
                    continue
                mask = hit.mask & filled_slots(panels, first_slot)
                if rescoring.routine:
                    mask = _rescore(
                        rescoring, query, first_slot, hit.scores, mask, pool.thresholds[query], pool.states
                    )
                due = mask != 0 and add_hits(
                    pool, rank, query, hit.scores, panels.ids[first_slot:], mask, panels.panel_rows
                )
                if due or pool.states[query].spent > pool.budget:
                    prune(pool, verifier, results, query, rank, False)
                if rescoring.routine and (mask or pool.thresholds[query] < 0):
                    _update_sketch_threshold(loop, rescoring, pool, query)
        start += run
    for query in range(count):
        guessed = pool.thresholds[query]
        if guessed >= 0:
            restore_proven_threshold(pool, results.k, query)
            prune(pool, verifier, results, query, results.k, True)
            if not pool.thresholds[query] <= guessed:  # the guess may have dropped a neighbour
                pool.thresholds[query] = -np.inf
