"""The kernels that compare every query with every row, and mark the pairs that pass a bound.

Each program (thread block) handles tiles of `tile_queries` x `tile_rows` pairs, and may read up to a whole
tile past the last code. Codes are row-major for the tensor cores, and column-major for the other kernels.
"""

import triton
import triton.language as tl

from nearkin.search.gpu.distances import finish, float64, out_of_range, term, within
from nearkin.search.gpu.marks import Marks, open_lists, record, run_of_tiles

_SIZES = ["query_count", "row_count", "capacity"]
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
    capacity: int,
    width: int,
    thresholds: tl.tensor,
    half_squared_norms: tl.tensor,
    tile_queries: tl.constexpr,
    tile_rows: tl.constexpr,
    depth: tl.constexpr,
    narrow: tl.constexpr,
) -> None:
    """Mark where query . row >= the query's threshold + half the row's squared norm.

    Each matrix product takes `depth` columns. With `narrow` that is all of them, so the queries load once.
    """
    query_indices, lists, counts = open_lists(tile_queries, tile_rows)
    is_query = query_indices < query_count
    thresholds = tl.load(thresholds + query_indices, is_query, float("inf"))
    columns = tl.arange(0, tile_rows)
    queries += query_indices * width + tl.arange(0, depth)[None, :]
    offsets = columns[None, :] * width + tl.arange(0, depth)[:, None]
    if narrow:
        whole_queries = tl.load(queries)
    first, end = run_of_tiles(row_count, tile_rows)
    for tile in range(first, end):
        rows = codes + tl.cast(tile, tl.int64) * tile_rows * width
        needed = tl.load(half_squared_norms + tile * tile_rows + columns)[None, :]
        if narrow:
            products = tl.dot(whole_queries, tl.load(rows + offsets))
        else:
            products = tl.zeros((tile_queries, tile_rows), tl.float32)
            for axis in range(0, width, depth):
                products = tl.dot(tl.load(queries + axis), tl.load(rows + axis + offsets), products)
        counts = record(
            products >= thresholds + needed, tile, marks.slots + lists * capacity, counts, capacity
        )
    tl.store(marks.counts + lists, counts, is_query)


@triton.jit
def _sum_terms(
    operands: tl.tuple,
    tile: tl.tensor,
    first: tl.tensor,
    step: tl.constexpr,
    metric: tl.constexpr,
    tile_queries: tl.constexpr,
    tile_rows: tl.constexpr,
) -> tl.tensor:
    """Add up, in order, the terms of every `step`-th axis from `first`, for a tile of pairs.

    Triton spreads the last two of the four dimensions over the 256 threads, which leaves each thread a block
    of pairs: few loads for much arithmetic.
    """
    queries, rows, width, query_stride, row_stride = operands
    query_indices = (
        tl.arange(0, tile_queries // 16)[:, None, None, None] * 16 + tl.arange(0, 16)[None, None, :, None]
    )
    columns = tl.arange(0, tile_rows // 16)[None, :, None, None] * 16 + tl.arange(0, 16)[None, None, None, :]
    queries += tl.program_id(0) * tile_queries + first * query_stride
    rows += tile * tile_rows + first * row_stride
    sums = tl.zeros((tile_queries // 16, tile_rows // 16, 16, 16), rows.dtype.element_ty)
    for _ in tl.range(first, width, step, loop_unroll_factor=4):
        sums += term(tl.load(rows + columns) - tl.load(queries + query_indices), metric)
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
    capacity: int,
    width: int,
    query_stride: tl.int64,
    row_stride: tl.int64,
    thresholds: tl.tensor,
    tile_queries: tl.constexpr,
    tile_rows: tl.constexpr,
) -> None:
    """Mark where the float32 Manhattan distance is at most the query's threshold."""
    query_indices, lists, counts = open_lists(tile_queries, tile_rows)
    is_query = query_indices < query_count
    operands = (queries, codes, width, query_stride, row_stride)
    first, end = run_of_tiles(row_count, tile_rows)
    for tile in range(first, end):
        sums = _flatten(_sum_terms(operands, tile, 0, 1, "manhattan", tile_queries, tile_rows))
        passed = sums <= tl.load(thresholds + query_indices, is_query, -1.0)
        is_row = (tile * tile_rows + tl.arange(0, tile_rows))[None, :] < row_count
        counts = record(passed & is_row, tile, marks.slots + lists * capacity, counts, capacity)
    tl.store(marks.counts + lists, counts, is_query)


@_direct_kernel
def exact_kernel(
    queries: tl.tensor,
    codes: tl.tensor,
    marks: Marks,
    query_count: int,
    row_count: int,
    capacity: int,
    width: int,
    query_stride: tl.int64,
    row_stride: tl.int64,
    bounds: tl.tuple,
    metric: tl.constexpr,
    tile_queries: tl.constexpr,
    tile_rows: tl.constexpr,
) -> None:
    """Mark where the exact (distance, row) is within the query's limit, so surplus ties do not pass."""
    limits, limit_rows, query_factors, rows, factors = bounds
    query_indices, lists, counts = open_lists(tile_queries, tile_rows)
    is_query = query_indices < query_count
    operands = (queries, codes, width, query_stride, row_stride)
    first, end = run_of_tiles(row_count, tile_rows)
    for tile in range(first, end):
        # The CPU's order of summation (see distances.py), one lane at a time to save registers.
        sums = tl.zeros((tile_queries // 16, tile_rows // 16, 16, 16), tl.float64)
        for parity in range(2):
            half = tl.zeros_like(sums)
            for lane in range(parity, 4, 2):
                low = _sum_terms(operands, tile, lane, 8, metric, tile_queries, tile_rows)
                half += low + _sum_terms(operands, tile, lane + 4, 8, metric, tile_queries, tile_rows)
            sums += half
        sums = _flatten(sums)
        positions = (tile * tile_rows + tl.arange(0, tile_rows))[None, :]
        is_row = positions < row_count
        has_zero_vector = (tl.load(query_factors + query_indices, is_query, 1) == 0) | (
            tl.load(factors + positions, is_row, 1) == 0
        )
        distances = finish(sums, has_zero_vector, metric)
        if metric == "euclidean":  # out of range, use a lower bound and leave the rest to `verify`
            distances = tl.where(out_of_range(sums), tl.where(sums > 1, float64(1e139), 0.0), distances)
        row_numbers = tl.load(rows + positions, is_row, 0)
        passed = within(
            distances,
            row_numbers,
            tl.load(limits + query_indices, is_query, -1),
            tl.load(limit_rows + query_indices, is_query, 0),
        )
        counts = record(passed & is_row, tile, marks.slots + lists * capacity, counts, capacity)
    tl.store(marks.counts + lists, counts, is_query)
