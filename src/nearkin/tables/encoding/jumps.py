"""Adds knots at the values where the target jumps, for example at a legal limit.

A curve is straight between its knots, so it can only follow a jump that has a knot close on each side. The
jumps are the splits of a small regression tree (CART), grown best split first.

A tree misses a *spike*: one value, such as a holiday among the days of the year, whose rows differ from those
on both sides. Spikes show in the residuals of an additive model.
"""

import heapq
from collections.abc import Iterator
from itertools import count

import numpy as np

from nearkin.tables.columns import Table
from nearkin.tables.encoding.features import PIECES, Feature

_MOST_JUMPS = 16  # more gained little even on targets that a deep tree had made
_LEAST_GAIN = 15  # in variances of the target: about the most that a split gains on pure noise
_MOST_SPIKES, _FEWEST_IN_A_SPIKE = 8, 5  # of a feature; rows
_LEAST_SPIKE, _LARGEST_RESIDUAL = 5, 4  # in standard errors; in standard deviations
_MOST_CELLS, _FEWEST_ROWS = 300_000, 2000  # limits on the sample. More rows would hardly move a knot.


def with_jumps(
    features: list[Feature], table: Table, targets: np.ndarray, classifying: bool, random: np.random.Generator
) -> list[Feature]:
    """Grow a small decision tree, and give each number a knot on either side of each split and spike."""
    # With fewer knots, every value has one already.
    coarse = [feature.is_ordered and len(feature.knots) > PIECES // 2 for feature in features]
    if not any(coarse):
        return features
    rows = random.permutation(len(targets))[: max(_MOST_CELLS // len(features), _FEWEST_ROWS)]
    table = table.take(rows)
    values = np.array(
        [
            each.numbers(table).clip(*each.knots[[0, -1]]) if each.is_ordered else each.positions(table)
            for each in features
        ]
    )
    features = features.copy()
    for number, sides in _splits(values, targets[rows], classifying):
        if coarse[number]:
            features[number] = features[number]._replace(knots=np.union1d(features[number].knots, sides))
    for number, sides in _spikes(features, values, targets[rows], classifying):
        features[number] = features[number]._replace(knots=np.union1d(features[number].knots, sides))
    return features


def _spikes(
    features: list[Feature], values: np.ndarray, targets: np.ndarray, classifying: bool
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield features' numbers, each with its spikes and the values next to them."""
    residuals = 1.0 * (targets == np.bincount(targets.astype(np.intp)).argmax()) if classifying else targets
    bins = [
        np.rint(np.interp(own, each.knots, np.arange(each.size)) if each.is_ordered else own).astype(np.intp)
        for each, own in zip(features, values, strict=True)
    ]
    for nearest_knots in bins * 2:  # two rounds of backfitting
        means = np.bincount(nearest_knots, residuals) / np.maximum(np.bincount(nearest_knots), 1)
        residuals = residuals - means[nearest_knots]
    limit = _LARGEST_RESIDUAL * residuals.std()
    residuals = residuals.clip(-limit, limit)
    for number in np.flatnonzero([each.is_ordered for each in features]).tolist():
        distinct, which, sizes = np.unique(values[number], return_inverse=True, return_counts=True)
        scores = np.abs(np.bincount(which, residuals)) / np.sqrt(sizes) * (sizes >= _FEWEST_IN_A_SPIKE)
        spikes = np.argsort(-scores, kind="stable")[:_MOST_SPIKES]
        if len(spikes := spikes[scores[spikes] > _LEAST_SPIKE * residuals.std()]):
            yield number, distinct.take(np.add.outer(spikes, [-1, 0, 1]), mode="clip")


def _splits(values: np.ndarray, targets: np.ndarray, classifying: bool) -> list[tuple[int, np.ndarray]]:
    """Grow the tree on (features, rows) `values`. Gives each split's feature and its two adjacent values."""
    labels = targets.astype(np.intp)
    queue: list[tuple[float, int, np.ndarray, np.ndarray, int, int]] = []
    splits: list[tuple[int, np.ndarray]] = []
    tie_breaker = count()  # keeps the heap from comparing arrays when gains are equal

    def responses(rows: np.ndarray) -> np.ndarray:
        """What a node regresses on: the targets, or whether a row has the node's most frequent class."""
        return 1.0 * (labels == np.bincount(labels[rows]).argmax()) if classifying else targets

    least_gain = _LEAST_GAIN * responses(np.arange(len(targets))).var()

    def queue_best_split(order: np.ndarray, ordered: np.ndarray) -> None:
        """`order` has a node's rows sorted by each feature, and `ordered` has their values."""
        size, response = order.shape[1], responses(order[0])
        if response[order[0]].var() * size <= least_gain:
            return
        # A split's gain is the fall in the sum of squared errors. Equal values cannot be split.
        sums = np.cumsum((response - response[order[0]].mean()).take(order[:, :-1]), axis=1)
        below = np.arange(1, size)
        gains = np.square(sums, out=sums) * (size / (below * (size - below)))
        gains *= ordered[:, :-1] < ordered[:, 1:]
        feature, at = divmod(int(gains.argmax()), size - 1)
        if gains[feature, at] > least_gain:
            heapq.heappush(queue, (-gains[feature, at], next(tie_breaker), order, ordered, feature, at))

    queue_best_split(np.argsort(values, axis=1), np.sort(values, axis=1))
    while queue and len(splits) < _MOST_JUMPS:
        _, _, order, ordered, feature, at = heapq.heappop(queue)
        splits.append((feature, ordered[feature, at : at + 2]))
        lower = (values[feature] <= ordered[feature, at]).take(order)
        for side in (np.flatnonzero(lower), np.flatnonzero(~lower)):
            queue_best_split(*(part.take(side).reshape(len(values), -1) for part in (order, ordered)))
    return splits
