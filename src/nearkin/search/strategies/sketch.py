"""A scan of sketches, for wide rows whose columns are correlated, such as images and embeddings.

A *sketch* is a linear projection of a row's byte code to fewer axes, quantized to bytes again.
The projection stretches no distance by more than a known gain, so a distant sketch proves a distant row: this
is lower-bounding by dimensionality reduction, as in GEMINI (Faloutsos and others, 1994). The hits on sketches
are scored again on their full byte codes, and only those that pass again reach the collector.
"""

import math
from typing import Self

import numpy as np

from nearkin.metrics import Points, Space
from nearkin.metrics.norms import Norm
from nearkin.runtime.jit import kernel
from nearkin.runtime.threads import one_blas_thread
from nearkin.search.engine.panels import (
    Panels,
    QueryCodes,
    as_query_codes,
    marked_ids,
    pack_queries,
    pack_rows,
    row_starts,
    squares_from,
)
from nearkin.search.engine.projection import largest_stretch, learn_projection
from nearkin.search.engine.quantizer import BYTES, Quantized, Quantizer
from nearkin.search.engine.rows import TrainingRows, round_up
from nearkin.search.engine.strategy import FILTER_CALL_COST, Precision, Searcher, Task
from nearkin.search.strategies.scan import ByteScan, PackedScanSearcher, Rescoring, scan_tile
from nearkin.simd.intrinsics import call
from nearkin.simd.isa import InstructionSet
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import HIT, Integers, RowScore, Tile

_WIDTHS = {1.0: range(128, 1601), 2.0: range(128, 4097)}  # by p; learning a wider one takes too much memory


def _rescoring_cost(width: int) -> float:
    return 10 + 0.015 * width


class SketchScan(ByteScan):
    """Its cost depends on how many rows pass on their sketches, which a trial measures."""

    precision = Precision.SKETCH
    sample_rows = 1536  # from which the projection is learned. The trial takes as many more.
    learning_cost = 60  # for each pair of columns. Other threads wait meanwhile.

    def __init__(self, training: TrainingRows, isa: InstructionSet) -> None:
        super().__init__(training, isa)
        assert training.space
        self._axes = round_up(self.axes(training.width, training.space.norm.p), 8)
        self._sketch_cost = self._axes * self.float_cost / self.speedup  # of scoring one pair
        self._learning_cost = 4e7 + self.learning_cost * training.width**2
        self.nbytes += training.count * (self._axes + 128)
        self.build_cost += self._learning_cost + training.count * training.width * self._sketch_cost
        self._sketcher: Sketcher | None = None
        self._pass_ratio = 0.0  # until the trial

    @classmethod
    def applies(cls, training: TrainingRows) -> bool:
        space = training.space
        return bool(space and not space.packed and training.width in _WIDTHS.get(space.norm.p, ()))

    @staticmethod
    def axes(width: int, p: float) -> int:
        return min(width // 6, 256) if p == 2 else width // 5

    def cost(self, k: int, queries: int) -> float:
        rows = self.training.count
        rounds = math.log2(2 * rows / k)
        rescoring = min(rows, k * rounds * self._pass_ratio / 4) * _rescoring_cost(self.training.width)
        each = rows * (0.015 + self._sketch_cost) + rescoring + self.collecting_cost(k, rounds)
        return 3 * FILTER_CALL_COST + 0.025 * rows * self._axes + queries * each

    def needs_trial(self, k: int) -> bool:
        return not self._pass_ratio

    def run_trial(self, queries: np.ndarray, k: int, rival_cost: float) -> None:
        training = self.training
        if training.effective_rank > self._axes:  # most of each distance would fall outside the sketch
            self._pass_ratio = math.inf
            return
        points = training.transform(queries, training.metric.row_statistics(queries))
        with one_blas_thread():
            self._sketcher = self._learn()
            self._pass_ratio = self._sketcher.pass_ratio(training, points)
        self.build_cost -= self._learning_cost

    def build(self, threads: int) -> Searcher:
        return SketchSearcher(self.training, self.isa, self._sketcher or self._learn(), threads)

    def _learn(self) -> "Sketcher":
        return Sketcher(self.training, self.isa, self._axes, self.sample_rows)


class LongSketchScan(SketchScan):
    """For Euclidean points whose variance falls slowly from axis to axis, as in text embeddings."""

    sample_rows, learning_cost = 8192, 2000

    @classmethod
    def applies(cls, training: TrainingRows) -> bool:
        return bool(
            super().applies(training)
            and training.space
            and training.space.norm.p == 2
            and training.width <= 1024
        )

    @staticmethod
    def axes(width: int, p: float) -> int:
        return width * 7 // 12


class Sketcher:
    """Learns the projection from a sample, and applies it.

    The projection is a matrix product, so the scan's byte tile computes it, with the weights as its rows.
    """

    def __init__(self, training: TrainingRows, isa: InstructionSet, axes: int, sample_rows: int) -> None:
        self.axes, self._sample_rows = axes, sample_rows
        self.code_quantizer = Quantizer.for_rows(training, BYTES)
        self.norm = self.code_quantizer.space.norm
        self.width = round_up(training.width, 128)  # of a full code: rescoring reads whole pairs of vectors
        sample = self.full_codes(training.points(training.scattered(sample_rows))).codes
        learned = learn_projection(sample[:, : training.width], self.axes, self.norm.p)
        self.stretch = largest_stretch(learned, self.norm.p)
        # A projected value is derived from a squared distance, which the tile rounds to float32.
        self.projection_error = (2 + 2.0**-22 * 255**2 * self.width) * self.axes ** (1 / self.norm.p)

        weights = np.full((self.axes, self.width), 128, np.int16)  # shifted into the range of a byte
        weights[:, : training.width] += learned
        self._tile = scan_tile(isa, Norm(2.0), BYTES)
        identity = Quantizer(Space(Norm(2.0)), BYTES, np.zeros(self.width), 1.0)
        order = np.arange(self.axes, dtype=np.int32)
        self._weights, _ = pack_rows(
            self._tile, identity, order, lambda span: identity.quantize(Points(weights[span])), 1
        )
        self.sketch_quantizer = Quantizer.fit(Space(self.norm), BYTES, self.project(sample[:512]).values)

    def full_codes(self, points: Points) -> Quantized:
        return self.code_quantizer.quantize(points, np.zeros((len(points.values), self.width), np.uint8))

    def project(self, codes: np.ndarray) -> Points:
        """x·w for each code x and axis w, from |x - w|² = |x|² - 2 x·w + |w|². The constant |w|² stays in."""
        tile, count = self._tile, len(codes)
        if count % tile.queries:
            codes = np.resize(codes, (round_up(count, tile.queries), self.width))
        projected = np.empty((len(codes), self.axes), np.float32)
        hits = np.empty(len(self._weights.data) * tile.queries + 1, HIT)
        thresholds = np.full(tile.queries, np.inf, np.float32)  # so that the tile reports every score
        queries, squares = as_query_codes(tile, codes), squares_from(codes, 128)
        _project(compiled(tile).address, self._weights, queries, thresholds, hits, squares, projected)
        return Points(projected[:count])

    def pass_ratio(self, training: TrainingRows, queries: Points) -> float:
        """Estimate how many rows pass on their sketch, for each that passes on its full code."""
        held_out = training.scattered(2 * self._sample_rows)[-self._sample_rows :]
        rows, asked = (self.full_codes(points).codes for points in (training.points(held_out), queries))
        rank, p = min(3, len(rows)), self.norm.p
        full = np.sort(_distances(asked.astype(np.float32), rows.astype(np.float32), p), axis=1)[:, rank - 1]
        sketched = _distances(self.project(asked).values, self.project(rows).values, p)
        rounding = (
            2 * (self.axes / 12) ** 0.5 if p == 2 else self.axes / 2
        ) / self.sketch_quantizer.inverse_step
        passing = np.count_nonzero(sketched <= full[:, None] * self.stretch + rounding) / len(asked)
        # Neighbours in the whole table lie deeper in the tail of the distances, where the ratio is higher.
        return max(1.0, passing / rank) ** (math.log(training.count + 1) / math.log(len(rows) / rank + 1))


def _distances(queries: np.ndarray, rows: np.ndarray, p: float) -> np.ndarray:
    """All pairs, roughly, for the trial."""
    if p == 1:
        return np.array([np.abs(rows - query).sum(axis=1) for query in queries])
    rows, queries = rows - rows[0], queries - rows[0]
    squares = np.einsum("ij,ij->i", rows, rows) - 2 * queries @ rows.T
    return np.sqrt(np.maximum(squares + np.einsum("ij,ij->i", queries, queries)[:, None], 0))


class SketchSearcher(PackedScanSearcher):
    """Its panels hold the sketches. The full codes lie apart, in the same order, and `bounds` is theirs."""

    def __init__(self, training: TrainingRows, isa: InstructionSet, sketcher: Sketcher, threads: int) -> None:
        super().__init__(training)
        self.sketcher, self.quantizer = sketcher, sketcher.sketch_quantizer
        self.tile = scan_tile(isa, sketcher.norm, BYTES)
        self._pack_rows(training.scattered(training.count), threads)

    def _pack_rows(self, ids: np.ndarray, threads: int) -> None:
        training, sketcher, arithmetic = self.training, self.sketcher, self.tile.arithmetic
        assert isinstance(arithmetic, Integers)
        self._row_score = compiled(RowScore(arithmetic)).address
        clipped, code_errors = np.empty(len(ids), bool), []
        self._codes = aligned_empty((len(ids), sketcher.width), np.uint8)
        self._starts = np.zeros(len(ids), np.int32)

        def sketch_slots(span: slice) -> Quantized:
            self._codes[span, training.width :] = 0
            full = sketcher.code_quantizer.quantize(training.points_to_quantize(ids[span]), self._codes[span])
            if arithmetic.squared:
                self._starts[span] = row_starts(arithmetic, full.codes)
            clipped[span] = full.clipping_error > 0
            code_errors.append(float(full.quantization_error.max()))
            return self.quantizer.quantize(sketcher.project(full.codes))

        panels, sketch_error = pack_rows(
            self.tile, self.quantizer, ids, sketch_slots, threads, training.width
        )
        self.panels = panels._replace(ids=marked_ids(ids, clipped))
        self.bounds = sketcher.code_quantizer.bounds(max(code_errors))
        projection_error = 2 * sketcher.projection_error * self.quantizer.inverse_step  # of a row and a query
        self._slack = self.quantizer.bounds(sketch_error).slack + projection_error

    def most_queries(self, k: int) -> int:
        return max(48, (3 << 19) // (self.sketcher.width + 12 * k))  # many, as each task reads the full codes

    def part(self, span: slice) -> Self:
        part, first = super().part(span), span.start * self.panels.panel_rows
        part._codes, part._starts = self._codes[first:], self._starts[first:]
        return part

    def _pack_queries(self, task: Task, tile: Tile) -> tuple[QueryCodes, Quantized, Rescoring]:
        sketcher = self.sketcher
        full = sketcher.full_codes(self.training.queries_to_quantize(task.queries, task.statistics))
        query_codes, sketches = pack_queries(tile, self.quantizer, sketcher.project(full.codes))
        rescoring = Rescoring(
            routine=self._row_score,
            codes=self._codes,
            starts=self._starts,
            queries=as_query_codes(tile, full.codes),
            gain=sketcher.stretch * self.quantizer.inverse_step,
            slacks=self._slack + sketches.quantization_error,
            cost=_rescoring_cost(sketcher.width),
        )
        return query_codes, full, rescoring


@kernel
def _project(
    routine: int,
    weights: Panels,
    codes: QueryCodes,
    thresholds: np.ndarray,
    hits: np.ndarray,
    squares: np.ndarray,
    projected: np.ndarray,
) -> None:
    for first in range(0, len(projected), len(thresholds)):
        words, offsets = codes.words[first], codes.offsets[first:]
        count = call(
            routine, weights.data, len(weights.data), weights.steps, words, offsets, thresholds, hits
        )
        for number in range(count):
            hit = hits[number]
            axes = projected[first + hit.query, hit.panel * weights.panel_rows :][: weights.panel_rows]
            square = np.float32(squares[first + hit.query])
            for lane in range(len(axes)):
                axes[lane] = (square - hit.scores[lane]) * np.float32(0.5)
