import numpy as np
from numpy.testing import assert_array_equal

from nearkin.search import Neighbors, merge


def test_lists_merge_by_distance_then_row_with_undefined_distances_last():
    first = Neighbors(np.array([[0.0, 2, np.nan]]), np.array([[9, 7, 3]]))
    second = Neighbors(np.array([[2.0, np.inf, np.nan]]), np.array([[4, 8, 1]]))
    merged, order = merge([first, second])
    assert_array_equal(merged.distances, [[0, 2, 2, np.inf, np.nan, np.nan]])
    assert (merged.rows.tolist(), order.tolist()) == ([[9, 4, 7, 8, 1, 3]], [[0, 3, 1, 4, 5, 2]])
