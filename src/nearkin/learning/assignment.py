"""One-to-one matching of queries and rows: as many pairs as possible, at the least total distance.

A best assignment of n queries uses only each query's n nearest rows. Where those are too many to list, each
query gets fewer candidates, and the queries left over try again among the rows left over.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from nearkin.search import Eligibility, Matches, Neighbors
from nearkin.search.eligibility import MISSING_IN_ROW, SAME

MOST_PAIRS = 4_000_000
_FEWEST_CANDIDATES = 16

# Gives the k nearest eligible rows of the queries at some positions.
Search = Callable[[np.ndarray, int, Eligibility], Neighbors]


def assign(search: Search, eligibility: Eligibility) -> tuple[Neighbors, bool]:
    """Give each query one row or none, and say whether that is proven to be the best assignment."""
    matched = Neighbors.unfilled(len(eligibility.queries), 1)
    pending, is_free = np.arange(len(eligibility.queries)), ~eligibility.excluded()
    is_best, blocks = None, 1
    while len(pending) and is_free.any():
        enough = min(len(pending), int(is_free.sum()))
        # A round that cannot be the last gets a smaller budget, since many more may follow.
        fewer = min(enough, max(_FEWEST_CANDIDATES, MOST_PAIRS // 4 // len(pending)))
        k = enough if enough * len(pending) <= MOST_PAIRS else fewer
        blocks = 1 if k == enough else blocks
        found = search(pending, k, _among(eligibility.of(pending), is_free, blocks))
        # A list with room to spare holds all of its query's eligible rows.
        is_complete = blocks == 1 and (k == enough or bool((found.rows[:, -1] < 0).all()))
        is_best = is_complete if is_best is None else is_best
        queries, slots = _best_pairs(found.filled())
        for field, chosen in zip(matched, found, strict=True):
            field[pending[queries], 0] = chosen[queries, slots]
        if is_complete:
            break
        is_free[found.rows[queries, slots]] = False
        is_left = (found.rows[:, 0] >= 0) | (blocks > 1)
        is_left[queries] = False
        if 4 * len(queries) < is_left.sum():  # queries that are alike want the same few rows
            blocks = min(4 * blocks, max(1, len(pending) // k)) if len(queries) else 1
        pending = pending[is_left]
    return matched, is_best is not False


def _among(eligibility: Eligibility, is_free: np.ndarray, blocks: int) -> Eligibility:
    """Allow only free rows. Queries and rows are dealt into `blocks` at random, and meet only within one."""
    rows, queries = eligibility.rows.copy(), eligibility.queries.copy()
    if blocks > 1:
        keys = np.concatenate([rows[:, SAME], queries[:, SAME]]).astype(np.int64) * blocks
        keys += np.random.default_rng(len(queries)).integers(blocks, size=len(keys))
        rows[:, SAME], queries[:, SAME] = np.split(np.unique(keys, return_inverse=True)[1] + 1, [len(rows)])
    rows[~is_free, SAME] = MISSING_IN_ROW[SAME]
    return Eligibility(rows, queries)


def _best_pairs(candidates: Matches) -> tuple[np.ndarray, np.ndarray]:
    """The queries that get a row, and the slot of that row in each one's list."""
    owners = candidates.owners()
    if not len(owners):
        return owners, owners
    rows, columns = np.unique(candidates.rows, return_inverse=True)
    # SciPy takes a cost of 0 for no edge.
    costs = 1 + candidates.distances / (candidates.distances.max() or 1)
    graph = csr_array((costs, (owners, columns)), (len(candidates.offsets) - 1, len(rows)))
    is_transposed = graph.shape[0] > graph.shape[1]  # it is quickest to find partners for the smaller side
    graph = graph.T.tocsr() if is_transposed else graph
    # Each gets a dummy partner, costlier than all real pairs together, so that a full matching exists.
    dummies = eye_array(graph.shape[0], format="csr") * (graph.shape[0] + 2.0)
    pairs = np.array(min_weight_full_bipartite_matching(hstack([graph, dummies], "csr")))
    queries, partners = pairs[:, pairs[1] < graph.shape[1]][:: -1 if is_transposed else 1]
    partner_of = np.full(len(candidates.offsets) - 1, -1)
    partner_of[queries] = partners
    chosen = np.flatnonzero(partner_of[owners] == columns)
    return owners[chosen], chosen - candidates.offsets[owners[chosen]]
