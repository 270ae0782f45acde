"""The tasks that search all shards for one block of queries (scatter and gather).

`shards` are futures that together hold each training row once. `queries` and the results are Delayed.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask import delayed

from nearkin.dask.neighbor_lists import find_ties, merge_lists, prepare_vote
from nearkin.dask.shard import Shard

_FAN_IN = 8  # results that one task of a tree reduction combines


def nearest(shards: Sequence[Any], queries: Any, k: int, for_vote: bool = False) -> Any:
    """Search each shard, and merge the results into one `NeighborLists`."""
    lists = [delayed(Shard.search)(shard, k, for_vote, queries) for shard in shards]
    return _tree_reduce(partial(merge_lists, k, for_vote), lists)


def voting_neighbors(
    shards: Sequence[Any], queries: Any, k: int, class_weights: Any, true_targets: np.ndarray | None = None
) -> Any:
    """Gather all that a vote of k neighbours needs.

    A tie at the k-th distance may hold any number of rows. So where the merged list cuts one short, a
    second pass over the shards sums the tied rows' votes without listing them.
    """
    lists = nearest(shards, queries, k, for_vote=True)
    ties = delayed(find_ties)(k, queries, lists)
    tie_sums = _tree_reduce(_add, [delayed(Shard.sum_ties)(shard, ties) for shard in shards])
    return delayed(partial(prepare_vote, class_weights, true_targets))(lists, ties, tie_sums)


def _tree_reduce(combine: Callable[..., Any], results: list[Any]) -> Any:
    while True:
        results = [delayed(combine)(*results[at : at + _FAN_IN]) for at in range(0, len(results), _FAN_IN)]
        if len(results) == 1:
            return results[0]


def _add(*arrays: np.ndarray) -> np.ndarray:
    return np.sum(arrays, axis=0)
