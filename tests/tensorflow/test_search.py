import numpy as np
import pytest

from nearkin import KNeighborsRegressor
from nearkin.search.index import Neighbors
from tests.search import cases


def fitted(rows, k, metric, **params):
    minkowski = {"p": None, "metric_params": params} if params else {}
    return KNeighborsRegressor(k, metric=metric, **minkowski).fit(rows, np.arange(len(rows)))


def check(answers, rows, queries, k, metric, traced=False, **params):
    model = fitted(rows, k, metric, **params)
    results = answers(model, queries, traced)
    found = Neighbors(results["distances"], results["neighbors"])
    cases.assert_matches_oracle(found, queries, rows, metric, **params)
    # The order of the sums is the engine's, so even rows that rounding alone tells apart come in its order.
    np.testing.assert_array_equal(found, model.kneighbors(queries))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("kind", cases.KINDS)
def test_every_kind_of_data(answers, kind, metric):
    width = [1, 2, 3, 7, 8, 9, 21, 40][(len(kind) + len(metric)) % 8]
    check(answers, *cases.draw(kind, 300, 12, width), 6, metric)


@pytest.mark.parametrize("kind", ["normal", "mass ties", "large offset", "tiny"])
@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("sqeuclidean", {}),
        ("seuclidean", {"V": np.array([1e-6, 1, 4, 1e8, 2])}),
        ("minkowski", {"p": 1, "w": np.array([0, 1, 4, 1e3, 0.1])}),
        ("minkowski", {"p": 2, "w": np.array([0, 1, 4, 1e3, 0.1])}),
    ],
)
def test_squares_and_column_weights(answers, kind, metric, params):
    rows, queries = cases.draw(kind, 200, 10, 5)
    if (metric, kind) == ("sqeuclidean", "tiny"):  # every square would be 0, so there is no model to export
        with pytest.raises(ValueError, match="outside the range"):
            fitted(rows, 4, metric)
    else:
        check(answers, rows, queries, 4, metric, **params)


@pytest.mark.parametrize("name", cases.KNOWN)
def test_known_cases(answers, name):
    metric, rows, query, expected_rows, expected_distances = cases.padded(name, 300, 11)
    results = answers(fitted(rows, len(expected_rows), metric), query)
    assert results["neighbors"][0].tolist() == expected_rows
    assert results["distances"][0] == pytest.approx(expected_distances, rel=1e-15, abs=0)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_the_optimised_graph_in_many_small_blocks(answers, monkeypatch, metric):
    monkeypatch.setattr("nearkin.tensorflow.search.BLOCK_PAIRS", 3000)
    monkeypatch.setattr("nearkin.tensorflow.search._BLOCK_VALUES", 5000)
    monkeypatch.setattr("nearkin.tensorflow.distances._BLOCK_VALUES", 500)
    rows, queries = cases.draw("mass ties", 400, 23, 19)
    check(answers, rows / 7, queries / 7, 9, metric, traced=True)


@pytest.mark.parametrize("k", [3, 64, 257])
def test_edge_sizes(answers, k):
    results = answers(fitted(np.arange(257)[:, None], k, "euclidean"), [[100]])
    assert results["neighbors"][0, :3].tolist() == [100, 99, 101]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_filter_rules_out_nearly_all_rows(tf, metric):
    from nearkin.tensorflow.module import PredictorModule

    rows, queries = cases.draw("large offset", 5000, 5, 16)
    assert (
        PredictorModule(fitted(rows, 5, metric), None).search(tf.constant(queries), None).rows.shape[1] < 20
    )


def test_the_filter_tells_rows_apart_inside_far_clusters(tf):
    from nearkin.tensorflow.module import PredictorModule

    random = np.random.default_rng(0)
    rows = random.normal(size=(4000, 16)) + random.choice([-30, 30], (4000, 1))
    assert (
        PredictorModule(fitted(rows, 5, "euclidean"), None).search(tf.constant(rows[:9]), None).rows.shape[1]
        < 40
    )


def test_long_ties_shorten_a_block_of_queries(tf, monkeypatch):
    from nearkin.tensorflow.module import PredictorModule

    monkeypatch.setattr("nearkin.tensorflow.search.BLOCK_PAIRS", 3000)
    search = PredictorModule(fitted(np.zeros((1000, 20)), 1, "euclidean"), None).search
    assert search.block == 20
    assert search(tf.ones((20, 20), tf.float64), None).rows.shape == (3, 1000)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("scale", [0, 1e-200, 1e-60, 1e-30, 1e12, 1e60, 1e200])
def test_queries_on_another_scale_than_the_rows(answers, metric, scale):
    random = np.random.default_rng(2)
    rows = random.normal(size=(200, 3)) * (random.random((200, 1)) < 0.97)
    check(answers, rows, scale * random.normal(size=(6, 3)), 9, metric)


def test_more_queries_than_the_first_block_and_none(answers, monkeypatch):
    monkeypatch.setattr("nearkin.tensorflow.search.BLOCK_PAIRS", 2000)
    rows, queries = cases.draw("normal", 300, 40, 4)
    check(answers, rows, queries, 3, "euclidean")
    for traced in (False, True):
        results = answers(fitted(rows * 1e-100, 3, "euclidean"), queries[:0], traced)
        assert results["neighbors"].shape == (0, 3)


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_subnormal_rows_stay_apart(answers, kind):
    rows = np.arange(4, dtype=kind)[:, None] * np.finfo(kind).smallest_subnormal
    assert answers(fitted(rows, 1, "euclidean"), rows)["neighbors"].ravel().tolist() == [0, 1, 2, 3]
