"""The neighbour lists that shards return: how they merge, and how they are handed to the local vote.

In a vote, k counts sample weight, not rows, and all rows tied at the k-th distance take part. A list for a
vote therefore runs one row past the k-th neighbour, which shows whether there is a tie.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.voting.counting import measure_lists
from nearkin.learning.voting.encoded_targets import NOTHING, EncodedTargets
from nearkin.learning.voting.listed_query import ListedQuery
from nearkin.learning.voting.neighbor_query import NO_TIE_SUMS, as_batch
from nearkin.search import TIE_BAND, Neighbors, merge


class Queries(NamedTuple):
    """A block of scaled queries."""

    points: np.ndarray
    excluded_rows: np.ndarray | None = None  # for leave-one-out: the training row that each query is


class Ties(NamedTuple):
    """The queries whose tie at the k-th distance may run past the end of their list."""

    query_indices: np.ndarray
    kth_distances: np.ndarray
    queries: Queries


class NeighborLists(NamedTuple):
    """Each query's nearest rows in one or more shards, with what a vote needs to know of those rows."""

    distances: np.ndarray  # (n_queries, width)
    rows: np.ndarray  # (n_queries, width), numbered through the whole training set
    targets: np.ndarray  # (n_outputs, n_queries, width)
    sample_weights: np.ndarray | None  # (n_queries, width)
    complete_below: np.ndarray  # (n_queries,): every row nearer than this distance is listed

    def kth_distances(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each k-th distance (NaN if the list is too short), and the width that covers its tie."""
        distances, widths = np.empty(len(self.rows)), np.empty(len(self.rows), np.int64)
        weights = NOTHING if self.sample_weights is None else self.sample_weights.ravel()
        slots = np.arange(self.rows.size).reshape(self.rows.shape)
        measure_lists(np.ascontiguousarray(self.distances), slots, weights, float(k), distances, widths)
        return distances, widths


def merge_lists(k: int, for_vote: bool, *lists: NeighborLists) -> NeighborLists:
    """Merge the lists of different shards, and keep as many rows as the search or the vote needs."""
    if len(lists) == 1 and lists[0].sample_weights is None and lists[0].rows.shape[1] <= k + for_vote:
        return lists[0]
    (distances, rows), order = merge([Neighbors(it.distances, it.rows) for it in lists])
    complete_below = np.fmin.reduce([it.complete_below for it in lists])
    weights, width = None, k + for_vote
    if lists[0].sample_weights is not None:
        weights = np.take_along_axis(np.concatenate([it.sample_weights for it in lists], axis=1), order, 1)
        _, widths = NeighborLists(distances, rows, NOTHING, weights, complete_below).kth_distances(k)
        width = int(widths.max(initial=1))
        weights = weights[:, :width].copy()
    if width < order.shape[1]:
        complete_below = np.fmin(complete_below, distances[:, width])
    targets = np.concatenate([it.targets for it in lists], axis=2)
    targets = np.take_along_axis(targets, order[None, :, :width], 2)
    return NeighborLists(
        distances[:, :width].copy(), rows[:, :width].copy(), targets, weights, complete_below
    )


def find_ties(k: int, queries: Queries, lists: NeighborLists) -> Ties:
    """Select the queries for which an unlisted row may be as near as the k-th neighbour."""
    kth_distances, _ = lists.kth_distances(k)
    tied = np.flatnonzero(kth_distances * (1 + TIE_BAND) >= lists.complete_below)
    excluded = None if queries.excluded_rows is None else queries.excluded_rows[tied]
    return Ties(tied, kth_distances[tied], Queries(queries.points[tied], excluded))


def prepare_vote(
    class_weights: Any, true_targets: Any, lists: NeighborLists, ties: Ties, tie_sums: np.ndarray
) -> ListedQuery:
    """Present merged lists as a finished search, so that the local code can vote on them.

    That code looks targets up by row. Its table here is `true_targets` (the queries' own, for leave-one-out
    scoring, or None), followed by one entry for each slot of the lists.
    """
    n_queries, n_outputs = len(lists.rows), len(lists.targets)
    leading = np.empty((n_outputs, 0)) if true_targets is None else true_targets
    weights = lists.sample_weights
    weights = None if weights is None else np.append(np.zeros(leading.shape[1]), weights)
    table = EncodedTargets(np.hstack([leading, lists.targets.reshape(n_outputs, -1)]), class_weights, weights)
    slots = leading.shape[1] + np.arange(lists.rows.size).reshape(lists.rows.shape)
    untied = np.arange(n_queries)
    untied[ties.query_indices] = -1
    # Copies, because a task's input may be read-only, for which Numba would compile the vote again.
    batches = [as_batch(untied, Neighbors(lists.distances.copy(), slots), NO_TIE_SUMS)] if n_queries else []
    if len(ties.query_indices):
        tied = Neighbors(lists.distances[ties.query_indices], slots[ties.query_indices])
        tied.distances[tied.distances > ties.kth_distances[:, None] * (1 + TIE_BAND)] = np.inf  # past the tie
        batches.append(as_batch(ties.query_indices.copy(), tied, tie_sums.copy()))
    return ListedQuery(table, n_queries, batches)
