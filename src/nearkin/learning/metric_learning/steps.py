"""The compiled training loop of metric learning: draws mini-batches, and calls each step's routines."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.learning.metric_learning.curves import KnotLayout, backpropagate_curves, compute_curves
from nearkin.learning.metric_learning.routines import ERROR, GROUP, TARGET, WEIGHT
from nearkin.runtime.jit import kernel, subroutine
from nearkin.simd.intrinsics import call

BLOCKS = 2  # blocks of queries in a step, which all use the same neighbours


class Batches(NamedTuple):
    """Shuffled examples. The first rows are repeated at the end, so a batch is always one contiguous run."""

    positions: np.ndarray
    row_data: np.ndarray  # each row's TARGET, WEIGHT and GROUP
    rows: int  # without the repeats
    # How many values in a block of queries are replaced by those of random rows: with no error, and with
    # the error of a constant answer.
    swaps: tuple[float, float]
    chance_error: float
    routines: tuple[int, ...]  # see `step_routines`


class Workspace(NamedTuple):
    """The scratch arrays of one training run."""

    query_positions: np.ndarray  # (QUERIES, features)
    query_axes: np.ndarray  # (axes, QUERIES): the queries' points, transposed
    query_data: np.ndarray  # (6, QUERIES): TARGET to ERROR
    votes: np.ndarray  # (neighbours, QUERIES): first the distances, then the votes
    points: np.ndarray  # of the neighbours, then of the queries
    point_gradients: np.ndarray
    counters: np.ndarray  # the state of the random generator, and the row at which the next block starts


class Parameters(NamedTuple):
    """What is learned, with the optimiser's state. The module `curves` describes the parameters."""

    flat: np.ndarray  # the optimiser's array, with rows VALUE to MOMENT_2. The next four are views of it.
    table: np.ndarray
    log_weights: np.ndarray
    gradients: np.ndarray
    weight_gradients: np.ndarray
    # (features, 3): penalties on log(weight), on its square where it is above 0, and on the own axis's weight
    weight_penalties: np.ndarray
    curves: np.ndarray


@subroutine
def _random_below(counters: np.ndarray, count: int) -> int:
    """A random number below `count`, from the high bits of a linear congruential generator."""
    counters[0] = counters[0] * 6364136223846793005 + 1442695040888963407
    return ((counters[0] >> 32) & 0x7FFFFFFF) * count >> 31


@kernel
def take_steps(
    layout: KnotLayout, batches: Batches, workspace: Workspace, params: Parameters, learning_rates: np.ndarray
) -> None:
    """Take one optimiser step for each of the (steps, 1) `learning_rates`, and update `params.curves`."""
    embed, distances, soft_vote, distances_backward, embed_backward, adam = batches.routines
    query_positions, query_axes, query_data, votes, points, point_gradients, counters = workspace
    (queries, features), neighbours, width = query_positions.shape, len(votes), points.shape[1]
    for step in range(len(learning_rates) + 1):
        compute_curves(layout, params.table, params.log_weights, params.curves)
        if step == len(learning_rates):
            break
        # The neighbours are a random run of rows. A routine is given the address of the first.
        start = _random_below(counters, batches.rows)
        positions, row_data = batches.positions[start], batches.row_data[start]
        call(embed, positions, neighbours, features, params.curves, points)
        for _ in range(BLOCKS):
            # The queries are the next rows in turn, with swap noise.
            first, counters[1] = counters[1], (counters[1] + queries) % batches.rows
            for query in range(queries):
                for field in (TARGET, WEIGHT, GROUP):
                    query_data[field, query] = batches.row_data[first + query, field]
                for feature in range(features):
                    query_positions[query, feature] = batches.positions[first + query, feature]
            unexplained = min(query_data[ERROR, 0] / batches.chance_error, 1.0)
            for _ in range(round(max(batches.swaps[0], batches.swaps[1] * unexplained**2))):
                query, feature = _random_below(counters, queries), _random_below(counters, features)
                query_positions[query, feature] = batches.positions[
                    _random_below(counters, batches.rows), feature
                ]
            call(embed, query_positions, queries, features, params.curves, points[neighbours])
            call(distances, query_axes, len(query_axes), points, neighbours, width, votes)
            call(soft_vote, votes, row_data, neighbours, query_data)
            call(distances_backward, votes, row_data, neighbours, query_data, points, width, point_gradients)
            call(
                embed_backward,
                query_positions,
                queries,
                features,
                params.gradients,
                point_gradients[neighbours],
            )
        call(embed_backward, positions, neighbours, features, params.gradients, point_gradients)
        backpropagate_curves(
            layout, params.curves, params.log_weights, params.gradients, params.weight_gradients
        )
        for feature in range(features):  # add the gradients of the penalties
            log_weight, penalty = params.log_weights[feature], params.weight_penalties[feature]
            own_weight = math.exp(log_weight + params.log_weights[-1])
            params.weight_gradients[feature] += (
                penalty[0] + penalty[1] * max(log_weight, 0) + penalty[2] * own_weight
            )
        call(adam, params.flat, params.flat.shape[1], learning_rates[step])
