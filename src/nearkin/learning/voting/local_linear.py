"""The "centred" weights: exponential weights with the correction of local linear regression.

A weighted mean of targets estimates the target at the voters' mean point. At the edge of the data, and
wherever rows are sparse, that point is not the query. Local linear ridge regression removes this bias, and
amounts to multiplying each voter's weight by

1 + (point - mean) . solution, where (covariance + RIDGE) solution = query - mean.

Negative weights are raised to 0, so that the prediction stays a weighted mean. Rows at the k-th distance keep
their plain weight, since a tie there may be too long to list.

A point may hold the spaces of an ensemble's members side by side, each divided by their number, so that its
Manhattan distance is the members' mean distance. That distance picks the voters. Each member then weighs them
in its own space, and a voter gets the mean of these weights.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.metric_learning.cross_fitting import CrossFitted, PerQuerySpaces
from nearkin.learning.voting.counting import PEAKED, NeighborBatch, exponential_strength, measure_lists
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.runtime.jit import kernel, subroutine
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search import take_rows
from nearkin.search.index import TIE_BAND
from nearkin.simd.emit import F64, Code, Value, Variable
from nearkin.simd.intrinsics import call
from nearkin.simd.routine import compiled

# The name of each weighting's centred variant.
CENTRED: dict[Any, str] = {"exponential": "centred exponential", PEAKED: f"centred {PEAKED}"}
RIDGE = 0.15  # in squared units of a learned distance. It damps directions in which voters hardly vary.
STEPS = 3  # of the conjugate gradient method. More gain little, and each magnifies rounding errors.
SOLVED = 1e-200  # added to divisors, to avoid 0 / 0 in the steps after an exact solution
_TASK_VALUES = 1 << 17  # a megabyte of points, which stays in a core's cache
_LANES = 8  # float64 values in a vector
_SCRATCH_ROWS = 10  # seven vectors for `_correct`, and three for `_weigh`


class _Neighborhoods(NamedTuple):
    """Some queries with their neighbours. The last four fields have a row or an entry for each query."""

    queries: np.ndarray  # (queries, axes)
    points: np.ndarray  # (queries, neighbours, axes)
    rows: np.ndarray
    distances: np.ndarray
    kth_distances: np.ndarray
    weights: np.ndarray  # the result


def centred_weights(
    query: NeighborQuery, batch: NeighborBatch, k: float, name: Any, bandwidth: Any, members: int
) -> np.ndarray:
    """Give the centred weight of each match in a batch whose lists are of equal length."""
    count, sample_weights = len(batch.positions), query.encoded.outputs[0].sample_weights
    distances, rows = batch.distances.reshape(count, -1), batch.rows.reshape(count, -1)
    kth_distances, needed_lengths, weights = np.empty(count), np.empty(count, np.int64), np.zeros(rows.shape)
    measure_lists(distances, rows, sample_weights, float(k), kth_distances, needed_lengths)
    complete, width = np.flatnonzero(batch.positions >= 0), min(needed_lengths.max(), rows.shape[1])
    index = query.index
    routines = tuple(compiled(it).address for it in (_CopyMember(), _Centre(), _CovarianceProduct()))
    axes = index.axes if isinstance(index, PerQuerySpaces) else index.shape[1]
    if isinstance(index, CrossFitted):  # whose query has one member: the one that was learned without it
        members = 1
    peaked = bool(name == CENTRED[PEAKED])

    def work(span: slice) -> None:
        some = complete[span]
        queries, neighbors = query.points(batch.positions[some]), rows[some, :width]
        if isinstance(index, PerQuerySpaces):
            queries, points = index.points_around(queries, neighbors)
        else:
            points = take_rows(index, neighbors.ravel()).reshape(*neighbors.shape, -1)
        neighborhoods = _Neighborhoods(
            queries,
            points,
            neighbors,
            distances[some, :width],
            kth_distances[some],
            np.zeros(neighbors.shape),
        )
        _weigh(
            neighborhoods,
            sample_weights,
            (bandwidth, peaked),
            routines,
            np.empty((_SCRATCH_ROWS, max(width, axes))),
            np.empty((width, axes // members)),
        )
        weights[some, :width] = neighborhoods.weights

    run_tasks(work, spans(len(complete), 1 + _TASK_VALUES // (width * axes)), query.threads)
    return weights.ravel()


@dataclass(frozen=True)
class _CopyMember:
    """Copies one member's axes of some points, at its own scale, and gives their distances from a query."""

    def write(
        self,
        code: Code,
        points: Value,
        query: Value,
        rows: Value,
        axes: Value,
        members: Value,
        out: Value,
        distances: Value,
    ) -> None:
        scale = members.to(F64)
        with code.loop(rows) as row:
            total = Variable(code.constant(0, F64, _LANES))

            def copy(at: Value, mask: Value | None) -> None:
                values = code.load(points, F64, _LANES, row * axes * members + at, mask)
                code.store(out, values * scale, row * axes + at, mask)
                total.set(total.get() + abs(values - code.load(query, F64, _LANES, at, mask)))

            code.over_lanes(axes, _LANES, copy)
            code.store(distances, total.get().fold() * scale, row)


@dataclass(frozen=True)
class _Centre:
    """Stores the weighted `mean` of some points, and subtracts it from them."""

    def write(self, code: Code, points: Value, shares: Value, rows: Value, axes: Value, mean: Value) -> None:
        def centre(at: Value, mask: Value | None) -> None:
            total = Variable(code.constant(0, F64, _LANES))
            with code.loop(rows) as row:
                values = code.load(points, F64, _LANES, row * axes + at, mask)
                total.set(total.get() + values * code.load(shares, F64, at=row))
            code.store(mean, total.get(), at, mask)
            with code.loop(rows) as row:
                values = code.load(points, F64, _LANES, row * axes + at, mask)
                code.store(points, values - total.get(), row * axes + at, mask)

        code.over_lanes(axes, _LANES, centre)


@dataclass(frozen=True)
class _CovarianceProduct:
    """Multiplies `direction` by the weighted covariance of centred points, without forming that matrix.

    It stores each point's dot product with the direction in `projections`, and the sum of share x projection
    x point in `out`.
    """

    def write(
        self,
        code: Code,
        points: Value,
        shares: Value,
        rows: Value,
        axes: Value,
        direction: Value,
        projections: Value,
        out: Value,
    ) -> None:
        with code.loop(rows) as row:
            point, products = points + 8 * row * axes, Variable(code.constant(0, F64, _LANES))

            def project(at: Value, mask: Value | None) -> None:
                values, components = (
                    code.load(vector, F64, _LANES, at, mask) for vector in (point, direction)
                )
                products.set(products.get() + values * components)

            code.over_lanes(axes, _LANES, project)
            code.store(projections, products.get().fold(), row)

        def sum_rows(at: Value, mask: Value | None) -> None:
            total = Variable(code.constant(0, F64, _LANES))
            with code.loop(rows) as row:
                factor = code.load(projections, F64, at=row) * code.load(shares, F64, at=row)
                total.set(total.get() + code.load(points, F64, _LANES, row * axes + at, mask) * factor)
            code.store(out, total.get(), at, mask)

        code.over_lanes(axes, _LANES, sum_rows)


@kernel
def _weigh(
    neighborhoods: _Neighborhoods,
    sample_weights: np.ndarray,
    shape: tuple[float, bool],
    routines: tuple[int, ...],
    scratch: np.ndarray,
    member_points: np.ndarray,
) -> None:
    """Fill in each neighbour's exponential weight, and correct those nearer than the k-th distance.

    `member_points` is scratch space for one member's points. `routines` has the addresses of `_CopyMember`,
    `_Centre` and `_CovarianceProduct`.
    """
    bandwidth, peaked = shape
    shares, factors, row_weights, member_distances, strengths = (
        scratch[0], scratch[1], scratch[7], scratch[8], scratch[9]
    )  # fmt: skip
    axes = member_points.shape[1]
    members = neighborhoods.queries.shape[1] // axes
    for query in range(len(neighborhoods.rows)):
        distances, weights = neighborhoods.distances[query], neighborhoods.weights[query]
        inside = 0
        for rank in range(len(distances)):
            row_weights[rank] = sample_weights[neighborhoods.rows[query, rank]] if len(sample_weights) else 1
            if distances[rank] < neighborhoods.kth_distances[query] * (1 - TIE_BAND):
                inside = rank + 1
        _decay(distances, row_weights, bandwidth, peaked, weights)
        total = _weighted_sum(weights, row_weights, inside)
        if not total > 0:  # all voters tie, and the k-th's weight may have underflowed
            for rank in range(len(weights)):
                weights[rank] = 1.0
            continue
        for rank in range(inside):
            weights[rank] = 0.0
        for member in range(members):
            centre = neighborhoods.queries[query, member * axes : (member + 1) * axes]
            points = neighborhoods.points[query, 0, member * axes :]
            call(routines[0], points, centre, inside, axes, members, member_points, member_distances)
            for rank in range(inside if members == 1 else 0):  # the search's own, to the last bit
                member_distances[rank] = distances[rank]
            _decay(member_distances[:inside], row_weights, bandwidth, peaked, strengths)
            member_total = _weighted_sum(strengths, row_weights, inside)
            for rank in range(inside):
                shares[rank], factors[rank] = strengths[rank] * row_weights[rank] / member_total, 1.0
            _correct(centre, members, member_points, inside, routines, scratch)
            for rank in range(inside):
                weights[rank] += strengths[rank] * max(factors[rank], 0.0) * (total / member_total / members)


@subroutine
def _decay(
    distances: np.ndarray, sample_weights: np.ndarray, bandwidth: float, peaked: bool, out: np.ndarray
) -> None:
    """Give each row its exponential weight, relative to that of the nearest row that has a vote."""
    nearest = np.inf
    for rank in range(len(distances)):
        if sample_weights[rank] > 0 and distances[rank] < nearest:
            nearest = distances[rank]
    for rank in range(len(distances)):
        votes = sample_weights[rank] > 0 and distances[rank] < np.inf
        out[rank] = exponential_strength(distances[rank], nearest, bandwidth, peaked) if votes else 0.0


@subroutine
def _weighted_sum(values: np.ndarray, weights: np.ndarray, count: int) -> float:
    total = 0.0
    for at in range(count):
        total += values[at] * weights[at]
    return total


@subroutine
def _correct(
    query: np.ndarray,
    scale: int,
    points: np.ndarray,
    count: int,
    routines: tuple[int, ...],
    scratch: np.ndarray,
) -> None:
    """Add (point - mean) . solution to the factors of the first `count` points. See the module's docstring.

    The conjugate gradient method builds the solution as a sum of steps. Only its dot products with the points
    are needed, so each step goes straight into the factors. The query is multiplied by `scale`, and the
    points are overwritten.
    """
    shares, factors, projections = scratch[0], scratch[1], scratch[2]
    mean, residual, direction, product = scratch[3], scratch[4], scratch[5], scratch[6]
    axes, squared_residual = len(query), 0.0
    call(routines[1], points, shares, count, axes, mean)
    for axis in range(axes):
        direction[axis] = residual[axis] = scale * query[axis] - mean[axis]
        squared_residual += residual[axis] ** 2
    for _ in range(STEPS):
        call(routines[2], points, shares, count, axes, direction, projections, product)
        curvature, previous, squared_residual = SOLVED, squared_residual, 0.0
        for axis in range(axes):
            product[axis] += RIDGE * direction[axis]
            curvature += product[axis] * direction[axis]
        step = previous / curvature
        for row in range(count):
            factors[row] += step * projections[row]
        for axis in range(axes):
            residual[axis] -= step * product[axis]
            squared_residual += residual[axis] ** 2
        for axis in range(axes):
            direction[axis] = residual[axis] + squared_residual / (previous + SOLVED) * direction[axis]
