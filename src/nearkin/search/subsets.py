"""Splits a filtered search into parts, each of which needs only a subset of the training rows.

Any index can test rows for eligibility as it meets them, but that is slow where most rows fail. So queries
with much the same eligible rows share a temporary index of those rows. No split changes an answer.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.eligibility import BEFORE, DIFFERENT, SAME, Eligibility

_HITS, _HIT_PAIRS = 100, 30  # about how many hits a query has, and what one costs in scanned pairs
_LEVELS = 64


class Part(NamedTuple):
    queries: np.ndarray
    rows: np.ndarray | None  # ascending. They include all that are eligible for the queries. None means all.


class SubsetCost(NamedTuple):
    """What it costs to index a subset of the rows."""

    pairs_per_row: float = 400  # as much as scanning this many (query, row) pairs
    fixed_rows: int = 512  # and whatever its size, as much as this many rows

    def is_repaid(self, queries: Any, dropped: Any, kept: Any) -> Any:
        """Whether to index the `kept` rows, to spare some queries the `dropped` ones."""
        hit_rate = np.minimum(0.5, _HITS / (kept + 1))  # the fewer are eligible, the more others come near
        return dropped * (1 + _HIT_PAIRS * hit_rate) * queries > self.pairs_per_row * (kept + self.fixed_rows)


def split_search(eligibility: Eligibility, cost: SubsetCost) -> Iterator[Part]:
    """Put each query in one part."""
    total, rest = len(eligibility.rows), []
    for queries, rows in _by_range(eligibility, cost.fixed_rows):
        if not len(rows) or cost.is_repaid(len(queries), total - len(rows), len(rows)):
            yield from _without_large_groups(eligibility, Part(queries, np.sort(rows)), cost)
        else:
            rest.append(queries)
    if rest:
        yield from _without_large_groups(eligibility, Part(np.sort(np.concatenate(rest)), None), cost)


def _by_range(eligibility: Eligibility, few_rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield queries with the rows that their SAME and BEFORE keys allow.

    With the rows sorted by those keys, each query has one range. Ranges go together if they start at the same
    row and are within a factor of two in length, or if they lie in small groups that are adjacent.
    """
    rows, queries = eligibility.rows.T, eligibility.queries.T
    ids = np.flatnonzero(np.isin(rows[SAME], queries[SAME]) & (rows[BEFORE] < queries[BEFORE].max()))
    groups = rows[SAME][ids].astype(np.int64)
    keys = groups << 32 | rows[BEFORE][ids]
    order = np.argsort(keys, kind="stable")
    group_sizes = np.bincount(groups, minlength=queries[SAME].max() + 1)
    sizes, starts = group_sizes[queries[SAME]], (np.cumsum(group_sizes) - group_sizes)[queries[SAME]]
    stops = keys[order].searchsorted(queries[SAME].astype(np.int64) << 32 | queries[BEFORE])

    halvings = np.frexp(sizes // np.maximum(stops - starts, few_rows))[1]
    labels = np.where(sizes < few_rows, starts - starts % few_rows, starts) * _LEVELS + halvings
    labels[starts == stops] = -1
    by_label, ids = np.argsort(labels, kind="stable"), ids[order]
    for some in np.split(by_label, np.flatnonzero(np.diff(labels[by_label])) + 1):
        yield some, ids[:0] if labels[some[0]] < 0 else ids[starts[some].min() : stops[some].max()]


def _without_large_groups(eligibility: Eligibility, part: Part, cost: SubsetCost) -> Iterator[Part]:
    """Give the queries of a large DIFFERENT group the other rows alone, as their own may all be nearer."""
    query_keys = eligibility.queries[part.queries, DIFFERENT]
    if not query_keys.any():
        yield part
        return
    rows = np.arange(len(eligibility.rows)) if part.rows is None else part.rows
    row_keys = eligibility.rows[rows, DIFFERENT]
    (groups, asking), ascending = np.unique(query_keys, return_counts=True), np.sort(row_keys)
    sizes = ascending.searchsorted(groups, "right") - ascending.searchsorted(groups)
    large = groups[cost.is_repaid(asking, sizes, len(rows) - sizes)]
    for group in large:
        yield Part(part.queries[query_keys == group], rows[row_keys != group])
    if len(large) < len(groups):
        yield Part(part.queries[~np.isin(query_keys, large)], part.rows)
