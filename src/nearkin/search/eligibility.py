"""Which training rows each query may have as neighbours: the rules of a filtered search, as whole numbers.

Rows and queries have three *keys* each. A row is eligible for a query if their SAME keys are equal, their
DIFFERENT keys differ, and the row's BEFORE key is the lower.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined
from nearkin.simd.emit import I32, I64, Value
from nearkin.simd.intrinsics import LANES, int32_at, int64_at
from nearkin.simd.routine import address

SAME, DIFFERENT, BEFORE = range(3)
# A *rule* is a query's three keys, and then the addresses of `Eligibility.rows` and of its `offsets`, or 0.
_ROW_KEYS, _OFFSETS = 3, 4
_KEYS_BYTES = 12  # of one row
# The keys of a missing value, which is the same as nothing, and before nothing. Codes of values start at 1.
MISSING_IN_ROW = -1, -1, 2**31 - 1
MISSING_IN_QUERY = 0, 0, 0
_UNRESTRICTED_ROW, _UNRESTRICTED_QUERY = (1, -1, 0), (1, 0, 1)


class RowLists(NamedTuple):
    """The eligible rows of query q are all among rows[starts[q]:stops[q]]."""

    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def of(self, queries: Any) -> "RowLists":
        return RowLists(self.rows, self.starts[queries], self.stops[queries])


class Eligibility(NamedTuple):
    """The keys, as C-ordered int32 arrays of three columns.

    With `offsets`, row r stands for a group of duplicates, whose keys are rows[offsets[r]:offsets[r + 1]].
    They are sorted by BEFORE. The row is eligible if any of them is.
    """

    rows: np.ndarray
    queries: np.ndarray
    offsets: np.ndarray | None = None
    lists: RowLists | None = None  # where they are short, an index may just measure these rows

    @classmethod
    def unrestricted(cls, rows: int, queries: int) -> "Eligibility":
        """Keys that allow every pair, for the caller to overwrite."""
        return cls(
            np.tile(np.array(_UNRESTRICTED_ROW, np.int32), (rows, 1)),
            np.tile(np.array(_UNRESTRICTED_QUERY, np.int32), (queries, 1)),
        )

    @classmethod
    def other_groups(cls, groups: np.ndarray, own: np.ndarray) -> "Eligibility":
        """Leave-one-group-out for the rows `own`. `groups` gives every row a whole number from 0 up."""
        keys = cls.unrestricted(len(groups), len(own))
        keys.rows[:, DIFFERENT], keys.queries[:, DIFFERENT] = groups + 1, groups[own] + 1
        return keys

    def of(self, queries: Any) -> "Eligibility":
        """The rules of some of the queries."""
        is_list = isinstance(queries, np.ndarray) and queries.dtype != bool  # then `take` is much quicker
        keys = self.queries.take(queries, axis=0) if is_list else self.queries[queries]
        return self._replace(queries=keys, lists=self.lists and self.lists.of(queries))

    def grouped(self, members: np.ndarray, offsets: np.ndarray) -> "Eligibility":
        """The rules for groups of rows, where group g is members[offsets[g]:offsets[g + 1]]."""
        if self.offsets is not None:
            sizes = np.diff(self.offsets)[members]
            ends = np.concatenate(([0], np.cumsum(sizes)))
            members = np.arange(ends[-1]) + np.repeat(self.offsets[members] - ends[:-1], sizes)
            offsets = ends[offsets]
        keys = self.rows.take(members, axis=0)
        if keys[:, BEFORE].any():
            groups = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
            keys = keys.take(np.argsort(groups << 32 | keys[:, BEFORE]), axis=0)
        return Eligibility(keys, self.queries, offsets.astype(np.int64))

    def allows_all(self) -> bool:
        rows, queries = self.rows.T, self.queries.T
        return bool(
            (rows[SAME] == queries[SAME, 0]).all()
            and (queries[SAME] == queries[SAME, 0]).all()
            and rows[BEFORE].max() < queries[BEFORE].min()
            and not (queries[DIFFERENT].any() and np.isin(queries[DIFFERENT], rows[DIFFERENT]).any())
        )

    def excluded(self) -> np.ndarray:
        """Mark the rows that are eligible for no query, as they are masked out or lack their SAME key."""
        return self.rows[:, SAME] == MISSING_IN_ROW[SAME]

    def is_mutual(self) -> bool:
        """With the rows as queries: whether eligibility is symmetric, apart from the `excluded` rows."""
        rows, queries = self.rows.T, self.queries.T
        return bool(
            self.offsets is None
            and ((rows[SAME] == queries[SAME]) | self.excluded()).all()
            and (rows[DIFFERENT].clip(MISSING_IN_QUERY[DIFFERENT]) == queries[DIFFERENT]).all()
            and rows[BEFORE].max() < queries[BEFORE].min()
        )

    def rules(self, indices: np.ndarray) -> np.ndarray:
        """The rule of each of some queries, as `is_eligible` reads it. It points into this object."""
        rules = np.empty((len(indices), 5), np.int64)
        addresses = address(self.rows), 0 if self.offsets is None else address(self.offsets)
        for column, values in enumerate((*self.queries.take(indices, axis=0).T, *addresses)):
            rules[:, column] = values
        return rules


def keys_allow(rows: Any, queries: Any) -> Any:
    """Whether rows are eligible for queries. Their keys, as arrays or tensors, broadcast."""
    return (
        (rows[..., SAME] == queries[..., SAME])
        & (rows[..., DIFFERENT] != queries[..., DIFFERENT])
        & (rows[..., BEFORE] < queries[..., BEFORE])
    )


@inlined
def _keys_address(rule: int, line: int) -> int:
    return int64_at(rule, _ROW_KEYS) + _KEYS_BYTES * line


@inlined
def _before_key_at(rule: int, line: int) -> int:
    return int32_at(_keys_address(rule, line), BEFORE)


@inlined
def before_key(rule: int, row: int) -> int:
    """A row's BEFORE key, or the lowest of its group's. The group must not be empty."""
    offsets = int64_at(rule, _OFFSETS)
    return _before_key_at(rule, int64_at(offsets, row) if offsets else row)


@inlined
def _keys_allow_at(rule: int, line: int) -> bool:
    keys = _keys_address(rule, line)
    return (
        (int32_at(keys, SAME) == int64_at(rule, SAME))
        & (int32_at(keys, DIFFERENT) != int64_at(rule, DIFFERENT))
        & (int32_at(keys, BEFORE) < int64_at(rule, BEFORE))
    )


@inlined
def is_eligible(rule: int, row: int) -> bool:
    """`keys_allow` for kernels. `rule` is the address of one line of `Eligibility.rules`."""
    offsets = int64_at(rule, _OFFSETS)
    if not offsets:
        return _keys_allow_at(rule, row)
    for line in range(int64_at(offsets, row), int64_at(offsets, row + 1)):
        if _keys_allow_at(rule, line):
            return True
        if _before_key_at(rule, line) >= int64_at(rule, BEFORE):  # and so are the keys that follow
            return False
    return False


def new_packet_rules(rules: np.ndarray | None) -> np.ndarray:
    """Room for the rules of LANES queries: a line for each key, and one for the address of the rows' keys.

    It is empty if there are no `rules`, or if rows stand for groups, which `eligible_lanes` cannot test.
    """
    if rules is None or rules[0, _OFFSETS]:
        return np.empty((0, LANES), np.int32)
    packet = np.empty((4, LANES), np.int32)
    packet[_ROW_KEYS].view(np.int64)[0] = rules[0, _ROW_KEYS]
    return packet


@inlined
def put_in_lane(packet: np.ndarray, lane: int, rule: int) -> None:
    for column in range(3):
        packet[column, lane] = int64_at(rule, column)


def eligible_lanes(packet: Value, row: Value) -> Value:
    """`keys_allow` for routines: a mask of the queries in a `packet` of rules for which a row is eligible."""
    code = packet.code
    keys = code.load(packet + _ROW_KEYS * LANES * 4, I64) + _KEYS_BYTES * row
    rows = [code.load(keys, I32, at=column) for column in range(3)]
    queries = [code.load(packet, I32, LANES, column * LANES) for column in range(3)]
    return (
        queries[SAME].equals(rows[SAME])
        & queries[DIFFERENT].differs(rows[DIFFERENT])
        & (queries[BEFORE] > rows[BEFORE])
    )
