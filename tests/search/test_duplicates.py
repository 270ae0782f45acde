import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.search import duplicates, find_duplicates


def assert_grouped(rows):
    firsts, groups = find_duplicates(rows)
    np.testing.assert_array_equal(rows[firsts][groups], rows)
    first_of = {tuple(row): at for at, row in reversed(list(enumerate(rows.reshape(len(rows), -1).tolist())))}
    assert sorted(firsts) == sorted(first_of.values())
    np.testing.assert_array_equal(rows[::-1][find_duplicates(rows[::-1])[0]], rows[firsts])
    firsts, groups = find_duplicates(rows, ordered=True)
    np.testing.assert_array_equal(rows[firsts][groups], rows)
    assert [row.tobytes() for row in rows[firsts] + 0] == sorted({row.tobytes() for row in rows + 0})


@given(
    count=st.integers(1, 300),
    shape=st.sampled_from([(1,), (3,), (2000,), (4, 5)]),
    dtype=st.sampled_from([np.float64, np.float32, np.uint8]),
    seed=st.integers(0, 99),
)
def test_duplicates_are_found_in_any_order(count, shape, dtype, seed):
    rng = np.random.default_rng(seed)
    assert_grouped(rng.choice([-0.0, 0.0, 1.5], (20, *shape))[rng.integers(20, size=count)].astype(dtype))


@pytest.mark.parametrize("hash_values", [1, 3])
def test_rows_that_share_a_hash_are_told_apart(hash_values, monkeypatch):
    hashes = duplicates._hashes
    monkeypatch.setattr(duplicates, "_hashes", lambda *words: hashes(*words) % hash_values)
    assert_grouped(np.random.default_rng(0).choice([-0.0, 0.0, 1.5, -2], (200, 3)))


def test_the_lowest_integer_is_no_negative_zero():
    assert_grouped(np.array([[-(2**63)], [0], [-(2**63)]]))


def test_no_rows_make_no_groups():
    assert [len(part) for part in find_duplicates(np.empty((0, 3)))] == [0, 0]
