import numpy as np
import pytest
from scipy import sparse

from nearkin.metrics import resolve_metric
from nearkin.search import build_index
from tests.oracle import search as oracle

EUCLIDEAN = resolve_metric("euclidean")


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ">f8", ">i2", "g"]
)
def test_any_real_type_in_any_order(dtype):
    dtype = np.dtype(dtype)
    low = -100 if dtype.kind in "if" else 0
    values = (
        np.random.default_rng(0)
        .integers(low, 2 if dtype.kind == "b" else low + 228, (1400, 22))
        .astype(dtype)
    )
    distances, rows = oracle.nearest(values[:5, ::2], values[::2, ::2], 3)
    for train in (values[::2, ::2], np.asfortranarray(values[::2, ::2])):
        found = build_index(train, EUCLIDEAN).nearest(values[:, ::2], 3)
        assert np.array_equal(found.rows[:5], rows)
        np.testing.assert_allclose(found.distances[:5], distances, rtol=1e-15)


def test_later_edits_to_the_input_change_nothing(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(10.0)[:, None])
    for rows in (np.arange(10.0)[:, None], np.load(tmp_path / "rows.npy", mmap_mode="r+")):
        view = rows.view()
        view.flags.writeable = False
        index = build_index(view, EUCLIDEAN)
        rows[:] = 0
        assert index.nearest(np.array([[7.0]]), 1).rows == 7


def test_a_read_only_map_is_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(3000.0)[:, None])
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    index = build_index(mapped, EUCLIDEAN)
    assert np.shares_memory(index.rows, mapped)
    assert np.array_equal(index.nearest(mapped, 1).rows.ravel(), np.arange(3000))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN"), (-np.inf, "infinity"), (2e300, "2e\\+300"), (2**60 + 1, "1152921504606846977")],
)
def test_a_refused_value_is_named_with_its_place(value, message, form):
    rows = np.ones((40, 2), type(value))
    index = build_index(form(rows), EUCLIDEAN)
    rows[7, 1] = value
    with pytest.raises(ValueError, match=f"{message} at row 7, column 1"):
        build_index(form(rows), EUCLIDEAN)
    with pytest.raises(ValueError, match=f"{message} at row 7, column 1"):
        index.nearest(form(rows), 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
def test_the_pass_that_copies_many_floats_misses_none(dtype, value):
    metric, rows = resolve_metric("euclidean"), np.random.default_rng(0).normal(size=(701, 7)).astype(dtype)
    assert np.array_equal(build_index(rows, metric, 2).rows, rows)
    for row, column in ((0, 0), (350, 3), (700, 6)):
        spoilt = rows.copy()
        spoilt[row, column] = value
        with pytest.raises(ValueError, match=f"row {row}, column {column}"):
            build_index(spoilt, metric, 2)


def test_a_masked_value_is_missing():
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        build_index(np.ma.masked_equal([[1], [-99]], -99), EUCLIDEAN)


def test_wrong_sizes_are_given_in_numbers():
    index = build_index(np.ones((4, 2)), EUCLIDEAN)
    with pytest.raises(ValueError, match="5 neighbours among 4"):
        index.nearest(np.ones((1, 2)), 5)
    with pytest.raises(ValueError, match=r"2 columns.*\(1, 3\)"):
        index.nearest(np.ones((1, 3)), 1)
    with pytest.raises(ValueError, match=r"\(0, 2\)"):
        build_index(np.ones((0, 2)), EUCLIDEAN)
