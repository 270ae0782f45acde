"""Packs coded rows and queries into the layout that a tile reads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.runtime.jit import inlined, kernel
from nearkin.runtime.threads import run_tasks
from nearkin.search.engine.quantizer import Coded, Grid
from nearkin.search.engine.rows import blocks, round_up
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import MOST_LANES, Integers, Interleave, Tile


class Panels(NamedTuple):
    data: np.ndarray  # (panels, bytes)
    steps: int
    panel_rows: int
    rows: np.ndarray  # the marked id in each slot


class Probes(NamedTuple):
    """Queries as a tile reads them, padded to whole tiles."""

    words: np.ndarray  # (queries, bytes)
    offsets: np.ndarray


def marked_ids(ids: np.ndarray, loose: np.ndarray) -> np.ndarray:
    """The ids as a collector takes them: ~id where the row is loose, and room to read whole vectors."""
    marked = np.zeros(len(ids) + MOST_LANES, np.int32)
    np.bitwise_xor(ids, -loose.view(np.int8), out=marked[: len(ids)], casting="unsafe")
    return marked


@inlined
def real_slots(panels: Panels, first_slot: int) -> int:
    """A mask of the slots from `first_slot` on that are not padding."""
    left = len(panels.rows) - MOST_LANES - first_slot
    return -1 if left >= MOST_LANES else (1 << left) - 1


def pack_rows(
    tile: Tile,
    grid: Grid,
    ids: np.ndarray,
    coded_at: Callable[[slice], Coded],
    threads: int,
    read_width: int = 0,
) -> tuple[Panels, float]:
    """Returns the panels, and the largest blur of a row.

    `coded_at` gives some slots' codes, `code_width` wide, from rows that are `read_width` wide if more.
    """
    kind, panel_rows, width = tile.arithmetic, tile.panel_rows, code_width(tile, grid)
    steps = width * grid.dtype.itemsize // kind.row_word
    head_bytes = panel_rows * kind.starts
    data = aligned_empty(
        (-(-len(ids) // panel_rows), head_bytes + panel_rows * steps * kind.row_word), np.uint8
    )
    interleave = compiled(Interleave(kind.row_word, panel_rows))
    loose, blurs = np.empty(len(ids), bool), []

    def pack(span: slice) -> None:
        codes, blur, excess, picks = coded_at(span)
        np.greater(excess, 0, out=loose[span])
        blurs.append(float(blur.max()))
        panels = data[span.start // panel_rows : -(-span.stop // panel_rows)]
        interleave(codes, picks, len(excess), steps, panels[0, head_bytes:], data.shape[1])
        if isinstance(kind, Integers) and kind.squared:
            starts = np.resize(row_starts(kind, codes), (len(panels), panel_rows))
            panels[:, :head_bytes].view(np.int32)[:] = starts

    run_tasks(pack, blocks(len(ids), max(width, read_width), panel_rows), threads)
    return Panels(data, steps, panel_rows, marked_ids(ids, loose)), max(blurs)


def encode_queries(tile: Tile, grid: Grid, points: Points) -> tuple[Probes, Coded]:
    codes = aligned_empty((round_up(len(points.values), tile.queries), code_width(tile, grid)), grid.dtype)
    codes[:, grid.width :] = codes[len(points.values) :] = 0
    coded = grid.encode(points, codes)
    return as_probes(tile, coded.codes), coded


def code_width(tile: Tile, grid: Grid) -> int:
    return round_up(grid.width, tile.padding // grid.dtype.itemsize)


def as_probes(tile: Tile, codes: np.ndarray) -> Probes:
    """With f the flip, |x - q|² = |x - f|² + 2 x·(f - q) + |q|² - |f|²: a start, a product and an offset."""
    kind = tile.arithmetic
    if not (isinstance(kind, Integers) and kind.squared):
        return Probes(codes.view(np.uint8), np.zeros(len(codes), np.int32))
    flip = kind.step.flip
    words = np.subtract(flip, codes, dtype=kind.step.query_dtype, casting="unsafe")
    return Probes(words.view(np.uint8), squares_from(codes, 0) - np.int32(flip * flip * codes.shape[1]))


def row_starts(kind: Integers, codes: np.ndarray) -> np.ndarray:
    return squares_from(codes, kind.step.flip) >> 1


def squares_from(codes: np.ndarray, level: int) -> np.ndarray:
    sums = np.empty(len(codes), np.int32)
    _sum_squares(codes, level, sums)
    return sums


@kernel
def _sum_squares(codes: np.ndarray, level: int, sums: np.ndarray) -> None:
    for row in range(codes.shape[0]):
        total = np.int32(0)
        for column in range(codes.shape[1]):
            gap = np.int16(codes[row, column] - level)
            total = np.int32(total + gap * gap)
        sums[row] = total
