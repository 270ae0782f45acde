"""Orders points so that every aligned run of a power of two of groups is a cell of a kd-tree."""

import numpy as np

from nearkin.runtime.jit import kernel
from nearkin.runtime.threads import run_tasks, spans
from nearkin.simd.intrinsics import bits_of_float

_SAMPLED = 16  # points of a cell that choose its axis
_CELL_IN_CACHE = 1 << 15


def kd_order(points: np.ndarray, group: int, threads: int) -> np.ndarray:
    """Split at medians until cells hold `group` points."""
    entries = np.arange(len(points), dtype=np.int64)  # a sort key above, the point's number below
    size = group
    while size < len(points):
        size *= 2
    while size > group:
        part = max(size, _CELL_IN_CACHE)
        last = group if size <= _CELL_IN_CACHE else size // 2
        cells = [entries[span] for span in spans(len(points), part)]
        run_tasks(lambda cell: _split(points, cell, size, last), cells, threads)  # noqa: B023
        size = last
    return entries.astype(np.int32)


def _split(points: np.ndarray, entries: np.ndarray, size: int, last: int) -> None:
    """Halve cells of `size` until they are of size `last`. NumPy's selection is vectorised."""
    moments = np.empty((2, points.shape[1]), points.dtype)
    while size > last:
        _write_keys(points, entries, size, moments)
        whole = len(entries) // size * size
        if whole:
            entries[:whole].reshape(-1, size).partition(size // 2, axis=1)
        if len(entries) - whole > size // 2:
            entries[whole:].partition(size // 2)
        size //= 2


@kernel
def _write_keys(points: np.ndarray, entries: np.ndarray, size: int, moments: np.ndarray) -> None:
    """Key each entry by its cell's most varied axis."""
    width = points.shape[1]
    for start in range(0, len(entries), size):
        cell = entries[start : start + size]
        first = points[cell[0] & 0xFFFFFFFF]
        for axis in range(width):
            moments[0, axis] = moments[1, axis] = 0
        sampled = 0
        for at in range(0, len(cell), max(1, len(cell) // (_SAMPLED if size < 1024 else 8 * _SAMPLED))):
            point = points[cell[at] & 0xFFFFFFFF]
            sampled += 1
            for axis in range(width):
                gap = point[axis] - first[axis]
                moments[0, axis] += gap
                moments[1, axis] += gap * gap
        widest, most = 0, -1.0
        for axis in range(width):
            spread = moments[1, axis] - moments[0, axis] * (moments[0, axis] / sampled)
            if spread > most:
                widest, most = axis, spread
        column, centre = points[:, widest], first[widest]
        for at in range(len(cell)):
            number = cell[at] & 0xFFFFFFFF
            bits = bits_of_float(np.float32(column[np.uint64(number)] - centre))
            cell[at] = (bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32 | number
