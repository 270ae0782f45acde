"""The training rows of a dense index, with what every strategy needs to know of them.

A *row* is as the user gave it, and exact distances are measured on rows. A *point* is a row after the
metric's transform (see `metrics.Space`), and filters work on points.
"""

import copy
import math

import numpy as np

from nearkin.metrics import CompiledMetric, Points, Space
from nearkin.metrics.pair import Measure
from nearkin.runtime.threads import lazy, run_tasks, spans
from nearkin.simd.routine import compiled

BLOCK_VALUES = 1 << 17  # a block of this many stays in the L2 cache through several passes


class TrainingRows:
    """The rows to search: those in `subset`, or all. An *id* is a row's number in `rows`."""

    def __init__(
        self, rows: np.ndarray, metric: CompiledMetric, subset: np.ndarray | None = None, threads: int = 1
    ) -> None:
        self.rows, self.metric, self.subset = rows, metric, subset
        self.count = len(rows if subset is None else subset)
        self.statistics = np.empty((len(rows), metric.row_statistics(rows[:1]).shape[1]))

        def compute_statistics(span: slice) -> None:
            self.statistics[span] = metric.row_statistics(rows[span])

        if self.statistics.size:
            run_tasks(compute_statistics, blocks(len(rows), rows.shape[1]), threads)
        self.table = Measure.describe(rows, self.statistics, metric.constants)
        self.measure_cost = metric.cost(rows.shape[1])
        self._routines: dict[np.dtype, int] = {}

    @lazy
    def space(self) -> Space | None:
        return self.metric.space(self.rows)

    @lazy
    def width(self) -> int:
        """The number of axes of a point."""
        if self.space and (self.space.scaled or not self.space.transform):
            return self.rows.shape[1]
        return self.points(np.zeros(1, np.int32)).values.shape[1]

    @lazy
    def effective_rank(self) -> float:
        """Estimate over how many directions the points vary: trace(C)² / trace(C²) of their covariance C."""
        points = self.points(self.scattered(48)).values.astype(np.float64)
        differences = points[1::2] - points[:-1:2]
        differences /= np.abs(differences).max(initial=0) or 1.0
        products, count = np.einsum("ik,jk->ij", differences, differences), len(differences)
        mean_square = float(products.trace()) / count
        np.fill_diagonal(products, 0)
        crossed = float(np.vdot(products, products))
        return mean_square**2 * count * (count - 1) / crossed if crossed else 1.0

    def measuring_routine(self, queries: np.ndarray) -> int:
        """The address of the routine that measures queries of this type exactly. It takes `table`."""
        if (dtype := queries.dtype) not in self._routines:
            self._routines[dtype] = compiled(Measure(self.metric.formula, self.rows.dtype, dtype)).address
        return self._routines[dtype]

    def ids(self, positions: np.ndarray) -> np.ndarray:
        """Turn positions among the rows to search into ids."""
        return positions if self.subset is None else self.subset[positions]

    def scattered(self, count: int) -> np.ndarray:
        """The ids of up to `count` rows, in an order in which any stretch is a fair sample."""
        return self.ids(scattered(self.count, count))

    def sample(self, count: int) -> "TrainingRows":
        part = copy.copy(self)
        part.subset, part.count = self.scattered(count), min(count, self.count)
        return part

    def transform(self, rows: np.ndarray, statistics: np.ndarray) -> Points:
        """The points of any rows, such as queries."""
        return self.space.transform(rows, statistics) if self.space and self.space.transform else Points(rows)

    def points(self, ids: np.ndarray) -> Points:
        return self.transform(self.rows.take(ids, axis=0), self.statistics.take(ids, axis=0))

    def points_to_quantize(self, ids: np.ndarray) -> Points:
        """Like `points`, but leaves the gathering and scaling to the quantizer where it can do them."""
        return self._deferred(self.rows, self.statistics, ids) or self.points(ids)

    def queries_to_quantize(self, queries: np.ndarray, statistics: np.ndarray) -> Points:
        return self._deferred(queries, statistics, None) or self.transform(queries, statistics)

    def _deferred(self, rows: np.ndarray, statistics: np.ndarray, ids: np.ndarray | None) -> Points | None:
        assert self.space
        if self.space.scaled:
            return Points(rows, (statistics if ids is None else statistics[ids])[:, 0] == 0, ids, statistics)
        return None if self.space.transform else Points(rows, row_indices=ids)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def blocks(count: int, width: int, multiple: int = 1) -> list[slice]:
    """Cut rows into blocks that stay in the cache, and that are long enough to be worth a thread."""
    return spans(count, round_up(4 * BLOCK_VALUES // (width + 24) + 1, multiple))


def scattered(total: int, count: int) -> np.ndarray:
    """The first `count` of a low-discrepancy permutation of range(total), in strides of the golden ratio."""
    stride = int(total * 0.6180339887) | 1
    while math.gcd(stride, total) != 1:
        stride += 2
    return (np.arange(min(count, total)) * stride % total).astype(np.int32)
