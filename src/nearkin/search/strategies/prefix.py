"""Prefix filtering for short sparse rows, such as names: it leaves the long lists of common columns unread.

A query reads the lists of its columns from the rarest to the commonest, so it first meets a row in the rarest
column that they share. All else that they share lies in their *tails*: their commoner columns. Each entry of
a list holds its tail's largest value, and a *signature* with one of 64 bits set for each column of the tail.
Those bound the distance from below, and few rows are left to verify. The query stops once its own tail is too
small to bring an unmet row near enough.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined, kernel
from nearkin.search.engine.collector import (
    CandidatePool,
    ResultBuffers,
    Verifier,
    lower_to_worst_key,
    start_query,
    verify,
)
from nearkin.search.engine.strategy import Outcome, Searcher, Task
from nearkin.search.strategies.inverted import InvertedSearcher, Postings, SparsePoints, overlap
from nearkin.simd.intrinsics import lowest_bit, mask_up_to
from nearkin.simd.routine import aligned_empty
from nearkin.simd.tile import MOST_LANES

_MOST_MEAN_ENTRIES = 32  # a longer row sets most bits of a signature
_FEWEST_ROWS = 8192
# Costs compare with `InvertedSearcher.query_cost`.
_BUILD_COST = 100  # of an entry
_READ_COST = 2.0  # of an entry of a list
_MATCH_COST = 0.1  # of testing one bit of a signature
_VERIFY_COST = 200


class Lists(NamedTuple):
    postings: Postings
    by_rarity: np.ndarray  # the columns, from the rarest. A column's *rank* is its position here
    peaks: np.ndarray  # the largest magnitude in each entry's tail, rounded up
    signatures: np.ndarray  # of each entry's tail
    smallest: float  # of the rows' sizes


class Query(NamedTuple):
    """The entries of a query whose lists are still to be read."""

    ranks: np.ndarray
    values: np.ndarray
    size: float  # of the whole query


class PrefixSearcher(Searcher):
    """Abandons a query whose neighbours are too far for the bounds, or share no column with it."""

    def __init__(self, inverted: InvertedSearcher) -> None:
        self._inverted, postings = inverted, inverted.postings
        by_rarity = np.argsort(np.diff(postings.starts), kind="stable")
        self._ranks = np.empty_like(by_rarity)
        self._ranks[by_rarity] = np.arange(len(by_rarity))
        tails = np.empty(len(postings.rows), np.float32), np.empty(len(postings.rows), np.int64)
        self._lists = Lists(postings, by_rarity, *tails, postings.sizes.min())
        _describe_tails(self._lists, np.zeros(len(postings.sizes)), np.zeros(len(postings.sizes), np.int64))

    @staticmethod
    def pays(inverted: InvertedSearcher, queries: int) -> bool:
        """Whether the rows are many and short, and building would add little to a search without it."""
        rows, entries = len(inverted.postings.sizes), len(inverted.postings.rows)
        building = _BUILD_COST * (entries + len(inverted.postings.starts))
        is_short = entries <= _MOST_MEAN_ENTRIES * rows
        return rows >= _FEWEST_ROWS and is_short and queries * inverted.query_cost > 4 * building

    def search(self, task: Task) -> Outcome:
        from scipy.sparse import csr_array

        with self._inverted.collecting(task, one_by_one=True) as (points, pool, verifier):
            ranked = csr_array(
                (points.values, self._ranks[points.columns], points.starts), task.queries.shape
            )
            ranked.sort_indices()
            points = points._replace(columns=ranked.indices.astype(np.int64), values=ranked.data)
            met_by = np.full(len(self._lists.postings.sizes), -1, np.int32)
            scratch = aligned_empty((MOST_LANES,), np.float64), aligned_empty((MOST_LANES,), np.float32)
            _search(self._lists, points, met_by, *scratch, pool, verifier, task.results)
        return Outcome(pool.states["found"], pool.abandoned())


@inlined
def _size(squared: bool, value: float) -> float:
    return value * value if squared else abs(value)


@inlined
def _norm(squared: bool, size: float) -> float:
    return np.sqrt(size) if squared else size


@inlined
def _bit(rank: int) -> int:
    return 1 << (rank & 63)


@kernel
def _describe_tails(lists: Lists, peaks: np.ndarray, signatures: np.ndarray) -> None:
    """`peaks` and `signatures` gather each row's tail, from the commonest column down."""
    postings = lists.postings
    for rank in range(len(lists.by_rarity) - 1, -1, -1):
        column = lists.by_rarity[rank]
        for at in range(postings.starts[column], postings.starts[column + 1]):
            row = postings.rows[at]
            lists.peaks[at], lists.signatures[at] = peaks[row] * (1 + 2.0**-23) + 2.0**-126, signatures[row]
            peaks[row] = max(peaks[row], abs(postings.values[at]))
            signatures[row] |= _bit(rank)


@inlined
def _bound_scores(
    lists: Lists, first: int, count: int, query: Query, squared: bool, shared: np.ndarray, scores: np.ndarray
) -> None:
    """Give the lowest possible score to `count` entries of the list of the query's first column."""
    rows, values = lists.postings.rows[first:], lists.postings.values[first:]
    peaks, signatures = lists.peaks[first:], lists.signatures[first:]
    value = query.values[0]
    for at in range(count):
        shared[at] = overlap(squared, value, values[at])
    for later in range(1, len(query.ranks)):
        bit, magnitude = _bit(query.ranks[later]), abs(query.values[later])
        for at in range(count):
            most = overlap(squared, magnitude, peaks[at])
            shared[at] += most if signatures[at] & bit else 0.0
    for at in range(count):
        scores[at] = lists.postings.sizes[rows[at]] + query.size - shared[at]


@inlined
def _take_lowest(scores: np.ndarray, count: int, threshold: float) -> int:
    """Strike out the lowest score and return its position, or -1 if none is within the threshold."""
    mask = mask_up_to(scores, count, threshold)
    if not mask:
        return -1
    best = lowest_bit(mask)
    while mask:
        at = lowest_bit(mask)
        mask &= mask - 1
        best = at if scores[at] < scores[best] else best
    scores[best] = np.nan
    return best


@inlined
def _lowest_unmet_score(squared: bool, values: np.ndarray, read: int, smallest: float) -> np.float32:
    """Of a row that lacks the query's first `read` columns, and whose size is at least `smallest`."""
    lacking, left = 0.0, 0.0
    for at in range(read):
        lacking += _size(squared, values[at])
    for at in range(read, len(values)):
        left += _size(squared, values[at])
    return np.float32(lacking + _size(squared, max(_norm(squared, smallest) - _norm(squared, left), 0.0)))


@kernel
def _search(
    lists: Lists,
    queries: SparsePoints,
    met_by: np.ndarray,
    shared: np.ndarray,
    scores: np.ndarray,
    pool: CandidatePool,
    verifier: Verifier,
    results: ResultBuffers,
) -> None:
    """The queries' columns are rising ranks. `met_by` holds the last query to verify each row."""
    squared, starts = pool.bounds.degree == 2, lists.postings.starts
    for query in range(len(pool.states)):
        start_query(pool, results.k, query)
        entries, state, read = slice(queries.starts[query], queries.starts[query + 1]), pool.states[query], 0
        ranks, values = queries.columns[entries], queries.values[entries]
        while _lowest_unmet_score(squared, values, read, lists.smallest) <= pool.thresholds[query]:
            if read == len(ranks) or state.spent > pool.budget:
                pool.thresholds[query] = -np.inf
                break
            column, rest = (
                lists.by_rarity[ranks[read]],
                Query(ranks[read:], values[read:], queries.sizes[query]),
            )
            state.spent += len(ranks)
            for first in range(starts[column], starts[column + 1], MOST_LANES):
                if state.spent > pool.budget:
                    pool.thresholds[query] = -np.inf
                    break
                count = min(MOST_LANES, starts[column + 1] - first)
                state.spent += count * (_READ_COST + _MATCH_COST * len(rest.ranks))
                _bound_scores(lists, first, count, rest, squared, shared, scores)
                for _ in range(count):
                    at = _take_lowest(scores, count, pool.thresholds[query])
                    if at < 0:
                        break
                    row = lists.postings.rows[first + at]
                    if met_by[row] != query:
                        met_by[row], verifier.work[1, 0] = query, row
                        verify(verifier, results, pool.states, query, 1)
                        lower_to_worst_key(pool, query)
                        state.spent += _VERIFY_COST
            read += 1
