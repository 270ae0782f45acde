"""Shifts exponential weights so that the voters' mean point moves towards the query.

A plain vote answers for the voters' mean point, which lies off the query at the edge of the data and wherever
rows are sparse. These are the weights of a locally linear ridge regression, with any below 0 raised to 0.
Rows at the k-th distance keep their plain weight, since a tie there may be too long to list.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.metric_learning.cross_fitting import CrossFitted
from nearkin.learning.voting.counting import PEAKED, NeighborBatch, exponential_strength, measure_lists
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.runtime.jit import kernel, subroutine
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search import take_rows
from nearkin.search.index import TIE_BAND
from nearkin.simd.emit import F64, Code, Value, Variable
from nearkin.simd.intrinsics import call
from nearkin.simd.routine import compiled

CENTRED: dict[Any, str] = {"exponential": "centred exponential", PEAKED: f"centred {PEAKED}"}
RIDGE = 0.15  # in squared units of a learned distance: where voters spread less, their slope is not trusted
STEPS = 3  # of conjugate gradients. More gain next to nothing, and each magnifies rounding errors.
SOLVED = 1e-200  # keeps 0 / 0 out of the steps after an exact solution
_TASK_VALUES = 1 << 17  # a megabyte of points, which stays in a core's cache
_LANES = 8


class _Lists(NamedTuple):
    """For some queries."""

    queries: np.ndarray  # (queries, axes)
    points: np.ndarray  # (queries, rows, axes): a copy, to work in
    rows: np.ndarray
    distances: np.ndarray
    radii: np.ndarray
    weights: np.ndarray


def centred_weights(
    query: NeighborQuery, batch: NeighborBatch, k: float, name: Any, bandwidth: Any
) -> np.ndarray:
    """Give a weight for each match."""
    count, sample_weights = len(batch.positions), query.encoded.outputs[0].sample_weights
    distances, rows = batch.distances.reshape(count, -1), batch.rows.reshape(count, -1)
    radii, needs, weights = np.empty(count), np.empty(count, np.int64), np.zeros(rows.shape)
    measure_lists(distances, rows, sample_weights, float(k), radii, needs)
    final, width = np.flatnonzero(batch.positions >= 0), min(needs.max(), rows.shape[1])
    index, routine = getattr(query.index, "whole", query.index), compiled(_Spread()).address
    axes = index.axes if isinstance(index, CrossFitted) else index.shape[1]
    peaked = bool(name == CENTRED[PEAKED])

    def work(span: slice) -> None:
        some = final[span]
        queries, near = query.points(batch.positions[some]), rows[some, :width]
        if isinstance(index, CrossFitted):
            queries, points = index.points_around(queries[:, 0], near)
        else:
            points = take_rows(index, near.ravel()).reshape(*near.shape, -1)
        lists = _Lists(queries, points, near, distances[some, :width], radii[some], np.zeros(near.shape))
        _weigh(lists, sample_weights, (bandwidth, peaked), routine, np.empty((7, max(width, axes))))
        weights[some, :width] = lists.weights

    run_tasks(work, spans(len(final), 1 + _TASK_VALUES // (width * axes)), query.threads)
    return weights.ravel()


@dataclass(frozen=True)
class _Spread:
    """Multiplies a direction by the covariance of centred points, and notes how far each lies along it."""

    def write(
        self,
        code: Code,
        points: Value,
        shares: Value,
        rows: Value,
        axes: Value,
        way: Value,
        along: Value,
        out: Value,
    ) -> None:
        with code.loop(rows) as row:
            point, products = points + 8 * row * axes, Variable(code.constant(0, F64, _LANES))

            def project(at: Value, mask: Value | None) -> None:
                here, there = (code.load(vector, F64, _LANES, at, mask) for vector in (point, way))
                products.set(products.get() + here * there)

            code.over_lanes(axes, _LANES, project)
            code.store(along, products.get().fold(), row)

        def sum_rows(at: Value, mask: Value | None) -> None:
            total = Variable(code.constant(0, F64, _LANES))
            with code.loop(rows) as row:
                pull = code.load(along, F64, at=row) * code.load(shares, F64, at=row)
                total.set(total.get() + code.load(points, F64, _LANES, row * axes + at, mask) * pull)
            code.store(out, total.get(), at, mask)

        code.over_lanes(axes, _LANES, sum_rows)


@kernel
def _weigh(
    lists: _Lists, sample_weights: np.ndarray, shape: tuple[float, bool], spread: int, room: np.ndarray
) -> None:
    bandwidth, peaked = shape
    shares, tilts = room[0], room[1]
    for query in range(len(lists.rows)):
        distances, weights, radius = lists.distances[query], lists.weights[query], lists.radii[query]
        nearest, whole, inside = np.inf, 0.0, 0
        for place in range(len(distances)):
            mass = sample_weights[lists.rows[query, place]] if len(sample_weights) else 1.0
            if mass > 0 and distances[place] < np.inf:
                nearest = min(nearest, distances[place])
                weights[place] = exponential_strength(distances[place], nearest, bandwidth, peaked)
            if distances[place] < radius * (1 - TIE_BAND):
                shares[place], inside = weights[place] * mass, place + 1
                whole += shares[place]
        if whole > 0:
            for place in range(inside):
                shares[place], tilts[place] = shares[place] / whole, 1.0
            _tilt(lists.queries[query], lists.points[query], inside, spread, room)
            for place in range(inside):
                weights[place] *= max(tilts[place], 0.0)
        else:  # all voters tie, and the k-th's weight may have underflowed
            for place in range(len(weights)):
                weights[place] = 1.0


@subroutine
def _tilt(query: np.ndarray, points: np.ndarray, count: int, spread: int, room: np.ndarray) -> None:
    """Solve (covariance + RIDGE) slope = query - mean, and add slope . (point - mean) to each tilt."""
    shares, tilts, along = room[0], room[1], room[2]
    mean, left, way, pushed = room[3], room[4], room[5], room[6]
    axes, squares = len(query), 0.0
    for axis in range(axes):
        mean[axis] = 0
    for row in range(count):
        for axis in range(axes):
            mean[axis] += shares[row] * points[row, axis]
    for row in range(count):
        for axis in range(axes):
            points[row, axis] -= mean[axis]
    for axis in range(axes):
        way[axis] = left[axis] = query[axis] - mean[axis]
        squares += left[axis] ** 2
    for _ in range(STEPS):
        call(spread, points, shares, count, axes, way, along, pushed)
        stiffness, before, squares = SOLVED, squares, 0.0
        for axis in range(axes):
            pushed[axis] += RIDGE * way[axis]
            stiffness += pushed[axis] * way[axis]
        for row in range(count):
            tilts[row] += before / stiffness * along[row]
        for axis in range(axes):
            left[axis] -= before / stiffness * pushed[axis]
            squares += left[axis] ** 2
        for axis in range(axes):
            way[axis] = left[axis] + squares / (before + SOLVED) * way[axis]
