"""Splits a filtered search into parts, each of which needs only a subset of the training rows.

Any index can test rows for eligibility as it meets them, but that is slow where most rows fail. So queries
with much the same eligible rows share a temporary index of those rows, or if they are very few, each query
lists its own. No split changes an answer.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.eligibility import BEFORE, DIFFERENT, SAME, Eligibility, RowLists, keys_allow

_HITS, _HIT_PAIRS = 100, 30  # about how many hits a query has, and what one costs in scanned pairs
_DISTANCE_PAIRS = 60  # what an exact distance costs
_MOST_ROWS = 0.75  # if this share is eligible, a subset saves too little, unless the others crowd the queries
_SAMPLED_ROWS = 512
_LEVELS = 64  # more than the halvings of any range


# Takes the indices of queries, and tells whether the rows near some of them are mostly ineligible.
Probe = Callable[[np.ndarray], bool]


class SubsetSearch(NamedTuple):
    """Some queries of a filtered search, and the training rows to search for them."""

    queries: np.ndarray
    rows: np.ndarray | None  # ascending. They include all that are eligible for the queries. None means all.
    lists: RowLists | None = None


class SubsetCost(NamedTuple):
    """What it costs to index a subset of the rows."""

    pairs_per_row: float = 400  # as much as scanning this many (query, row) pairs
    fixed_rows: int = 512  # and whatever its size, as much as this many rows

    def of(self, rows: Any) -> Any:
        return self.pairs_per_row * (rows + self.fixed_rows)


def _skipping_cost(queries: Any, ineligible: Any, eligible: Any) -> Any:
    """Of scanning ineligible rows. The fewer are eligible, the more of the others become hits."""
    return queries * (1 + _HIT_PAIRS * np.minimum(0.5, _HITS / (eligible + 1))) * ineligible


def split_search(
    eligibility: Eligibility, cost: SubsetCost, is_crowded: Probe, use_lists: bool = False
) -> Iterator[SubsetSearch]:
    """Put each query in one part. Each batch of similar queries is searched in the cheapest of three ways."""
    if _is_best_whole(eligibility, cost):
        yield SubsetSearch(np.arange(len(eligibility.queries)), None)
        return
    lists, batches = _batches(eligibility, cost.fixed_rows)
    listed, rest = [], []

    def needs_subset(queries: np.ndarray, eligible: int) -> bool:
        return eligible < _MOST_ROWS * len(eligibility.rows) or is_crowded(queries)

    for queries in batches:
        _, starts, stops = lists.of(queries)
        pairs = (stops - starts).sum()
        rows = lists.rows[starts.min() : stops.max() if pairs else 0]
        indexing = cost.of(len(rows))
        skipping = _skipping_cost(len(queries), len(eligibility.rows) - len(rows), len(rows))
        filtering = min(indexing, skipping) + len(queries) * (len(rows) + _HITS * _HIT_PAIRS)
        if not pairs:
            yield SubsetSearch(queries, rows)
        elif use_lists and pairs * _DISTANCE_PAIRS < filtering:
            listed.append(queries)
        elif indexing < skipping and needs_subset(queries, len(rows)):
            yield from _without_large_groups(
                eligibility, SubsetSearch(queries, np.sort(rows)), cost, needs_subset
            )
        else:
            rest.append(queries)
    if listed:
        queries = np.sort(np.concatenate(listed))
        yield SubsetSearch(queries, None, lists.of(queries))
    if rest:
        yield from _without_large_groups(
            eligibility, SubsetSearch(np.sort(np.concatenate(rest)), None), cost, needs_subset
        )


def _is_best_whole(eligibility: Eligibility, cost: SubsetCost) -> bool:
    """Whether a sample shows that a few queries need no subset. That saves sorting all the keys."""
    rows, queries = eligibility.rows, eligibility.queries
    if len(queries) > cost.pairs_per_row or len(rows) < _SAMPLED_ROWS * len(queries):
        return False
    share = keys_allow(rows[:: len(rows) // _SAMPLED_ROWS], queries[:, None]).mean(axis=1).min()
    eligible = share * len(rows)
    return bool(
        share * _DISTANCE_PAIRS > 1  # or a list would be quicker
        and _skipping_cost(len(queries), len(rows) - eligible, eligible) < cost.of(eligible)
    )


def _batches(eligibility: Eligibility, few_rows: int) -> tuple[RowLists, list[np.ndarray]]:
    """List the rows that the SAME and BEFORE keys allow, and batch the queries with similar lists.

    With the rows sorted by those keys, each query's list is one range. Ranges are similar if they start at
    the same row and are within a factor of two in length, or if they lie in small groups that are adjacent.
    """
    rows, queries = eligibility.rows.T, eligibility.queries.T
    ids = np.flatnonzero(np.isin(rows[SAME], queries[SAME]) & (rows[BEFORE] < queries[BEFORE].max()))
    groups = rows[SAME][ids].astype(np.int64)
    keys = groups << 32 | rows[BEFORE][ids]
    order = np.argsort(keys)
    group_sizes = np.bincount(groups, minlength=queries[SAME].max() + 1)
    sizes, starts = group_sizes[queries[SAME]], (np.cumsum(group_sizes) - group_sizes)[queries[SAME]]
    limits = queries[SAME].astype(np.int64) << 32 | queries[BEFORE]
    ascending, stops = np.argsort(limits), np.empty_like(starts)
    stops[ascending] = keys[order].searchsorted(limits[ascending])  # much quicker in order

    halvings = np.frexp(sizes // np.maximum(stops - starts, few_rows))[1]
    labels = np.where(sizes < few_rows, starts - starts % few_rows, starts) * _LEVELS + halvings
    labels[starts == stops] = -1
    by_label = np.argsort(labels)
    batches = [np.sort(some) for some in np.split(by_label, np.flatnonzero(np.diff(labels[by_label])) + 1)]
    return RowLists(ids[order], starts, stops), batches


def _without_large_groups(
    eligibility: Eligibility,
    part: SubsetSearch,
    cost: SubsetCost,
    needs_subset: Callable[[np.ndarray, int], bool],
) -> Iterator[SubsetSearch]:
    """Give the queries of a large DIFFERENT group the other rows alone, as their own may all be nearer."""
    query_keys = eligibility.queries[part.queries, DIFFERENT]
    if not query_keys.any():
        yield part
        return
    rows = np.arange(len(eligibility.rows)) if part.rows is None else part.rows
    row_keys = eligibility.rows[rows, DIFFERENT]
    (groups, asking), ascending = np.unique(query_keys, return_counts=True), np.sort(row_keys)
    sizes = ascending.searchsorted(groups, "right") - ascending.searchsorted(groups)
    left = np.ones(len(query_keys), bool)
    large = _skipping_cost(asking, sizes, len(rows) - sizes) > cost.of(len(rows) - sizes)
    for group, size in zip(groups[large], sizes[large], strict=True):
        members = query_keys == group
        if needs_subset(queries := part.queries.compress(members), len(rows) - size):
            yield SubsetSearch(queries, rows[row_keys != group])
            left &= ~members
    if left.any():
        yield SubsetSearch(part.queries[left], part.rows)
