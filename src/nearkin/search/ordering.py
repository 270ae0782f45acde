"""Selection and sorting for kernels, written without branches on the data.

A pair is (key, row), where the key is the bits of a distance: they sort as the distance does.
"""

import numpy as np

from nearkin.runtime.jit import inlined, subroutine
from nearkin.simd.intrinsics import INFINITY_BITS, LANES, float_from_bits, sort_run


@inlined
def comes_first(key: int, row: int, other_key: int, other_row: int) -> bool:
    return (key < other_key) | ((key == other_key) & (row < other_row))


@subroutine
def sort_pairs(work: np.ndarray, count: int) -> int:
    """Sort the keys work[0] with the rows work[1]. Returns where the keys ended: line 0, or line 2."""
    for start in range(0, count, LANES):
        sort_run(work[0, start:], work[1, start:], min(LANES, count - start))
    line, run = 0, LANES
    while run < count:
        keys, rows, merged_keys, merged_rows = work[line], work[line + 1], work[2 - line], work[3 - line]
        for start in range(0, count, 2 * run):
            middle, stop = min(start + run, count), min(start + 2 * run, count)
            left, right = np.uint64(start), np.uint64(middle)
            for place in range(start, stop):
                ahead = comes_first(keys[left], rows[left], keys[right], rows[right])  # may read one past
                from_left = (right == np.uint64(stop)) | ((left < np.uint64(middle)) & ahead)
                taken = left if from_left else right
                merged_keys[place], merged_rows[place] = keys[taken], rows[taken]
                left += np.uint64(from_left)
                right += np.uint64(not from_left)
        line, run = 2 - line, 2 * run
    return line


@subroutine
def about_kth_score(scores: np.ndarray, rows: np.ndarray, count: int, k: int) -> float:
    """A score that k rows that are not loose (and few more) reach, by bisection. Infinity if none."""
    low, high = np.int32(INFINITY_BITS), np.int32(0)
    bits = scores.view(np.int32)
    for at in range(count):
        low, high = min(low, bits[at]), max(high, bits[at])
    low, high = np.int32(low - 1), np.int32(high + 1)
    reached = np.int32(INFINITY_BITS)
    while high - low > 1:
        middle = np.int32((low + high) >> 1)
        under = np.int32(0)
        for at in range(count):
            under = np.int32(under + ((bits[at] <= middle) & (rows[at] >= 0)))
        if under < k:
            low = middle
        else:
            high = reached = middle
            if under <= k + k // 32:
                break
    return float_from_bits(reached)
