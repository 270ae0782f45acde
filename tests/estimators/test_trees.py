"""`KDTree` and `BallTree` answer as scikit-learn's do."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

import nearkin

TREES = [
    ("KDTree", {}),
    ("KDTree", {"p": 1}),
    ("KDTree", {"metric": "chebyshev"}),
    ("BallTree", {"metric": DistanceMetric.get_metric("minkowski", p=3)}),
    ("BallTree", {"metric": "seuclidean", "V": np.array([1.0, 3])}),
    ("BallTree", {"metric": "haversine"}),
]
ROWS, QUERIES = np.random.default_rng(0).random((2, 60, 3))


@pytest.mark.parametrize(("name", "options"), TREES)
@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**31), count=st.integers(1, 200), radius=st.floats(0.05, 1.5))
def test_searches_equal_scikit_learns(name, options, seed, count, radius):
    rng = np.random.default_rng(seed)
    rows, queries, k = rng.random((count, 2)), rng.random((8, 2)), rng.integers(count) + 1
    ours, theirs = (getattr(module, name)(rows, **options) for module in (nearkin, neighbors))
    assert_allclose(ours.query(queries, k), theirs.query(queries, k))
    for r in (radius, rng.random(8)):
        answers = [tree.query_radius(queries, r, True, sort_results=True) for tree in (ours, theirs)]
        for mine, expected in zip(*map(np.ravel, answers), strict=True):
            assert_allclose(mine, expected)
        assert_array_equal(*(tree.query_radius(queries, r, count_only=True) for tree in (ours, theirs)))
    radii = [radius, 0.0, 0.3, -1.0]  # scikit-learn would sort them
    expected = [theirs.two_point_correlation(queries, r)[0] for r in radii]
    assert_array_equal(ours.two_point_correlation(queries, radii), expected)


def test_results_take_the_shape_of_the_queries():
    tree, grid = nearkin.KDTree(ROWS), QUERIES.reshape(6, 10, 3)
    assert_array_equal(tree.query(grid, 2)[1], tree.query(QUERIES, 2)[1].reshape(6, 10, 2))
    assert tree.query_radius(grid, np.ones((6, 10))).shape == tree.kernel_density(grid, 1).shape == (6, 10)


@pytest.mark.filterwarnings("ignore:divide by zero")  # scikit-learn's log of a weight of 0
@pytest.mark.parametrize("kernel", ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"])
@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**31), h=st.floats(0.2, 2), p=st.sampled_from([1, 2]), weighted=st.booleans())
def test_kernel_density_equals_scikit_learns(kernel, seed, h, p, weighted):
    weights = np.random.default_rng(seed).integers(4, size=60).astype(float) if weighted else None
    ours, theirs = (module.KDTree(ROWS, p=p, sample_weight=weights) for module in (nearkin, neighbors))
    expected = theirs.kernel_density(QUERIES, h, kernel)
    assert_allclose(ours.kernel_density(QUERIES, h, kernel), expected, rtol=1e-6, atol=1e-9)
    assert_allclose(np.exp(ours.kernel_density(QUERIES, h, kernel, return_log=True)), expected, 1e-6, 1e-9)


def test_a_tree_keeps_its_own_rows_through_pickle_and_fit():
    rows = ROWS.copy()
    tree = nearkin.BallTree(rows, p=1, sample_weight=np.arange(60))
    expected = tree.query(QUERIES, 3), tree.kernel_density(QUERIES, 0.3)
    rows[:] = 0
    copy = pickle.loads(pickle.dumps(tree))
    assert_array_equal(copy.query(QUERIES, 3), expected[0])
    assert_array_equal(copy.kernel_density(QUERIES, 0.3), expected[1])
    assert_array_equal(nearkin.NearestNeighbors(p=1).fit(tree).kneighbors(QUERIES, 3), expected[0])


def test_a_ball_tree_takes_a_function():
    tree = nearkin.BallTree(ROWS, metric=lambda a, b: np.abs(a - b).sum())
    assert_allclose(tree.query(QUERIES[:3], 4), neighbors.BallTree(ROWS, p=1).query(QUERIES[:3], 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: nearkin.KDTree(ROWS, metric="haversine"), "not valid for KDTree"),
        (lambda _: nearkin.KDTree(ROWS, leaf_size=0), "leaf_size"),
        (lambda _: nearkin.KDTree([[np.nan]]), "NaN"),
        (lambda tree: tree.query(QUERIES, 61), "61 neighbours"),
        (lambda tree: tree.query(QUERIES[:, :2]), "3 columns"),
        (lambda tree: tree.query_radius(QUERIES, [1, 2]), "radius"),
        (lambda tree: tree.query_radius(QUERIES, 1, True, True), "count_only"),
        (lambda tree: tree.kernel_density(QUERIES, 0), "bandwidth"),
        (lambda tree: tree.kernel_density(QUERIES, 1, "bell"), "Unknown kernel"),
        (lambda tree: tree.two_point_correlation(QUERIES, [[1]]), "shape"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(nearkin.KDTree(ROWS))
