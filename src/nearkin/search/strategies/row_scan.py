"""A float32 scan that reads the training rows in place.

It is slower for each query than a scan of packed codes, but has almost nothing to build. So it suits up to
about a hundred queries. It cannot centre the rows, so a large offset makes it abandon queries.
"""

import math
from dataclasses import replace

import numpy as np

from nearkin.metrics.norms import RoughSum
from nearkin.search.engine.panels import Panels, QueryCodes, marked_ids
from nearkin.search.engine.quantizer import SINGLE, Quantized, Quantizer
from nearkin.search.engine.rows import TrainingRows, round_up
from nearkin.search.engine.strategy import FILTER_CALL_COST, Precision, Searcher, Strategy, Task
from nearkin.search.strategies.scan import Rescoring, ScanSearcher
from nearkin.simd.isa import InstructionSet
from nearkin.simd.routine import address
from nearkin.simd.row_tile import ROW_PANEL, RowTile
from nearkin.simd.tile import Floats, Tile

_PANEL_ROWS = 32
_FACTOR_ERROR = 2.0**-23  # from rounding a row's factor to float32, and then the product
_FACTOR_RANGE = 1e-30, 1e30


class RowScan(Strategy):
    precision = Precision.UNCENTRED_FLOAT32

    def __init__(self, training: TrainingRows, isa: InstructionSet) -> None:
        super().__init__(training, isa)
        self.nbytes, self.build_cost = 5 * training.count, 20_000 + training.count

    @classmethod
    def applies(cls, training: TrainingRows) -> bool:
        """The rows must be their own points, except for a factor that float32 can hold, as under cosine."""
        if training.subset is not None or training.space is None:
            return False
        if not training.space.scaled:
            return training.space.transform is None
        factors = training.statistics
        lowest = factors.min() or factors.min(initial=1, where=factors > 0)
        return bool(_FACTOR_RANGE[0] < lowest and factors.max() < _FACTOR_RANGE[1])

    def cost(self, k: int, queries: int) -> float:
        rows, lanes = self.training.count, self.isa.vector_bits // 32
        pair = 0.5 + 1.5 * self.float_cost * round_up(self.training.width, lanes)
        each = rows * pair + self.collecting_cost(k, math.log2(2 * rows / k))
        return FILTER_CALL_COST + 0.025 * self.training.rows.nbytes + queries * each

    def build(self, threads: int) -> Searcher:
        return RowScanSearcher(self.training, self.isa)


class RowScanSearcher(ScanSearcher):
    """Its panels hold only the addresses of runs of rows."""

    is_shuffled = False

    def __init__(self, training: TrainingRows, isa: InstructionSet) -> None:
        super().__init__(training)
        rows, space = training.rows, training.space
        assert space
        if space.scaled:
            space = replace(space, rounding_error=space.rounding_error + _FACTOR_ERROR)
        self.quantizer = Quantizer(space, SINGLE, np.zeros(training.width), 1.0)
        self.bounds = self.quantizer.bounds()
        arithmetic = Floats(RoughSum(space.norm), isa.vector_bits, SINGLE)
        self.tile = RowTile(
            arithmetic, isa.tile_queries, _PANEL_ROWS, isa.tile_vectors, rows.dtype, space.scaled
        )
        firsts = np.arange(0, len(rows), _PANEL_ROWS)
        panels = np.empty(len(firsts), ROW_PANEL)
        panels["rows"] = address(rows) + firsts * rows[0].nbytes
        panels["factors"] = address(training.statistics) + firsts * 8
        panels["last"] = len(rows) - 1 - firsts
        clipped = training.statistics[:, 0] == 0 if space.scaled else np.zeros(1, bool)
        ids = marked_ids(np.arange(len(rows), dtype=np.int32), clipped)
        self.panels = Panels(panels[:, None].view(np.uint8), training.width, _PANEL_ROWS, ids)

    @property
    def panel_bytes(self) -> int:
        return _PANEL_ROWS * self.training.rows[0].nbytes

    def _pack_queries(self, task: Task, tile: Tile) -> tuple[QueryCodes, Quantized, Rescoring]:
        query_codes, quantized, rescoring = super()._pack_queries(task, tile)
        # The rows are not clipped, so clipping a query may move it away from them. It then has no bound.
        errors = np.where(quantized.clipping_error > 0, np.inf, quantized.quantization_error)
        return query_codes, quantized._replace(quantization_error=errors), rescoring
