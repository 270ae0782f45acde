import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

blocks = pytest.importorskip("nearkin.dask.blocks", exc_type=ImportError)


@given(st.lists(st.integers(0, 50), min_size=1), st.integers(1, 40))
def test_split_blocks_hold_each_row_once_and_in_order(sizes, max_rows):
    slices = list(blocks.split_evenly(sizes, max_rows))
    rows = [(block, row) for block, start, stop in slices for row in range(start, stop)]
    assert rows == [(block, row) for block, size in enumerate(sizes) for row in range(size)]
    assert max(it.size for it in slices) <= max_rows


def test_blocks_of_unknown_size_stay_whole():
    assert [it.block for it in blocks.split_evenly([math.nan] * 3, 9)] == [0, 1, 2]
