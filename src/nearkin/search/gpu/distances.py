"""Measures candidates exactly, with the same float64 distances as the CPU, bit for bit.

That needs the order of summation of `metrics/pair.py`: eight partial sums (lanes), which are then added by
halves, with no fused multiply-add.
"""

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from nearkin.metrics.angular import PARALLEL_BELOW, inverse_lengths

_PARALLEL_BELOW = tl.constexpr(PARALLEL_BELOW)
_PAIRS = 32  # pairs that one program measures
_WARPS = 4


class DevicePoints(NamedTuple):
    """Rows on the GPU, and a factor for each: 1, or for cosine 1 / its norm (0 for a zero vector)."""

    coordinates: torch.Tensor
    factors: torch.Tensor


class FoundRows(NamedTuple):
    """Rows found for some queries: for queries[i], the first counts[i] of distances[i] and of rows[i]."""

    queries: torch.Tensor
    counts: torch.Tensor
    distances: torch.Tensor
    rows: torch.Tensor


class Limits(NamedTuple):
    """For each query, the largest (distance, row) that is still wanted. The row number breaks ties."""

    distances: torch.Tensor
    rows: torch.Tensor


@triton.jit
def float64(value: tl.constexpr) -> tl.tensor:
    """Triton would round a plain literal to float32."""
    return tl.full((), value, tl.float64)


@triton.jit
def term(differences: tl.tensor, metric: tl.constexpr) -> tl.tensor:
    return tl.abs(differences) if metric == "manhattan" else differences * differences


@triton.jit
def finish(sums: tl.tensor, has_zero_vector: tl.tensor, metric: tl.constexpr) -> tl.tensor:
    """Turn sums of terms into distances. A Euclidean one is exact unless its sum is `out_of_range`."""
    if metric == "euclidean":
        sums = tl.sqrt(sums)
    elif metric == "cosine":
        sums = sums * 0.5
        sums = tl.where(has_zero_vector, 1.0, tl.where(sums < float64(_PARALLEL_BELOW), 0.0, sums))
    return sums


@triton.jit
def out_of_range(sums: tl.tensor) -> tl.tensor:
    """Whether Euclidean terms may have overflowed or underflowed."""
    return (sums < float64(1e-280)) | (sums > float64(1e280))


@triton.jit
def within(distances: tl.tensor, rows: tl.tensor, limits: tl.tensor, limit_rows: tl.tensor) -> tl.tensor:
    return (distances < limits) | ((distances == limits) & (rows <= limit_rows))


@triton.jit
def _differences(pairs: tl.tuple, first: tl.tensor, metric: tl.constexpr) -> tl.tensor:
    """The differences on eight axes, as (pairs, lanes), and 0 past the last axis."""
    rows, query, width, factors, query_factor = pairs
    axes = first + tl.arange(0, 8)[None, :]
    values = tl.load(rows + axes, axes < width, 0).to(tl.float64)
    query_values = tl.load(query + axes, axes < width, 0).to(tl.float64)
    if metric == "cosine":
        values *= factors
        query_values *= query_factor
    return values - query_values


@triton.jit
def _fold(lanes: tl.tensor) -> tl.tensor:
    """Add the eight lanes by halves. Each sum has two terms, so Triton cannot reorder it."""
    return tl.sum(tl.sum(tl.sum(tl.reshape(lanes, (lanes.shape[0], 2, 2, 2)), 1), 1), 1)


@triton.jit
def _measure(pairs: tl.tuple, has_zero_vector: tl.tensor, metric: tl.constexpr) -> tl.tensor:
    """The distances of a block of pairs. Where squares leave float64's range, rescale as hypot does."""
    width = pairs[2]
    zeros = tl.zeros((has_zero_vector.shape[0], 8), tl.float64)
    lanes = zeros
    for first in range(0, width, 32):
        for step in tl.static_range(0, 32, 8):  # four loads in flight
            lanes += term(_differences(pairs, first + step, metric), metric)
    sums = _fold(lanes)
    distances = finish(sums, has_zero_vector, metric)
    if metric == "euclidean":  # noqa: SIM102 (decided when compiling)
        if tl.max(out_of_range(sums).to(tl.int32)):
            lanes = zeros
            for first in range(0, width, 8):
                lanes = tl.maximum(lanes, tl.abs(_differences(pairs, first, metric)))
            largest = tl.max(lanes, 1)
            divisors = tl.where(largest > 0, largest, 1.0)[:, None]
            lanes = zeros
            for first in range(0, width, 8):
                lanes += term(_differences(pairs, first, metric) / divisors, metric)
            distances = tl.where(out_of_range(sums), largest * tl.sqrt(_fold(lanes)), distances)
    return distances


@triton.jit(do_not_specialize=["count", "width"], do_not_specialize_on_alignment=["values"])
def _lengths_kernel(
    values: tl.tensor, origin: tl.tensor, lengths: tl.tensor, count: int, width: int, block: tl.constexpr
) -> None:
    rows = tl.minimum(tl.program_id(0).to(tl.int64) * block + tl.arange(0, block), count - 1)
    pairs = (values + rows[:, None] * width, origin, width, 1.0, 1.0)
    tl.store(lengths + rows, _measure(pairs, rows < 0, "euclidean"))


def as_points(values: torch.Tensor, metric: str) -> DevicePoints:
    """Pair rows with their factors."""
    factors = torch.ones(len(values), dtype=torch.float64, device=values.device)
    if metric == "cosine":
        origin = factors.new_zeros(values.shape[1])
        _lengths_kernel[(triton.cdiv(len(values), _PAIRS),)](
            values, origin, factors, *values.shape, _PAIRS, num_warps=_WARPS, enable_fp_fusion=False
        )
        shortest = torch.where(factors > 0, factors, 1.0).min().item()
        inverse_lengths(np.array(shortest))  # raises the CPU's error if it is too small to invert
        factors = torch.where(factors > 0, factors.reciprocal(), 0.0)
    return DevicePoints(values, factors)


@triton.jit(do_not_specialize=["first_row", "width", "columns"])
def _verify_kernel(
    points: DevicePoints,
    queries: DevicePoints,
    limits: Limits,
    candidates: tl.tensor,
    counts: tl.tensor,
    kept: FoundRows,
    first_row: tl.int64,
    width: int,
    columns: int,
    metric: tl.constexpr,
    block: tl.constexpr,
) -> None:
    blocks = tl.cdiv(columns, block)
    slot = (tl.program_id(0) // blocks).to(tl.int64)
    first = tl.program_id(0) % blocks * block
    count = tl.load(counts + slot)
    if first < count:
        query = tl.load(kept.queries + slot)
        positions = first + tl.arange(0, block)
        rows = tl.load(candidates + slot * columns + tl.minimum(positions, count - 1)).to(tl.int64)
        factors, query_factor = tl.load(points.factors + rows), tl.load(queries.factors + query)
        starts = points.coordinates + rows[:, None] * width
        pairs = (starts, queries.coordinates + query * width, width, factors[:, None], query_factor)
        distances = _measure(pairs, tl.minimum(factors, query_factor) == 0, metric)
        rows += first_row
        wanted = within(distances, rows, tl.load(limits.distances + query), tl.load(limits.rows + query))
        wanted &= positions < count
        ranks = wanted.to(tl.int32)
        taken = tl.atomic_add(kept.counts + slot, tl.sum(ranks), sem="relaxed")
        offsets = slot * columns + taken + tl.cumsum(ranks, 0) - 1
        tl.store(kept.distances + offsets, distances, wanted)
        tl.store(kept.rows + offsets, rows, wanted)


def verify(
    points: DevicePoints,
    first_row: int,
    queries: DevicePoints,
    limits: Limits,
    chosen: torch.Tensor,
    candidates: torch.Tensor,
    counts: torch.Tensor,
    metric: str,
) -> FoundRows:
    """Measure queries[chosen[i]] against candidates[i, :counts[i]], and keep those within the limits.

    Unfilled entries are at an infinite distance.
    """
    query_count, columns = candidates.shape
    kept = FoundRows(
        chosen,
        candidates.new_zeros(query_count, dtype=torch.int32),
        candidates.new_full((query_count, columns), torch.inf, dtype=torch.float64),
        candidates.new_zeros((query_count, columns), dtype=torch.int64),
    )
    sizes = (first_row, points.coordinates.shape[1], columns)
    _verify_kernel[(query_count * triton.cdiv(columns, _PAIRS),)](
        *(points, queries, limits, candidates, counts, kept, *sizes, metric, _PAIRS),
        num_warps=_WARPS,
        enable_fp_fusion=False,
    )
    return kept
