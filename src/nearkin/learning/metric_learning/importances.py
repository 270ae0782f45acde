"""Permutation importance: how much worse held-out rows are predicted when a column is taken from other rows.

Each fold's rows are predicted from the other folds, by the soft vote that its metric was learned for. A
column changes only its own axes and the shared ones, so the cost is linear in the number of columns.
"""

import numpy as np

from nearkin.learning.metric_learning.curves import embed
from nearkin.learning.metric_learning.training import Examples
from nearkin.runtime.jit import kernel

_VOTERS = 1024
_QUERY_CELLS, _FEWEST_QUERIES = 4096, 32  # held-out values, and rows, to try in a fold
_FARTHEST = 40  # a distance beyond the nearest voter's that leaves no vote. Smaller exponentials are slow.


def permutation_importances(
    examples: Examples, fold_curves: np.ndarray, owners: np.ndarray, columns: int, random: np.random.Generator
) -> np.ndarray:
    """Give each column's rise in the squared error, less its standard error.

    `owners` has each feature's column. If chance explains all the rises, the columns with features tie.
    """
    count = max(_FEWEST_QUERIES, max(_QUERY_CELLS, len(examples.folds) // 4) // len(owners))
    rises, weights = [], []
    for fold, curves in enumerate(fold_curves):
        queries = random.permutation(np.flatnonzero(examples.folds == fold))[:count]
        voters = random.permutation(np.flatnonzero(examples.folds != fold))[:_VOTERS]
        if len(queries) and len(voters):
            rises.append(_rises(examples, curves, queries, voters, owners, random))
            weights.append(examples.sample_weights[queries])
    by_row, shares = np.hstack(rises), np.concatenate(weights) / sum(map(np.sum, weights))

    def beyond_chance(values: np.ndarray, standard_errors: float) -> np.ndarray:
        mean = (values * shares).sum(axis=-1, keepdims=True)
        return np.maximum(
            mean[..., 0] - standard_errors * np.linalg.norm((values - mean) * shares, axis=-1), 0
        )

    importances, worth = np.zeros(columns), beyond_chance(by_row, 1)
    importances[np.unique(owners)] = worth if worth.any() and beyond_chance(by_row.sum(axis=0), 2) else 1
    return importances


def _rises(
    examples: Examples,
    curves: np.ndarray,
    queries: np.ndarray,
    voters: np.ndarray,
    owners: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """For each column that has features, and each query: the rise in the squared error."""
    features, positions, truth = len(owners), examples.positions[queries], examples.targets[queries]
    points, by_axis = embed(positions, curves), embed(examples.positions[voters], curves).T.astype(np.float32)
    donated = examples.positions[random.choice(voters, len(queries))]
    voter_weights = (examples.sample_weights[voters] / examples.sample_weights[voters].max()).clip(1e-9)
    voter_weights, targets = voter_weights.astype(np.float32), examples.targets[voters]
    if examples.classes:  # a voter then offers 1 for the right class
        targets, truth = truth[:, None] == targets, np.ones(len(queries))
    offers = np.broadcast_to((targets * voter_weights).astype(np.float32), (len(queries), len(voters)))
    shared = np.arange(features, points.shape[1])

    def plus(distances: np.ndarray, coordinates: np.ndarray, axes: np.ndarray, sign: int = 1) -> np.ndarray:
        _add_distances(
            np.ascontiguousarray(coordinates, np.float32), by_axis[axes], np.float32(sign), distances
        )
        return distances

    def squared_errors(distances: np.ndarray) -> np.ndarray:
        votes = np.subtract(distances.min(axis=1, keepdims=True), distances, out=distances)
        np.exp(votes.clip(-_FARTHEST, 0, out=votes), out=votes)
        return (
            np.einsum("qv,qv->q", votes, offers) / np.einsum("qv,v->q", votes, voter_weights) - truth
        ) ** 2

    on_own_axes = plus(np.zeros(offers.shape, np.float32), points[:, :features], np.arange(features))
    errors = []
    for column in np.unique(owners):
        own = np.flatnonzero(owners == column)
        old, new = (embed(np.ascontiguousarray(each[:, own]), curves) for each in (positions, donated))
        new[:, len(own) :] += points[:, features:] - old[:, len(own) :]
        without = plus(on_own_axes.copy(), old[:, : len(own)], own, -1)
        errors.append(squared_errors(plus(without, new, np.append(own, shared))))
    return np.array(errors) - squared_errors(plus(on_own_axes, points[:, features:], shared))


@kernel
def _add_distances(queries: np.ndarray, by_axis: np.ndarray, sign: float, distances: np.ndarray) -> None:
    """Add `sign` times the Manhattan distance from each query to each column of `by_axis`."""
    for query in range(len(queries)):
        sums = distances[query]
        for axis in range(len(by_axis)):
            coordinate, others = queries[query, axis], by_axis[axis]
            for other in range(len(others)):
                sums[other] += sign * abs(coordinate - others[other])
