"""Chooses how to search, from costs and from trials on the data itself. No choice changes an answer.

Nothing is built until the queries in hand, with those already served, repay the building.
"""

import math
import os
import threading
from collections import Counter

import numpy as np

from nearkin.search.options import FILTER_CALL, DirectOption, Option, TreeOption, filter_options
from nearkin.search.searcher import Searcher
from nearkin.search.source import Source, scattered
from nearkin.simd.isa import InstructionSet

_TRIAL_QUERIES = 24
_LEAST_BUDGET = 10_000
_TYPICAL_MATCHES = 16  # stands in for k in a radius search


class Planner:
    def __init__(self, source: Source, isa: InstructionSet) -> None:
        self.source, self.isa = source, isa
        self.direct = DirectOption(source, isa)
        self.allowance = 5 * source.rows.size + 28 * len(source.rows) - source.facts.nbytes + (48 << 20)
        self._trivial_queries = 1.25 * FILTER_CALL // self.direct.cost(1, 1)
        self._filters: list[Option] | None = None
        self._spent: Counter[int] = Counter()  # since the last building, at each precision or above
        self._locks: dict[int, threading.RLock] = {}  # by process: a fork may copy one that is held

    def choose(
        self, queries: np.ndarray, places: np.ndarray, k: int, threads: int, precision: int
    ) -> tuple[Option, Searcher]:
        """Pick, and build if need be, the cheapest way with at least this precision."""
        options = [option for option in self.options() if option.serves(precision, k)]
        wanted, count = k or min(_TYPICAL_MATCHES, len(self.source)), len(places)
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            spent = self._spent[precision]
            while not (best := self._cheapest(options, wanted, count, spent)).is_sure(wanted):
                rival = min(option.cost(wanted, count) for option in options if option.is_sure(wanted))
                best.try_out(queries[places[scattered(count, _TRIAL_QUERIES)]], wanted, rival / count)
            if best.searcher:
                self._spent.update(dict.fromkeys(range(precision + 1), int(best.cost(wanted, count))))
            else:
                self._make_room(best)
                best.searcher, self._spent = best.build(threads), Counter()
            return best, best.searcher_for(k, count)

    def is_trivial(self, queries: int) -> bool:
        """Whether measuring every row costs less than calling a filter."""
        return queries <= self._trivial_queries

    def budget(self, option: Option, k: int) -> float:
        """What a query may spend on hits and verifying before a more precise option takes it over."""
        if not option.has_budget:
            return math.inf
        k, many = k or min(_TYPICAL_MATCHES, len(self.source)), 1000
        # A tree takes long to build, so an unbuilt one counts only beside another, which has repaid that.
        finer = [
            other.cost(k, many) / many
            for other in self.options()
            if other.precision > option.precision
            and (other.searcher or type(other) is not TreeOption or type(option) is TreeOption)
        ]
        return min(finer) + _LEAST_BUDGET + 3 * option.collecting(k, 10)

    def options(self) -> list[Option]:
        if self._filters is None:
            self._filters = [
                option for option in filter_options(self.source, self.isa) if option.nbytes <= self.allowance
            ]
        return [*self._filters, self.direct]

    @staticmethod
    def _cheapest(options: list[Option], k: int, count: int, spent: float) -> Option:
        """For this search, and for as many more like it as would have cost `spent` with what is built."""
        costs = {option: option.cost(k, count) for option in options if option.searcher}
        best = min(costs, key=costs.__getitem__)
        searches, least = 1 + spent / costs[best], costs[best] + spent
        for option in options:
            if not option.searcher and option.build_cost < least:
                total = option.build_cost + searches * option.cost(k, count)
                best, least = (option, total) if total < least else (best, least)
        return best

    def _make_room(self, wanted: Option) -> None:
        built = [option for option in self.options() if option.searcher]
        while sum(option.nbytes for option in built) + wanted.nbytes > self.allowance:
            built.sort(key=lambda option: option.nbytes)
            built.pop().searcher = None
