"""Scoring each pair once gives the very lists that measuring every pair from both sides gives."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.metrics import resolve_metric
from nearkin.runtime.progress import watching
from nearkin.search import accept_rows
from nearkin.search.engine.planner import SearchPlan
from nearkin.search.indexes.dense import DenseIndex
from nearkin.search.strategies import self_join
from nearkin.search.strategies.cells import CellSearcher
from nearkin.search.strategies.direct import Direct
from nearkin.search.strategies.scan import ByteScan
from tests.search import cases
from tests.search.forced import NarrowLongSketchScan, forced_index


def assert_exact(rows, k, metric="euclidean", strategy=ByteScan, budget=math.inf, **params):
    resolved = resolve_metric(metric, params)
    planner = DenseIndex(accept_rows(rows, resolved), resolved).planner
    training, isa = planner.direct.training, planner.direct.isa
    cells = CellSearcher(training, isa, ByteScan.dtype, 192, 1).approximate()
    # Such costs make the executor cut many short tasks, so that each scans few rows beyond its own.
    found = self_join.search_nearby(planner, SearchPlan(cells, 1e9, budget, ByteScan.precision), k, 2)
    scan = SearchPlan(strategy(training, isa).build(1), 4e9, budget, strategy.precision)
    self_join.complete(planner, scan, found, 2)
    np.testing.assert_equal(found, forced_index(Direct, rows, metric, **params).nearest(rows, k))
    cases.assert_matches_oracle(found._make(part[:9] for part in found), rows[:9], rows, metric, **params)


@pytest.mark.parametrize("strategy", [ByteScan, NarrowLongSketchScan])
@pytest.mark.parametrize("kind", cases.KINDS)
def test_hard_data(kind, strategy):
    assert_exact(cases.draw(kind, 600, 0, 18)[0], 7, strategy=strategy)


@given(
    kind=st.sampled_from(sorted(cases.KINDS)),
    count=st.integers(1, 500),
    width=st.integers(1, 30),
    k=st.integers(1, 120),
    seed=st.integers(0, 2**32),
)
def test_any_shape(kind, count, width, k, seed):
    assert_exact(cases.draw(kind, count, 0, width, seed)[0], min(k, count))


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("cosine", {}),
        ("correlation", {}),
        ("sqeuclidean", {}),
        ("minkowski", {"p": 2, "w": np.arange(9.0)}),
        ("seuclidean", {"V": 10.0 ** np.arange(-4, 5)}),
        ("mahalanobis", {"VI": np.eye(9) + 0.3}),
    ],
)
def test_every_metric_gives_the_same_bits_from_either_side(metric, params):
    for kind in ("normal", "float32", "near duplicates"):
        assert_exact(cases.draw(kind, 500, 0, 9)[0], 12, metric, **params)


def test_haversine_gives_the_same_bits_from_either_side():
    assert_exact(np.random.default_rng(0).uniform(-1.5, 1.5, (500, 2)), 12, "haversine")


def test_abandoned_rows_still_reach_the_lists_of_others():
    rows = cases.draw("normal", 1500, 0, 20)[0]
    rows[::2] = rows[0] + 1e-6 * rows[::2]  # bytes cannot tell these apart
    assert_exact(rows, 5, budget=1000)


@pytest.fixture(scope="module")
def topics():
    """Rows so spread out that no cell can be skipped, though most neighbours lie in the nearest cells."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((60_000, 30), np.float32) @ rng.standard_normal((30, 100), np.float32)


@pytest.mark.parametrize("is_same", [True, False])
def test_an_index_joins_only_its_own_rows_and_reports_each_once(topics, is_same, monkeypatch):
    joins, complete, answered = [], self_join.complete, []
    monkeypatch.setattr(self_join, "complete", lambda *given: joins.append(complete(*given)))
    queries = topics.copy()
    queries[-1, -1] += not is_same
    with watching(answered.append):
        found = DenseIndex(topics, resolve_metric("euclidean", {})).nearest(queries, 3, 2)
    assert (len(joins), sum(answered)) == (is_same, len(topics))
    last = found._make(part[-20:] for part in found)
    np.testing.assert_equal(last, forced_index(Direct, topics, "euclidean").nearest(queries[-20:], 3))
