"""Chooses how to search, from costs and from trials on the data itself. No choice changes an answer.

Nothing is built until the queries in hand, with those already served, repay the building.
"""

import math
import os
import threading
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nearkin.search.engine.rows import Source, scattered
from nearkin.search.engine.strategy import Searcher
from nearkin.search.strategies.options import FILTER_CALL, DirectOption, Option, TreeOption, filter_options
from nearkin.simd.isa import InstructionSet

_TRIAL_QUERIES = 24
_LEAST_BUDGET = 10_000
_TYPICAL_MATCHES = 16  # stands in for k in a radius search


class Plan(NamedTuple):
    searcher: Searcher
    cost: float
    budget: float  # what a query may spend on hits and verifying before a more precise option takes it over
    finer: int  # the precision that it then needs


class Planner:
    def __init__(self, source: Source, isa: InstructionSet) -> None:
        self.source, self.isa = source, isa
        self.direct = DirectOption(source, isa)
        self.allowance = 5 * source.rows.size + 28 * len(source.rows) - source.facts.nbytes + (48 << 20)
        self._trivial_queries = 1.25 * FILTER_CALL // self.direct.cost(1, 1)
        self._filters: list[Option] | None = None
        self._spent = [0.0] * (self.direct.precision + 1)  # since the last building, from each precision up
        self._locks: dict[int, threading.RLock] = {}  # by process: a fork may copy one that is held

    def choose(self, queries: np.ndarray, places: np.ndarray, k: int, threads: int, precision: int) -> Plan:
        """Pick, and build if need be, the cheapest way with at least this precision."""
        options = [option for option in self.options() if option.serves(precision, k)]
        wanted, count = k or min(_TYPICAL_MATCHES, self.source.count), len(places)
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            while True:
                best, cost = _cheapest(options, wanted, count, self._spent[precision])
                if best.is_sure(wanted):
                    break
                rival = min(option.cost(wanted, count) for option in options if option.is_sure(wanted))
                best.try_out(queries[places[scattered(count, _TRIAL_QUERIES)]], wanted, rival / count)
            if not best.searcher:
                self._make_room(best)
                best.searcher, self._spent = best.build(threads), [0.0] * len(self._spent)
            for level in range(precision + 1):
                self._spent[level] += cost
            return Plan(best.searcher_for(k, count), cost, self._budget(best, wanted), best.precision + 1)

    def is_trivial(self, queries: int) -> bool:
        """Whether measuring every row costs less than calling a filter."""
        return queries <= self._trivial_queries

    def _budget(self, option: Option, k: int) -> float:
        if not option.has_budget:
            return math.inf
        # A tree takes long to build, so an unbuilt one counts only beside another, which has repaid that.
        finer = [
            other.cost(k, 1000) / 1000
            for other in self.options()
            if other.precision > option.precision
            and (other.searcher or type(other) is not TreeOption or type(option) is TreeOption)
        ]
        return min(finer) + _LEAST_BUDGET + 3 * option.collecting(k, 10)

    def options(self) -> list[Option]:
        if self._filters is None:
            fitting = [it for it in filter_options(self.source, self.isa) if it.nbytes <= self.allowance]
            # In this order, `_cheapest` seldom needs the costs of those that are dear to build.
            self._filters = sorted(fitting, key=attrgetter("build_cost"))
        return [*self._filters, self.direct]

    def _make_room(self, wanted: Option) -> None:
        built = [option for option in self.options() if option.searcher]
        while sum(option.nbytes for option in built) + wanted.nbytes > self.allowance:
            built.sort(key=attrgetter("nbytes"))
            built.pop().searcher = None


def _cheapest(options: list[Option], k: int, count: int, spent: float) -> tuple[Option, float]:
    """For this search, and as many more like it as would have cost `spent`. With its cost for this one."""
    costs = {option: option.cost(k, count) for option in options if option.searcher}
    best = min(costs, key=costs.__getitem__)
    searches, least = 1 + spent / costs[best], costs[best] + spent
    for option in options:
        if not option.searcher and option.build_cost < least:
            costs[option] = option.cost(k, count)
            if (total := option.build_cost + searches * costs[option]) < least:
                best, least = option, total
    return best, costs[best]
