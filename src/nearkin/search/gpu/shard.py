"""Training rows that are on the card, and the search for those within each query's limit."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import triton

from nearkin.runtime.threads import spans
from nearkin.search.gpu import filters
from nearkin.search.gpu.bounds import manhattan_ceilings, product_floors
from nearkin.search.gpu.codes import choose_frame, code_width, encode
from nearkin.search.gpu.distances import Limits, Points, Table, as_points, verify
from nearkin.search.gpu.marks import Marks, unpack

WORK_ITEMS = 1 << 25  # the most candidates, or float64 values, that one step handles
_CROWD = 16  # measuring a pair alone costs about this many pairs of the exact filter
_PROGRAMS_PER_PROCESSOR = 12


class Tiling(NamedTuple):
    height: int
    breadth: int
    num_warps: int
    num_stages: int


# Each tiling fits the 99 KB of shared memory that smaller cards have.
_DEPTH = 64
_NARROW = 128  # up to this width a tile's queries stay on the chip
_NARROW_TILING = Tiling(128, 128, 8, 2)
_WIDE_TILING = Tiling(256, 128, 8, 3)
_MANHATTAN_TILING = Tiling(128, 128, 8, 1)
_EXACT_TILING = Tiling(32, 128, 8, 1)


class Search(NamedTuple):
    """Queries, and their limits, which the caller may tighten between tables."""

    queries: Points
    limits: Limits


def _code_type(metric: str) -> torch.dtype:
    return torch.float32 if metric == "manhattan" else torch.float16


def bytes_per_row(width: int, value_bytes: int, metric: str) -> int:
    kind = _code_type(metric)
    return width * value_bytes + code_width(width, kind) * kind.itemsize + 48  # and its place, factor, norm


class Shard:
    """Codes lie in a shuffled order, so that any span of them is a fair sample, even of sorted data."""

    def __init__(self, values: torch.Tensor, first_row: int, metric: str) -> None:
        self.first_row, self.metric = first_row, metric
        self.points = as_points(values, metric)
        seeded = torch.Generator(values.device).manual_seed(0)
        self.order = torch.randperm(len(values), generator=seeded, device=values.device)
        self.frame = choose_frame(self.points, self.order)
        self.codes, norms = encode(self.points, self.order, self.frame, _code_type(metric))
        self.halves = (norms / 2).float()

    def __len__(self) -> int:
        return len(self.order)

    def measure_all(self, search: Search, span: slice) -> Iterator[Table]:
        """Find the rows of a span within the limits, when most will be and a filter would be wasted."""
        rows = self.order[span].int()
        for chosen in _all_queries(search).split(max(1, WORK_ITEMS // len(rows))):
            counts = torch.full_like(chosen, len(rows))
            yield self._verify(search, chosen, rows.repeat(len(chosen), 1), counts)

    def sift(self, search: Search, span: slice, expected: int) -> Iterator[Table]:
        """Find the rows of a span within the limits, guessing at `expected` a query. Each pair comes once."""
        for part in spans(span.stop - span.start, WORK_ITEMS):
            part = slice(span.start + part.start, span.start + part.stop)
            for chosen in _all_queries(search).split(max(1, WORK_ITEMS // _allowance(expected))):
                yield from self._sift(search, chosen, part, expected, exact=False)

    def _sift(
        self, search: Search, chosen: torch.Tensor, span: slice, expected: int, exact: bool
    ) -> Iterator[Table]:
        marks = (self._mark_exactly if exact else self._mark)(search, chosen, span, expected)
        totals = marks.counts.sum(1)
        spilled = (marks.counts.amax(1) > marks.slots.shape[2]) | (totals > _allowance(expected))
        counts = totals.masked_fill(spilled, 0)
        columns, spills = torch.stack((counts.max(), spilled.sum())).tolist()
        if columns:
            yield self._verify(search, chosen, unpack(marks, counts, self.order[span], columns), counts)
        del marks
        if not spills:
            return
        totals, ranking = totals[spilled].sort(descending=True)
        chosen, totals = chosen[spilled][ranking], totals.tolist()
        if not exact:
            crowd = max((span.stop - span.start) // _CROWD, _allowance(expected))
            crowded = sum(total > crowd for total in totals)
            yield from self._sift_exactly(search, chosen[:crowded], span, expected)
            chosen, totals = chosen[crowded:], totals[crowded:]
        done = 0
        while done < len(totals):  # again, with the room that they turned out to need
            needed = max(totals[done], 2 * expected)
            group = chosen[done : done + max(1, WORK_ITEMS // needed)].clone()
            yield from self._sift(search, group, span, needed, exact)
            done += len(group)

    def _sift_exactly(
        self, search: Search, chosen: torch.Tensor, span: slice, expected: int
    ) -> Iterator[Table]:
        if len(chosen):
            count = span.stop - span.start
            for part in spans(count, max(1, WORK_ITEMS // self.points.coordinates.shape[1])):
                share = math.ceil(expected * (part.stop - part.start) / count)
                part = slice(span.start + part.start, span.start + part.stop)
                yield from self._sift(search, chosen, part, share, exact=True)

    def _verify(
        self, search: Search, chosen: torch.Tensor, rows: torch.Tensor, counts: torch.Tensor
    ) -> Table:
        return verify(self.points, self.first_row, *search, chosen, rows, counts, self.metric)

    def _mark(self, search: Search, chosen: torch.Tensor, span: slice, expected: int) -> Marks:
        queries, norms = encode(search.queries, chosen, self.frame, self.codes.dtype)
        limits, width = search.limits.distances[chosen], self.codes.shape[1]
        operands = (queries, self.codes[span], len(chosen), expected)
        if self.metric == "manhattan":
            ceilings = manhattan_ceilings(limits, self.frame.scale, norms, width)
            strides = (queries.stride(1), self.codes.stride(1))
            return _launch(filters.manhattan_kernel, _MANHATTAN_TILING, *operands, *strides, ceilings)
        floors = product_floors(limits, self.frame.scale, norms, width, self.metric)
        narrow = width <= _NARROW
        tiling = _NARROW_TILING if narrow else _WIDE_TILING
        halves = torch.nn.functional.pad(self.halves[span], (0, tiling.breadth), value=math.inf)
        return _launch(
            filters.product_kernel,
            tiling,
            *operands,
            floors,
            halves,
            depth=width if narrow else _DEPTH,
            narrow=narrow,
        )

    def _mark_exactly(self, search: Search, chosen: torch.Tensor, span: slice, expected: int) -> Marks:
        rows = self.order[span]
        queries = encode(search.queries, chosen, self.frame, torch.float64).codes
        codes = encode(self.points, rows, self.frame, torch.float64).codes[: len(rows)]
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


def _all_queries(search: Search) -> torch.Tensor:
    factors = search.queries.factors
    return torch.arange(len(factors), device=factors.device)


def _allowance(expected: int) -> int:
    """Candidates a query may have before it is set aside. Their number varies most for a small k."""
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
    row_count, width = codes.shape
    query_tiles, row_tiles = triton.cdiv(query_count, tiling.height), triton.cdiv(row_count, tiling.breadth)
    processors = torch.cuda.get_device_properties(codes.device).multi_processor_count if codes.is_cuda else 1
    runs = max(1, processors * _PROGRAMS_PER_PROCESSOR // query_tiles)
    tiles_each = triton.cdiv(row_tiles, runs)
    runs = triton.cdiv(row_tiles, tiles_each)
    lists = runs * tiling.breadth // 32
    room = min(32 * tiles_each, 2 * triton.cdiv(expected, lists) + 32)
    marks = Marks(
        codes.new_empty((query_count, lists), dtype=torch.int32),
        codes.new_empty((query_count, lists, room), dtype=torch.int64),
    )
    kernel[(query_tiles, runs)](
        queries, codes, marks, query_count, row_count, room, width, *bounds, **tiling._asdict(), **options
    )
    return marks
