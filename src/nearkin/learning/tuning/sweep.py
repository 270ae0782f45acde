"""Counts the votes of many rules from one search, which makes tuning about as cheap as one prediction."""

import math

import numpy as np

from nearkin.learning.calibration.probabilities import ClassShares
from nearkin.learning.voting.counting import KERNEL_WEIGHTINGS, NeighborBatch, ResultArrays
from nearkin.learning.voting.encoded_targets import NOTHING
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import NO_PROBABILITIES, Weighting, count

_MOST_DENSE_SHARES = 1 << 22  # entries of a (queries, classes) table: 32 MB


class Sweep:
    """Searches once for `most` neighbours, and can then count any k up to that with any weighting."""

    def __init__(self, query: NeighborQuery, most: int, tie_break: str = "nearest") -> None:
        self.query, self.tie_break = query, tie_break
        self._batches: list[NeighborBatch] = []
        query.nearest(most, self._batches.append)

    def answers(self, ks: tuple[int, ...], weightings: tuple[Weighting, ...]) -> np.ndarray:
        """Predict for every candidate: each of the rising `ks` in turn, with each weighting.

        The result has the shape (outputs, queries, candidates). A weighting that is not in KERNEL_WEIGHTINGS
        must come alone.
        """
        groups = [ks] if weightings[0].name in KERNEL_WEIGHTINGS else [(k,) for k in ks]
        nothing = [NO_PROBABILITIES] * len(self.query.encoded.outputs)
        parts = [self._count(group, weightings, nothing) for group in groups]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def probabilities(self, k: int, weighting: Weighting) -> list[np.ndarray]:
        """Give a (queries, classes) array for each output."""
        outputs = self.query.encoded.outputs
        probabilities = [np.zeros((self.query.size, len(output.class_weights))) for output in outputs]
        self._count((k,), (weighting,), probabilities)
        return probabilities

    def class_shares(self, k: int, weighting: Weighting) -> ClassShares:
        """Give the left-out rows' probabilities, in bounded memory however many the classes."""
        query, output = self.query, self.query.encoded.outputs[0]
        shape = query.size, len(output.class_weights)
        if math.prod(shape) <= _MOST_DENSE_SHARES:
            dense = self.probabilities(k, weighting)[0]
            queries, classes = np.nonzero(dense > 0)
            shares = dense[queries, classes]
        else:
            queries, classes, shares = self._sparse_shares(k, weighting)
        return ClassShares(shape, queries, shares, classes == output.values[query.own][queries])

    def _sparse_shares(self, k: int, weighting: Weighting) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the query, class and share of each probability above 0, by summing the neighbours' shares.

        The listed rows of a very long tie stand for all of it.
        """
        query, output = self.query, self.query.encoded.outputs[0]
        answers, parts = np.empty((query.size, 1)), []
        for batch in self._batches:
            shares = np.zeros(len(batch.rows))
            results = ResultArrays(answers, NO_PROBABILITIES, shares)
            count(query, batch, output, (k,), (weighting,), self.tie_break, results)
            queries, voted = batch.positions.repeat(np.diff(batch.offsets)), shares > 0
            parts.append((queries[voted], output.values[batch.rows[voted]].astype(np.intp), shares[voted]))
        queries, classes, shares = map(np.concatenate, zip(*parts, strict=True))
        pairs, pair_of = np.unique(queries * len(output.class_weights) + classes, return_inverse=True)
        sums = np.bincount(pair_of, shares / np.bincount(queries, shares)[queries])
        return (*np.divmod(pairs, len(output.class_weights)), sums)

    def spacing(self, rank: int, logarithmic: bool = False) -> float:
        """A scale for bandwidths: how much farther the neighbour of this rank is than the nearest one.

        It is the median over the queries for which that is above 0 and finite.
        """
        spacings = np.empty(self.query.size)
        for batch in self._batches:
            complete = batch.positions >= 0
            distances = batch.distances.reshape(len(complete), -1)[complete, :rank]
            with np.errstate(invalid="ignore", divide="ignore"):
                distances = np.log(distances) if logarithmic else distances
                spacings[batch.positions[complete]] = distances[:, -1] - distances[:, 0]
        spacings = spacings[(spacings > 0) & (spacings < np.inf)]
        return float(np.median(spacings)) if len(spacings) else 1.0

    def _count(
        self, ks: tuple[int, ...], weightings: tuple[Weighting, ...], tables: list[np.ndarray]
    ) -> np.ndarray:
        """Give the answers, and fill each output's table of probabilities unless it is NO_PROBABILITIES."""
        query = self.query
        answers = np.empty((len(query.encoded.outputs), query.size, len(ks) * len(weightings)))
        for number, output in enumerate(query.encoded.outputs):
            results = ResultArrays(answers[number], tables[number], NOTHING)
            for batch in self._batches:
                count(query, batch, output, ks, weightings, self.tie_break, results)
        return answers
