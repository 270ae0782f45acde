"""Every metric that the docs promise for sparse rows works in the estimators."""

import numpy as np
import pytest
from scipy import sparse

from nearkin import KNeighborsRegressor, NearestNeighbors
from tests.search import cases

PROMISED = ["euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "cosine", "minkowski"]


@pytest.mark.parametrize("metric", PROMISED)
def test_sparse_rows_give_the_answers_of_dense_ones(metric):
    rows, queries = cases.draw("zero rows", 300, 20, 12)
    dense, held_sparse = (
        KNeighborsRegressor(metric=metric).fit(form, rows[:, 0]) for form in (rows, sparse.csr_array(rows))
    )
    np.testing.assert_equal(held_sparse.kneighbors(sparse.csr_array(queries)), dense.kneighbors(queries))
    np.testing.assert_allclose(held_sparse.predict(queries), dense.predict(queries), atol=1e-12)


def test_a_function_gets_sparse_rows():
    rows, queries = cases.draw("normal", 20, 3, 4)
    model = NearestNeighbors(metric=lambda a, b: abs(a - b).sum()).fit(sparse.csr_matrix(rows))
    expected = NearestNeighbors(metric="manhattan").fit(rows).kneighbors(queries)[1]
    np.testing.assert_equal(model.kneighbors(sparse.csr_matrix(queries))[1], expected)


def test_another_metric_is_refused_with_the_choices():
    with pytest.raises(ValueError, match=r"not valid for sparse input.*sqeuclidean"):
        NearestNeighbors(metric="chebyshev").fit(sparse.eye_array(6, format="csr"))
