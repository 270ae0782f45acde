"""A poll whose searches are done."""

from collections.abc import Sequence

import numpy as np

from nearkin.learning.voting.counting import NeighborBatch
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.neighbor_query import Collector, NeighborQuery


class ListedQuery(NeighborQuery):
    """Hands out ballots that it was given. Its queries stand for the first `size` voters."""

    def __init__(self, encoded: EncodedTargets, size: int, batches: Sequence[NeighborBatch]) -> None:
        self.encoded, self.size, self.own, self.threads = encoded, size, np.arange(size), 1
        self._batches = batches

    def nearest(self, k: int, collect: Collector, list_ties: bool = False) -> None:
        for batch in self._batches:
            collect(batch)
