"""A shard: some of the training rows on one worker, in a local index."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from dask.sizeof import sizeof

from nearkin.dask.neighbor_lists import NeighborLists, Queries, Ties
from nearkin.dask.training_blocks import TrainingBlock
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.metrics import Metric
from nearkin.runtime.threads import lazy
from nearkin.search import Neighbors, build_index, merge
from nearkin.simd.routine import aligned_empty
from nearkin.tables.encoding.scaling import Scaling

_NO_ROW = 2**53  # with a NaN distance, this row number sorts after every real row


class ShardSettings(NamedTuple):
    """What all shards of a model have in common."""

    metric: Metric
    scaling: Scaling | None
    class_weights: Sequence[np.ndarray] | None  # None unless the targets are classes

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.scaling is None else self.scaling.apply(rows)


class Shard:
    """Searches its rows on the calling task's thread, and reports them by their numbers in the whole set.

    `blocks` are in the order of the training set. For each, `first_rows` has the number of its first row,
    and `class_codes` maps its own label codes to the model's, in shape (n_outputs, n_labels).
    """

    def __init__(
        self,
        settings: ShardSettings,
        first_rows: list[int],
        class_codes: list[np.ndarray],
        blocks: Sequence[TrainingBlock],
    ) -> None:
        arrays = [block.rows for block in blocks]
        rows = aligned_empty((sum(map(len, arrays)), arrays[0].shape[1]), np.result_type(*arrays))
        np.concatenate(arrays, out=rows)
        self.index = build_index(settings.scaled(rows), settings.metric, copy=False)
        self.row_numbers = np.concatenate(
            [np.arange(first, first + len(array)) for first, array in zip(first_rows, arrays, strict=True)]
        )
        targets = [block.targets for block in blocks]
        if settings.class_weights is not None:
            targets = [codes.take(own[0], axis=1) for codes, own in zip(class_codes, targets, strict=True)]
        weighted = blocks[0].sample_weights is not None
        weights = np.concatenate([block.sample_weights for block in blocks]) if weighted else None
        self.encoded = EncodedTargets(np.hstack(targets), settings.class_weights, weights)

    def search(self, k: int, for_vote: bool, queries: Queries) -> NeighborLists:
        """List the k nearest rows or, for a vote, rows of total weight k and one more."""
        encoded = self.encoded
        if not for_vote or encoded.sample_weights is None:
            return self._nearest(queries, k + for_vote, for_vote)
        if self._without_zero_weights:
            return self._without_zero_weights.search(k, for_vote, queries)
        # Guess the width from the mean weight, and double it until every list is long enough.
        width = min(math.ceil(k * encoded.size / max(encoded.total_weight, k)), encoded.size) + 1
        while True:
            lists = self._nearest(queries, width, for_vote)
            if not (np.isnan(lists.kth_distances(k)[0]) & (lists.complete_below < np.inf)).any():
                return lists
            width *= 2

    @lazy
    def _without_zero_weights(self) -> "Shard | None":
        """If most rows have weight 0, a shard of the others, whose lists stay short."""
        weights = self.encoded.outputs[0].sample_weights
        kept = np.flatnonzero(weights) if weights.any() else np.arange(1)  # an index needs one row
        if 2 * len(kept) > len(weights):
            return None
        shard = copy.copy(self)
        shard.index = build_index(self.index.rows[kept], self.index.metric)
        shard.row_numbers = self.row_numbers[kept]
        shard.encoded = EncodedTargets(
            self.encoded.values[:, kept], self.encoded.class_weights, weights[kept]
        )
        return shard

    def _nearest(self, queries: Queries, width: int, for_vote: bool) -> NeighborLists:
        encoded, width = self.encoded, min(width + (queries.excluded_rows is not None), self.encoded.size)
        distances, local_rows = self.index.nearest(queries.points, width)
        complete_below = distances[:, -1].copy() if width < encoded.size else np.full(len(distances), np.inf)
        rows = self.row_numbers[local_rows]
        if queries.excluded_rows is not None:  # move each query's own row to the end of its list
            excluded = rows == queries.excluded_rows[:, None]
            distances[excluded], rows[excluded] = np.nan, _NO_ROW
            (distances, rows), order = merge([Neighbors(distances, rows)])
            local_rows = np.take_along_axis(local_rows, order, 1)
        weights = (
            encoded.sample_weights[local_rows] if for_vote and encoded.sample_weights is not None else None
        )
        targets = encoded.values[: None if for_vote else 0].take(local_rows, axis=1)
        return NeighborLists(distances, rows, targets, weights, complete_below)

    def sum_ties(self, ties: Ties) -> np.ndarray:
        """For each tied query, sum the weights and votes of this shard's rows at the k-th distance."""
        sums = np.zeros((len(ties.kth_distances), self.encoded.tally_width))
        points, excluded = ties.queries
        is_here, local_rows = self._locate(np.full(len(sums), -1) if excluded is None else excluded)
        for selected, left_out in [(is_here, local_rows), (~is_here, None)]:
            if selected.any():
                sums[selected] = self.index.tally(
                    points[selected], ties.kth_distances[selected], self.encoded.payload, 1, left_out
                ).band
        return sums

    def leave_one_out_queries(self, rows: np.ndarray) -> Queries:
        """Return those of the given training rows that this shard holds, as queries."""
        is_here, local_rows = self._locate(rows)
        return Queries(self.index.rows[local_rows], rows[is_here])

    def sample_targets(self, fraction: float) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the row numbers, targets and sample weights of a random fraction of the rows."""
        encoded = self.encoded
        kept = np.random.default_rng(self.row_numbers[0]).random(encoded.size) < fraction
        weights = None if encoded.sample_weights is None else encoded.sample_weights[kept]
        return self.row_numbers[kept], encoded.values[:, kept], weights

    def _locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of the row numbers that this shard holds, and those rows' positions in its index."""
        local_rows = np.minimum(np.searchsorted(self.row_numbers, rows), self.encoded.size - 1)
        is_here = self.row_numbers[local_rows] == rows
        return is_here, local_rows[is_here]


@sizeof.register(Shard)
def _shard_bytes(shard: Shard) -> int:
    """Tell Dask a shard's size, by which it spills. The quantized copy takes about a byte for each value."""
    rows = shard.index.rows
    return rows.nbytes + rows.size + shard.row_numbers.nbytes + shard.encoded.values.nbytes
