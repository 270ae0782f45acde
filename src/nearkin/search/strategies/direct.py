"""Brute force: measures every row exactly, with no filter.

It serves a query or two, metrics that no filter can bound, and the queries that every filter has abandoned.
"""

import math
from typing import Any

import numpy as np

from nearkin.runtime.jit import kernel
from nearkin.search.engine.collector import ANY_KEY, ResultBuffers, Verifier, verify
from nearkin.search.engine.rows import BLOCK_VALUES, TrainingRows
from nearkin.search.engine.strategy import DenseSearcher, Outcome, Precision, Searcher, Strategy, Task
from nearkin.simd.intrinsics import LANES
from nearkin.simd.isa import InstructionSet

_CACHED_BYTES = 8 << 20  # larger tables are read from main memory
_ALL_ROWS = np.empty(0, np.int32)


class Direct(Strategy):
    precision = Precision.EXACT

    def __init__(self, training: TrainingRows, isa: InstructionSet) -> None:
        super().__init__(training, isa)
        self.searcher = self.build(1)

    @classmethod
    def applies(cls, training: TrainingRows) -> bool:
        return True

    def cost(self, k: int, queries: int) -> float:
        rows, nbytes = self.training.count, self.training.rows.nbytes
        each = rows * (1.3 * self.training.measure_cost + 1) + 15 * k * math.log2(2 * rows / k)
        return 0.025 * nbytes * (nbytes > _CACHED_BYTES) + queries * each

    def build(self, threads: int) -> Searcher:
        return DirectSearcher(self.training)


class DirectSearcher(DenseSearcher):
    def __init__(self, training: TrainingRows) -> None:
        super().__init__(training)
        subset = _ALL_ROWS if training.subset is None else training.subset
        self._rows = subset, training.count, max(LANES, BLOCK_VALUES // training.rows[0].nbytes)

    def search(self, task: Task) -> Outcome:
        states = task.new_states()
        if task.radii is None:
            states["worst_key"] = ANY_KEY
        # Numba takes plain tuples sooner than named ones, which shows in the latency of a single query.
        _measure_all(tuple(self.verifier_for(task)), tuple(task.results), states, *self._rows)
        return Outcome(states["found"], np.zeros(len(states), bool))


@kernel
def _measure_all(
    verifier_fields: Any, result_fields: Any, states: np.ndarray, subset: np.ndarray, total: int, block: int
) -> None:
    """All queries meet one block of rows before the next, so that the block stays in the cache."""
    verifier, results = Verifier(*verifier_fields), ResultBuffers(*result_fields)
    # Each block's merge costs up to k.
    start, block = 0, min(max(block, results.k), verifier.work.shape[1] - 1)
    while start < total:
        count = min(max(start, LANES), block, total - start)  # short at first, when most rows must be sorted
        for query in range(len(states)):
            for at in range(count):
                verifier.work[1, at] = subset[start + at] if len(subset) else start + at
            verify(verifier, results, states, query, count)
        start += count
