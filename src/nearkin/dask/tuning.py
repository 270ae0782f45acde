"""Supplies the neighbours for choosing k and the weighting by leave-one-out, which the local code scores."""

from functools import partial
from typing import Any

import numpy as np
from dask import delayed
from distributed import Client

from nearkin.dask.neighbor_lists import Queries
from nearkin.dask.search import voting_neighbors
from nearkin.dask.shard import Shard
from nearkin.dask.training import ShardedIndex
from nearkin.learning.tuning.leave_one_out import scored_rows
from nearkin.learning.tuning.scoring import Scorer
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.neighbor_query import Collector, NeighborQuery

_MAX_CANDIDATES = 2_000_000  # rows whose targets are gathered on one worker, to draw the scored rows from


class LeaveOneOutSearch(NeighborQuery):
    """Searches the cluster for the neighbours of a sample of training rows, each without itself.

    `score_weights` has the weight of each sampled row in the score, or is None if they are equal.
    """

    def __init__(self, client: Client, index: ShardedIndex, scoring: Any) -> None:
        self._client, self._shards = client, index.replicas[0]
        self._class_weights = index.settings.class_weights
        fraction = _MAX_CANDIDATES / index.row_ranges[-1].stop
        candidates = [delayed(Shard.sample_targets)(shard, fraction) for shard in self._shards]
        sample = delayed(partial(_draw_scored_rows, self._class_weights, scoring))(*candidates)
        self._rows, self.score_weights, self._true_targets = sample.compute(scheduler=client)

    def nearest(self, k: int, collect: Collector, list_ties: bool = False) -> None:
        """Search for k neighbours, and pass them to `collect` as a local search would."""
        parts = [delayed(Shard.leave_one_out_queries)(shard, self._rows) for shard in self._shards]
        queries = delayed(_join_in_row_order)(*parts)
        search = voting_neighbors(self._shards, queries, k, self._class_weights, self._true_targets)
        found = search.compute(scheduler=self._client)
        self.encoded, self.size, self.own, self.threads = found.encoded, found.size, found.own, 1
        found.nearest(k, collect)


def _draw_scored_rows(
    class_weights: Any, scoring: Any, *candidates: Any
) -> tuple[np.ndarray, Any, np.ndarray]:
    """Draw as the local estimator does. Return row numbers, their weights in the score, and their targets."""
    shard_rows, targets, weights = zip(*candidates, strict=True)
    order = np.argsort(rows := np.concatenate(shard_rows))
    sample_weights = None if weights[0] is None else np.concatenate(weights)[order]
    table = EncodedTargets(np.hstack(targets)[:, order], class_weights, sample_weights)
    drawn, score_weights = scored_rows(table, Scorer(scoring))
    return rows[order[drawn]], score_weights, table.values[:, drawn]


def _join_in_row_order(*parts: Queries) -> Queries:
    points, rows = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows)
    return Queries(points[order], rows[order])
