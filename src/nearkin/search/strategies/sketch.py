"""A scan of short sketches, for wide rows with structure. Only its hits meet the whole byte codes.

A sketch is a projection of a row's byte code, rounded to bytes again. Neither step can take two rows
farther apart than a known gain and slack, so a far sketch proves a far code.
"""

import math
from typing import Self

import numpy as np

from nearkin.metrics import Points, Space
from nearkin.metrics.norms import Norm
from nearkin.runtime.jit import kernel
from nearkin.search.engine.panels import (
    Panels,
    Probes,
    as_probes,
    encode_queries,
    marked_ids,
    pack_rows,
    row_starts,
    squares_from,
)
from nearkin.search.engine.projection import largest_stretch, learn_projection
from nearkin.search.engine.quantizer import BYTES, Coded, Grid
from nearkin.search.engine.rows import Source, round_up
from nearkin.search.engine.strategy import Task
from nearkin.search.strategies.scan import Scan, SecondLook, fit_grid, scan_tile
from nearkin.simd.intrinsics import call
from nearkin.simd.isa import InstructionSet
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import HIT, Integers, RowScore, Tile

_SAMPLE_ROWS = 1536


def sketch_axes(width: int, p: float) -> int:
    return round_up(min(width // 6, 256) if p == 2 else width // 5, 8)


def second_look_cost(width: int) -> float:
    return 10 + 0.015 * width


class Sketcher:
    """Learns the projection from a sample, and applies it with the product tile."""

    def __init__(self, source: Source, isa: InstructionSet) -> None:
        self.grid = fit_grid(source, BYTES)
        self.norm = self.grid.space.norm
        self.width = round_up(source.width, 128)  # whole pairs of vectors
        sample = self.codes(source.points(source.scattered(_SAMPLE_ROWS))).codes
        self.axes = sketch_axes(source.width, self.norm.p)
        weights = np.full((self.axes, self.width), 128, np.int16)
        learned = learn_projection(sample[:, : source.width], self.axes, self.norm.p)
        weights[:, : source.width] += learned
        self.stretch = largest_stretch(learned, self.norm.p)
        # A projection is read off a squared distance, which the tile rounds to float32.
        self.error = (2 + 2.0**-22 * 255**2 * self.width) * self.axes ** (1 / self.norm.p)

        self._tile = scan_tile(isa, Norm(2.0), BYTES)
        as_they_are = Grid(Space(Norm(2.0)), BYTES, np.zeros(self.width), 1.0)
        order = np.arange(self.axes, dtype=np.int32)
        self._panels, _ = pack_rows(
            self._tile, as_they_are, order, lambda span: as_they_are.encode(Points(weights[span])), 1
        )
        self.sketch_grid = Grid.fit(Space(self.norm), BYTES, self.project(sample[:512]).values)

    def codes(self, points: Points) -> Coded:
        return self.grid.encode(points, np.zeros((len(points.values), self.width), np.uint8))

    def project(self, codes: np.ndarray) -> Points:
        """Up to a constant on each axis, since |x - w|² = |x|² - 2 x·w + |w|²."""
        tile, count = self._tile, len(codes)
        if count % tile.queries:
            codes = np.resize(codes, (round_up(count, tile.queries), self.width))
        projected = np.empty((len(codes), self.axes), np.float32)
        hits = np.empty(len(self._panels.data) * tile.queries + 1, HIT)
        gates = np.full(tile.queries, np.inf, np.float32)
        probes = as_probes(tile, codes)
        _project(
            compiled(tile).address, self._panels, probes, gates, hits, squares_from(codes, 128), projected
        )
        return Points(projected[:count])

    def pass_ratio(self, source: Source, queries: Points) -> float:
        """Estimate how many rows pass on their sketch, for each that passes on its code."""
        held_out = source.scattered(2 * _SAMPLE_ROWS)[-_SAMPLE_ROWS:]
        rows, asked = (self.codes(points).codes for points in (source.points(held_out), queries))
        rank, p = min(3, len(rows)), self.norm.p
        whole = np.sort(_distances(asked.astype(np.float32), rows.astype(np.float32), p), axis=1)[:, rank - 1]
        sketched = _distances(self.project(asked).values, self.project(rows).values, p)
        rounding = (2 * (self.axes / 12) ** 0.5 if p == 2 else self.axes / 2) / self.sketch_grid.inverse_step
        passing = np.count_nonzero(sketched <= whole[:, None] * self.stretch + rounding) / len(asked)
        # The ratio keeps growing with the depth into the tail of the distances.
        return max(1.0, passing / rank) ** (math.log(source.count + 1) / math.log(len(rows) / rank + 1))


def _distances(queries: np.ndarray, rows: np.ndarray, p: float) -> np.ndarray:
    if p == 1:
        return np.array([np.abs(rows - query).sum(axis=1) for query in queries])
    rows, queries = rows - rows[0], queries - rows[0]
    squares = np.einsum("ij,ij->i", rows, rows) - 2 * queries @ rows.T
    return np.sqrt(np.maximum(squares + np.einsum("ij,ij->i", queries, queries)[:, None], 0))


class SketchScan(Scan):
    def __init__(self, source: Source, isa: InstructionSet, sketcher: Sketcher, threads: int) -> None:
        super().__init__(source)
        self.sketcher, self.grid = sketcher, sketcher.sketch_grid
        self.tile = scan_tile(isa, sketcher.norm, BYTES)
        kind = self.tile.arithmetic
        assert isinstance(kind, Integers)
        self._row_score = compiled(RowScore(kind)).address
        ids = source.scattered(source.count)
        grid, loose, blurs = self.grid, np.empty(len(ids), bool), []
        self._codes = aligned_empty((len(ids), sketcher.width), np.uint8)
        self._starts = np.zeros(len(ids), np.int32)

        def sketches_at(span: slice) -> Coded:
            self._codes[span, source.width :] = 0
            coded = sketcher.grid.encode(source.points_to_encode(ids[span]), self._codes[span])
            if kind.squared:
                self._starts[span] = row_starts(kind, coded.codes)
            loose[span] = coded.excess > 0
            blurs.append(float(coded.blur.max()))
            return grid.encode(sketcher.project(coded.codes))

        panels, blur = pack_rows(self.tile, grid, ids, sketches_at, threads, source.width)
        self.panels = panels._replace(rows=marked_ids(ids, loose))
        self.bounds = sketcher.grid.bounds(max(blurs))
        self._slack = grid.bounds(blur).slack + 2 * sketcher.error * grid.inverse_step

    def most_queries(self, k: int) -> int:
        return max(48, (3 << 19) // (self.sketcher.width + 12 * k))  # the whole codes pass once a task

    def part(self, span: slice) -> Self:
        part, first = super().part(span), span.start * self.panels.panel_rows
        part._codes, part._starts = self._codes[first:], self._starts[first:]
        return part

    def _encode(self, task: Task, tile: Tile) -> tuple[Probes, Coded, SecondLook]:
        sketcher, grid = self.sketcher, self.grid
        coded = sketcher.codes(self.source.queries_to_encode(task.queries.values, task.queries.facts))
        probes, sketched = encode_queries(tile, grid, sketcher.project(coded.codes))
        look = SecondLook(
            routine=self._row_score,
            codes=self._codes,
            starts=self._starts,
            probes=as_probes(tile, coded.codes),
            gain=sketcher.stretch * grid.inverse_step,
            slacks=self._slack + sketched.blur,
            cost=second_look_cost(sketcher.width),
        )
        return probes, coded, look


@kernel
def _project(
    routine: int,
    weights: Panels,
    probes: Probes,
    gates: np.ndarray,
    hits: np.ndarray,
    squares: np.ndarray,
    projected: np.ndarray,
) -> None:
    for first in range(0, len(projected), len(gates)):
        words, offsets = probes.words[first], probes.offsets[first:]
        for number in range(
            call(routine, weights.data, len(weights.data), weights.steps, words, offsets, gates, hits)
        ):
            hit = hits[number]
            axes = projected[first + hit.query, hit.panel * weights.panel_rows :][: weights.panel_rows]
            square = np.float32(squares[first + hit.query])
            for lane in range(len(axes)):
                axes[lane] = (square - hit.scores[lane]) * np.float32(0.5)
