import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import nan_euclidean_distances

from nearkin.metrics import resolve_metric
from nearkin.metrics.approximations import ROUGH_POWER_ERROR, rough_power
from nearkin.metrics.sets import SET_FORMULAS
from nearkin.search import build_index
from nearkin.simd.emit import F32
from nearkin.simd.routine import Routine
from tests.search import cases


def all_distances(queries, rows, metric, **params):
    found = build_index(rows, resolve_metric(metric, params)).nearest(queries, len(rows))
    return np.take_along_axis(found.distances, np.argsort(found.rows, axis=1), axis=1)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("cityblock", {}),
        ("chebyshev", {}),
        ("minkowski", {"p": 0.5}),
        ("minkowski", {"p": 3, "w": np.arange(70.0)}),
        ("minkowski", {"p": np.inf, "w": np.arange(70.0) % 2}),
        ("seuclidean", {"V": np.arange(1.0, 71)}),
        ("correlation", {}),
        ("cosine", {"w": np.arange(70.0)}),
        ("hamming", {}),
        ("canberra", {}),
        ("canberra", {"w": np.arange(70.0)}),
        ("braycurtis", {}),
        ("dice", {"w": np.arange(70.0)}),
        *((name, {}) for name in SET_FORMULAS),
    ],
)
def test_metrics_mean_what_scipy_means(metric, params):
    rows, queries = cases.draw("mass ties", 30, 4, 70)
    if not params and metric != "correlation":
        rows[3], rows[7], rows[9], queries[0], queries[1] = 0, 1, -queries[2], 0, 1
    as_given = (queries != 0, rows != 0) if metric in SET_FORMULAS else (queries, rows)
    np.testing.assert_allclose(
        all_distances(queries, rows, metric, **params), cdist(*as_given, metric, **params), 1e-13
    )


@pytest.mark.parametrize("missing", [np.nan, 0, -9])
def test_nan_euclidean(missing):
    rows, queries = cases.draw("normal", 30, 4, 11)
    rows[::3, 1] = queries[0, 2] = rows[5] = missing
    np.testing.assert_allclose(
        all_distances(queries, rows, "nan_euclidean", missing_values=missing),
        nan_euclidean_distances(queries, rows, missing_values=missing),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_mark_for_missing_values_is_rounded_as_the_rows_are(dtype):
    rows, queries = dtype([[1, -999.9]]), np.array([[1, 5], [-999.9, 5], [3, -999.9]])
    found = all_distances(queries, rows, "nan_euclidean", missing_values=-999.9)
    np.testing.assert_equal(found.ravel(), [0, np.nan, 8**0.5])


@pytest.mark.parametrize("metric", ["dice", "braycurtis"])
@pytest.mark.parametrize("query_count", [1, 300])
def test_undefined_distances_sort_last_and_lie_in_no_radius(metric, query_count):
    rows = np.random.default_rng(0).random((3000, 2)) < 0.2
    index, queries = build_index(rows, resolve_metric(metric)), np.zeros((query_count, 2))
    defined = np.count_nonzero(rows.any(axis=1))
    found = index.nearest(queries, defined + 40, 2)
    assert (found.rows == np.argsort(~rows.any(axis=1), kind="stable")[: defined + 40]).all()
    assert np.isnan(found.distances[:, defined:]).all()
    assert (np.diff(index.within(queries, np.inf).offsets) == defined).all()


def test_sums_run_in_eight_lanes_that_fold_by_halves():
    rows, queries = cases.draw("heavy tails", 50, 1, 45)
    lanes = np.zeros((50, 8))
    for terms in np.split(np.pad((rows - queries) ** 2, ((0, 0), (0, 3))), 6, axis=1):
        lanes += terms
    while lanes.shape[1] > 1:
        lanes = np.add(*np.split(lanes, 2, axis=1))
    assert np.array_equal(all_distances(queries, rows, "euclidean"), np.sqrt(lanes).T)


@pytest.mark.parametrize("metric", ["sqeuclidean", "nan_euclidean"])
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_squares_out_of_range_are_refused(metric, scale):
    with pytest.raises(ValueError, match="outside the range"):
        build_index(np.array([[3.0], [2.0]]) * scale, resolve_metric(metric))


def test_mahalanobis_takes_a_covariance():
    distances = all_distances(
        np.zeros((1, 2)), np.array([[10, 0], [0, 2]]), "mahalanobis", V=np.diag([100, 1])
    )
    assert distances.tolist() == [[1, 2]]


@pytest.mark.parametrize("p", [1.01, 1.5, 2.7, 9, 40])
def test_the_rough_power_keeps_its_bound(p):
    def write(code, values, count):
        with code.loop(count, 8) as at:
            code.store(values, rough_power(code.load(values, F32, 8, at), p), at)

    gaps = np.exp2(np.linspace(-124 / p, 122 / p, 400_000)).astype(np.float32)
    powers = gaps.copy()
    Routine(write)(powers, len(powers))
    assert np.abs(powers.astype(float) ** (1 / p) / gaps - 1).max() < ROUGH_POWER_ERROR / 2


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("haversine", {}, "not radians"),
        ("euclid", {}, "Unknown metric 'euclid'.*euclidean"),
        ("seuclidean", {}, "'V'"),
        ("seuclidean", {"V": [1, -1]}, "0 or more"),
        ("seuclidean", {"V": [1, 1, 1]}, "size 3, but X has 2"),
        ("mahalanobis", {}, "needs V"),
        ("mahalanobis", {"V": [[1, 2], [2, 1]]}, "negative eigenvalue"),
        ("mahalanobis", {"VI": [[1, 2], [2, 1]]}, "negative eigenvalue"),
        ("canberra", {"V": 1}, "cannot take"),
        ("minkowski", {"p": 0}, "greater than 0"),
        ("minkowski", {"w": [1, -1]}, "negative"),
        ("cosine", {"V": 1}, r"cannot take these metric_params \(V\)"),
    ],
)
def test_mistakes_are_named(metric, params, message):
    with pytest.raises(ValueError, match=message):
        build_index(np.array([[48.9, 2.4], [40.7, -74.0]]), resolve_metric(metric, params))
