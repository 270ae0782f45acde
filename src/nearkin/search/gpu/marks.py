"""How a filter kernel reports the few rows that pass, with no atomics and no queries x rows matrix.

A program takes a tile of queries through a run of row tiles. For each query it has one list for every 32
columns of a tile, and appends a mark (a position, and 32 bits) wherever a bit is set. The 32 columns are
those that one thread holds in the tensor cores' accumulator, so making a mark moves no data.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

_LISTS = 256  # lists that one program unpacks


class Marks(NamedTuple):
    """How many rows passed, as (queries, lists), and the marks that fitted, as (queries, lists, room)."""

    counts: torch.Tensor
    slots: torch.Tensor


@triton.jit
def open_lists(height: tl.constexpr, breadth: tl.constexpr) -> tl.tuple:
    """This program's queries, as a column, then their lists and zero counts, as (queries, breadth / 32)."""
    lines = (tl.program_id(0) * height + tl.arange(0, height))[:, None]
    run = lines.to(tl.int64) * tl.num_programs(1) + tl.program_id(1)
    lists = run * (breadth // 32) + tl.arange(0, breadth // 32)[None, :]
    return lines, lists, tl.zeros(lists.shape, tl.int32)


@triton.jit
def run_of_tiles(row_count: tl.tensor, breadth: tl.constexpr) -> tl.tuple:
    """This program's share of the tiles of rows."""
    tiles = tl.cdiv(row_count, breadth)
    each = tl.cdiv(tiles, tl.num_programs(1))
    first = tl.program_id(1) * each
    return first, tl.minimum(first + each, tiles)


@triton.jit
def _popcount(words: tl.tensor) -> tl.tensor:
    """LLVM knows this idiom, and emits one instruction."""
    words -= (words >> 1) & 0x55555555
    words = (words & 0x33333333) + ((words >> 2) & 0x33333333)
    return ((((words + (words >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24).to(tl.int32)


@triton.jit
def record(
    passed: tl.tensor, tile: tl.tensor, slots: tl.tensor, counts: tl.tensor, room: tl.tensor
) -> tl.tensor:
    """Append marks for a (queries, breadth) tile of flags, and return the new counts.

    A mark goes at the number of rows before it, so one counter tells both where to write and how many passed.
    """
    height: tl.constexpr = passed.shape[0]
    breadth: tl.constexpr = passed.shape[1]
    columns = tl.arange(0, breadth)
    bits = tl.full((breadth,), 1, tl.uint32) << (columns % 128 // 8 * 2 + columns % 2).to(tl.uint32)
    words = tl.reshape(tl.where(passed, bits[None, :], 0), (height, breadth // 128, 16, 4, 2))
    words = tl.reshape(tl.sum(tl.sum(words, 4), 2), (height, breadth // 32))
    lists = tl.arange(0, breadth // 32)[None, :]
    positions = tile * breadth + lists // 4 * 128 + lists % 4 * 2
    tl.store(
        slots + counts, positions.to(tl.int64) << 32 | words.to(tl.int64), (words != 0) & (counts < room)
    )
    return counts + _popcount(words)


@triton.jit(do_not_specialize=["total", "lists_each", "room", "columns"])
def _unpack_kernel(
    marks: Marks,
    ends: tl.tensor,
    totals: tl.tensor,
    order: tl.tensor,
    rows: tl.tensor,
    total: int,
    lists_each: int,
    room: int,
    columns: int,
    block: tl.constexpr,
) -> None:
    lists = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    lines = lists // lists_each
    wanted = tl.load(totals + lines, lists < total, 0) > 0
    counts = tl.load(marks.counts + lists, wanted, 0)
    places = rows + lines * columns + tl.load(ends + lists, wanted, 0) - counts
    words = tl.zeros((block,), tl.uint32)
    positions = tl.zeros((block,), tl.int32)
    for done in range(tl.max(counts)):
        fresh = (done < counts) & (words == 0)
        mark = tl.load(marks.slots + lists * room + done, fresh, 0)
        words |= mark.to(tl.uint32)
        positions = tl.where(fresh, (mark >> 32).to(tl.int32), positions)
        bit = _popcount(words ^ (words - 1)) - 1
        words &= words - 1
        found = tl.load(order + positions + bit // 2 * 8 + bit % 2, done < counts, 0)
        tl.store(places + done, found.to(tl.int32), done < counts)


def unpack(marks: Marks, totals: torch.Tensor, order: torch.Tensor, columns: int) -> torch.Tensor:
    """List each query's marked rows on a line of (queries, columns). A total of 0 skips the query."""
    rows = marks.counts.new_empty((len(totals), columns))
    ends = marks.counts.cumsum(1, dtype=torch.int32)
    _unpack_kernel[(triton.cdiv(ends.numel(), _LISTS),)](
        marks, ends, totals, order, rows, ends.numel(), *marks.slots.shape[1:], columns, _LISTS
    )
    return rows
