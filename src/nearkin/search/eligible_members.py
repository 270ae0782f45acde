"""Turns the groups of rows that a search found, such as duplicates, into their nearest eligible rows."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import kernel
from nearkin.search.eligibility import Eligibility, is_eligible
from nearkin.search.index import Matches, Neighbors
from nearkin.simd.intrinsics import address_of


class Groups(NamedTuple):
    """The rows of group g are members[offsets[g]:offsets[g + 1]], in ascending order."""

    members: np.ndarray
    offsets: np.ndarray


def nearest_members(near: Matches, groups: Groups, eligibility: Eligibility | None, k: int) -> Neighbors:
    """The first k eligible rows, by (distance, row), of the groups that are `near` each query."""
    count = len(near.offsets) - 1
    found = Neighbors.unfilled(count, k)
    rules = eligibility.rules(np.arange(count)) if eligibility else np.empty((0, 0), np.int64)
    _insert_members(near, Groups(*(part.astype(np.int64, copy=False) for part in groups)), rules, found)
    return found


@kernel
def _insert_members(near: Matches, groups: Groups, rules: np.ndarray, found: Neighbors) -> None:
    """An insertion sort. Groups come by distance, so only those that tie move any rows."""
    k = found.rows.shape[1]
    for query in range(len(found.rows)):
        distances, rows, count = found.distances[query], found.rows[query], 0
        for match in range(near.offsets[query], near.offsets[query + 1]):
            distance, group = near.distances[match], near.rows[match]
            for row in groups.members[groups.offsets[group] : groups.offsets[group + 1]]:
                if count == k and (distances[k - 1] < distance or rows[k - 1] < row):
                    break
                if not len(rules) or is_eligible(address_of(rules[query]), row):
                    slot, count = min(count, k - 1), min(count + 1, k)
                    while slot and distances[slot - 1] == distance and rows[slot - 1] > row:
                        distances[slot], rows[slot] = distance, rows[slot - 1]
                        slot -= 1
                    distances[slot], rows[slot] = distance, row
