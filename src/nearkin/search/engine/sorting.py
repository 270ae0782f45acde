"""Sorting and selection for kernels. They avoid branches on the data, which a CPU would mispredict.

A pair is (key, row). The key is the bits of a distance as an int64, which sort as the distance does.
"""

import numpy as np

from nearkin.runtime.jit import inlined, subroutine
from nearkin.simd.intrinsics import INFINITY_BITS, LANES, double_from_bits, float_from_bits, sort_run

WORK_LINES = 6  # keys and rows, the same again for the output, bucket ends, and each pair's bucket


@inlined
def comes_first(key: int, row: int, other_key: int, other_row: int) -> bool:
    return (key < other_key) | ((key == other_key) & (row < other_row))


@subroutine
def sort_pairs(work: np.ndarray, count: int) -> int:
    """Sort the pairs (work[0], work[1]). Returns the line, 0 or 2, that has the keys; the next has the rows.

    This is a bucket sort, after which adjacent buckets are sorted together, a vector at a time.
    `work` has WORK_LINES lines, each longer than `count`.
    """
    if count <= LANES:
        sort_run(work[0], work[1], count)
        return 0
    _into_buckets(work, count)
    ends, start, stop = work[4], 0, 0
    for bucket in range(count + 1):
        if bucket == count or ends[bucket] - start > LANES:
            _merge_sort(work, start, stop)
            start = stop
        stop = ends[min(bucket, count - 1)]
    return 2


@inlined
def _into_buckets(work: np.ndarray, count: int) -> None:
    """Distribute the pairs into `count` buckets of equal width, in lines 2 and 3. Line 4 gets their ends."""
    low, high, ends = work[0, 0], work[0, 0], work[4]
    for at in range(count):
        low, high, ends[at + 1] = min(low, work[0, at]), max(high, work[0, at]), 0
    lowest = double_from_bits(low)
    scale, ends[0] = min(count / (double_from_bits(high) - lowest), 1e308), 0  # finite, even if all are equal
    for at in range(count):
        steps = (double_from_bits(work[0, at]) - lowest) * scale
        work[5, at] = bucket = np.uint64(steps if steps < count - 1 else count - 1)
        ends[bucket + np.uint64(1)] += 1
    for at in range(count):
        ends[at + 1] += ends[at]
    for at in range(count):
        bucket = np.uint64(work[5, at])
        slot = np.uint64(ends[bucket])
        work[2, slot], work[3, slot] = work[0, at], work[1, at]
        ends[bucket] += 1


@inlined
def _merge_sort(work: np.ndarray, first: int, last: int) -> None:
    """Sort a stretch of lines 2 and 3. It is longer than a vector only where distances cluster."""
    for start in range(first, last, LANES):
        sort_run(work[2, start:], work[3, start:], min(LANES, last - start))
    run = LANES
    while run < last - first:
        for at in range(first, last):
            work[0, at], work[1, at] = work[2, at], work[3, at]
        for start in range(first, last, 2 * run):
            middle, stop = min(start + run, last), min(start + 2 * run, last)
            left, right = start, middle
            for slot in range(start, stop):
                # This may read one past the end, and then ignores what it read.
                ahead = comes_first(work[0, left], work[1, left], work[0, right], work[1, right])
                from_left = (right == stop) | ((left < middle) & ahead)
                taken = left if from_left else right
                work[2, slot], work[3, slot] = work[0, taken], work[1, taken]
                left, right = left + from_left, right + (not from_left)
        run *= 2


@subroutine
def about_kth_score(scores: np.ndarray, rows: np.ndarray, count: int, k: int) -> float:
    """Find by bisection a score that k unclipped rows, and few more, do not exceed. Infinity if none."""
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
