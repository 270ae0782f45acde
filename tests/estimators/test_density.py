import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import gaussian_kde
from sklearn import neighbors
from sklearn.metrics.pairwise import haversine_distances
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from nearkin import KernelDensity, KNeighborsDensity
from nearkin.learning.density import bandwidth as density_bandwidth
from nearkin.learning.density import estimates as density
from tests.oracle.density import LOG_PROFILES, PROFILES, log_ball, log_density

KERNELS = [*LOG_PROFILES, *PROFILES]
NORMS = [
    ("euclidean", {}),
    ("manhattan", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 1.5}),
    ("seuclidean", {"V": np.array([0.5, 3.0])}),
    ("mahalanobis", {"VI": np.array([[2.0, 1.0], [1.0, 1.0]])}),
]
rng = np.random.default_rng(0)
ROWS, QUERIES = rng.normal(size=(2, 200, 2))


def assert_agrees(found, expected):
    assert_allclose(found, expected, rtol=1e-14, atol=1e-9)


@given(
    st.sampled_from(KERNELS),
    st.sampled_from([1, 31, 33, 1500, 4200]),
    st.sampled_from([1, 2, 4, 13]),
    st.sampled_from([0.02, 0.4, 5.0]),
    st.booleans(),
    st.integers(0, 99),
)
def test_agrees_with_a_direct_sum(kernel, count, width, bandwidth, weighted, seed):
    rng = np.random.default_rng(seed)
    rows = (rng.standard_t(3, size=(count, width)) + 1000).astype([np.float32, np.float64][seed % 2])
    queries = rng.normal(size=(40, width)) * np.geomspace(0.01, 100, 40)[:, None] + 1000
    weights = 10.0 ** rng.uniform(-30, 30, count) if weighted else None
    model = KernelDensity(kernel=kernel, bandwidth=bandwidth).fit(rows, sample_weight=weights)
    expected = log_density(cdist(queries, rows), width, kernel, bandwidth, weights)
    assert_agrees(model.score_samples(queries), expected)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("metric", ["haversine", "canberra"])
def test_a_metric_that_is_no_norm(kernel, metric):
    rows, queries, weights = ROWS / 5, QUERIES / 3, np.arange(200.0)
    model = KernelDensity(kernel=kernel, bandwidth=0.05, metric=metric).fit(rows, sample_weight=weights)
    distances = haversine_distances(queries, rows) if metric == "haversine" else cdist(queries, rows, metric)
    expected = log_density(distances, 2, kernel, 0.05, weights)
    assert_agrees(model.score_samples(queries), expected)


@pytest.mark.parametrize("bandwidth", [1e-8, 0.02, 2.5])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_the_whole_globe_at_any_bandwidth(kernel, bandwidth):
    rng = np.random.default_rng(3)
    rows = rng.uniform(-1, 1, (3000, 2)) * [np.pi / 2 - 1e-6, 2 * np.pi - 1e-6]
    queries = rows[:50] + rng.normal(size=(50, 2)) * 3e-9
    model = KernelDensity(kernel=kernel, bandwidth=bandwidth, metric="haversine").fit(rows)
    expected = log_density(haversine_distances(queries, rows), 2, kernel, bandwidth)
    assert_agrees(model.score_samples(queries), expected)


def test_mahalanobis_windows_far_from_the_middle():
    rng, inverse = np.random.default_rng(5), np.array([[2.0, 1, 0], [1, 1, 0], [0, 0, 1]])  # of determinant 1
    rows = rng.normal(size=(3000, 3)) + rng.choice([0, 1e9], (3000, 1))
    queries = rows[:40] + 1e-3
    model = KernelDensity(bandwidth=0.2, metric="mahalanobis", metric_params={"VI": inverse}).fit(rows)
    expected = log_density(cdist(queries, rows, "mahalanobis", VI=inverse), 3, "gaussian", 0.2)
    assert_agrees(model.score_samples(queries), expected)


def test_a_users_own_metric():
    model = KernelDensity(bandwidth=0.1, metric=lambda a, b: np.hypot(*(a - b))).fit(ROWS)
    assert_agrees(model.score_samples(QUERIES[:9]), log_density(cdist(QUERIES[:9], ROWS), 2, "gaussian", 0.1))


def test_a_far_tail():
    rows = np.arange(100)[:, None] / 10
    assert KernelDensity().fit(rows).score([[50]]) == pytest.approx(-809.5109, abs=5e-5)
    assert KernelDensity().fit(rows).score([[1e30]]) == pytest.approx(-5e59)
    assert KernelDensity().fit(rows).score([[1e200]]) == -np.inf
    assert KernelDensity(kernel="exponential").fit(rows).score([[1e200]]) == pytest.approx(-1e200)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("bandwidth", ["scott", "auto"])
def test_units_only_shift_the_log_density(unit, bandwidth):
    plain = KernelDensity(bandwidth=bandwidth).fit(ROWS)
    scaled = KernelDensity(bandwidth=bandwidth).fit(ROWS * unit)
    shifted = scaled.score_samples(QUERIES * unit) + 2 * np.log(unit)
    assert_allclose(shifted, plain.score_samples(QUERIES), atol=1e-6)


def test_a_row_at_the_edge_of_a_bump_is_outside():
    model = KernelDensity(kernel="tophat", bandwidth=5).fit(np.array([[3, 4], [250, 0]], np.uint8))
    assert_allclose(np.exp(model.score_samples([[0, 0], [0, 1e-9]])), [0, 1 / (50 * np.pi)])


def test_batches_threads_and_pickling_change_nothing():
    rows = np.random.default_rng(1).normal(size=(9000, 2))
    model = KernelDensity(bandwidth=0.1).fit(rows)
    whole = model.score_samples(QUERIES)
    copy = pickle.loads(pickle.dumps(model)).set_params(n_jobs=1)
    assert_array_equal(
        np.concatenate([copy.score_samples(part) for part in np.split(QUERIES, [1, 50])]), whole
    )
    assert_allclose(model.set_params(rtol=1e-3).score_samples(QUERIES), whole, atol=1e-3)


@pytest.mark.parametrize(("metric", "params"), NORMS)
@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
def test_a_density_integrates_to_one_and_samples_follow_it(kernel, metric, params):
    model = KernelDensity(kernel=kernel, metric=metric, metric_params=params)
    model.fit([[0, 0], [1, 0.5]], sample_weight=[1, 3])
    grid = np.stack(
        np.meshgrid(*[np.linspace(-1.003, 1, 200) * (9 if kernel == "gaussian" else 3)] * 2), axis=2
    ).reshape(-1, 2)
    probabilities = np.exp(model.score_samples(grid)) * (grid[1, 0] - grid[0, 0]) ** 2
    assert probabilities.sum() == pytest.approx(1, abs=0.02)
    samples = model.sample(40_000, random_state=0)
    assert_allclose(samples.mean(axis=0), [0.75, 0.375], atol=0.03)
    assert_allclose(np.cov(samples.T), np.cov(grid.T, aweights=probabilities), rtol=0.04, atol=0.02)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
def test_a_seed_gives_scikit_learns_samples(kernel):
    ours, theirs = (
        kind(kernel=kernel).fit(ROWS).sample(9, 3) for kind in (KernelDensity, neighbors.KernelDensity)
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_rules_follow_the_spread(rule):
    weights = np.arange(1.0, 201)
    model = KernelDensity(bandwidth=rule).fit(ROWS[:, :1] * 40, sample_weight=weights)
    peer = gaussian_kde(ROWS[:, 0] * 40, rule, weights)
    assert_agrees(model.score_samples(QUERIES[:, :1]), peer.logpdf(QUERIES[:, 0]))


def test_scotts_rule_on_thousands():
    model = KernelDensity(bandwidth="scott").fit([[1000], [2000], [3000], [4000], [5000]])
    assert model.bandwidth_ == pytest.approx(1145.98, abs=0.005)


@pytest.mark.parametrize("bandwidth", ["scott", "auto"])
@pytest.mark.parametrize("rows", [[[3.0]], [[3.0]] * 5, [[3.0], [4.0]], [[3.0]] * 99 + [[4.0]]])
@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_rows_with_little_spread(rows, bandwidth, metric):
    assert np.isfinite(KernelDensity(bandwidth=bandwidth, metric=metric).fit(rows).score([[3.5]]))


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "epanechnikov"])
@pytest.mark.parametrize(("metric", "params"), [("euclidean", {}), ("mahalanobis", {"VI": np.eye(2)})])
def test_auto_maximises_the_left_out_likelihood(kernel, metric, params):
    rows = np.concatenate([ROWS[:100], QUERIES[:100] / 5 + 4])
    distances, others = cdist(rows, rows), 1 - np.eye(len(rows))

    def likelihood(bandwidth):
        return log_density(distances, 2, kernel, bandwidth, others).mean()

    chosen = (
        KernelDensity(kernel=kernel, bandwidth="auto", metric=metric, metric_params=params)
        .fit(rows)
        .bandwidth_
    )
    assert likelihood(chosen) > max(map(likelihood, np.geomspace(0.03, 3, 25))) - 1e-4


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
def test_auto_chooses_alike_where_it_merges_close_rows(kernel, monkeypatch):
    monkeypatch.setattr(density_bandwidth, "_SCORED_ROWS", 300)
    rows = np.random.default_rng(4).normal(size=(9000, 1))
    chosen = KernelDensity(kernel=kernel, bandwidth="auto").fit(rows).bandwidth_
    monkeypatch.setattr(density_bandwidth, "_GRID_STEPS", 1e9)
    unmerged = KernelDensity(kernel=kernel, bandwidth="auto").fit(rows).bandwidth_
    assert unmerged != chosen == pytest.approx(unmerged, rel=0.02)


def test_auto_does_not_depend_on_how_a_longitude_is_written(monkeypatch):
    monkeypatch.setattr(density_bandwidth, "_SCORED_ROWS", 300)
    rows = np.random.default_rng(4).normal([0, -0.5], 0.05, size=(100_000, 2))
    mixed = rows + np.outer(np.arange(len(rows)) % 2, [0, 2 * np.pi])
    model = KernelDensity(bandwidth="auto", metric="haversine")
    assert model.fit(mixed).bandwidth_ == pytest.approx(model.fit(rows).bandwidth_, rel=0.02)


def test_mahalanobis_differences_that_overflow_are_far():
    rows, inverse = np.random.default_rng(5).normal(size=(40, 2)), [[1, -0.9], [-0.9, 1]]
    model = KernelDensity(bandwidth=1e-300, metric="mahalanobis", metric_params={"VI": inverse}).fit(rows)
    assert np.ptp(model.score_samples(rows)) < 1e-9  # each row sees itself alone


def test_auto_is_not_misled_by_duplicates_or_a_stray_row():
    def chosen(rows):
        return KernelDensity(bandwidth="auto").fit(rows).bandwidth_

    assert chosen(np.repeat(ROWS, 3, axis=0)) == pytest.approx(chosen(ROWS))
    assert chosen(np.vstack([ROWS, [1e6, 0]])) == pytest.approx(chosen(ROWS), rel=0.02)
    assert chosen(ROWS[:, :1].round(1)) > 0.1


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("cityblock", 1)])
def test_the_kth_neighbours_ball(metric, p):
    weights = np.random.default_rng(2).integers(4, size=200)
    radii = np.sort(cdist(QUERIES, np.repeat(ROWS, weights, axis=0), metric))[:, 6]
    model = KNeighborsDensity(7, metric=metric).fit(ROWS, sample_weight=weights)
    assert_agrees(model.score_samples(QUERIES), np.log(7 / weights.sum() / radii**2) - log_ball(2, p))


@pytest.mark.parametrize("unit", [1 / 200, 1e6])
def test_the_default_ball_does_not_depend_on_the_unit_of_the_weights(unit):
    weighted = KNeighborsDensity().fit(ROWS, sample_weight=np.full(200, unit))
    assert_agrees(weighted.score_samples(QUERIES), KNeighborsDensity(14).fit(ROWS).score_samples(QUERIES))


def test_duplicates_of_a_query_leave_its_density_finite():
    model = KNeighborsDensity(2).fit([[0]] * 6 + [[2]] * 2)
    assert_allclose(np.exp(model.score_samples([[0], [2], [0.5]])), [6 / 8 / 4, 2 / 8 / 4, 2 / 8])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KNeighborsDensity(5).fit(ROWS[:3]).score(ROWS), "n_neighbors = 5.*n_samples = 3"),
        (lambda: KernelDensity().fit([[1], [np.nan]]), "NaN at row 1"),
        (lambda: KernelDensity(kernel="linear").fit(ROWS).score([[0, np.inf]]), "infinity at row 0"),
        (lambda: KernelDensity().fit(ROWS, sample_weight=np.zeros(200)), "non-zero"),
        (lambda: KernelDensity(metric="haversine").fit([[48.9, 2.4]]), "not radians"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_light_rows_are_fetched_one_batch_at_a_time(monkeypatch):
    batch = 1 << 18  # so that the few MB of a scan's scratch space are small beside a batch
    monkeypatch.setattr(density, "_BATCH_MATCHES", batch)
    rows = np.append(np.arange(700.0), 1e6)[:, None]
    model = KNeighborsDensity(1, n_jobs=1).fit(rows, sample_weight=np.append(np.full(700, 1 / 600), 1e3))
    queries = np.linspace(0, 700, 16_000)[:, None]
    model.score_samples(queries)  # compiles
    tracemalloc.start()
    logs = model.score_samples(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    radii = np.sort(cdist(queries[::200], rows))[:, 599]
    assert_allclose(logs[::200], -np.log((1e3 + 7 / 6) * 2 * radii))
    assert peak < 4 * 16 * batch


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [KernelDensity(), KernelDensity(bandwidth="auto"), KNeighborsDensity()], ids=repr
)
def test_estimator_checks(model):
    check_estimator(model, on_skip=None)
    check_dataframe_column_names_consistency(type(model).__name__, model)
