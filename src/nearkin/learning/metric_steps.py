"""The compiled steps of metric learning: the slopes of a batch's loss, and Adam's move down them.

The loss is the log loss of a soft vote or, for values, the logarithm of its mean squared error.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.learning.curves import Layout, carry_to_parameters, draw_curves
from nearkin.learning.metric_routines import ANSWER, FACTOR, GROUP, MASS, QUERIES, TARGET
from nearkin.runtime.jit import kernel, subroutine
from nearkin.simd.intrinsics import call

UNIT = 0.02  # of slopes. Pairs pull in whole units, so at most about a hundred a query do.
MEAN_GAIN, SQUARE_GAIN = 0.15, 0.02  # how fast Adam's averages follow: a descent has few steps
_HOPELESS = 0.01  # a row with a smaller vote for its class is left to be wrong
_ERROR_GAIN, _LEAST_ERROR = 0.05, 1e-3


class Batches(NamedTuple):
    """Shuffled examples, whose first rows come again at the end, so that a batch is one run of rows."""

    places: np.ndarray
    facts: np.ndarray  # each row's TARGET, MASS and GROUP
    rows: int
    classifying: bool
    blocks: int  # of queries in a step
    swaps: int  # features in a block that are taken from other rows
    routines: tuple[int, ...]


class Room(NamedTuple):
    """What one descent works in."""

    curves: np.ndarray
    query_places: np.ndarray  # (QUERIES, features)
    query_axes: np.ndarray  # (axes, QUERIES)
    asked: np.ndarray  # (5, QUERIES): the queries' facts, then each ANSWER and FACTOR
    votes: np.ndarray  # (neighbours, QUERIES)
    points: np.ndarray  # of the neighbours, then of the queries
    pulls: np.ndarray  # the slopes at the points
    counters: np.ndarray  # the state of the random numbers, and the next query
    squared_error: np.ndarray  # (1,): a running mean


class Parameters(NamedTuple):
    """Three views of one array: see `nearkin.learning.curves`."""

    flat: np.ndarray
    table: np.ndarray
    gates: np.ndarray


class Descent(NamedTuple):
    now: Parameters
    slopes: Parameters
    # Flat: a quadratic penalty holds each parameter to its anchor.
    anchors: np.ndarray
    costs: np.ndarray
    rates: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    gate_costs: np.ndarray  # (features, 3): on the logarithm, on its excess over 0, and on the own axis' gate


@subroutine
def _draw(counters: np.ndarray, count: int) -> int:
    """A random number below `count`, from the high bits of a linear congruential generator."""
    counters[0] = counters[0] * 6364136223846793005 + 1442695040888963407
    return ((counters[0] >> 32) & 0x7FFFFFFF) * count >> 31


@subroutine
def _clear(array: np.ndarray) -> None:
    for row in range(len(array)):
        for column in range(array.shape[1]):
            array[row, column] = 0


@subroutine
def _next_queries(batches: Batches, room: Room) -> None:
    first, (queries, features) = room.counters[1], room.query_places.shape
    room.counters[1] = (first + queries) % batches.rows
    for query in range(queries):
        for fact in (TARGET, MASS, GROUP):
            room.asked[fact, query] = batches.facts[first + query, fact]
        for feature in range(features):
            room.query_places[query, feature] = batches.places[np.uint64(first + query), feature]
    for _ in range(batches.swaps):
        query, feature = _draw(room.counters, queries), _draw(room.counters, features)
        room.query_places[query, feature] = batches.places[_draw(room.counters, batches.rows), feature]


@subroutine
def _weigh_errors(classifying: bool, asked: np.ndarray, squared_error: np.ndarray) -> None:
    """Multiply each query's factor by the slope of its loss."""
    if not classifying:
        squares = 0.0
        for query in range(QUERIES):
            squares += asked[MASS, query] * (asked[ANSWER, query] - asked[TARGET, query]) ** 2
        squared_error[0] += _ERROR_GAIN * (squares / QUERIES - squared_error[0])
    for query in range(QUERIES):
        if classifying:
            slope = -1 / (asked[ANSWER, query] + _HOPELESS)
        else:
            slope = (asked[ANSWER, query] - asked[TARGET, query]) / (squared_error[0] + _LEAST_ERROR)
        asked[FACTOR, query] *= slope * asked[MASS, query] / UNIT


@subroutine
def batch_slopes(batches: Batches, room: Room, slopes: np.ndarray) -> None:
    """Draw a batch, and give the slope of its summed loss, in UNITs, for each entry of the curves."""
    embed, measure, soft_vote, pull, carry_back = batches.routines
    curves, query_places, query_axes, asked, votes, points, pulls, counters, squared_error = room
    features, neighbours, width = query_places.shape[1], len(votes), points.shape[1]
    start = _draw(counters, batches.rows)
    places, facts = batches.places[start], batches.facts[start]
    _clear(slopes)
    _clear(pulls)
    call(embed, places, neighbours, features, curves, points)
    for _ in range(batches.blocks):
        _next_queries(batches, room)
        call(embed, query_places, QUERIES, features, curves, points[neighbours])
        for query in range(QUERIES):
            for axis in range(len(query_axes)):
                query_axes[axis, query] = points[np.uint64(neighbours + query), axis]
        call(measure, query_axes, len(query_axes), points, neighbours, width, votes)
        call(soft_vote, votes, facts, neighbours, asked)
        _weigh_errors(batches.classifying, asked, squared_error)
        call(pull, votes, facts, neighbours, asked, points, width, pulls)
        call(carry_back, query_places, QUERIES, features, slopes, pulls[neighbours])
        _clear(pulls[neighbours:])
    call(carry_back, places, neighbours, features, slopes, pulls)


@kernel
def take_steps(layout: Layout, batches: Batches, room: Room, descent: Descent, paces: np.ndarray) -> None:
    """Take a step of each pace, and leave the curves in the room."""
    now, slopes, anchors, costs, rates, means, squares, gate_costs = descent
    draw_curves(layout, now.table, now.gates, room.curves)
    for pace in paces:
        batch_slopes(batches, room, slopes.table)
        carry_to_parameters(layout, room.curves, now.gates, slopes.table, slopes.gates)
        for feature in range(len(gate_costs)):
            gate, cost = now.gates[feature], gate_costs[feature]
            slopes.gates[feature] += (
                cost[0] + cost[1] * max(gate, 0) + cost[2] * math.exp(gate + now.gates[-1])
            )
        for at in range(len(anchors)):
            slope = slopes.flat[at] + costs[at] * (now.flat[at] - anchors[at])
            means[at] += np.float32(MEAN_GAIN) * (slope - means[at])
            squares[at] += np.float32(SQUARE_GAIN) * (slope * slope - squares[at])
            now.flat[at] -= pace * rates[at] * means[at] / (math.sqrt(squares[at]) + np.float32(1e-4))
        draw_curves(layout, now.table, now.gates, room.curves)
