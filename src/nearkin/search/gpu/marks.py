"""How a filter kernel reports the few rows that pass, with no atomics and no queries x rows matrix.

A program (thread block) compares one tile of queries with a run of tiles of rows. A *mark* is an int64: a
position, and a bitmask of which of 32 rows passed. Each query has one list of marks for every 32 rows of a
tile, and only marks with a bit set are appended. The 32 rows are those whose products one thread holds in the
tensor cores' accumulator, so making a mark moves no data between threads.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

_LISTS = 256  # lists that one program unpacks


class Marks(NamedTuple):
    """How many rows passed, as (queries, lists), and the marks that fitted, as (queries, lists, capacity)."""

    counts: torch.Tensor
    slots: torch.Tensor


@triton.jit
def open_lists(tile_queries: tl.constexpr, tile_rows: tl.constexpr) -> tl.tuple:
    """Return this program's query indices as a column, the numbers of their lists, and a count of 0 each."""
    query_indices = (tl.program_id(0) * tile_queries + tl.arange(0, tile_queries))[:, None]
    run = query_indices.to(tl.int64) * tl.num_programs(1) + tl.program_id(1)
    lists = run * (tile_rows // 32) + tl.arange(0, tile_rows // 32)[None, :]
    return query_indices, lists, tl.zeros(lists.shape, tl.int32)


@triton.jit
def run_of_tiles(row_count: tl.tensor, tile_rows: tl.constexpr) -> tl.tuple:
    """The range of row tiles that this program handles."""
    tiles = tl.cdiv(row_count, tile_rows)
    each = tl.cdiv(tiles, tl.num_programs(1))
    first = tl.program_id(1) * each
    return first, tl.minimum(first + each, tiles)


@triton.jit
def _popcount(words: tl.tensor) -> tl.tensor:
    """Count the set bits. LLVM recognises this idiom, and emits one instruction."""
    words -= (words >> 1) & 0x55555555
    words = (words & 0x33333333) + ((words >> 2) & 0x33333333)
    return ((((words + (words >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24).to(tl.int32)


@triton.jit
def record(
    passed: tl.tensor, tile: tl.tensor, slots: tl.tensor, counts: tl.tensor, capacity: tl.tensor
) -> tl.tensor:
    """Append marks for a (queries, tile_rows) tile of flags, and return the new counts.

    A mark's index is the number of rows that passed before it, so one counter serves as cursor and total.
    """
    tile_queries: tl.constexpr = passed.shape[0]
    tile_rows: tl.constexpr = passed.shape[1]
    columns = tl.arange(0, tile_rows)
    bits = tl.full((tile_rows,), 1, tl.uint32) << (columns % 128 // 8 * 2 + columns % 2).to(tl.uint32)
    words = tl.reshape(tl.where(passed, bits[None, :], 0), (tile_queries, tile_rows // 128, 16, 4, 2))
    words = tl.reshape(tl.sum(tl.sum(words, 4), 2), (tile_queries, tile_rows // 32))
    lists = tl.arange(0, tile_rows // 32)[None, :]
    positions = tile * tile_rows + lists // 4 * 128 + lists % 4 * 2
    tl.store(
        slots + counts, positions.to(tl.int64) << 32 | words.to(tl.int64), (words != 0) & (counts < capacity)
    )
    return counts + _popcount(words)


@triton.jit(do_not_specialize=["total", "lists_each", "capacity", "columns"])
def _unpack_kernel(
    marks: Marks,
    ends: tl.tensor,
    totals: tl.tensor,
    order: tl.tensor,
    rows: tl.tensor,
    total: int,
    lists_each: int,
    capacity: int,
    columns: int,
    block: tl.constexpr,
) -> None:
    lists = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    query_indices = lists // lists_each
    wanted = tl.load(totals + query_indices, lists < total, 0) > 0
    counts = tl.load(marks.counts + lists, wanted, 0)
    targets = rows + query_indices * columns + tl.load(ends + lists, wanted, 0) - counts
    words = tl.zeros((block,), tl.uint32)
    positions = tl.zeros((block,), tl.int32)
    for done in range(tl.max(counts)):
        needs_mark = (done < counts) & (words == 0)
        mark = tl.load(marks.slots + lists * capacity + done, needs_mark, 0)
        words |= mark.to(tl.uint32)
        positions = tl.where(needs_mark, (mark >> 32).to(tl.int32), positions)
        bit = _popcount(words ^ (words - 1)) - 1
        words &= words - 1
        found = tl.load(order + positions + bit // 2 * 8 + bit % 2, done < counts, 0)
        tl.store(targets + done, found.to(tl.int32), done < counts)


def unpack(marks: Marks, totals: torch.Tensor, order: torch.Tensor, columns: int) -> torch.Tensor:
    """Expand marks into row numbers, as (queries, columns). A query whose total is 0 is skipped."""
    rows = marks.counts.new_empty((len(totals), columns))
    ends = marks.counts.cumsum(1, dtype=torch.int32)
    _unpack_kernel[(triton.cdiv(ends.numel(), _LISTS),)](
        marks, ends, totals, order, rows, ends.numel(), *marks.slots.shape[1:], columns, _LISTS
    )
    return rows
