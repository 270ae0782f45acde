"""Direct distances agree with the oracle, and every filter gives their very bits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.search import scattered
from nearkin.search.engine import executor
from nearkin.search.engine.split import SplitSearcher
from nearkin.search.strategies.direct import Direct
from nearkin.search.strategies.row_scan import RowScan
from nearkin.search.strategies.scan import ByteScan, FloatScan, ShortScan
from nearkin.search.strategies.sketch import SketchScan
from nearkin.search.strategies.tree import TreeSearcher
from nearkin.simd.isa import runnable
from tests.search import cases
from tests.search.forced import (
    STRATEGIES,
    TESTED_FILTERS,
    AlwaysShortlists,
    NarrowSketchScan,
    applies,
    forced_index,
)

METRICS = ("euclidean", "manhattan", "cosine")


def assert_filters_agree(rows, queries, k, metric, strategies=TESTED_FILTERS, isa=None, **params):
    direct = forced_index(Direct, rows, metric, **params)
    expected = direct.nearest(queries, k)
    cases.assert_matches_oracle(expected, queries, rows, metric, **params)
    radii = expected.distances[:, -1]
    matches = direct.within(queries, radii)
    assert np.array_equal(matches.rows[matches.offsets[:-1, None] + np.arange(k)], expected.rows)
    for strategy in strategies:
        if applies(strategy, rows, metric, **params):
            index = forced_index(strategy, rows, metric, isa, **params)
            np.testing.assert_equal(index.nearest(queries, k, 2), expected, strategy.__name__)
            np.testing.assert_equal(index.within(queries, radii, 2), matches, strategy.__name__)
            assert not index.planner.retried


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", cases.KINDS)
def test_hard_data(kind, metric):
    for count, width, k in ((1500, 3, 5), (700, 37, 70)):
        assert_filters_agree(*cases.draw(kind, count, 13, width), k, metric)


@given(
    kind=st.sampled_from(sorted(cases.KINDS)),
    metric=st.sampled_from(METRICS),
    count=st.integers(1, 1200),
    queries=st.integers(1, 15),
    width=st.integers(1, 70),
    k=st.integers(1, 300),
    seed=st.integers(0, 2**32),
)
def test_any_shape(kind, metric, count, queries, width, k, seed):
    assert_filters_agree(*cases.draw(kind, count, queries, width, seed), min(k, count), metric)


@pytest.mark.parametrize("scale", [1e-42, 1e-28, 1e-20, 1e17, 1e19, 1e28, 1e37])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_scan_of_rows_near_the_ends_of_float32(scale, dtype):
    rows, queries = (dtype(scale * part) for part in cases.draw("normal", 100, 7, 19))
    for metric in METRICS:
        assert_filters_agree(rows, queries, 3, metric, [RowScan])


@pytest.mark.parametrize("strategy", [ByteScan, FloatScan, RowScan, NarrowSketchScan])
@pytest.mark.parametrize("kind", ["normal", "mass ties", "sorted", "zero rows"])
def test_threads_share_out_the_rows_for_few_queries(strategy, kind, monkeypatch):
    monkeypatch.setattr(executor, "_SHORTEST_PART", 1)
    shares = []
    monkeypatch.setattr(
        executor, "SplitSearcher", lambda parts: shares.append(len(parts)) or SplitSearcher(parts)
    )
    for count, metric in ((1, "euclidean"), (7, "cosine")):
        rows, queries = cases.draw(kind, 4001, count, 20)
        expected = forced_index(Direct, rows, metric).nearest(queries, 5)
        np.testing.assert_equal(forced_index(strategy, rows, metric).nearest(queries, 5, 3), expected)
    assert shares == [3, 3]


@pytest.mark.parametrize(("count", "threads", "k"), [(15_361, 16, 2), (53_761, 32, 5), (2049, 64, 1)])
def test_no_share_of_the_rows_is_left_with_too_few(count, threads, k, monkeypatch):
    monkeypatch.setattr(executor, "_SHORTEST_PART", 1)
    rows, queries = cases.draw("normal", count, 4, 5)
    for strategy in (ByteScan, RowScan):
        found = forced_index(strategy, rows, "euclidean").nearest(queries, k, threads)
        cases.assert_matches_oracle(found, queries, rows, "euclidean")


@pytest.mark.parametrize(
    ("levels", "width", "k", "alone"),
    [(10**6, 2, 5, (0, 5)), (300, 2, 5, (1, 200)), (4, 3, 5, (1000, 1000)), (10**6, 24, 48, (1000, 1000))],
    ids=["no ties", "short ties", "long ties", "too many leaves"],
)
def test_queries_descend_alone_only_where_their_lists_fail(levels, width, k, alone, monkeypatch):
    rows, queries = np.split(np.random.default_rng(0).integers(levels, size=(21_000, width)), [20_000])
    descents, descend = [], TreeSearcher.search
    monkeypatch.setattr(
        TreeSearcher,
        "search",
        lambda tree, task: descents.extend(task.results.query_indices) or descend(tree, task),
    )
    found = forced_index(AlwaysShortlists, rows, "euclidean").nearest(queries, k)
    np.testing.assert_equal(found, forced_index(Direct, rows, "euclidean").nearest(queries, k))
    assert alone[0] <= len(descents) <= alone[1]


@pytest.mark.parametrize("strategy", [ByteScan, FloatScan, NarrowSketchScan])
@pytest.mark.parametrize("k", [10, 100])
def test_a_threshold_that_was_guessed_too_low_is_noticed(strategy, k):
    rows, queries = cases.draw("normal", 20_000, 3, 16)
    rows[scattered(len(rows), k - 1)] = queries[0]  # all but the last neighbour come first in the scan
    index = forced_index(strategy, rows, "euclidean")
    cases.assert_matches_oracle(index.nearest(queries, k), queries, rows, "euclidean")
    assert index.planner.retried == 1


@pytest.mark.parametrize("isa", runnable())
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_every_instruction_set(isa, metric):
    for kind in ("extreme bytes", "normal", "few directions"):
        assert_filters_agree(*cases.draw(kind, 333, 13, 131), 4, metric, isa=runnable()[isa])


@pytest.mark.parametrize("isa", runnable())
def test_the_widest_byte_rows_do_not_overflow(isa):
    rows = np.repeat(np.uint8([[255], [0], [254], [1]]), 32_768, axis=1)
    assert_filters_agree(rows, rows, 4, "euclidean", [ByteScan, ShortScan], runnable()[isa])


@pytest.mark.parametrize("name", cases.KNOWN)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_known_answers(name, strategy):
    metric, rows, query, expected_rows, distances = cases.padded(name, copies=300, columns=20)
    found = forced_index(strategy if applies(strategy, rows, metric) else FloatScan, rows, metric).nearest(
        query, len(distances)
    )
    assert found.rows.tolist() == [expected_rows]
    assert found.distances.tolist() == [distances]


@pytest.mark.parametrize("count", [255, 256, 257])
@pytest.mark.parametrize(
    "strategy", [strategy for strategy in STRATEGIES if not issubclass(strategy, SketchScan)]
)
def test_edge_sizes(count, strategy):
    index = forced_index(strategy, np.arange(count)[:, None], "euclidean")
    for k in (3, 64, 65, count):
        rows = index.nearest(np.arange(count)[:, None], k).rows
        assert rows[100, :3].tolist() == [100, 99, 101]
        assert rows[0].tolist() == list(range(k))


def _covariance(width):
    mixing = np.random.default_rng(1).normal(size=(width, width)) + 3 * np.eye(width)
    return mixing @ mixing.T


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("chebyshev", {}),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 1.5}),
        ("minkowski", {"p": 12}),
        ("minkowski", {"p": 1, "w": np.arange(9.0)}),
        ("minkowski", {"p": 2.5, "w": np.arange(9.0)}),
        ("sqeuclidean", {}),
        ("seuclidean", {"V": 10.0 ** np.arange(-4, 5)}),
        ("mahalanobis", {"VI": _covariance(9)}),
        ("correlation", {}),
    ],
)
def test_other_metrics(metric, params):
    for kind in ("normal", "large offset", "heavy tails", "mass ties", "near duplicates", "far queries"):
        assert_filters_agree(*cases.draw(kind, 900, 9, 9), 6, metric, **params)


@pytest.mark.parametrize("isa", runnable())
@pytest.mark.parametrize("levels", [2, 5])
def test_hamming(levels, isa):
    rng = np.random.default_rng(0)
    rows, queries = rng.integers(levels, size=(3000, 21)), rng.integers(levels + 1, size=(9, 21))
    rows[1::400] = queries[:8]  # with values that the levels' sample does not see
    assert_filters_agree(rows, queries, 6, "hamming", isa=runnable()[isa])


def test_haversine():
    rng = np.random.default_rng(0)
    globe = rng.uniform(-1, 1, (800, 2)) * [np.pi / 2, np.pi]
    street = [0.85, np.pi] + 1e-9 * rng.normal(size=(400, 2))
    cities = rng.permutation(np.vstack([globe, street]))
    assert_filters_agree(cities[20:], cities[:20], 6, "haversine")
