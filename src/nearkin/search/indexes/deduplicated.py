"""The index for tables in which many rows are duplicates. It searches each distinct row once.

Duplicates tie, and a filter would have to verify every one of them. So the search runs on the first row of
each group of equal rows, and the groups that it finds are expanded into their rows.
"""

from typing import Any

import numpy as np

from nearkin.runtime.jit import kernel
from nearkin.runtime.progress import advance, unreported
from nearkin.runtime.threads import lazy
from nearkin.search.duplicates import find_duplicates, sort_into_groups
from nearkin.search.eligibility import Eligibility
from nearkin.search.eligible_members import Groups, nearest_members
from nearkin.search.engine.jobs import MOST_MATCHES, batches_within
from nearkin.search.index import Matches, Neighbors, Tally, Visitor, offsets_of, ragged_range, subtract_own
from nearkin.search.indexes.dense import DenseIndex
from nearkin.search.indexes.equidistant import MetricIndex

_FEWEST_GROUPED_QUERIES = 128  # among fewer, looking for duplicates does not pay
_SEARCH_COST = 4000  # a second search costs about as much as fetching this many more groups


class DeduplicatedIndex(MetricIndex):
    """A group is named by its first row. Its rows are members[starts[first]:][:sizes[first]]."""

    _measures_lists = True

    def __init__(self, rows: np.ndarray, metric: Any, threads: int) -> None:
        super().__init__(rows, metric)
        self.members, starts = sort_into_groups(rows)
        firsts = self.members[starts]
        self.starts, self.sizes = np.zeros((2, len(rows)), np.int32)
        self.starts[firsts], self.sizes[firsts] = starts, np.diff(starts, append=len(rows))
        self.distinct = DenseIndex(rows, metric, np.sort(firsts), threads)
        self.distinct_count = len(firsts)

    def _nearest(
        self, queries: np.ndarray, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        """Search each distinct query once, and copy its result to its duplicates."""
        if eligibility and eligibility.lists:  # they may name any row, and not only a distinct one
            return self.distinct._nearest(queries, k, threads, eligibility)
        if len(queries) < _FEWEST_GROUPED_QUERIES:
            return self._nearest_of_each(queries, k, threads, eligibility)
        firsts, groups = find_duplicates(queries)
        if eligibility:  # equal queries share a result only if their keys are equal too
            firsts, groups = find_duplicates(np.column_stack([groups.astype(np.int32), eligibility.queries]))
            if 2 * len(firsts) > len(queries):
                return self._nearest_of_each(queries, k, threads, eligibility)
            eligibility = eligibility.of(firsts)
        found = self._nearest_of_each(queries.take(firsts, axis=0), k, threads, eligibility)
        advance(len(queries) - len(firsts))
        return Neighbors(*(field.take(groups, axis=0) for field in found))

    def _nearest_of_each(
        self, queries: np.ndarray, k: int, threads: int, eligibility: Eligibility | None
    ) -> Neighbors:
        if eligibility:
            return self._nearest_eligible(queries, k, threads, eligibility, self._usual_groups(k))
        return self._nearest_by_groups(queries, k, threads)

    def _usual_groups(self, k: int) -> int:
        """So many groups usually hold k rows."""
        return 3 + 3 * k * self.distinct_count // len(self.rows)

    def _nearest_by_groups(self, queries: np.ndarray, k: int, threads: int) -> Neighbors:
        """Fetch a few groups, which usually hold k rows. Where they do not, fetch k groups."""
        found = Neighbors.empty(len(queries), k)
        enough = min(k, self.distinct_count)
        asked = min(enough, self._usual_groups(k))
        if (enough - asked) * len(queries) < _SEARCH_COST:
            asked = enough
        groups, indices = self.distinct._nearest(queries, asked, threads), np.arange(len(queries))
        if asked < enough:
            nearer = groups.distances < groups.distances[:, -1:]  # unseen groups may tie with the last
            done = (self.sizes[groups.rows] * nearer).sum(axis=1) >= k
            self._expand_nearest(Neighbors(groups.distances[done], groups.rows[done]), indices[done], found)
            indices = indices[~done]
            with unreported():
                groups = self.distinct._nearest(queries[indices], enough, threads)
        self._expand_nearest(groups, indices, found)
        return found

    def _nearest_eligible(
        self, queries: np.ndarray, k: int, threads: int, eligibility: Eligibility, asked: int
    ) -> Neighbors:
        """Fetch `asked` groups that have an eligible row. If those are too few, fetch more than k.

        If the last group ties with the k-th row, so may unseen ones, and a radius search finds them all.
        """
        asked = min(asked, k + 1, self.distinct_count)
        near = self.distinct._nearest(queries, asked, threads, eligibility.grouped(*self._groups))
        found = nearest_members(near.filled(), self._groups, eligibility, k)
        has_more = (near.rows[:, -1] >= 0) & (asked < self.distinct_count)
        tied = np.flatnonzero(has_more & (found.distances[:, -1] == near.distances[:, -1]))
        if len(short := np.flatnonzero(has_more & (found.rows[:, -1] < 0))):
            with unreported():
                again = self._nearest_eligible(queries[short], k, threads, eligibility.of(short), k + 1)
            found.distances[short], found.rows[short] = again

        def expand_ties(positions: np.ndarray, groups: Matches) -> None:
            some = tied[positions]
            keys = eligibility.of(some)
            found.distances[some], found.rows[some] = nearest_members(groups, self._groups, keys, k)

        self.distinct._visit(queries[tied], found.distances[tied, -1], expand_ties, threads)
        return found

    @lazy
    def _groups(self) -> Groups:
        """A group for every row, which is empty unless that row is the first of its duplicates."""
        return Groups(
            self.members[ragged_range(self.starts, self.sizes)].astype(np.int64), offsets_of(self.sizes)
        )

    def _expand_nearest(self, groups: Neighbors, indices: np.ndarray, found: Neighbors) -> None:
        work = np.empty((2, groups.rows.shape[1]), np.int64)
        _merge_groups(groups, self.members, self.starts, self.sizes, indices, found, work)

    def _visit(self, queries: np.ndarray, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        def expand(positions: np.ndarray, groups: Matches) -> None:
            ends = offsets_of(self.sizes[groups.rows])
            for part, _ in batches_within(
                np.arange(len(positions)), np.diff(ends[groups.offsets]), MOST_MATCHES
            ):
                visit(positions[part], self._expand_matches(groups.of(part)))

        self.distinct._visit(queries, radii, expand, threads)

    def _tally(
        self, queries: Any, radii: np.ndarray, payload: Any, threads: int, own: np.ndarray | None
    ) -> Tally:
        """Sum the payload of each group first, so that a query costs the same however many duplicates tie."""
        from scipy.sparse import csr_array

        if own is not None and not self._are_at_zero(queries, own):
            return super()._tally(queries, radii, payload, threads, own)
        groups = (np.ones(len(self.rows)), *self._groups)
        sums = self.distinct._tally(
            queries, radii, csr_array(groups, (len(self.rows),) * 2) @ payload, threads, None
        )
        if own is not None:  # the row to leave out is inside a positive radius, and on the band of radius 0
            holding = np.where(radii[:, None] > 0, sums.inside, sums.band)
            again = np.flatnonzero(subtract_own(holding, payload[own]))
            sums.inside[radii > 0], sums.band[radii == 0] = holding[radii > 0], holding[radii == 0]
            sums.inside[again], sums.band[again] = super()._tally(
                queries[again], radii[again], payload, threads, own[again]
            )
        return sums

    def _are_at_zero(self, queries: Any, own: np.ndarray) -> bool:
        """Whether each query is the row that it leaves out, and at distance 0 from it."""
        return self.metric.equidistant(queries) is None and np.array_equal(queries, self.rows[own])

    def _expand_matches(self, groups: Matches) -> Matches:
        sizes = self.sizes[groups.rows]
        rows = self.members[ragged_range(self.starts[groups.rows], sizes)].astype(np.int64)
        # The rows of groups at the same distance from a query must be sorted together.
        ties = np.cumsum(
            (np.diff(groups.distances, prepend=-1) != 0) | (np.diff(groups.owners(), prepend=-1) != 0)
        )
        rows = np.sort(np.repeat(ties, sizes) << 32 | rows) & 0xFFFFFFFF
        offsets = offsets_of(sizes)[groups.offsets]
        return Matches(offsets, np.repeat(groups.distances, sizes), rows)


@kernel
def _merge_groups(
    groups: Neighbors,
    members: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    indices: np.ndarray,
    found: Neighbors,
    work: np.ndarray,
) -> None:
    """Turn the nearest groups of the queries `indices` into their nearest rows.

    Groups at the same distance are merged by row number. Each *open* group has a cursor in `members`.
    """
    cursors, stops, group_count = work[0], work[1], groups.rows.shape[1]
    for number in range(len(indices)):
        query, distances, firsts = indices[number], groups.distances[number], groups.rows[number]
        opened = active = 0
        for slot in range(found.rows.shape[1]):
            lowest = 0
            for at in range(1, active):
                if members[cursors[at]] < members[cursors[lowest]]:
                    lowest = at
            # The next group opens when none is open, or when it ties and its first row comes next.
            if not active or (
                opened < group_count
                and distances[opened] == distances[opened - 1]
                and firsts[opened] < members[cursors[lowest]]
            ):
                first, lowest = firsts[opened], active
                cursors[lowest], stops[lowest] = starts[first], starts[first] + sizes[first]
                opened, active = opened + 1, active + 1
            found.distances[query, slot], found.rows[query, slot] = (
                distances[opened - 1],
                members[cursors[lowest]],
            )
            cursors[lowest] += 1
            if cursors[lowest] == stops[lowest]:
                active -= 1
                cursors[lowest], stops[lowest] = cursors[active], stops[active]
