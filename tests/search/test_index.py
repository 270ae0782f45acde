"""The index as the layers above use it, with the planner free to choose."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import KNeighborsRegressor
from nearkin.metrics import resolve_metric
from nearkin.runtime.progress import watching
from nearkin.search import build_index
from nearkin.search.engine import jobs
from nearkin.search.indexes.deduplicated import DeduplicatedIndex
from nearkin.search.strategies.direct import Direct
from nearkin.search.strategies.row_scan import RowScan
from nearkin.search.strategies.scan import ByteScan
from nearkin.search.strategies.sketch import SketchScan
from nearkin.search.strategies.tree import DoubleKdTree
from nearkin.search.strategies.tree_shortlist import KdTreeWithShortlists
from tests.oracle import search as oracle
from tests.search import cases
from tests.search.forced import forced_index


def index_of(rows, metric="euclidean", **params):
    return build_index(rows, resolve_metric(metric, params), 2)


def built(index, ignored=(Direct, RowScan)):
    """The strategies that hold codes. A row scan, like direct search, also takes the odd leftover query."""
    return [type(it) for it in index.planner.strategies if it.searcher and type(it) not in ignored]


@pytest.mark.parametrize("kind", cases.KINDS)
@pytest.mark.parametrize("width", [2, 24])
def test_planned_search_is_exact(kind, width):
    rows, queries = cases.draw(kind, 6000, 1000, width)
    done = []
    with watching(done.append):
        found = index_of(rows).nearest(queries, 4, 2)
    np.testing.assert_equal(found, forced_index(Direct, rows, "euclidean").nearest(queries, 4, 2))
    assert sum(done) == len(queries)


def test_answers_do_not_depend_on_batch_or_threads():
    rows, queries = cases.draw("heavy tails", 30_000, 300, 12)
    together = index_of(rows).nearest(queries, 3, 2)
    index = index_of(rows)
    alone = [index.nearest(query[None], 3) for query in queries]
    np.testing.assert_equal(tuple(map(np.concatenate, zip(*alone, strict=True))), together)
    assert built(index), "many single queries repay a filter too"


@pytest.mark.parametrize(
    ("kind", "width", "expected"),
    [
        ("normal", 3, KdTreeWithShortlists),
        ("normal", 48, ByteScan),
        ("few directions", 48, KdTreeWithShortlists),
    ],
)
def test_the_planner_follows_the_data(kind, width, expected):
    rows, queries = cases.draw(kind, 60_000, 20_000, width)
    index = index_of(rows)
    index.nearest(queries, 1, 2)
    assert built(index) == [expected]


def test_a_few_queries_build_no_codes():
    rows, queries = cases.draw("float32", 20_000, 6, 40)
    index = index_of(rows)
    cases.assert_matches_oracle(index.nearest(queries, 3, 2), queries, rows, "euclidean")
    assert built(index, ignored=[Direct]) == [RowScan]


def test_wide_rows_with_structure_are_sketched():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((20_000, 30), np.float32) @ rng.standard_normal((30, 512), np.float32)
    index = index_of(rows)
    found = index.nearest(rows, 3, 2)
    assert built(index) == [SketchScan]
    cases.assert_matches_oracle(type(found)(found.distances[:3], found.rows[:3]), rows[:3], rows, "euclidean")


def test_clusters_too_fine_for_float32_get_a_float64_tree():
    rows, queries = cases.draw("far clusters", 20_000, 5000, 2)
    index = index_of(rows)
    index.nearest(queries, 3, 2)
    assert DoubleKdTree in built(index)


@pytest.mark.parametrize("width", [15, 16, 64])
def test_zero_columns_change_nothing(width):
    rows, queries = cases.draw("normal", 100_000, 3000, 2)
    padded = index_of(np.pad(rows, ((0, 0), (0, width - 2))))
    found = padded.nearest(np.pad(queries, ((0, 0), (0, width - 2))), 3, 2)
    np.testing.assert_equal(found, index_of(rows).nearest(queries, 3, 2))


def test_all_neighbours_of_a_long_line():
    assert np.all(index_of(np.arange(60_000)[:, None]).nearest_others(1, 2).distances == 1)


def test_a_row_among_its_copies_is_left_out_by_index():
    found = index_of(np.array([[5], [5], [5], [9]])).nearest_others(1)
    assert found.rows.ravel().tolist() == [1, 0, 0, 0]
    assert found.distances.ravel().tolist() == [0, 0, 0, 4]


def test_two_values_in_fifty_thousand_copies():
    found = index_of(np.repeat([[8], [3]], 50_000, axis=0)).nearest(np.full((50_000, 1), 5), 2, 2)
    assert np.all(found.distances == 2)
    assert np.all(found.rows == [50_000, 50_001])


@pytest.mark.parametrize("metric", ["manhattan", "cosine"])
def test_copies_answer_as_single_rows_do(metric):
    rng = np.random.default_rng(0)
    rows, queries = rng.integers(3, size=(3000, 2)), rng.integers(5, size=(12, 2)) / 2
    index, plain = index_of(rows, metric), forced_index(Direct, rows, metric)
    assert isinstance(index, DeduplicatedIndex)
    for k in (1, 9, 10, 330, 400, 800, 3000):
        np.testing.assert_equal(index.nearest(queries, k), plain.nearest(queries, k))
    np.testing.assert_equal(index.within(queries, 1.0), plain.within(queries, 1.0))
    payload = rng.integers(9, size=(3000, 2)).astype(float)
    for own in (np.arange(30), np.flatnonzero(rows.any(axis=1))[:30]):
        radii = rng.integers(3, size=30).astype(float)
        np.testing.assert_equal(*(it.tally(rows[own], radii, payload, own=own) for it in (index, plain)))


@pytest.mark.parametrize("count", [200, 3000])
@pytest.mark.parametrize("outlier", [1e12, 1e17])
def test_a_row_left_out_among_copies_leaves_no_trace(count, outlier):
    targets = np.r_[outlier, np.full(count - 1, 0.1)]
    left_out = KNeighborsRegressor(3).fit(np.zeros((count, 1)), targets).predict(None)
    assert left_out[0] == pytest.approx(0.1, rel=1e-12)


def test_a_tally_sums_inside_and_on_the_band():
    rng = np.random.default_rng(0)
    rows, payload = rng.integers(5, size=(900, 4)), rng.normal(size=(900, 3))
    own, radii = np.arange(40), np.sqrt(rng.integers(6, size=40)) * (1 + 1e-12)
    truth = oracle.distance_matrix(rows[own], rows)
    truth[own, own] = np.inf
    band = np.isclose(truth, radii[:, None], rtol=1e-10, atol=0)
    for form in (payload, sparse.csr_array(payload)):
        tally = index_of(rows).tally(rows[own], radii, form, 2, own)
        np.testing.assert_allclose(tally.band, band @ payload, atol=1e-12)
        np.testing.assert_allclose(tally.inside, ((truth < radii[:, None]) & ~band) @ payload, atol=1e-12)


def test_matches_come_in_bounded_batches():
    rows, queries = cases.draw("normal", 4000, 300, 2)
    batches = []
    index_of(rows).visit_within(
        queries, np.inf, lambda places, found: batches.append((places, len(found.rows)))
    )
    assert max(size for _, size in batches) <= jobs.MOST_MATCHES
    assert sum(size for _, size in batches) == 4000 * 300
    assert sorted(np.concatenate([places for places, _ in batches])) == list(range(300))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(
    "kind", ["normal", "bytes", "large offset", "mass ties", "far queries", "tiny", "outliers"]
)
def test_sparse_rows_give_the_bits_of_dense_ones(metric, kind):
    rng = np.random.default_rng(0)
    rows, queries = (values * (rng.random(values.shape) < 0.1) for values in cases.draw(kind, 700, 20, 30))
    dense = index_of(rows, metric)
    for k in (3, 100):
        expected = dense.nearest(queries, k)
        for index in (index_of(sparse.csc_matrix(rows), metric), dense):
            for asked in (queries, sparse.csr_array(queries)):
                np.testing.assert_equal(index.nearest(asked, k, 2), expected)
                radii = expected.distances[:, -1]
                np.testing.assert_equal(index.within(asked, radii), dense.within(queries, radii))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_queries_that_repeat_get_the_answers_of_each_alone(metric):
    rows, queries = cases.draw("mass ties", 2000, 400, 3)
    index, reported = index_of(rows, metric), []
    with watching(reported.append):
        found = index.nearest(queries, 90, 2)
    assert isinstance(index, DeduplicatedIndex)
    assert sum(reported) == len(queries)
    np.testing.assert_equal(found, forced_index(Direct, rows, metric).nearest(queries, 90))


def test_a_function_as_the_metric():
    def metric(a, b):
        return np.abs(a - b).max()

    rows, queries = cases.draw("mass ties", 60, 5, 4)
    truth = cdist(queries + 2, rows + 2, metric)
    index = index_of(rows + 2, metric)
    assert np.array_equal(index.nearest(queries + 2, 7).rows, np.argsort(truth, axis=1, kind="stable")[:, :7])
    assert np.array_equal(np.diff(index.within(queries + 2, 1.0).offsets), (truth <= 1).sum(axis=1))


def test_an_index_pickles():
    rows, queries = cases.draw("normal", 3000, 500, 3)
    index = index_of(rows, "mahalanobis", V=np.diag([1.0, 2, 3]))
    expected = index.nearest(queries, 2)
    np.testing.assert_equal(pickle.loads(pickle.dumps(index)).nearest(queries, 2), expected)
