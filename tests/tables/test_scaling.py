import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from nearkin.tables.encoding.scaling import learn_scaling

rng = np.random.default_rng(0)
ROWS = rng.normal(size=(50, 3)) * [1, 1e-3, 1e6] * (rng.uniform(size=(50, 3)) < 0.6)


def test_the_textbook_formulas():
    assert_allclose(learn_scaling(ROWS, "minmax").apply(ROWS), (ROWS - ROWS.min(0)) / np.ptp(ROWS, axis=0))
    assert_allclose(learn_scaling(ROWS, "standard").apply(ROWS), (ROWS - ROWS.mean(0)) / ROWS.std(0))


@pytest.mark.parametrize("scale", ["minmax", "standard"])
@pytest.mark.parametrize("container", [np.array, csr_array])
def test_weights_count_as_repeats(scale, container):
    sample_weights = np.arange(50) % 3
    weighted = learn_scaling(container(ROWS), scale, sample_weights.astype(float))
    assert_allclose(weighted.spread, learn_scaling(ROWS.repeat(sample_weights, axis=0), scale).spread)


def test_sparse_rows_stay_sparse_and_untouched():
    rows = csr_array(ROWS)
    assert_allclose(learn_scaling(rows, "standard").apply(rows).toarray(), ROWS / ROWS.std(0))
    assert_array_equal(rows.toarray(), ROWS)


@pytest.mark.parametrize("scale", ["minmax", "standard"])
def test_constant_huge_and_narrow_columns(scale):
    rows = np.array([[0.1, 1e200], [0.1, 3e200], [0.1, 2e200]])
    scaled = learn_scaling(rows, scale).apply(rows)
    assert_array_equal(scaled[:, 0], 0)
    assert 1 <= np.ptp(scaled[:, 1]) < 3
    assert learn_scaling(np.uint8([[10], [250]]), scale).apply(np.uint8([[0]])) < 0
