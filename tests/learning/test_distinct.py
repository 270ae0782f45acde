import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearkin.learning.distinct import find_copies


@given(st.integers(1, 300), st.sampled_from([1, 3, 2000]), st.integers(0, 99))
def test_copies_are_found_in_any_order(count, width, seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([-0.0, 0.0, 1.5], (20, width))[rng.integers(20, size=count)]
    firsts, groups = find_copies(rows)
    np.testing.assert_array_equal(rows[firsts][groups], rows)
    assert sorted(firsts) == sorted(
        {tuple(row): at for at, row in list(enumerate(rows.tolist()))[::-1]}.values()
    )
    np.testing.assert_array_equal(rows[::-1][find_copies(rows[::-1])[0]], rows[firsts])
