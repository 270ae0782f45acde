"""A scan that skips most rows: they are partitioned into k-means cells, and a proven bound rules cells out.

This is an inverted file (Sivic and Zisserman, 2003) made exact. A query scans its *home* cell, whose centre
is nearest, and a few more near ones. The rows found there give it a threshold. It then scans every other cell
that the bound in `engine/partition.py` does not place beyond that threshold. `cell_scan.py` has the kernel.
"""

import copy
import math
from dataclasses import replace
from typing import Self

import numpy as np

from nearkin.metrics import Points
from nearkin.runtime.threads import lazy, run_tasks, spans
from nearkin.search.engine.collector import ResultBuffers, new_pool
from nearkin.search.engine.panels import as_query_codes, code_width, pack_queries, pack_rows, row_starts
from nearkin.search.engine.partition import Centres
from nearkin.search.engine.quantizer import Quantized, Quantizer
from nearkin.search.engine.rows import TrainingRows, blocks, round_up
from nearkin.search.engine.strategy import FILTER_CALL_COST, DenseSearcher, Outcome, Precision, Strategy, Task
from nearkin.search.index import Neighbors, offsets_of, ragged_range
from nearkin.search.strategies.cell_scan import LONGEST_RUN, WORD, Batch, Cells, Visits, scan_cells
from nearkin.search.strategies.scan import ByteScan, CodeScan, ShortScan, scan_tile
from nearkin.simd.intrinsics import LANES, MOST_POSITIONS
from nearkin.simd.isa import InstructionSet
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import HIT, MOST_LANES, Integers, PrefixTile

_CELL_ROWS = 250
_SAMPLE_ROWS = 32  # for each cell, on which k-means runs
_TRIAL_ROWS = 8  # for each cell of a trial
_FIXED_BUILD_COST = 2e8  # also keeps the trial, and loading the kernels, out of short searches
_WIDEST = 4096  # a wider 16-bit centre could be rounded out of the ball in which scores fit int32
_TASK_QUERIES = 2048  # for a small k. Fewer would leave tiles part empty, and more would overflow the cache.
_PREFIX_SHARE = 0.6  # of the columns. A shorter prefix too seldom rules out a whole tile.


class ByteCells(Strategy):
    """Cells of 8-bit codes. A trial measures the share of rows that a query scans, and so the cost."""

    full_scan: type[CodeScan] = ByteScan
    precision, slow_to_build = Precision.BYTES, True

    def __init__(self, training: TrainingRows, isa: InstructionSet) -> None:
        super().__init__(training, isa)
        self._scan = scan = self.full_scan(training, isa)
        self._tried_shares: dict[int, float] = {}  # by the bit length of k
        padding = self.cell_count * MOST_LANES / training.count  # each cell fills whole panels
        self.nbytes = (1 + padding) * scan.nbytes + 4 * self.cell_count**2
        self.partition_cost = 5 * scan.build_cost + 3 * training.count * self.cell_count * scan.pair_cost
        self.build_cost = _FIXED_BUILD_COST + self.partition_cost

    @classmethod
    def applies(cls, training: TrainingRows) -> bool:
        space = training.space
        return bool(space and not space.packed and space.norm.p == 2 and training.width <= _WIDEST)

    @lazy
    def cell_count(self) -> int:
        """Scoring the centres must stay cheap beside the scan, and the margins small beside the rows."""
        rows, width = self.training.count, self.training.width
        count = min(rows / _CELL_ROWS, math.sqrt(rows * min(16, width / 2)), MOST_POSITIONS)
        return max(1, int(count) // MOST_LANES) * MOST_LANES

    def cost(self, k: int, queries: int) -> float:
        at_best = min(1.0, math.sqrt(2000 / self.training.count))
        return self._cost_of_share(self._tried_shares.get(k.bit_length(), at_best), k, queries)

    def approximate_cost(self, k: int, queries: int) -> float:
        """The cost with `CellSearcher.approximate`."""
        return self._cost_of_share(LANES / self.cell_count, k, queries)

    def needs_trial(self, k: int) -> bool:
        return k.bit_length() not in self._tried_shares

    def run_trial(self, queries: np.ndarray, k: int, rival_cost: float) -> None:
        """Search a sample, in half as many cells. On varied data, this came near the true share."""
        cells = round_up(self.cell_count // 2, MOST_LANES)
        sample = self.training.sample(_TRIAL_ROWS * cells)
        searcher = CellSearcher(sample, self.isa, self._scan.dtype, cells, 1)
        self._tried_shares[k.bit_length()] = searcher.scanned_share(queries, min(k // 8 + 2, sample.count))

    def build(self, threads: int) -> "CellSearcher":
        return CellSearcher(self.training, self.isa, self._scan.dtype, self.cell_count, threads)

    def _cost_of_share(self, share: float, k: int, queries: int) -> float:
        """Panels have some padding, and each query meets the centres three times."""
        scan, pairs = self._scan, 1.25 * share * self.training.count + 5 * self.cell_count
        reading = 0.03 * scan.nbytes * min(1.0, share * queries)
        return (
            2 * FILTER_CALL_COST + reading + queries * (500 + pairs * scan.pair_cost + scan.cost_of_hits(k))
        )


class ShortCells(ByteCells):
    """Cells of 16-bit codes, for points that bytes cannot tell apart."""

    full_scan, precision = ShortScan, Precision.SHORTS

    def serves(self, precision: int) -> bool:
        """It is built only for queries that an 8-bit strategy has abandoned."""
        return super().serves(precision) if self.searcher else precision == self.precision


class CellSearcher(DenseSearcher):
    _rounds = 3

    def __init__(
        self, training: TrainingRows, isa: InstructionSet, dtype: np.dtype, count: int, threads: int
    ) -> None:
        super().__init__(training)
        self.quantizer = Quantizer.for_rows(training, dtype)
        self.tile = tile = scan_tile(isa, self.quantizer.space.norm, dtype)
        sample = self._quantize_rows(training.scattered(_SAMPLE_ROWS * count)).codes
        self._prefix_steps = math.ceil(_PREFIX_SHARE * sample[0].nbytes / tile.arithmetic.row_word)
        self.centres = Centres.fit(tile, self.quantizer, sample, count, threads)

        ids = training.scattered(training.count)  # so that no cell is in the order of a sorted table
        homes = self._homes(training.rows, ids, threads)
        self._row_homes = np.zeros(len(training.rows), np.int16)  # to arrange a search of the rows themselves
        self._row_homes[ids] = homes
        ids, sizes = ids[np.argsort(homes, kind="stable")], np.bincount(homes, minlength=count)
        margins = self._fit_margins(ids, sizes, threads)

        first_panels = offsets_of(-(-sizes // tile.panel_rows))
        slots = np.full(first_panels[-1] * tile.panel_rows, ids[0], np.int32)
        slots[ragged_range(first_panels[:-1] * tile.panel_rows, sizes)] = ids
        prefix_starts = aligned_empty(slots.shape, np.int32)

        def quantize_slots(span: slice) -> Quantized:
            assert isinstance(tile.arithmetic, Integers)
            quantized = self._quantize_rows(slots[span])
            prefix_starts[span] = row_starts(tile.arithmetic, self._prefix(quantized.codes))
            return quantized

        panels, row_error = pack_rows(tile, self.quantizer, slots, quantize_slots, threads)
        self.cells = Cells(
            panels, first_panels, sizes, margins, self.centres.as_queries, self._prefix_steps, prefix_starts
        )
        self.bounds = self.quantizer.bounds(row_error)

    def approximate(self) -> Self:
        """A variant that scans only each query's nearest cells, so it may miss neighbours."""
        variant = copy.copy(self)
        variant._rounds = 2
        return variant

    def most_queries(self, k: int) -> int:
        return max(48, min(super().most_queries(k), _TASK_QUERIES * 200 // (k + 184)))

    def arrange(self, queries: np.ndarray, indices: np.ndarray, threads: int) -> np.ndarray:
        """Queries with nearby homes want the same cells, so they fill the tiles."""
        if len(indices) <= MOST_LANES:
            return indices
        is_known = queries is self.training.rows and self.training.subset is None
        homes = self._row_homes[indices] if is_known else self._homes(queries, indices, threads)
        return indices[np.argsort(homes, kind="stable")]

    def search(self, task: Task) -> Outcome:
        return self.search_counting(task)[0]

    def scanned_share(self, queries: np.ndarray, k: int) -> float:
        """The share of the rows that a search for the k nearest scans."""
        results = ResultBuffers.for_nearest(Neighbors.empty(len(queries), k), np.arange(len(queries)))
        task = Task(queries, self.training.metric.row_statistics(queries), results, None, math.inf)
        return self.search_counting(task)[1] / len(queries) / self.training.count

    def search_counting(self, task: Task) -> tuple[Outcome, int]:
        """Also returns the number of pairs of a query and a row that were scored."""
        count, single = len(task.queries), replace(self.tile, queries=1)
        tile = self.tile if count > 2 else single
        points = self.training.queries_to_quantize(task.queries, task.statistics)
        query_codes, quantized = pack_queries(tile, self.quantizer, points)
        states = task.new_states()
        quantized.note_errors(states)
        pool = new_pool(states, self.bounds, task.results.k, task.budget)
        visits = Visits(
            self.centres.scorer(tile),
            self.centres.scorer(single),
            np.empty((count, LANES), np.int32),
            # The spare columns spread the lines over the sets of the cache.
            np.zeros((-(-count // WORD), len(self.cells.sizes) + LANES), np.uint32),
        )
        batch = Batch(
            routine=compiled(PrefixTile(tile)).address,
            single_routine=compiled(PrefixTile(single)).address,
            # The prefix may score 1 above all columns together, as a score may be 1 too low.
            prefix_offsets=as_query_codes(tile, self._prefix(quantized.codes)).offsets - 1,
            waiting=np.empty(count + WORD, np.int32),
            addresses=np.empty(tile.queries, np.int64),
            offsets=np.empty(2 * tile.queries, np.int32),
            thresholds=np.empty(tile.queries, np.float32),
            hits=np.empty(LONGEST_RUN * tile.queries + 1, HIT),
        )
        pairs = scan_cells(
            self.cells, self._rounds, query_codes, visits, batch, pool, self.verifier_for(task), task.results
        )
        return Outcome(states["found"], pool.abandoned()), pairs

    def _prefix(self, codes: np.ndarray) -> np.ndarray:
        columns = self._prefix_steps * self.tile.arithmetic.row_word // codes.itemsize
        return np.ascontiguousarray(codes[:, :columns])

    def _quantize(self, points: Points, count: int) -> Quantized:
        codes = np.zeros((count, code_width(self.tile, self.quantizer)), self.quantizer.dtype)
        return self.quantizer.quantize(points, codes)

    def _quantize_rows(self, ids: np.ndarray) -> Quantized:
        return self._quantize(self.training.points_to_quantize(ids), len(ids))

    def _homes(self, rows: np.ndarray, indices: np.ndarray, threads: int) -> np.ndarray:
        """The home cell of each of rows[indices]."""
        training, homes = self.training, np.empty(len(indices), np.int16)

        def assign(span: slice) -> None:
            block = rows.take(indices[span], axis=0)
            points = training.queries_to_quantize(block, training.metric.row_statistics(block))
            homes[span] = self.centres.nearest(self._quantize(points, len(block)).codes)

        run_tasks(assign, blocks(len(indices), rows.shape[1]), threads)
        return homes

    def _fit_margins(self, ids: np.ndarray, sizes: np.ndarray, threads: int) -> np.ndarray:
        """`ids` are sorted by cell. An empty cell's margins are infinite."""
        count, starts = len(sizes), offsets_of(sizes)
        margins, cells = np.empty((count, count), np.float32), np.arange(count, dtype=np.int16).repeat(sizes)

        def fit(some: slice) -> None:
            least = np.full((some.stop - some.start, count), np.inf, np.float32)
            members = slice(starts[some.start], starts[some.stop])
            for span in blocks(members.stop - members.start, self.training.width):
                codes = self._quantize_rows(ids[members][span]).codes
                self.centres.lower_margins(codes, cells[members][span], some.start, least)
            margins[:, some] = least.T

        run_tasks(fit, spans(count, 32), threads)
        return margins
