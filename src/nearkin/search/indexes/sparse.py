"""The index for sparse rows. They have one strategy, an inverted index, so there is no choice to plan."""

from typing import Any

import numpy as np

from nearkin.metrics import SPARSE_METRICS, CompiledMetric
from nearkin.search.eligibility import Eligibility
from nearkin.search.engine.executor import execute
from nearkin.search.engine.jobs import NearestJob, RadiusJob
from nearkin.search.engine.planner import SearchPlan
from nearkin.search.index import Neighbors, Visitor
from nearkin.search.indexes.equidistant import MetricIndex
from nearkin.search.strategies.inverted import InvertedSearcher
from nearkin.search.subsets import SubsetCost


class SparseIndex(MetricIndex):
    metric: CompiledMetric

    def __init__(self, rows: Any, metric: CompiledMetric) -> None:
        if metric.name not in SPARSE_METRICS:
            raise ValueError(
                f"Metric '{metric.name}' not valid for sparse input. "
                f"Use one of {', '.join(SPARSE_METRICS)}, or a function."
            )
        super().__init__(rows, metric)
        self._searcher = InvertedSearcher(rows, metric)
        # An inverted index has a list for every column, used or not.
        self._subset_cost = SubsetCost(fixed_rows=512 + rows.shape[1] // 64)

    def plan(self, queries: Any, pending: np.ndarray, k: int, threads: int, precision: int) -> SearchPlan:
        return SearchPlan(self._searcher, len(pending) * self._searcher.query_cost)

    def _nearest(
        self, queries: Any, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        job = NearestJob(queries, self.metric, k, eligibility)
        execute(job, self, threads)
        return job.found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        execute(RadiusJob(queries, self.metric, radii, visit), self, threads)
