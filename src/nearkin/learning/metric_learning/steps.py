"""The compiled loop of metric learning: draws batches, and runs the routines of each step."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.learning.metric_learning.curves import KnotLayout, carry_to_parameters, draw_curves
from nearkin.learning.metric_learning.routines import GROUP, MASS, TARGET
from nearkin.runtime.jit import kernel, subroutine
from nearkin.simd.intrinsics import call

BLOCKS = 2  # of queries in a step, which share its neighbours


class Batches(NamedTuple):
    """Shuffled examples, whose first rows come again at the end, so that a batch is one run of rows."""

    positions: np.ndarray
    facts: np.ndarray  # each row's TARGET, MASS and GROUP
    rows: int
    swaps: int  # features in a block that are taken from other rows
    routines: tuple[int, ...]


class Room(NamedTuple):
    """What one descent works in."""

    query_places: np.ndarray  # (QUERIES, features)
    query_axes: np.ndarray  # (axes, QUERIES)
    asked: np.ndarray  # (6, QUERIES): their facts
    votes: np.ndarray  # (neighbours, QUERIES)
    points: np.ndarray  # of the neighbours, then of the queries
    pulls: np.ndarray  # the slopes at the points
    counters: np.ndarray  # the state of the random numbers, and the next query


class Parameters(NamedTuple):
    """See `nearkin.learning.metric_learning.curves`."""

    flat: np.ndarray  # a row for each VALUE, SLOPE and so on. The next four are views of it.
    table: np.ndarray
    gates: np.ndarray
    gradients: np.ndarray
    gate_gradients: np.ndarray
    gate_costs: np.ndarray  # (features, 3): on the logarithm, on its excess over 0, and on the own axis' gate
    curves: np.ndarray


@subroutine
def _draw(counters: np.ndarray, count: int) -> int:
    """A random number below `count`, from the high bits of a linear congruential generator."""
    counters[0] = counters[0] * 6364136223846793005 + 1442695040888963407
    return ((counters[0] >> 32) & 0x7FFFFFFF) * count >> 31


@kernel
def take_steps(
    layout: KnotLayout, batches: Batches, room: Room, now: Parameters, learning_rates: np.ndarray
) -> None:
    """Take a step of each of the (steps, 1) `learning_rates`."""
    embed, measure, soft_vote, pull, carry_back, adam = batches.routines
    query_places, query_axes, asked, votes, points, pulls, counters = room
    (queries, features), neighbours, width = query_places.shape, len(votes), points.shape[1]
    for step in range(len(learning_rates) + 1):
        draw_curves(layout, now.table, now.gates, now.curves)
        if step == len(learning_rates):
            break
        start = _draw(counters, batches.rows)
        positions, facts = batches.positions[start], batches.facts[start]
        call(embed, positions, neighbours, features, now.curves, points)
        for _ in range(BLOCKS):
            first, counters[1] = counters[1], (counters[1] + queries) % batches.rows
            for query in range(queries):
                for fact in (TARGET, MASS, GROUP):
                    asked[fact, query] = batches.facts[first + query, fact]
                for feature in range(features):
                    query_places[query, feature] = batches.positions[first + query, feature]
            for _ in range(batches.swaps):
                query, feature = _draw(counters, queries), _draw(counters, features)
                query_places[query, feature] = batches.positions[_draw(counters, batches.rows), feature]
            call(embed, query_places, queries, features, now.curves, points[neighbours])
            call(measure, query_axes, len(query_axes), points, neighbours, width, votes)
            call(soft_vote, votes, facts, neighbours, asked)
            call(pull, votes, facts, neighbours, asked, points, width, pulls)
            call(carry_back, query_places, queries, features, now.gradients, pulls[neighbours])
        call(carry_back, positions, neighbours, features, now.gradients, pulls)
        carry_to_parameters(layout, now.curves, now.gates, now.gradients, now.gate_gradients)
        for feature in range(features):
            gate, cost = now.gates[feature], now.gate_costs[feature]
            own_gate = math.exp(gate + now.gates[-1])
            now.gate_gradients[feature] += cost[0] + cost[1] * max(gate, 0) + cost[2] * own_gate
        call(adam, now.flat, now.flat.shape[1], learning_rates[step])
