"""Chooses the strategy for each search by its estimated cost, as a database's query planner does.

Nothing is built at `fit`. Building is a ski-rental decision: a searcher is built once the queries in hand,
plus as many as were served since the last building, would repay it. No choice changes an answer.
"""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nearkin.runtime.threads import lazy, lock_of
from nearkin.search.engine.rows import scattered
from nearkin.search.engine.strategy import FILTER_CALL_COST, Precision, Searcher, Strategy

_TRIAL_QUERIES = 24
_LEAST_BUDGET = 10_000
_TYPICAL_MATCHES = 16  # stands in for k in the costs of a radius search


class SearchPlan(NamedTuple):
    searcher: Searcher
    cost: float  # of all the pending queries
    budget: float = math.inf  # of each query: see `Task.budget`
    precision: Precision = Precision.EXACT


class Planner:
    """Picks among the `filters` that apply, and `direct`, which measures every row and is always built."""

    def __init__(self, direct: Strategy, filters: Sequence[type[Strategy]]) -> None:
        self.direct, self._filters, training = direct, filters, direct.training
        # The memory that docs/how-it-works.md allows for searchers.
        self._most_bytes = (
            5 * training.rows.size + 28 * len(training.rows) - training.statistics.nbytes + (48 << 20)
        )
        self._one_query_cost = direct.cost(1, 1)
        # For each precision, the cost of the searches since the last building that it could have served.
        self._spent = [0.0] * len(Precision)

    @lazy
    def strategies(self) -> list[Strategy]:
        """Sorted by the cost of building, so that `_cheapest` seldom has to estimate the expensive ones."""
        training, isa = self.direct.training, self.direct.isa
        filters = [kind(training, isa) for kind in self._filters if kind.applies(training)]
        fitting = [strategy for strategy in filters if strategy.nbytes <= self._most_bytes]
        return [*sorted(fitting, key=attrgetter("build_cost")), self.direct]

    def plan(
        self, queries: np.ndarray, pending: np.ndarray, k: int, threads: int, precision: int
    ) -> SearchPlan:
        """Pick and build the cheapest strategy of at least `precision` for the `pending` queries."""
        count = len(pending)
        if (cost := count * self._one_query_cost) <= 1.25 * FILTER_CALL_COST:  # no filter could be quicker
            return SearchPlan(self.direct.searcher_for(k, count), cost)
        rows_wanted = k or min(_TYPICAL_MATCHES, self.direct.training.count)
        with lock_of(self):
            choices = [strategy for strategy in self.strategies if strategy.serves(precision)]
            while True:
                best, cost = _cheapest(choices, rows_wanted, count, self._spent[precision])
                if not best.needs_trial(rows_wanted):
                    break
                rival = min(it.cost(rows_wanted, count) for it in choices if not it.needs_trial(rows_wanted))
                best.run_trial(queries[pending[scattered(count, _TRIAL_QUERIES)]], rows_wanted, rival / count)
            if not best.searcher:
                self.make_room(best.nbytes)
                best.searcher, self._spent = best.build(threads), [0.0] * len(Precision)
            for coarser in range(precision + 1):
                self._spent[coarser] += cost
            return SearchPlan(
                best.searcher_for(k, count), cost, self._budget(best, rows_wanted), best.precision
            )

    def _budget(self, chosen: Strategy, k: int) -> float:
        """Abandon a query once it has cost more than a finer strategy would, plus a margin."""
        finer = [
            other.cost(k, 1000) / 1000
            for other in self.strategies
            # A slow building counts only after another has been repaid, which shows that the job is large.
            if other.precision > chosen.precision
            and (other.searcher or not other.slow_to_build or chosen.slow_to_build)
        ]
        return min(finer) + _LEAST_BUDGET + 3 * chosen.collecting_cost(k, 10) if finer else math.inf

    def make_room(self, nbytes: float) -> None:
        """Drop built searchers, the largest first, until so many more bytes fit in memory."""
        with lock_of(self):
            built = [it for it in self.strategies if it.searcher and it is not self.direct]
            built.sort(key=attrgetter("nbytes"))
            while built and sum(strategy.nbytes for strategy in built) + nbytes > self._most_bytes:
                built.pop().searcher = None


class ForcedPlanner:
    """Runs one strategy whatever it costs, for tests and benchmarks. `direct` retries what it abandons."""

    def __init__(self, direct: Strategy, forced: Strategy, threads: int) -> None:
        self.direct, self.forced = direct, forced
        self.retried = 0  # queries so far
        forced.searcher = forced.build(threads)

    def plan(
        self, queries: np.ndarray, pending: np.ndarray, k: int, threads: int, precision: int
    ) -> SearchPlan:
        strategy, count = self.direct if precision else self.forced, len(pending)
        self.retried += count if precision else 0
        return SearchPlan(
            strategy.searcher_for(k, count), strategy.cost(k or 1, count), math.inf, strategy.precision
        )


def _cheapest(choices: list[Strategy], k: int, count: int, spent: float) -> tuple[Strategy, float]:
    """The cheapest for this search and as many more as `spent` would pay for, and its cost for this one."""
    costs = {strategy: strategy.cost(k, count) for strategy in choices if strategy.searcher}
    best = min(costs, key=costs.__getitem__)
    searches, least = 1 + spent / costs[best], costs[best] + spent
    for strategy in choices:
        if not strategy.searcher and strategy.build_cost < least:
            costs[strategy] = strategy.cost(k, count)
            if (total := strategy.build_cost + searches * costs[strategy]) < least:
                best, least = strategy, total
    return best, costs[best]
