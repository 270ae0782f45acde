"""Brute force over a list of rows for each query. It serves filtered searches that leave a query few rows."""

from typing import Any

import numpy as np

from nearkin.runtime.jit import kernel
from nearkin.search.eligibility import RowLists
from nearkin.search.engine.collector import ANY_KEY, ResultBuffers, Verifier, verify
from nearkin.search.engine.planner import SearchPlan
from nearkin.search.engine.rows import TrainingRows
from nearkin.search.engine.strategy import DenseSearcher, Outcome, Task
from nearkin.simd.intrinsics import LANES


class ListSearcher(DenseSearcher):
    """It serves one search, so it is its own planner."""

    def __init__(self, training: TrainingRows, lists: RowLists) -> None:
        super().__init__(training)
        self._lists = lists

    def plan(self, queries: Any, pending: np.ndarray, k: int, threads: int, precision: int) -> SearchPlan:
        pairs = (self._lists.stops - self._lists.starts).sum()
        return SearchPlan(self, pairs * (3 + 2 * self.training.measure_cost))

    def arrange(self, queries: np.ndarray, indices: np.ndarray, threads: int) -> np.ndarray:
        """Queries with the same list find its rows in the cache."""
        return indices[np.argsort(self._lists.starts[indices])]

    def search(self, task: Task) -> Outcome:
        states = task.new_states()
        states["worst_key"] = ANY_KEY
        _measure_lists(self._lists, self.verifier_for(task), task.results, states)
        return Outcome(states["found"], np.zeros(len(states), bool))


@kernel
def _measure_lists(lists: RowLists, verifier: Verifier, results: ResultBuffers, states: np.ndarray) -> None:
    for query in range(len(states)):
        index, done = results.query_indices[query], 0
        rows = lists.rows[lists.starts[index] : lists.stops[index]]
        while done < len(rows):  # in short runs at first, when most rows must be sorted
            count = min(max(done, LANES), verifier.work.shape[1] - 1, len(rows) - done)
            for at in range(count):
                verifier.work[1, at] = rows[done + at]
            verify(verifier, results, states, query, count)
            done += count
