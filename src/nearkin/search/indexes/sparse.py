"""The index for sparse rows: an inverted index, which a large search of short rows first tries to prune."""

from typing import Any

import numpy as np

from nearkin.metrics import SPARSE_METRICS, CompiledMetric
from nearkin.runtime.threads import lazy
from nearkin.search.eligibility import Eligibility
from nearkin.search.engine.executor import execute
from nearkin.search.engine.jobs import NearestJob, RadiusJob
from nearkin.search.engine.planner import SearchPlan
from nearkin.search.engine.strategy import Precision
from nearkin.search.index import Neighbors, Visitor
from nearkin.search.indexes.equidistant import MetricIndex
from nearkin.search.strategies.inverted import InvertedSearcher
from nearkin.search.strategies.prefix import PrefixSearcher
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
        cost = self._searcher.query_cost
        if not precision and PrefixSearcher.pays(self._searcher, len(pending)):
            # The budget limits what is wasted on a query that the bounds do not help.
            return SearchPlan(self._pruning, len(pending) * cost / 16, cost / 4, Precision.SKETCH)
        return SearchPlan(self._searcher, len(pending) * cost)

    @lazy
    def _pruning(self) -> PrefixSearcher:
        return PrefixSearcher(self._searcher)

    def _nearest(
        self, queries: Any, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        job = NearestJob(queries, self.metric, k, eligibility)
        execute(job, self, threads)
        return job.found

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        execute(RadiusJob(queries, self.metric, radii, visit), self, threads)
