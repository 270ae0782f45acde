"""`LocalOutlierFactor` scores as scikit-learn's does, but is not misled by duplicates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import neighbors

import nearkin

ROWS, QUERIES = np.random.default_rng(0).normal(size=(2, 200, 3))
REPEATED = np.vstack([ROWS, np.zeros((40, 3)), np.full((30, 3), 0.5), [[9, 9, 9]]])


@pytest.mark.parametrize("options", [{}, {"n_neighbors": 3, "p": 1, "contamination": 0.1}])
def test_scores_equal_scikit_learns_after_saving(options, tmp_path):
    ours, theirs = (it.LocalOutlierFactor(novelty=True, **options).fit(ROWS) for it in (nearkin, neighbors))
    nearkin.save(ours, tmp_path / "model")
    ours = nearkin.load(tmp_path / "model")
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    assert_allclose(ours.decision_function(QUERIES), theirs.decision_function(QUERIES), atol=1e-8)
    for queries in (QUERIES, None):
        assert_array_equal(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize(
    ("metric", "X"),
    [("euclidean", REPEATED), ("euclidean", csr_array(REPEATED)), ("precomputed", cdist(REPEATED, REPEATED))],
)
def test_duplicates_leave_the_true_outlier_on_top(metric, X):
    model = nearkin.LocalOutlierFactor(metric=metric).fit(X)
    factors = -model.negative_outlier_factor_
    assert factors[:-1].max() < 3 < factors[-1] < 30
    others = np.sort(cdist(REPEATED, REPEATED))[:, 1:]
    assert_allclose(model.k_distances_, [row[19] or row[row > 0][19] for row in others])


@pytest.mark.parametrize(("metric", "twin"), [("euclidean", 0.1 + 0.2), ("nan_euclidean", np.nan)])
def test_rows_that_differ_only_by_rounding_or_gaps_give_no_absurd_scores(metric, twin):
    twins = np.repeat([[0.3, 0.3, 0.3], [twin, 0.3, 0.3], [0.4, 0.3, 0.3]], 30, axis=0)
    factors = (
        -nearkin.LocalOutlierFactor(metric=metric).fit(np.vstack([ROWS, twins])).negative_outlier_factor_
    )
    assert factors.max() < 100  # where scikit-learn gives millions


def test_a_few_rows_beside_a_constant_are_outliers():
    rows = np.r_[np.zeros(100), 5, 6][:, None]
    assert_array_equal(nearkin.LocalOutlierFactor().fit_predict(rows), [1] * 100 + [-1] * 2)
    model = nearkin.LocalOutlierFactor(novelty=True).fit(rows[:100])
    assert_array_equal(model.predict([[0], [1]]), [1, -1])


def test_scores_do_not_depend_on_the_unit():
    fits = [nearkin.LocalOutlierFactor().fit(ROWS * unit) for unit in (1, 1e-12)]
    assert_allclose(*(model.negative_outlier_factor_ for model in fits))


def test_a_row_without_distances_is_refused():
    with pytest.raises(ValueError, match="Row 200 has a defined distance to fewer"):
        nearkin.LocalOutlierFactor(metric="nan_euclidean").fit(np.vstack([ROWS, [np.nan] * 3]))
