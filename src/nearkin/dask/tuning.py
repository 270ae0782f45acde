"""Runs the engine's leave-one-out choice on lists that come from the shards."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from distributed import Client

from nearkin.dask.graph import Graph, Team, ballot
from nearkin.dask.lists import Queries, as_poll
from nearkin.dask.shard import Shard
from nearkin.learning.poll import Collector, Poll
from nearkin.learning.scoring import Judge
from nearkin.learning.tuning import scored_rows
from nearkin.learning.voters import Voters

_MOST_CANDIDATES = 2_000_000  # rows whose targets meet on one worker, to pick the scored rows from


class LeftOutPoll(Poll):
    """A sample of the training rows, each left out. Every search goes to the cluster."""

    def __init__(
        self,
        client: Client,
        shards: Team,
        size: int,
        class_weights: Sequence[np.ndarray] | None,
        scoring: Any,
    ) -> None:
        self._client, self._shards, self._class_weights = client, shards, class_weights
        graph = Graph()
        thinned = [graph.add(Shard.thinned, shard, _MOST_CANDIDATES / size) for shard in shards]
        sample = graph.add(partial(_sample, class_weights, scoring), *thinned)
        [(self._numbers, self.weights, self._truth)] = graph.compute(client, [sample])

    def nearest(self, k: int, collect: Collector, list_ties: bool = False) -> None:
        graph = Graph()
        picked = [graph.add(Shard.pick, shard, self._numbers) for shard in self._shards]
        count = partial(as_poll, self._class_weights, truth=self._truth)
        [listed] = graph.compute(
            self._client, [graph.visit(partial(ballot, k, count), self._shards, _join, *picked)]
        )
        self.voters, self.size, self.own, self.threads = listed.voters, listed.size, listed.own, 1
        listed.nearest(k, collect)


def _sample(class_weights: Any, scoring: Any, *thinned: Any) -> tuple[np.ndarray, Any, np.ndarray]:
    numbers, targets, masses = zip(*thinned, strict=True)
    order = np.argsort(rows := np.concatenate(numbers))
    voters = Voters(
        np.hstack(targets)[:, order],
        class_weights,
        None if masses[0] is None else np.concatenate(masses)[order],
    )
    own, weights = scored_rows(voters, Judge(scoring))
    return rows[order[own]], weights, voters.targets[:, own]


def _join(*picked: Queries) -> Queries:
    points, own = map(np.concatenate, zip(*picked, strict=True))
    order = np.argsort(own)
    return Queries(points[order], own[order])
