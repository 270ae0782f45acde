"""The planner keeps its searchers within the memory that docs/how-it-works.md allows."""

import gc
import tracemalloc

import numpy as np
import pytest

from nearkin.metrics import resolve_metric
from nearkin.search.engine.rows import TrainingRows
from nearkin.search.engine.strategy import Precision
from nearkin.search.indexes.dense import DenseIndex
from nearkin.search.strategies import FILTERS
from nearkin.search.strategies.direct import Direct
from nearkin.simd.isa import chosen
from tests.search.forced import forced_index

EUCLIDEAN = resolve_metric("euclidean", {})


def bytes_kept(build):
    tracemalloc.start()
    try:
        searcher = build(1)
        gc.collect()
        return searcher and tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(40_000, 3), (20_000, 24), (6_000, 300)], ids=str)
def test_a_strategy_keeps_no_more_than_it_tells_the_planner(shape):
    training = TrainingRows(np.random.default_rng(0).normal(size=shape), EUCLIDEAN)
    strategies = [kind(training, chosen()) for kind in FILTERS if kind.applies(training)]
    assert strategies
    for strategy in strategies:
        strategy.build(1)  # compiles
        assert bytes_kept(strategy.build) <= strategy.nbytes + (1 << 17), type(strategy).__name__


def built_bytes(planner):
    return sum(it.nbytes for it in planner.strategies if it.searcher and it is not planner.direct)


def test_searchers_are_dropped_to_make_room_and_answers_stay():
    rng = np.random.default_rng(0)
    rows, queries = rng.normal(size=(20_000, 24)), rng.normal(size=(3000, 24))
    expected = forced_index(Direct, rows, "euclidean").nearest(queries[:200], 5)
    roomy, tight = DenseIndex(rows, EUCLIDEAN), DenseIndex(rows, EUCLIDEAN)
    limit = tight.planner._most_bytes = 5 * rows.size  # the fixed allowance would hold all at this size
    for precision in (Precision.BYTES, Precision.SHORTS, Precision.FLOAT32, Precision.FLOAT64):
        for index in (roomy, tight):
            index.planner.plan(queries, np.arange(len(queries)), 5, 1, precision)
        assert built_bytes(tight.planner) <= limit
        np.testing.assert_equal(tight.nearest(queries[:200], 5), expected)
        assert built_bytes(tight.planner) <= limit
    assert built_bytes(roomy.planner) > limit
