import numpy as np
import pytest
from scipy.sparse import csr_array

from nearkin.learning.novelty import far_limit, far_rows
from nearkin.metrics import resolve_metric
from nearkin.search import build_index

DRAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.exponential(size=shape),
    "counts": lambda rng, shape: rng.integers(3, size=shape),
}


def flags(rows, queries):
    index = build_index(rows, resolve_metric("euclidean"))
    return far_rows(index, queries, far_limit(index))


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("shape", [(100, 4), (3000, 1), (3000, 5), (1000, 30)])
def test_few_false_alarms_and_a_wrong_unit_is_caught(kind, shape):
    rng = np.random.default_rng(0)
    rows, queries = DRAWS[kind](rng, shape), DRAWS[kind](rng, (2000, shape[1]))
    assert flags(rows, queries).mean() < 0.01
    queries[:, 0] += 30
    assert flags(rows, queries).all()


def test_sparse_rows():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    assert flags(csr_array(rows), csr_array([[0.0, 0, 0], [0, 50, 0]])).tolist() == [False, True]


@pytest.mark.parametrize("count", [1, 50])
def test_one_distinct_row_tells_nothing(count):
    assert not flags(np.ones((count, 2)), [[9.0, 9.0]]).any()
