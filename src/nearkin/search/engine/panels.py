"""Packs the codes of rows and queries into the layout that a tile reads (see `simd/tile.py`).

As in a fast matrix product, rows are packed into *panels*: blocks of up to 64 rows, interleaved so that one
vector load reads a few columns of each. A row's position in the packed order is its *slot*.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.runtime.jit import inlined, kernel
from nearkin.runtime.threads import run_tasks
from nearkin.search.engine.quantizer import Quantized, Quantizer
from nearkin.search.engine.rows import blocks, round_up
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import MOST_LANES, Integers, Interleave, Tile


class Panels(NamedTuple):
    data: np.ndarray  # (panels, bytes)
    steps: int  # of a tile's inner loop, to read all columns
    panel_rows: int
    ids: np.ndarray  # of the row in each slot, as `marked_ids` gives them


class QueryCodes(NamedTuple):
    """Queries as a tile reads them, padded to whole tiles."""

    words: np.ndarray  # (queries, bytes)
    offsets: np.ndarray  # the term of a score that depends on the query alone


def marked_ids(ids: np.ndarray, clipped: np.ndarray) -> np.ndarray:
    """Row numbers as the collector takes them: ~id for a clipped row, and padding to read whole vectors."""
    marked = np.zeros(len(ids) + MOST_LANES, np.int32)
    np.bitwise_xor(ids, -clipped.view(np.int8), out=marked[: len(ids)], casting="unsafe")
    return marked


@inlined
def filled_slots(panels: Panels, first_slot: int) -> int:
    """A bit mask of the slots from `first_slot` on that are not padding."""
    left = len(panels.ids) - MOST_LANES - first_slot
    return -1 if left >= MOST_LANES else (1 << left) - 1


def pack_rows(
    tile: Tile,
    quantizer: Quantizer,
    ids: np.ndarray,
    quantize_slots: Callable[[slice], Quantized],
    threads: int,
    read_width: int = 0,
) -> tuple[Panels, float]:
    """Pack the rows `ids`, in that order. Returns the panels, and the largest quantization error.

    `quantize_slots` gives the codes of a block of slots, `code_width` wide. If it reads wider rows to make
    them, `read_width` keeps a block within the cache.
    """
    arithmetic, panel_rows, width = tile.arithmetic, tile.panel_rows, code_width(tile, quantizer)
    steps = width * quantizer.dtype.itemsize // arithmetic.row_word
    head_bytes = panel_rows * arithmetic.starts
    shape = -(-len(ids) // panel_rows), head_bytes + panel_rows * steps * arithmetic.row_word
    data = aligned_empty(shape, np.uint8)
    interleave = compiled(Interleave(arithmetic.row_word, panel_rows))
    clipped, errors = np.empty(len(ids), bool), []

    def pack(span: slice) -> None:
        codes, quantization_error, clipping_error, row_indices = quantize_slots(span)
        np.greater(clipping_error, 0, out=clipped[span])
        errors.append(float(quantization_error.max()))
        panels = data[span.start // panel_rows : -(-span.stop // panel_rows)]
        interleave(codes, row_indices, len(clipping_error), steps, panels[0, head_bytes:], data.shape[1])
        if isinstance(arithmetic, Integers) and arithmetic.squared:
            starts = np.resize(row_starts(arithmetic, codes), (len(panels), panel_rows))
            panels[:, :head_bytes].view(np.int32)[:] = starts

    run_tasks(pack, blocks(len(ids), max(width, read_width), panel_rows), threads)
    return Panels(data, steps, panel_rows, marked_ids(ids, clipped)), max(errors)


def pack_queries(tile: Tile, quantizer: Quantizer, points: Points) -> tuple[QueryCodes, Quantized]:
    """Quantize queries. Returns them as a tile reads them, and with their errors."""
    count = len(points.values)
    codes = aligned_empty((round_up(count, tile.queries), code_width(tile, quantizer)), quantizer.dtype)
    codes[:, quantizer.width :] = codes[count:] = 0
    quantized = quantizer.quantize(points, codes)
    return as_query_codes(tile, codes), quantized


def code_width(tile: Tile, quantizer: Quantizer) -> int:
    """The number of values in a code, padded to whole steps of the tile."""
    return round_up(quantizer.width, tile.padding // quantizer.dtype.itemsize)


def as_query_codes(tile: Tile, codes: np.ndarray) -> QueryCodes:
    """Prepare queries for a tile that gets squared distances from integer dot products.

    The instructions want one signed operand, so a query q is stored as f - q, for a constant f (`flip`).
    Then |x - q|² = |x - f|² + 2 x·(f - q) + (|q|² - |f|²): the row's start, the product, the query's offset.
    Other tiles take the codes as they are.
    """
    arithmetic = tile.arithmetic
    if not (isinstance(arithmetic, Integers) and arithmetic.squared):
        return QueryCodes(codes.view(np.uint8), np.zeros(len(codes), np.int32))
    flip = arithmetic.step.flip
    words = np.subtract(flip, codes, dtype=arithmetic.step.query_dtype, casting="unsafe")
    return QueryCodes(words.view(np.uint8), squares_from(codes, 0) - np.int32(flip * flip * codes.shape[1]))


def row_starts(arithmetic: Integers, codes: np.ndarray) -> np.ndarray:
    """Half of |x - f|², from which a tile's total starts: see `as_query_codes`."""
    return squares_from(codes, arithmetic.step.flip) >> 1


def squares_from(codes: np.ndarray, level: int) -> np.ndarray:
    """Each code's sum of (value - level)²."""
    sums = np.empty(len(codes), np.int32)
    _sum_squares(codes, level, sums)
    return sums


@kernel
def _sum_squares(codes: np.ndarray, level: int, sums: np.ndarray) -> None:
    for row in range(codes.shape[0]):
        total = np.int32(0)
        for column in range(codes.shape[1]):
            difference = np.int16(codes[row, column] - level)
            total = np.int32(total + difference * difference)
        sums[row] = total
