"""A `NeighborQuery` whose neighbours have been found already, for example on a cluster."""

from collections.abc import Sequence

import numpy as np

from nearkin.learning.voting.counting import NeighborBatch
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.neighbor_query import Collector, NeighborQuery


class ListedQuery(NeighborQuery):
    """Replays the batches that it is given. For scoring, query i has the target of row i of `encoded`."""

    def __init__(self, encoded: EncodedTargets, size: int, batches: Sequence[NeighborBatch]) -> None:
        self.encoded, self.size, self.own, self.threads = encoded, size, np.arange(size), 1
        self._batches = batches

    def nearest(self, k: int, collect: Collector, list_ties: bool = False) -> None:
        for batch in self._batches:
            collect(batch)
