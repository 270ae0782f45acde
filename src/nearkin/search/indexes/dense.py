"""The CPU's index for dense rows. The executor runs each search, with the strategies that a planner picks."""

import numpy as np

from nearkin.metrics import CompiledMetric
from nearkin.search.eligibility import Eligibility
from nearkin.search.engine.executor import execute
from nearkin.search.engine.jobs import NearestJob, RadiusJob
from nearkin.search.engine.planner import ForcedPlanner, Planner
from nearkin.search.engine.rows import TrainingRows
from nearkin.search.engine.strategy import Strategy
from nearkin.search.index import Neighbors, Visitor
from nearkin.search.indexes.equidistant import MetricIndex
from nearkin.search.strategies import FILTERS
from nearkin.search.strategies.direct import Direct
from nearkin.search.strategies.listed import ListSearcher
from nearkin.search.strategies.self_join import self_join
from nearkin.simd.isa import InstructionSet, chosen


class DenseIndex(MetricIndex):
    """Searches the rows whose numbers are in `subset`, or all. `accept_rows` must have checked them.

    Tests and benchmarks may force a `strategy` and an instruction set.
    """

    metric: CompiledMetric
    _measures_lists = True

    def __init__(
        self,
        rows: np.ndarray,
        metric: CompiledMetric,
        subset: np.ndarray | None = None,
        threads: int = 1,
        *,
        strategy: type[Strategy] | None = None,
        isa: InstructionSet | None = None,
    ) -> None:
        super().__init__(rows, metric)
        training, isa = TrainingRows(rows, metric, subset, threads), isa or chosen()
        direct = Direct(training, isa)
        self.planner = (
            ForcedPlanner(direct, strategy(training, isa), threads) if strategy else Planner(direct, FILTERS)
        )

    def _nearest(
        self, queries: np.ndarray, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        planner, lists = self.planner, eligibility and eligibility.lists
        if (
            not lists
            and isinstance(planner, Planner)
            and (found := self_join(planner, queries, k, threads, eligibility))
        ):
            return found
        job = NearestJob(queries, self.metric, k, eligibility)
        execute(job, ListSearcher(planner.direct.training, lists) if lists else planner, threads)
        return job.found

    def _visit(self, queries: np.ndarray, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        execute(RadiusJob(queries, self.metric, radii, visit), self.planner, threads)
