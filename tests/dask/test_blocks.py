import math
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

blocks = pytest.importorskip("nearkin.dask.blocks", exc_type=ImportError)


@given(st.lists(st.integers(0, 50), min_size=1), st.integers(1, 20), st.integers(20, 40))
def test_recut_blocks_hold_each_row_once_and_in_order(sizes, short, most):
    groups = blocks.recut(sizes, short, most)
    rows = [[(part, row) for part, start, stop in group for row in range(start, stop)] for group in groups]
    assert list(chain(*rows)) == [(part, row) for part, size in enumerate(sizes) for row in range(size)]
    for group, held in zip(groups, rows, strict=True):
        assert len(held) <= (most if len(group) == 1 else short)


def test_short_blocks_join_unless_their_lengths_are_unknown():
    assert [len(group) for group in blocks.recut([2, 0, 3, 4], 5, 9)] == [3, 1]
    assert [len(group) for group in blocks.recut([math.nan] * 3, 5, 9)] == [1, 1, 1]
