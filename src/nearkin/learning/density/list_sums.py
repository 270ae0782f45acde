"""Sums a kernel over lists of distances. This works for any metric, where `tree_sums` does not apply."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.learning.density.kernels import Kernel, Windows
from nearkin.learning.density.tree_sums import LANES
from nearkin.metrics import CompiledMetric
from nearkin.metrics.pair import Measure
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search import Index, Matches
from nearkin.search.engine.rows import TrainingRows, scattered
from nearkin.simd.emit import F64, I64, Code, Value, Variable
from nearkin.simd.routine import compiled

_SAMPLED_ROWS = 32
_WIDE_REACH = 0.15  # with this share of the rows in reach, measuring them all beats a sorted list
_BLOCK_DISTANCES = 1 << 17


class ListSums:
    """Sums by a radius search for a query that reaches few rows, and by brute force for the others."""

    def __init__(self, index: Index, shares: np.ndarray, threads: int) -> None:
        self.rows, self.shares = index.rows, shares
        self.metric: Any = index.metric
        self.source = (
            TrainingRows(self.rows, self.metric, None, threads)
            if isinstance(self.metric, CompiledMetric)
            else None
        )

    def sums(self, index: Index, windows: Windows, threads: int) -> np.ndarray:
        kernel, bandwidth, queries, radii, log_offsets, own = windows
        sums, routine, count = np.zeros(len(queries)), compiled(_SumKernel(kernel)), len(self.rows)
        mantissa, exponent = math.frexp(bandwidth)  # scaling by a power of two is exact, and avoids overflow

        def add(
            positions: np.ndarray, offsets: np.ndarray, distances: np.ndarray, weights: np.ndarray
        ) -> None:
            some, scaled = np.empty(len(positions)), np.ldexp(distances, -exponent)
            routine(offsets, scaled, weights, np.array([mantissa]), log_offsets[positions], len(some), some)
            sums[positions] = some

        def add_found(positions: np.ndarray, found: Matches) -> None:
            add(narrow[positions], found.offsets.astype(np.int64), found.distances, self.shares[found.rows])

        def add_all(positions: np.ndarray) -> None:
            weights = np.where(all_rows == own[positions, None], 0.0, self.shares)
            add(
                positions,
                np.arange(len(positions) + 1) * count,
                self._measure(queries[positions], all_rows),
                weights,
            )

        sample, all_rows = scattered(count, _SAMPLED_ROWS).astype(np.int64), np.arange(count)
        reached = np.empty(len(queries))
        for span in spans(len(queries), _BLOCK_DISTANCES // _SAMPLED_ROWS):
            reached[span] = (self._measure(queries[span], sample) <= radii[span, None]).mean(axis=1)
        narrow, wide = np.flatnonzero(reached <= _WIDE_REACH), np.flatnonzero(reached > _WIDE_REACH)
        run_tasks(add_all, [wide[span] for span in spans(len(wide), _BLOCK_DISTANCES // count + 1)], threads)
        if len(narrow):
            index.visit_within(queries[narrow], radii[narrow], add_found, threads, own[narrow])
        return sums

    def _measure(self, queries: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """The (queries, ids) distances to some training rows."""
        if self.source is None:
            return np.ascontiguousarray(self.metric.pairwise(queries, self.rows[ids]))
        distances, statistics = np.empty((len(queries), len(ids))), self.metric.row_statistics(queries)
        measure = compiled(Measure(self.metric.formula, self.rows.dtype))
        for query, query_statistics, line in zip(
            queries.astype(np.float64), statistics, distances, strict=True
        ):
            measure(self.source.table, query, query_statistics, ids, len(ids), line)
        return distances


@dataclass(frozen=True)
class _SumKernel:
    """Sums the kernel's heights, times the rows' shares, over each query's list of distances."""

    kernel: Kernel

    def write(
        self,
        code: Code,
        offsets: Value,
        distances: Value,
        shares: Value,
        constants: Value,
        log_offsets: Value,
        count: Value,
        out: Value,
    ) -> None:
        bandwidth = code.load(constants, F64)
        with code.loop(count) as query:
            start, stop = (code.load(offsets, I64, at=query + side) for side in (0, 1))
            total, log_offset = Variable(code.constant(0, F64, LANES)), code.load(log_offsets, F64, at=query)

            def add(at: Value, mask: Value | None) -> None:
                distance, share = (code.load(it, F64, LANES, start + at, mask) for it in (distances, shares))
                inverse = bandwidth.like(1.0) / bandwidth
                height = self.kernel.height(distance, distance * distance, bandwidth, inverse, log_offset)
                total.set(total.get() + height * share)

            code.over_lanes(stop - start, LANES, add)
            code.store(out, total.get().fold(), query)
