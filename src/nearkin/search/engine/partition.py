"""Partitions integer codes into k-means *cells*, and bounds the distance from a query to a whole cell.

Take two centres a and b, and let f(x) = |x - a|² - |x - b|². It is linear in x, with slope 2 |a - b|. The
*margin* of cell b against a is the least f(x) of its rows. So no row of that cell is nearer to a query q than

    (margin - f(q)) / (2 |a - b|).

This holds for any centre a, and however the rows were assigned. It is tightest for the centre nearest to q.
Centres are codes too, so every term is a score of the scan's tile.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined, kernel
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.engine.kd_order import kd_order
from nearkin.search.engine.panels import Panels, QueryCodes, as_query_codes, pack_rows
from nearkin.search.engine.quantizer import BYTES, Quantized, Quantizer
from nearkin.search.engine.rows import round_up
from nearkin.simd.intrinsics import LANES, call, lane_minima
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import AllScores, Tile

_ROUNDS = 3  # of k-means. More would barely tighten the cells.


class CentreScorer(NamedTuple):
    """How a kernel scores a tile of codes against every centre. Each thread needs its own."""

    routine: int
    centres: Panels
    scores: np.ndarray  # (queries in a tile, centres)


class Centres:
    """The centres of the cells. Their number is a multiple of MOST_LANES."""

    def __init__(self, tile: Tile, quantizer: Quantizer, codes: np.ndarray) -> None:
        self.tile, self.quantizer, self.codes = tile, quantizer, codes
        self.as_queries = as_query_codes(tile, codes)
        exact = np.zeros(len(codes))
        self._panels, _ = pack_rows(
            tile, quantizer, np.arange(len(codes)), lambda it: Quantized(codes[it], exact[it], exact[it]), 1
        )

    @classmethod
    def fit(cls, tile: Tile, quantizer: Quantizer, sample: np.ndarray, count: int, threads: int) -> "Centres":
        """Run Lloyd's algorithm on a sample of codes. Nearby centres get nearby numbers."""
        codes = sample[np.arange(count) % len(sample)]
        for _ in range(_ROUNDS):
            cells = cls(tile, quantizer, codes).nearest(sample, threads)
            sums, sizes = np.zeros(codes.shape), np.bincount(cells, minlength=count)[:, None]
            _add_to_cells(sample, cells, sums)
            codes = np.where(sizes, np.rint(sums / np.maximum(sizes, 1)), codes).astype(codes.dtype)
        return cls(tile, quantizer, codes[kd_order(codes.astype(np.float32), 2, 1)])

    def scorer(self, tile: Tile) -> CentreScorer:
        scores = aligned_empty((tile.queries, len(self.codes)), np.float32)
        return CentreScorer(compiled(AllScores(tile)).address, self._panels, scores)

    def nearest(self, codes: np.ndarray, threads: int = 1) -> np.ndarray:
        """The cell of each code."""
        cells = np.empty(len(codes), np.int16)

        def assign(span: slice) -> None:
            queries, nearest = self._whole_tiles(codes[span]), np.empty(LANES, np.int32)
            _assign(self.scorer(self.tile), queries, nearest, cells[span])

        run_tasks(assign, spans(len(codes), 1 << 13), threads)
        return cells

    def lower_margins(self, codes: np.ndarray, cells: np.ndarray, first: int, margins: np.ndarray) -> None:
        """Take some rows into margins[b - first, a]. `cells` has the cell b of each."""
        # A score is up to 1 too low, and is rounded to float32, as are the sums of the bound's four scores.
        largest = 255**2 * codes.shape[1] if codes.dtype == BYTES else 2**31
        error = np.float32(4 + largest * 2.0**-20)
        _lower_margins(self.scorer(self.tile), self._whole_tiles(codes), cells, first, error, margins)

    def _whole_tiles(self, codes: np.ndarray) -> QueryCodes:
        padded = np.zeros((round_up(len(codes), self.tile.queries), codes.shape[1]), codes.dtype)
        padded[: len(codes)] = codes
        return as_query_codes(self.tile, padded)


@inlined
def score_centres(scorer: CentreScorer, queries: QueryCodes, query: int) -> int:
    """Return the query's line of `scorer.scores`. Call it for each query in turn: it fills a tile at once."""
    line, centres = query % len(scorer.scores), scorer.centres
    if not line:
        words, offsets = queries.words[query], queries.offsets[query:]
        call(scorer.routine, centres.data, len(centres.data), centres.steps, words, offsets, scorer.scores)
    return line


@inlined
def invert_slopes(scores: np.ndarray) -> None:
    """Turn the scores of a centre a with each centre b into 1 / (2 |a - b|), rounded down."""
    for cell in range(len(scores)):
        scores[cell] = np.float32(0.49999) / np.sqrt(scores[cell] + np.float32(1))


@kernel
def _assign(scorer: CentreScorer, codes: QueryCodes, nearest: np.ndarray, cells: np.ndarray) -> None:
    for row in range(len(cells)):
        scores = scorer.scores[score_centres(scorer, codes, row)]
        lane_minima(scores, len(scores), nearest)
        cells[row] = nearest[0]


@kernel
def _add_to_cells(codes: np.ndarray, cells: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(cells)):
        total, code = sums[cells[row]], codes[row]
        for column in range(len(code)):
            total[column] += code[column]


@kernel
def _lower_margins(
    scorer: CentreScorer, codes: QueryCodes, cells: np.ndarray, first: int, error: float, margins: np.ndarray
) -> None:
    for row in range(len(cells)):
        scores, least = scorer.scores[score_centres(scorer, codes, row)], margins[cells[row] - first]
        own = scores[cells[row]] + error
        for other in range(len(scores)):
            least[other] = min(least[other], scores[other] - own)
