"""The kernels that compare every query with every row, and mark the pairs that pass a bound.

They read codes up to a whole tile past the last. The tensor cores want codes row by row; the other kernels
want them axis by axis.
"""

import triton
import triton.language as tl

from nearkin.search.gpu.distances import finish, float64, out_of_range, term, within
from nearkin.search.gpu.marks import Marks, open_lists, record, run_of_tiles

_SIZES = ["query_count", "row_count", "room"]
_direct_kernel = triton.jit(
    do_not_specialize=[*_SIZES, "codes", "width", "query_stride", "row_stride"],
)


@triton.jit(do_not_specialize=_SIZES)
def product_kernel(
    queries: tl.tensor,
    codes: tl.tensor,
    marks: Marks,
    query_count: int,
    row_count: int,
    room: int,
    width: int,
    floors: tl.tensor,
    halves: tl.tensor,
    height: tl.constexpr,
    breadth: tl.constexpr,
    depth: tl.constexpr,
    narrow: tl.constexpr,
) -> None:
    """Mark where query . row >= the query's floor + half the row's squared length."""
    lines, lists, counts = open_lists(height, breadth)
    real = lines < query_count
    floors = tl.load(floors + lines, real, float("inf"))
    columns = tl.arange(0, breadth)
    queries += lines * width + tl.arange(0, depth)[None, :]
    offsets = columns[None, :] * width + tl.arange(0, depth)[:, None]
    if narrow:
        whole_queries = tl.load(queries)
    first, end = run_of_tiles(row_count, breadth)
    for tile in range(first, end):
        rows = codes + tl.cast(tile, tl.int64) * breadth * width
        needed = tl.load(halves + tile * breadth + columns)[None, :]
        if narrow:
            products = tl.dot(whole_queries, tl.load(rows + offsets))
        else:
            products = tl.zeros((height, breadth), tl.float32)
            for axis in range(0, width, depth):
                products = tl.dot(tl.load(queries + axis), tl.load(rows + axis + offsets), products)
        counts = record(products >= floors + needed, tile, marks.slots + lists * room, counts, room)
    tl.store(marks.counts + lists, counts, real)


@triton.jit
def _sum_terms(
    operands: tl.tuple,
    tile: tl.tensor,
    first: tl.tensor,
    step: tl.constexpr,
    metric: tl.constexpr,
    height: tl.constexpr,
    breadth: tl.constexpr,
) -> tl.tensor:
    """Add up, in order, the terms of every `step`-th axis from `first`, for a tile of pairs.

    Triton spreads the last two of the four dimensions over the 256 threads, which leaves each thread a block
    of pairs: few loads for much arithmetic.
    """
    queries, rows, width, query_stride, row_stride = operands
    lines = tl.arange(0, height // 16)[:, None, None, None] * 16 + tl.arange(0, 16)[None, None, :, None]
    columns = tl.arange(0, breadth // 16)[None, :, None, None] * 16 + tl.arange(0, 16)[None, None, None, :]
    queries += tl.program_id(0) * height + first * query_stride
    rows += tile * breadth + first * row_stride
    sums = tl.zeros((height // 16, breadth // 16, 16, 16), rows.dtype.element_ty)
    for _ in tl.range(first, width, step, loop_unroll_factor=4):
        sums += term(tl.load(rows + columns) - tl.load(queries + lines), metric)
        queries += step * query_stride
        rows += step * row_stride
    return sums


@triton.jit
def _flatten(sums: tl.tensor) -> tl.tensor:
    return tl.reshape(tl.permute(sums, (0, 2, 1, 3)), (sums.shape[0] * 16, sums.shape[1] * 16))


@_direct_kernel
def manhattan_kernel(
    queries: tl.tensor,
    codes: tl.tensor,
    marks: Marks,
    query_count: int,
    row_count: int,
    room: int,
    width: int,
    query_stride: tl.int64,
    row_stride: tl.int64,
    ceilings: tl.tensor,
    height: tl.constexpr,
    breadth: tl.constexpr,
) -> None:
    """Mark where the float32 Manhattan distance is at most the query's ceiling."""
    lines, lists, counts = open_lists(height, breadth)
    real = lines < query_count
    operands = (queries, codes, width, query_stride, row_stride)
    first, end = run_of_tiles(row_count, breadth)
    for tile in range(first, end):
        sums = _flatten(_sum_terms(operands, tile, 0, 1, "manhattan", height, breadth))
        passed = sums <= tl.load(ceilings + lines, real, -1.0)
        inside = (tile * breadth + tl.arange(0, breadth))[None, :] < row_count
        counts = record(passed & inside, tile, marks.slots + lists * room, counts, room)
    tl.store(marks.counts + lists, counts, real)


@_direct_kernel
def exact_kernel(
    queries: tl.tensor,
    codes: tl.tensor,
    marks: Marks,
    query_count: int,
    row_count: int,
    room: int,
    width: int,
    query_stride: tl.int64,
    row_stride: tl.int64,
    bounds: tl.tuple,
    metric: tl.constexpr,
    height: tl.constexpr,
    breadth: tl.constexpr,
) -> None:
    """Mark where the exact (distance, row) is within the query's limit: not even ties pass in vain."""
    limits, limit_rows, query_factors, rows, factors = bounds
    lines, lists, counts = open_lists(height, breadth)
    real = lines < query_count
    operands = (queries, codes, width, query_stride, row_stride)
    first, end = run_of_tiles(row_count, breadth)
    for tile in range(first, end):
        # The fold of the eight lanes, taken a branch at a time to spare registers.
        sums = tl.zeros((height // 16, breadth // 16, 16, 16), tl.float64)
        for parity in range(2):
            half = tl.zeros_like(sums)
            for lane in range(parity, 4, 2):
                low = _sum_terms(operands, tile, lane, 8, metric, height, breadth)
                half += low + _sum_terms(operands, tile, lane + 4, 8, metric, height, breadth)
            sums += half
        sums = _flatten(sums)
        positions = (tile * breadth + tl.arange(0, breadth))[None, :]
        inside = positions < row_count
        has_origin = (tl.load(query_factors + lines, real, 1) == 0) | (
            tl.load(factors + positions, inside, 1) == 0
        )
        distances = finish(sums, has_origin, metric)
        if metric == "euclidean":  # a lower bound, where only the slower formula is exact
            distances = tl.where(out_of_range(sums), tl.where(sums > 1, float64(1e139), 0.0), distances)
        numbers = tl.load(rows + positions, inside, 0)
        passed = within(
            distances, numbers, tl.load(limits + lines, real, -1), tl.load(limit_rows + lines, real, 0)
        )
        counts = record(passed & inside, tile, marks.slots + lists * room, counts, room)
    tl.store(marks.counts + lists, counts, real)
