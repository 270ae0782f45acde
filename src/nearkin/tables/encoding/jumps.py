"""Finds the values at which the target jumps, as where a rule or a limit decides it.

A curve is straight between its knots, so it can only follow a jump that has a knot close on each side.
"""

import heapq
from itertools import count

import numpy as np

from nearkin.tables.columns import Table
from nearkin.tables.encoding.features import PIECES, Feature

_MOST_JUMPS = 16  # more gained little even on targets that a deep tree had made
_LEAST_GAIN = 15  # in variances of the target: about the most that a split of noise gains
_MOST_CELLS, _FEWEST_ROWS = 300_000, 2000  # more rows would move a knot little


def with_jumps(
    features: list[Feature], table: Table, targets: np.ndarray, classifying: bool, random: np.random.Generator
) -> list[Feature]:
    """Grow a small decision tree, and give each number a knot on either side of each of its splits."""
    # With fewer knots, every value has one already.
    coarse = [feature.is_ordered and len(feature.knots) > PIECES // 2 for feature in features]
    if not any(coarse):
        return features
    rows = random.permutation(len(targets))[: max(_MOST_CELLS // len(features), _FEWEST_ROWS)]
    table = table.take(rows)
    values = np.array(
        [
            it.numbers(table).clip(*it.knots[[0, -1]]) if it.is_ordered else it.positions(table)
            for it in features
        ]
    )
    features = features.copy()
    for number, sides in _splits(values, targets[rows], classifying):
        if coarse[number]:
            features[number] = features[number]._replace(knots=np.union1d(features[number].knots, sides))
    return features


def _splits(values: np.ndarray, targets: np.ndarray, classifying: bool) -> list[tuple[int, np.ndarray]]:
    """For (features, rows) `values`: each split's feature, and the nearest value on either side."""
    labels = targets.astype(np.intp)
    waiting: list[tuple[float, int, np.ndarray, np.ndarray, int, int]] = []
    splits: list[tuple[int, np.ndarray]] = []
    turns = count()  # settles equal gains

    def responses(rows: np.ndarray) -> np.ndarray:
        """A node sets its commonest class against the rest."""
        return 1.0 * (labels == np.bincount(labels[rows]).argmax()) if classifying else targets

    least = _LEAST_GAIN * responses(np.arange(len(targets))).var()

    def study(order: np.ndarray, ordered: np.ndarray) -> None:
        """Take a node's rows in the order of each feature, with their values."""
        size, response = order.shape[1], responses(order[0])
        if response[order[0]].var() * size <= least:
            return
        sums = np.cumsum((response - response[order[0]].mean()).take(order[:, :-1]), axis=1)
        below = np.arange(1, size)
        gains = np.square(sums, out=sums) * (size / (below * (size - below)))
        gains *= ordered[:, :-1] < ordered[:, 1:]
        feature, at = divmod(int(gains.argmax()), size - 1)
        if gains[feature, at] > least:
            heapq.heappush(waiting, (-gains[feature, at], next(turns), order, ordered, feature, at))

    study(np.argsort(values, axis=1), np.sort(values, axis=1))
    while waiting and len(splits) < _MOST_JUMPS:
        _, _, order, ordered, feature, at = heapq.heappop(waiting)
        splits.append((feature, ordered[feature, at : at + 2]))
        lower = (values[feature] <= ordered[feature, at]).take(order)
        for side in (np.flatnonzero(lower), np.flatnonzero(~lower)):
            study(*(part.take(side).reshape(len(values), -1) for part in (order, ordered)))
    return splits
