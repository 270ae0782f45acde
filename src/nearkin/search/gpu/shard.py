"""A shard of training rows on the GPU, and the search for those within each query's limit."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import triton

from nearkin.runtime.threads import spans
from nearkin.search.gpu import filters
from nearkin.search.gpu.bounds import manhattan_thresholds, product_thresholds
from nearkin.search.gpu.codes import code_width, encode, fit_quantizer
from nearkin.search.gpu.distances import DevicePoints, FoundRows, Limits, as_points, verify
from nearkin.search.gpu.marks import Marks, unpack

WORK_ITEMS = 1 << 25  # the most candidates, or float64 values, that one step handles
_VERIFY_COST = 16  # verifying one pair costs about as much as this many pairs in the exact filter
_PROGRAMS_PER_PROCESSOR = 12


class Tiling(NamedTuple):
    """A filter kernel's tile size, and Triton's options for launching it."""

    tile_queries: int
    tile_rows: int
    num_warps: int
    num_stages: int


# Each tiling fits the 99 KB of shared memory that the smallest supported GPUs have.
_DEPTH = 64  # columns in one matrix product, for wide rows
_NARROW = 128  # up to this width a tile's queries stay on the chip
_NARROW_TILING = Tiling(128, 128, 8, 2)
_WIDE_TILING = Tiling(256, 128, 8, 3)
_MANHATTAN_TILING = Tiling(128, 128, 8, 1)
_EXACT_TILING = Tiling(32, 128, 8, 1)


class DeviceSearch(NamedTuple):
    """Queries, and their limits, which the caller may tighten between the results that a search yields."""

    queries: DevicePoints
    limits: Limits


def _code_type(metric: str) -> torch.dtype:
    return torch.float32 if metric == "manhattan" else torch.float16


def bytes_per_row(width: int, value_bytes: int, metric: str) -> int:
    """GPU memory for a row's values and code, and 48 bytes for its position, factor and norm."""
    dtype = _code_type(metric)
    return width * value_bytes + code_width(width, dtype) * dtype.itemsize + 48


class DeviceShard:
    """Rows and their codes. The codes are shuffled, so any span is a random sample, even of sorted data."""

    def __init__(self, values: torch.Tensor, first_row: int, metric: str) -> None:
        self.first_row, self.metric = first_row, metric
        self.points = as_points(values, metric)
        seeded = torch.Generator(values.device).manual_seed(0)
        self.order = torch.randperm(len(values), generator=seeded, device=values.device)
        self.quantizer = fit_quantizer(self.points, self.order)
        self.codes, norms = encode(self.points, self.order, self.quantizer, _code_type(metric))
        self.half_squared_norms = (norms / 2).float()

    def __len__(self) -> int:
        return len(self.order)

    def measure_all(self, search: DeviceSearch, span: slice) -> Iterator[FoundRows]:
        """Find the rows of a span within the limits, with no filter: for when most rows would pass it."""
        rows = self.order[span].int()
        for chosen in _all_queries(search).split(max(1, WORK_ITEMS // len(rows))):
            counts = torch.full_like(chosen, len(rows))
            yield self._verify(search, chosen, rows.repeat(len(chosen), 1), counts)

    def filter_and_verify(self, search: DeviceSearch, span: slice, expected: int) -> Iterator[FoundRows]:
        """Find the rows of a span within the limits, each once. `expected` is a guess per query."""
        for part in spans(span.stop - span.start, WORK_ITEMS):
            part = slice(span.start + part.start, span.start + part.stop)
            for chosen in _all_queries(search).split(max(1, WORK_ITEMS // _max_candidates(expected))):
                yield from self._filter(search, chosen, part, expected, exact=False)

    def _filter(
        self, search: DeviceSearch, chosen: torch.Tensor, span: slice, expected: int, exact: bool
    ) -> Iterator[FoundRows]:
        """Filter and verify for the `chosen` queries, then retry those whose candidates overflowed.

        A query that passed a large share of the span goes to the exact filter. Others get longer lists.
        """
        marks = (self._mark_exactly if exact else self._mark)(search, chosen, span, expected)
        totals = marks.counts.sum(1)
        overflowed = (marks.counts.amax(1) > marks.slots.shape[2]) | (totals > _max_candidates(expected))
        counts = totals.masked_fill(overflowed, 0)
        columns, overflows = torch.stack((counts.max(), overflowed.sum())).tolist()
        if columns:
            yield self._verify(search, chosen, unpack(marks, counts, self.order[span], columns), counts)
        del marks
        if not overflows:
            return
        totals, ranking = totals[overflowed].sort(descending=True)
        chosen, totals = chosen[overflowed][ranking], totals.tolist()
        if not exact:
            too_many = max((span.stop - span.start) // _VERIFY_COST, _max_candidates(expected))
            unselective = sum(total > too_many for total in totals)
            yield from self._filter_exactly(search, chosen[:unselective], span, expected)
            chosen, totals = chosen[unselective:], totals[unselective:]
        done = 0
        while done < len(totals):  # retry with the capacity that they turned out to need
            needed = max(totals[done], 2 * expected)
            group = chosen[done : done + max(1, WORK_ITEMS // needed)].clone()
            yield from self._filter(search, group, span, needed, exact)
            done += len(group)

    def _filter_exactly(
        self, search: DeviceSearch, chosen: torch.Tensor, span: slice, expected: int
    ) -> Iterator[FoundRows]:
        """Use the float64 filter, on pieces of the span whose float64 copy fits the working memory."""
        if len(chosen):
            count = span.stop - span.start
            for part in spans(count, max(1, WORK_ITEMS // self.points.coordinates.shape[1])):
                share = math.ceil(expected * (part.stop - part.start) / count)
                part = slice(span.start + part.start, span.start + part.stop)
                yield from self._filter(search, chosen, part, share, exact=True)

    def _verify(
        self, search: DeviceSearch, chosen: torch.Tensor, rows: torch.Tensor, counts: torch.Tensor
    ) -> FoundRows:
        return verify(self.points, self.first_row, *search, chosen, rows, counts, self.metric)

    def _mark(self, search: DeviceSearch, chosen: torch.Tensor, span: slice, expected: int) -> Marks:
        queries, norms = encode(search.queries, chosen, self.quantizer, self.codes.dtype)
        limits, width = search.limits.distances[chosen], self.codes.shape[1]
        operands = (queries, self.codes[span], len(chosen), expected)
        if self.metric == "manhattan":
            thresholds = manhattan_thresholds(limits, self.quantizer.scale, norms, width)
            strides = (queries.stride(1), self.codes.stride(1))
            return _launch(filters.manhattan_kernel, _MANHATTAN_TILING, *operands, *strides, thresholds)
        thresholds = product_thresholds(limits, self.quantizer.scale, norms, width, self.metric)
        narrow = width <= _NARROW
        tiling = _NARROW_TILING if narrow else _WIDE_TILING
        padded = torch.nn.functional.pad(self.half_squared_norms[span], (0, tiling.tile_rows), value=math.inf)
        return _launch(
            filters.product_kernel,
            tiling,
            *operands,
            thresholds,
            padded,
            depth=width if narrow else _DEPTH,
            narrow=narrow,
        )

    def _mark_exactly(self, search: DeviceSearch, chosen: torch.Tensor, span: slice, expected: int) -> Marks:
        rows = self.order[span]
        queries = encode(search.queries, chosen, self.quantizer, torch.float64).codes
        codes = encode(self.points, rows, self.quantizer, torch.float64).codes[: len(rows)]
        bounds = (
            *(limit[chosen] for limit in search.limits),
            search.queries.factors[chosen],
            rows + self.first_row,
            self.points.factors[rows],
        )
        return _launch(
            *(filters.exact_kernel, _EXACT_TILING, queries, codes, len(chosen), expected),
            *(queries.stride(1), codes.stride(1), bounds, self.metric),
            enable_fp_fusion=False,
        )


def _all_queries(search: DeviceSearch) -> torch.Tensor:
    factors = search.queries.factors
    return torch.arange(len(factors), device=factors.device)


def _max_candidates(expected: int) -> int:
    """How many candidates a query may have before it is retried. The constant is for a small k."""
    return 2 * expected + 512


def _launch(
    kernel: Any,
    tiling: Tiling,
    queries: torch.Tensor,
    codes: torch.Tensor,
    query_count: int,
    expected: int,
    *bounds: Any,
    **options: Any,
) -> Marks:
    """Run a filter kernel, with enough programs to fill the GPU and lists sized for `expected` rows."""
    row_count, width = codes.shape
    query_tiles, row_tiles = (
        triton.cdiv(query_count, tiling.tile_queries),
        triton.cdiv(row_count, tiling.tile_rows),
    )
    processors = torch.cuda.get_device_properties(codes.device).multi_processor_count if codes.is_cuda else 1
    runs = max(1, processors * _PROGRAMS_PER_PROCESSOR // query_tiles)
    tiles_each = triton.cdiv(row_tiles, runs)
    runs = triton.cdiv(row_tiles, tiles_each)
    lists = runs * tiling.tile_rows // 32
    capacity = min(32 * tiles_each, 2 * triton.cdiv(expected, lists) + 32)
    marks = Marks(
        codes.new_empty((query_count, lists), dtype=torch.int32),
        codes.new_empty((query_count, lists, capacity), dtype=torch.int64),
    )
    kernel[(query_tiles, runs)](
        queries, codes, marks, query_count, row_count, capacity, width, *bounds, **tiling._asdict(), **options
    )
    return marks
