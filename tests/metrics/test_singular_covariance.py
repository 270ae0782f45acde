"""A covariance with no inverse gives the distances of its pseudo-inverse."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearkin import KNeighborsRegressor, NearestNeighbors
from tests.metrics.test_metrics import all_distances


def summed_rows(seed):
    """The last column is the sum of the first two."""
    rows = np.random.default_rng(seed).normal(size=(60, 4))
    rows[:, 3] = rows[:, 0] + rows[:, 1]
    return rows


def by_pseudo_inverse(queries, rows):
    inverse = np.linalg.pinv(np.cov(rows.T), rtol=1e-10)
    return cdist(queries, rows, "mahalanobis", VI=inverse)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
def test_a_column_that_sums_two_others(dtype, tolerance):
    for seed in range(20):
        rows = summed_rows(seed)
        queries = np.vstack([rows[:3], rows[:3] + np.array([0.3, 0, 0, 1])])  # on the rows' plane, and off it
        found = all_distances(queries, rows, "mahalanobis", V=np.cov(rows.T).astype(dtype))
        np.testing.assert_allclose(found, by_pseudo_inverse(queries, rows), tolerance)


@pytest.mark.parametrize("constant", [0.0, 0.1, 2024.3])
def test_a_constant_column_counts_for_nothing(constant):
    rows = summed_rows(0)
    rows[:, 3] = constant
    found = all_distances(rows[:5] + 0.5, rows, "mahalanobis", V=np.cov(rows.T))
    np.testing.assert_allclose(found, by_pseudo_inverse(rows[:5, :3] + 0.5, rows[:, :3]), 1e-9)


def test_fewer_rows_than_columns():
    rows, queries = np.random.default_rng(0).normal(size=(2, 5, 9))
    found = all_distances(queries, rows, "mahalanobis", V=np.cov(rows.T))
    np.testing.assert_allclose(found, by_pseudo_inverse(queries, rows), 1e-9)


@pytest.mark.parametrize("singular", [False, True])
def test_a_column_in_tiny_units_still_counts(singular):
    rows = summed_rows(1) if singular else np.random.default_rng(1).normal(size=(60, 4))
    units = np.array([1e9, 1e9, 1e-9, 1e9])
    queries = rows[:5] + 0.25
    found = all_distances(queries * units, rows * units, "mahalanobis", V=np.cov((rows * units).T))
    np.testing.assert_allclose(found, by_pseudo_inverse(queries, rows), 1e-8)


@pytest.mark.parametrize("digits", [0, 3, 8])
def test_columns_that_add_nothing_change_no_distance_whatever_their_units(digits):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        real = rng.normal(size=(60, rng.integers(1, 6)))
        sums = real @ rng.integers(-2, 3, (real.shape[1], rng.integers(3)))
        constants = np.tile(rng.choice([0, 1, 0.1, 7.3], rng.integers(3)), (60, 1))
        rows = rng.permutation(np.hstack([real, real[:, : rng.integers(2)], sums, constants]), axis=1)
        rows *= 10.0 ** rng.integers(-digits, digits + 1, rows.shape[1])
        expected = cdist(real[:4], real, "mahalanobis", VI=np.linalg.inv(np.atleast_2d(np.cov(real.T))))
        found = all_distances(rows[:4], rows, "mahalanobis", V=np.cov(rows.T))
        np.testing.assert_allclose(found, expected, atol=1e-6, err_msg=f"seed {seed}")


def test_a_covariance_of_zeros_puts_all_rows_together():
    assert not all_distances(np.eye(2), np.ones((5, 2)), "mahalanobis", V=np.zeros((2, 2))).any()


def test_a_pseudo_inverse_is_taken_as_vi_and_a_false_inverse_never():
    for seed in range(20):
        rows = summed_rows(seed)
        found = all_distances(rows[:3], rows, "mahalanobis", VI=np.linalg.pinv(np.cov(rows.T), rtol=1e-10))
        np.testing.assert_allclose(found, by_pseudo_inverse(rows[:3], rows), 1e-9)
        if np.linalg.det(np.cov(rows.T)):
            params = {"VI": np.linalg.inv(np.cov(rows.T))}
            with pytest.raises(ValueError, match="give that covariance as V"):
                NearestNeighbors(metric="mahalanobis", metric_params=params).fit(rows)


def test_seuclidean_ignores_a_column_with_no_variance():
    rows = summed_rows(0) * [1, 0, 5, 1]
    found = all_distances(rows[:4] + 1, rows, "seuclidean", V=rows.var(axis=0))
    others = rows[:, [0, 2, 3]]
    np.testing.assert_allclose(found, cdist(others[:4] + 1, others, "seuclidean", V=others.var(axis=0)))


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
def test_the_terms_of_an_explanation_add_up_to_its_distances(metric):
    rows = np.column_stack([summed_rows(2), np.zeros(60)])
    params = {"V": np.cov(rows.T) if metric == "mahalanobis" else rows.var(axis=0)}
    model = KNeighborsRegressor(metric=metric, metric_params=params).fit(rows, rows[:, 0])
    [explanation] = model.explain(rows[:1] + 0.1)
    np.testing.assert_allclose(explanation.terms.sum(axis=1), explanation.distances**2)
