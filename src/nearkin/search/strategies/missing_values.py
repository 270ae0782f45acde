"""The float32 scan for `nan_euclidean`, whose codes keep a missing value as NaN.

No norm bounds this metric. But on the columns that two rows share it is the Euclidean distance, times a
factor of at most sqrt(width). So the errors of the Euclidean scan, times that factor, bound the errors here.
"""

import math

import numpy as np

from nearkin.metrics import Points, Space
from nearkin.metrics.norms import Norm, RoughSum
from nearkin.metrics.ratios import NanEuclidean
from nearkin.search.engine.panels import QueryCodes, as_query_codes, pack_rows
from nearkin.search.engine.quantizer import SINGLE, Quantized, Quantizer
from nearkin.search.engine.rows import TrainingRows, round_up
from nearkin.search.engine.strategy import Outcome, Searcher, Task
from nearkin.search.strategies.scan import FloatScan, Rescoring, ScanSearcher
from nearkin.simd.isa import InstructionSet
from nearkin.simd.missing_tile import MissingValueTile, SharedSums
from nearkin.simd.tile import Tile

_SPACE = Space(Norm(2.0))
_SAMPLE_ROWS = 65
_SCALING_ERROR = 1e-6  # relative, from a float32 division and product


class MissingValueScan(FloatScan):
    value_build_cost = 4.0

    def __init__(self, training: TrainingRows, isa: InstructionSet) -> None:
        super().__init__(training, isa)
        self.float_cost = 0.04 * 512 / isa.vector_bits

    @classmethod
    def applies(cls, training: TrainingRows) -> bool:
        return isinstance(training.metric, NanEuclidean)

    def build(self, threads: int) -> Searcher:
        return MissingValueSearcher(self.training, self.isa, threads)


class MissingValueSearcher(ScanSearcher):
    def __init__(self, training: TrainingRows, isa: InstructionSet, threads: int) -> None:
        super().__init__(training)
        assert isinstance(training.metric, NanEuclidean)
        self._is_known = training.metric.is_known
        sample = training.rows[training.scattered(_SAMPLE_ROWS)]
        known = self._is_known(sample)
        # Stands in for a missing value while a row is quantized, so that it adds little to the row's errors.
        self._typical = np.ma.median(np.ma.array(sample, np.float64, mask=~known), axis=0).filled(0)
        self.quantizer = Quantizer.fit(_SPACE, SINGLE, np.where(known, sample, self._typical))
        bounds = self.quantizer.bounds()
        self.bounds = bounds._replace(
            score_error=bounds.score_error * training.width, stretch=bounds.stretch * (1 + _SCALING_ERROR)
        )
        arithmetic = SharedSums(RoughSum(_SPACE.norm), isa.vector_bits, SINGLE)
        self.tile = MissingValueTile(
            arithmetic, isa.tile_queries, max(1, isa.tile_vectors // 2) * arithmetic.lanes
        )
        ids = training.scattered(training.count)
        self.panels, _ = pack_rows(
            self.tile, self.quantizer, ids, lambda span: self._quantize(training.rows[ids[span]], 1), threads
        )

    def search(self, task: Task) -> Outcome:
        """Rows at an undefined distance pass no threshold, so a list that needs them is left to a retry."""
        counts, abandoned = super().search(task)
        return Outcome(counts, abandoned | (counts < task.results.k))

    def _quantize(self, rows: np.ndarray, multiple: int) -> Quantized:
        """The codes are padded to a `multiple` of rows."""
        known, codes = self._is_known(rows), np.zeros((round_up(len(rows), multiple), rows.shape[1]), SINGLE)
        quantized = self.quantizer.quantize(Points(np.where(known, rows, self._typical)), codes)
        codes[: len(rows)][~known] = np.nan
        factor = math.sqrt(rows.shape[1])
        return Quantized(codes, quantized.quantization_error * factor, quantized.clipping_error * factor)

    def _pack_queries(self, task: Task, tile: Tile) -> tuple[QueryCodes, Quantized, Rescoring]:
        quantized = self._quantize(task.queries, tile.queries)
        return as_query_codes(tile, quantized.codes), quantized, Rescoring()
