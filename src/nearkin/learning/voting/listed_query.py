"""A poll whose searches are done."""

from collections.abc import Sequence

import numpy as np

from nearkin.learning.voting.counting import Ballots
from nearkin.learning.voting.encoded_targets import Voters
from nearkin.learning.voting.neighbor_query import Collector, Poll


class ListedPoll(Poll):
    """Hands out ballots that it was given. Its queries stand for the first `size` voters."""

    def __init__(self, voters: Voters, size: int, batches: Sequence[Ballots]) -> None:
        self.voters, self.size, self.own, self.threads = voters, size, np.arange(size), 1
        self._batches = batches

    def nearest(self, k: int, collect: Collector, list_ties: bool = False) -> None:
        for ballots in self._batches:
            collect(ballots)
