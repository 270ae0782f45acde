"""Packs coded rows and queries into the layout that a tile reads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.runtime.jit import kernel
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.grid import Coded, Grid
from nearkin.search.source import BLOCK_VALUES
from nearkin.simd.routine import aligned_empty
from nearkin.simd.tile import Bytes, Tile


class Panels(NamedTuple):
    data: np.ndarray  # (panels, bytes)
    steps: int
    panel_rows: int
    rows: np.ndarray  # the id in each slot; ~id where the row is loose


class Probes(NamedTuple):
    """Queries as a tile reads them, padded to whole tiles."""

    words: np.ndarray  # (queries, bytes)
    offsets: np.ndarray


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def code_width(tile: Tile, grid: Grid) -> int:
    """The columns of a code, padded to whole words."""
    return round_up(grid.width, tile.arithmetic.row_word // grid.dtype.itemsize)


def pack_rows(
    tile: Tile,
    grid: Grid,
    ids: np.ndarray,
    points_at: Callable[[slice], Points],
    threads: int,
    read_width: int = 0,
) -> tuple[Panels, float]:
    """Returns the panels, and the largest blur of a row.

    `points_at` gives the points of some slots, from rows that are `read_width` wide if that is more.
    """
    kind, panel_rows, width = tile.arithmetic, tile.panel_rows, code_width(tile, grid)
    steps = width * grid.dtype.itemsize // kind.row_word
    head_bytes = panel_rows * kind.starts
    data = aligned_empty(
        (-(-len(ids) // panel_rows), head_bytes + panel_rows * steps * kind.row_word), np.uint8
    )
    word = np.dtype(f"u{kind.row_word}")
    rows, blurs = ids.copy(), []

    def pack(span: slice) -> None:
        count = span.stop - span.start
        coded = grid.encode(points_at(span), np.zeros((round_up(count, panel_rows), width), grid.dtype))
        coded.codes[count:] = coded.codes[count - 1]  # padding must not widen a tree's box
        np.invert(rows[span], out=rows[span], where=coded.excess > 0)
        blurs.append(float(coded.blur.max()))
        panels = data[span.start // panel_rows : -(-span.stop // panel_rows)]
        words = panels[:, head_bytes:].view(word).reshape(len(panels), steps, panel_rows)
        words[:] = coded.codes.view(word).reshape(len(panels), panel_rows, steps).transpose(0, 2, 1)
        if isinstance(kind, Bytes) and kind.squared:
            panels[:, :head_bytes].view(np.int32)[:] = row_starts(kind, coded.codes).reshape(-1, panel_rows)

    block = min(2 * BLOCK_VALUES // max(width, read_width) + 1, 16384)
    run_tasks(pack, spans(len(ids), round_up(block, panel_rows)), threads)
    return Panels(data, steps, panel_rows, rows), max(blurs)


def encode_queries(tile: Tile, grid: Grid, points: Points, width: int) -> tuple[Probes, Coded]:
    coded = grid.encode(points, np.zeros((round_up(len(points.values), tile.queries), width), grid.dtype))
    return as_probes(tile, coded.codes), coded


def as_probes(tile: Tile, codes: np.ndarray) -> Probes:
    """With f the flip, |x - q|² = |x - f|² + 2 x·(f - q) + |q|² - |f|²: a start, a product and an offset."""
    kind = tile.arithmetic
    if not (isinstance(kind, Bytes) and kind.squared):
        return Probes(codes.view(np.uint8), np.zeros(len(codes), np.int32))
    flip = kind.step.flip
    words = np.subtract(flip, codes, dtype=kind.step.query_dtype, casting="unsafe")
    return Probes(words.view(np.uint8), squares_from(codes, 0) - np.int32(flip * flip * codes.shape[1]))


def row_starts(kind: Bytes, codes: np.ndarray) -> np.ndarray:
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
