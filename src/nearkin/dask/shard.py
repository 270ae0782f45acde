"""Some of the training rows on one worker, with the local engine's index."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from dask.sizeof import sizeof

from nearkin.dask.lists import Lists, Queries, Ties
from nearkin.dask.parts import Part
from nearkin.learning.voters import Voters
from nearkin.metrics import Metric
from nearkin.runtime.threads import lazy
from nearkin.search import Neighbors, build_index, merge
from nearkin.simd.routine import aligned_empty
from nearkin.tables.scaling import Scaling

_NO_ROW = 2**53  # with an undefined distance, this sorts after every row


class Recipe(NamedTuple):
    """What all shards have in common."""

    metric: Metric
    scaling: Scaling | None
    class_weights: Sequence[np.ndarray] | None

    def points(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.scaling is None else self.scaling.apply(rows)


class Shard:
    """Runs of rows, in their order in the whole table. All its work is on the task's own thread."""

    def __init__(self, recipe: Recipe, firsts: list[int], classes: list[np.ndarray], *parts: Part) -> None:
        """Each part has the number of its first row and, in `classes`, the class numbers of its labels."""
        blocks = [part.rows for part in parts]
        rows = aligned_empty((sum(map(len, blocks)), blocks[0].shape[1]), np.result_type(*blocks))
        self.index = build_index(recipe.points(np.concatenate(blocks, out=rows)), recipe.metric, copy=False)
        self.numbers = np.concatenate(
            [np.arange(at, at + len(it)) for at, it in zip(firsts, blocks, strict=True)]
        )
        targets = [part.targets for part in parts]
        if recipe.class_weights is not None:
            targets = [table.take(places[0], axis=1) for table, places in zip(classes, targets, strict=True)]
        masses = None if parts[0].masses is None else np.concatenate([part.masses for part in parts])
        self.voters = Voters(np.hstack(targets), recipe.class_weights, masses)

    def search(self, k: int, voting: bool, queries: Queries) -> Lists:
        """List k rows or, for a vote, those that fill k places and one more."""
        voters = self.voters
        if not voting or voters.masses is None:
            return self._lists(queries, k + voting, voting)
        if self._with_votes:
            return self._with_votes.search(k, voting, queries)
        width = min(math.ceil(k * voters.size / max(voters.total_mass, k)), voters.size) + 1
        while True:
            lists = self._lists(queries, width, voting)
            if not (np.isnan(lists.measure(k)[0]) & (lists.horizons < np.inf)).any():
                return lists
            width *= 2

    @lazy
    def _with_votes(self) -> "Shard | None":
        """Where most rows have weight 0, the others alone. Or lists would run through the whole shard."""
        masses = self.voters.outputs[0].masses
        kept = np.flatnonzero(masses) if masses.any() else np.arange(1)
        if 2 * len(kept) > len(masses):
            return None
        part = copy.copy(self)
        part.index, part.numbers = build_index(self.index.rows[kept], self.index.metric), self.numbers[kept]
        part.voters = Voters(self.voters.targets[:, kept], self.voters.class_weights, masses[kept])
        return part

    def _lists(self, queries: Queries, width: int, voting: bool) -> Lists:
        voters, width = self.voters, min(width + (queries.own is not None), self.voters.size)
        distances, places = self.index.nearest(queries.points, width)
        horizons = distances[:, -1].copy() if width < voters.size else np.full(len(places), np.inf)
        rows = self.numbers[places]
        if queries.own is not None:
            itself = rows == queries.own[:, None]
            distances[itself], rows[itself] = np.nan, _NO_ROW
            (distances, rows), order = merge([Neighbors(distances, rows)])
            places = np.take_along_axis(places, order, 1)
        masses = voters.masses[places] if voting and voters.masses is not None else None
        targets = voters.targets[: None if voting else 0].take(places, axis=1)
        return Lists(distances, rows, targets, masses, horizons)

    def tally(self, ties: Ties) -> np.ndarray:
        """Sum the votes of this shard's rows on each tie."""
        bands, (points, own) = np.zeros((len(ties.radii), self.voters.tally_width)), ties.queries
        here, places = self._find(np.full(len(bands), -1) if own is None else own)
        for some, left_out in [(here, places), (~here, None)]:
            if some.any():
                bands[some] = self.index.tally(
                    points[some], ties.radii[some], self.voters.payload, 1, left_out
                ).band
        return bands

    def pick(self, numbers: np.ndarray | range) -> Queries:
        """Those of the rows `numbers` that lie here, as queries that leave themselves out."""
        numbers = np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
        here, places = self._find(numbers)
        return Queries(self.index.rows[places], numbers[here])

    def thinned(self, share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The numbers, targets and masses of a random share of the rows."""
        voters = self.voters
        kept = np.random.default_rng(self.numbers[0]).random(voters.size) < share
        return (
            self.numbers[kept],
            voters.targets[:, kept],
            None if voters.masses is None else voters.masses[kept],
        )

    def _find(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = np.minimum(np.searchsorted(self.numbers, numbers), self.voters.size - 1)
        here = self.numbers[places] == numbers
        return here, places[here]


@sizeof.register(Shard)
def _shard_bytes(shard: Shard) -> int:
    """Dask spills, and decides what to move, by this size. Filters add about a byte for each value."""
    rows = shard.index.rows
    return rows.nbytes + rows.size + shard.numbers.nbytes + shard.voters.targets.nbytes
