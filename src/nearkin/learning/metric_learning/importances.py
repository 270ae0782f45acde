"""Permutation importance: how much worse held-out rows are predicted when a column is taken from other rows.

Each fold's rows are predicted from the other folds, by the soft vote that its metric was learned for. A
column changes only its own axes and the shared ones, so the cost is linear in the number of columns.
"""

import numpy as np

from nearkin.learning.metric_learning.curves import embed
from nearkin.learning.metric_learning.training import Examples
from nearkin.runtime.jit import kernel

_MOST_CANDIDATES = 1024  # rows of the other folds that may vote
_QUERY_CELLS, _FEWEST_QUERIES = 4096, 32  # held-out values, and rows, to try in a fold
_FARTHEST = 40  # a distance beyond the nearest that leaves no vote. Smaller exponentials are slow.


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
        candidates = random.permutation(np.flatnonzero(examples.folds != fold))[:_MOST_CANDIDATES]
        if len(queries) and len(candidates):
            rises.append(_rises(examples, curves, queries, candidates, owners, random))
            weights.append(examples.sample_weights[queries])
    return worth_of_columns(rises, weights, owners, columns)


def worth_of_columns(
    rises: list[np.ndarray], weights: list[np.ndarray], owners: np.ndarray, columns: int
) -> np.ndarray:
    """Pool each fold's (columns with features, queries) rises, under the queries' weights."""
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
    candidates: np.ndarray,
    owners: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """For each column that has features, and each query: the rise in the squared error."""
    features, positions, truth = len(owners), examples.positions[queries], examples.targets[queries]
    points, by_axis = (
        embed(positions, curves),
        embed(examples.positions[candidates], curves).T.astype(np.float32),
    )
    shuffled = examples.positions[random.choice(candidates, len(queries))]
    candidate_weights = (
        examples.sample_weights[candidates] / examples.sample_weights[candidates].max()
    ).clip(1e-9)
    candidate_weights, targets = candidate_weights.astype(np.float32), examples.targets[candidates]
    if examples.classes:  # the target becomes 1 where a candidate has the true class, and else 0
        targets, truth = truth[:, None] == targets, np.ones(len(queries))
    weighted_targets = np.broadcast_to(
        (targets * candidate_weights).astype(np.float32), (len(queries), len(candidates))
    )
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
            np.einsum("qv,qv->q", votes, weighted_targets) / np.einsum("qv,v->q", votes, candidate_weights)
            - truth
        ) ** 2

    on_own_axes = plus(
        np.zeros(weighted_targets.shape, np.float32), points[:, :features], np.arange(features)
    )
    errors = []
    for column in np.unique(owners):
        own = np.flatnonzero(owners == column)
        old, new = (embed(np.ascontiguousarray(each[:, own]), curves) for each in (positions, shuffled))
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
