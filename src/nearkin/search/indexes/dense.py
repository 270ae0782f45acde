"""The CPU's index for dense rows: runs the searchers that the planner picks, from coarse to exact."""

import math

import numpy as np

from nearkin.metrics import CompiledMetric
from nearkin.runtime.progress import advance
from nearkin.search.engine.executor import CollectingIndex, Work, run_in_tasks
from nearkin.search.engine.planner import Planner
from nearkin.search.engine.rows import Queries, Source
from nearkin.search.engine.split import SplitSearch
from nearkin.search.index import Neighbors
from nearkin.simd.isa import chosen

_SCOUTS = 12  # queries that try a filter before thousands spend their whole budget on it
_WORTH_SCOUTING = 2e6  # nanoseconds
_FEW_QUERIES = 48  # shared out, so few would leave each thread to spend its time on reading the rows
_SHORTEST_PART, _PART_ROWS = 3e5, 256  # in nanoseconds; and for each neighbour, as every part collects k


class DenseIndex(CollectingIndex):
    """Searches the rows `members`, or all."""

    def __init__(
        self, rows: np.ndarray, metric: CompiledMetric, members: np.ndarray | None, threads: int
    ) -> None:
        super().__init__(rows, metric)
        self.planner = Planner(Source(rows, metric, members, threads), chosen())

    def _nearest(self, queries: np.ndarray, k: int, threads: int) -> Neighbors:
        if not self.planner.is_trivial(len(queries)):
            return super()._nearest(queries, k, threads)
        found = Neighbors.empty(len(queries), k)
        self.planner.direct.searcher.search_few(queries, found)
        advance(len(queries))
        return found

    def _take(self, queries: np.ndarray, places: np.ndarray) -> Queries:
        first, count = int(places[0]), len(places)
        in_order = places[-1] - first == count - 1 and (places[1:] > places[:-1]).all()
        values = queries[first : first + count] if in_order else queries.take(places, axis=0)
        return Queries(values, self.metric.row_statistics(values), places)

    def _run(self, queries: np.ndarray, k: int, work: Work, threads: int) -> None:
        places, precision = np.arange(len(queries)), 0
        while len(places):
            places, precision = self._run_once(queries, places, k, work, threads, precision)

    def _run_once(
        self, queries: np.ndarray, places: np.ndarray, k: int, work: Work, threads: int, precision: int
    ) -> tuple[np.ndarray, int]:
        """Returns the queries that were given up, and the precision that they need."""
        searcher, cost, budget, finer = self.planner.choose(queries, places, k, threads, precision)
        left = []
        if k and len(places) <= _FEW_QUERIES:
            wanted = min(threads, int(cost / _SHORTEST_PART), searcher.source.count // (_PART_ROWS * k))
            if wanted > 1 and len(parts := searcher.parts(wanted)) > 1:
                return work(SplitSearch(parts), places, budget), finer
        if len(places) == 1:
            return work(searcher, places, budget), finer
        if len(places) > 32 * _SCOUTS and budget < math.inf and cost > _WORTH_SCOUTING:
            scouts = slice(0, None, -(-len(places) // _SCOUTS))
            left.append(work(searcher, places[scouts].copy(), budget / 2))
            places = np.delete(places, scouts)
            if len(left[0]) >= _SCOUTS // 3:
                return np.concatenate([*left, places]), finer
        run_in_tasks(
            lambda part: left.append(work(searcher, part, budget)),
            searcher.arrange(queries, places, threads),
            cost,
            searcher.most_queries(k),
            threads,
        )
        return np.concatenate(left), finer
