"""Turns the groups of rows that a search found, such as duplicates, into their nearest eligible rows."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined, kernel, subroutine
from nearkin.search.eligibility import BEFORE, Eligibility, before_key, is_eligible
from nearkin.search.index import Matches, Neighbors
from nearkin.simd.intrinsics import address_of

_DONE = 2**63 - 1  # sorts after every entry of a heap
_BLOCK = 64  # members, which are skipped at once if all come too late for a query
_UNKNOWN = -1


class Groups(NamedTuple):
    """The rows of group g are members[offsets[g]:offsets[g + 1]], in ascending order."""

    members: np.ndarray
    offsets: np.ndarray


def nearest_members(near: Matches, groups: Groups, eligibility: Eligibility | None, k: int) -> Neighbors:
    """The first k eligible rows, by (distance, row), of the groups that are `near` each query."""
    count = len(near.offsets) - 1
    found = Neighbors.unfilled(count, k)
    rules = eligibility.rules(np.arange(count)) if eligibility else np.empty((0, 0), np.int64)
    work = np.empty((2, np.diff(near.offsets).max(initial=0)), np.int64)
    groups = Groups(*(part.astype(np.int64, copy=False) for part in groups))
    _merge_members(near, groups, rules, found, work, np.full(len(groups.members) // _BLOCK, _UNKNOWN))
    return found


@inlined
def _sift_down(heap: np.ndarray, at: int, entry: int) -> None:
    while 2 * at + 1 < len(heap):
        left, right = 2 * at + 1, min(2 * at + 2, len(heap) - 1)
        child = right if heap[right] < heap[left] else left
        if entry <= heap[child]:
            break
        heap[at], at = heap[child], child
    heap[at] = entry


@subroutine
def _skip_late_blocks(
    members: np.ndarray, block: int, stop: int, rule: np.ndarray, earliest: np.ndarray
) -> int:
    """Return the start of the first block, from this one on, that the BEFORE rule does not exclude.

    In a table with the newest rows first, each query would otherwise test most of a group. `earliest` caches
    the lowest key of each block.
    """
    while (block + 1) * _BLOCK <= stop:
        if earliest[block] == _UNKNOWN:
            lowest = _DONE
            for at in range(block * _BLOCK, (block + 1) * _BLOCK):
                lowest = min(lowest, before_key(address_of(rule), members[at]))
            earliest[block] = lowest
        if earliest[block] < rule[BEFORE]:
            break
        block += 1
    return block * _BLOCK


@kernel
def _merge_members(
    near: Matches, groups: Groups, rules: np.ndarray, found: Neighbors, work: np.ndarray, earliest: np.ndarray
) -> None:
    """The groups at one distance are merged by row number, through a binary heap.

    An entry holds a group's next row in its upper half, and in its lower the group's number within the tie.
    """
    k, cursors = found.rows.shape[1], work[1]
    for query in range(len(found.rows)):
        start, last, count = near.offsets[query], near.offsets[query + 1], 0
        while start < last and count < k:
            stop = start + 1
            while stop < last and near.distances[stop] == near.distances[start]:
                stop += 1
            tie, heap = near.rows[start:stop], work[0, : stop - start]
            for number in range(len(tie) - 1, -1, -1):
                cursors[number] = groups.offsets[tie[number]]
                _sift_down(heap, number, groups.members[cursors[number]] << 32 | number)
            while count < k and heap[0] != _DONE:
                row, number = heap[0] >> 32, heap[0] & 0xFFFFFFFF
                if not len(rules) or is_eligible(address_of(rules[query]), row):
                    found.distances[query, count], found.rows[query, count] = near.distances[start], row
                    count += 1
                at, end = cursors[number] + 1, groups.offsets[tie[number] + 1]
                if len(rules) and not at % _BLOCK:
                    at = _skip_late_blocks(groups.members, at // _BLOCK, end, rules[query], earliest)
                cursors[number] = at
                _sift_down(heap, 0, groups.members[at] << 32 | number if at < end else _DONE)
            start = stop
