import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from nearkin import KNeighborsRegressor, NearestNeighbors, RadiusNeighborsTransformer
from nearkin.search import PrecomputedIndex
from tests.oracle import search

rng = np.random.default_rng(0)
ROWS, QUERIES = rng.integers(0, 3, (2, 400, 2))
SQUARE, ACROSS = search.distance_matrix(ROWS, ROWS), search.distance_matrix(QUERIES, ROWS)


def shuffled_graph(matrix):
    """Every distance stored, zeros too, in no order."""
    columns = rng.permuted(np.tile(np.arange(400), (400, 1)), axis=1)
    return csr_array((np.take_along_axis(matrix, columns, 1).ravel(), columns.ravel(), np.arange(401) * 400))


@pytest.mark.parametrize("container", [np.array, shuffled_graph])
def test_answers_equal_those_from_the_rows(container):
    index = PrecomputedIndex(container(SQUARE))
    assert_array_equal(index.nearest(container(ACROSS), 70, 2), search.nearest(QUERIES, ROWS, 70))
    assert_array_equal(np.diff(index.within(container(ACROSS), 1).offsets), (ACROSS <= 1).sum(axis=1))
    y = rng.normal(size=400)
    given, direct = (
        KNeighborsRegressor(metric="precomputed").fit(container(SQUARE), y),
        KNeighborsRegressor().fit(ROWS, y),
    )
    assert_allclose(given.predict(container(ACROSS)), direct.predict(QUERIES))
    assert_allclose(pickle.loads(pickle.dumps(given)).predict(None), direct.predict(None))


def test_a_missing_distance_is_not_zero():
    model = NearestNeighbors(n_neighbors=1, metric="precomputed").fit(1 - np.eye(3))
    assert_array_equal(model.kneighbors(csr_array([[0, 5, 2]])), [[[2]], [[2]]])


def test_a_graph_with_too_few_distances_is_refused():
    graph = RadiusNeighborsTransformer(radius=1).fit_transform([[0], [1], [2]])
    model = KNeighborsRegressor(2, metric="precomputed").fit(graph, [0, 1, 2])
    assert_allclose(model.predict(graph), [0.5, 1, 1.5])
    for ask in (model.predict, model.kneighbors):
        with pytest.raises(ValueError, match=r"3 neighbors.*only 2"):
            ask(None)


@pytest.mark.parametrize("container", [np.array, csr_array])
@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_a_bad_distance_is_named_by_its_place(container, value):
    with pytest.raises(ValueError, match="row 1, column 0"):
        NearestNeighbors(metric="precomputed").fit(container([[0, 1], [value, 0]]))
