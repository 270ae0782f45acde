"""Generates the float32 vector code for a step of metric learning.

Each class is a recipe for one routine: its `write` method emits the code, and its arguments are the
routine's. The forward pass is Embed, Distances and SoftVote. The backward pass is DistancesBackward and
EmbedBackward, and Adam then updates the parameters.

The curve table is padded to `lanes` columns, so a knot is one vector, and has a spare last row. A point is
padded with zeros to `point_width`. Addresses count bytes, four to a value.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from nearkin.simd.emit import F32, I32, I64, Code, Value, Variable
from nearkin.simd.networks import LANES, each_set_bit
from nearkin.simd.routine import compiled

QUERIES = 64  # in a block. Each has one lane of a wide vector, and one bit of a mask.
# Gradients are rounded to multiples of this, so that only about a hundred neighbours of a query get any.
GRADIENT_UNIT = 0.02

# The columns of `row_data` are the first three of these, and the rows of `query_data` are all six.
TARGET, WEIGHT, GROUP = range(3)  # WEIGHT is the sample weight
ANSWER = 3  # the predicted value, or the probability of the true class
FACTOR = 4  # the loss's derivative by ANSWER, times WEIGHT, over the sum of the votes, in GRADIENT_UNITs
ERROR = 5  # the running mean of the squared error. For classes, that of the true class's probability.

# The rows of the optimiser's array, which has a column for each parameter.
VALUE, GRADIENT = 0, 1
ANCHOR, PENALTY = 2, 3  # an L2 penalty of this strength draws the value towards the anchor
RATE = 4  # the parameter's own factor on the learning rate
MOMENT_1, MOMENT_2 = 5, 6  # Adam's running means of the gradient and of its square
MOMENT_1_RATE, MOMENT_2_RATE = 0.15, 0.02  # Adam's 1 - beta1 and 1 - beta2: high, since the steps are few

_PROBABILITY_FLOOR = 0.01  # added to a probability in the log loss, so that hopeless rows do not dominate
_ERROR_RATE, _ERROR_FLOOR = 0.05, 1e-3  # how fast ERROR follows, and what keeps its logarithm finite
_SAME_GROUP = 1000.0  # added to the distance of a row in the query's group, which takes away its vote


def step_routines(lanes: int, classifying: bool) -> tuple[int, ...]:
    """Compile the routines, and give their addresses in the order of their use."""
    forward = Embed(lanes), Distances(), SoftVote(classifying)
    backward = DistancesBackward(classifying), EmbedBackward(lanes)
    return tuple(compiled(recipe).address for recipe in (*forward, *backward, Adam()))


def point_width(features: Any, lanes: int) -> Any:
    """The length of a padded point: features + lanes, rounded up to whole vectors."""
    return (features + (lanes + LANES - 1)) & -LANES


@dataclass(frozen=True)
class _CurveRoutine:
    lanes: int

    @contextmanager
    def _each_piece(self, positions: Value, features: Value, curves: Value) -> Iterator[tuple[Value, ...]]:
        """Loop over a row's features: yield each, the address of its lower knot, and the fraction past it."""
        with positions.code.loop(features) as feature:
            position = positions.code.load(positions, F32, at=feature)
            low = position.to(I64)
            yield (
                feature,
                curves + low * (4 * self.lanes),
                (position - position.apply("floor")).splat(self.lanes),
            )


class Embed(_CurveRoutine):
    """Computes the points of some rows, as `curves.embed` does, with a knot's heights in one vector."""

    def write(
        self, code: Code, positions: Value, rows: Value, features: Value, curves: Value, points: Value
    ) -> None:
        lanes = self.lanes
        with code.loop(rows) as row:
            point = points + 4 * row * point_width(features, lanes)
            zeros = code.constant(0, F32, lanes)
            total = Variable(zeros)
            with self._each_piece(positions + 4 * row * features, features, curves) as (
                feature,
                knot,
                fraction,
            ):
                low = code.load(knot, F32, lanes)
                heights = low + fraction * (code.load(knot, F32, lanes, lanes) - low)
                code.store(point, heights[0], feature)
                total.set(total.get() + heights)
            # Lane 0 was the own axes. The other lanes are the shared axes, which follow them.
            code.store(point, total.get().shuffle(range(1, lanes + 1), zeros), features)


class EmbedBackward(_CurveRoutine):
    """Adds the gradients of points to those of the curves (the transpose of `Embed`), and clears them."""

    def write(
        self,
        code: Code,
        positions: Value,
        rows: Value,
        features: Value,
        gradients: Value,
        point_gradients: Value,
    ) -> None:
        lanes = self.lanes
        with code.loop(rows) as row:
            point = point_gradients + 4 * row * point_width(features, lanes)
            shared = code.load(point, F32, lanes, features - 1)
            with self._each_piece(positions + 4 * row * features, features, gradients) as (
                feature,
                knot,
                fraction,
            ):
                own = code.load(point, F32, at=feature).splat(lanes)
                # Lane 0 from the own axis, and the other lanes from the shared axes.
                gradient = own.shuffle([0, *range(lanes + 1, 2 * lanes)], shared)
                upper = fraction * gradient
                for at, share in ((0, gradient - upper), (lanes, upper)):
                    code.store(knot, code.load(knot, F32, lanes, at) + share, at)
            with code.loop(point_width(features, lanes), LANES) as axis:
                code.store(point, code.constant(0, F32, LANES), axis)


@dataclass(frozen=True)
class Distances:
    """Computes the (rows, QUERIES) Manhattan distances between the first `rows` points and the rest.

    Since |a - b| = 2 max(a, b) - a - b, an axis takes two operations and not three. The sum of the query's
    own coordinates is left out, because a constant added to all its distances does not change its vote.
    `block` is scratch space for the transposed queries.
    """

    def write(
        self, code: Code, block: Value, axes: Value, points: Value, rows: Value, width: Value, out: Value
    ) -> None:
        with code.loop(code.constant(QUERIES)) as query, code.loop(axes) as axis:
            code.store(
                block, code.load(points, F32, at=(rows + query) * width + axis), axis * QUERIES + query
            )
        with code.loop(rows, 2) as first:  # two rows share each load of the queries
            pair = (first, (first + 1).minimum(rows - 1))
            maxima = [Variable(code.constant(0, F32, QUERIES)) for _ in pair]
            with code.loop(axes) as axis:
                queries = code.load(block, F32, QUERIES, axis * QUERIES)
                for row, maximum in zip(pair, maxima, strict=True):
                    maximum.set(
                        maximum.get() + queries.maximum(code.load(points, F32, at=row * width + axis))
                    )
            for row, maximum in zip(pair, maxima, strict=True):
                row_sum = Variable(code.constant(0, F32, LANES))
                with code.loop(width, LANES) as at:
                    row_sum.set(row_sum.get() + code.load(points, F32, LANES, row * width + at))
                code.store(out, maximum.get() + maximum.get() - row_sum.get().fold(), row * QUERIES)


def _of_row(row_data: Value, row: Value, field: int) -> Value:
    """Load one field of a row of `row_data`."""
    return row_data.code.load(row_data, F32, at=3 * row + field)


def _of_queries(query_data: Value, *row_data: int) -> list[Value]:
    """Load some fields of all queries in the block, as a vector each."""
    return [query_data.code.load(query_data, F32, QUERIES, field * QUERIES) for field in row_data]


@dataclass(frozen=True)
class _VoteRoutine:
    classifying: bool

    def _neighbor_answer(self, target: Value, truth: Value) -> Value:
        """The answer that a row gives each query: its value or, for classes, 1 if it is the query's."""
        return truth.equals(target).select(truth.like(1), 0) if self.classifying else truth.like(target)


class SoftVote(_VoteRoutine):
    """Overwrites distances with votes of exp(-distance), and sets each query's ANSWER and FACTOR.

    The loss is the log loss for classes, and the logarithm of the mean squared error for regression.
    """

    def write(self, code: Code, votes: Value, row_data: Value, rows: Value, query_data: Value) -> None:
        code.allow_fused_multiply_add()
        truth, groups = _of_queries(query_data, TARGET, GROUP)

        def distances(row: Value) -> Value:
            plain = code.load(votes, F32, QUERIES, row * QUERIES)
            return groups.equals(_of_row(row_data, row, GROUP)).select(plain + _SAME_GROUP, plain)

        nearest, totals, answers = (Variable(truth.like(start)) for start in (math.inf, 0, 0))
        with code.loop(rows) as row:
            nearest.set(nearest.get().minimum(distances(row)))
        with code.loop(rows) as row:
            vote = _rough_exp(nearest.get() - distances(row)) * _of_row(row_data, row, WEIGHT)
            code.store(votes, vote, row * QUERIES)
            totals.set(totals.get() + vote)
            answers.set(answers.get() + vote * self._neighbor_answer(_of_row(row_data, row, TARGET), truth))
        answer, (sample_weights, error) = answers.get() / totals.get(), _of_queries(query_data, WEIGHT, ERROR)
        residual = answer - (1 if self.classifying else truth)
        error += _ERROR_RATE * (error.like((sample_weights * residual * residual).fold() / QUERIES) - error)
        if self.classifying:
            derivative = truth.like(-1) / (answer + _PROBABILITY_FLOOR)
        else:
            derivative = residual / (error + _ERROR_FLOOR)
        for field, values in (
            (ANSWER, answer),
            (FACTOR, derivative * sample_weights / (GRADIENT_UNIT * totals.get())),
            (ERROR, error),
        ):
            code.store(query_data, values, field * QUERIES)


def _rough_exp(exponent: Value) -> Value:
    """exp to within 0.4%. It is never below 2 ** -40, to avoid subnormal floats, which are slow."""
    exponent = (exponent * math.log2(math.e)).maximum(-40.0)
    whole = exponent.apply("floor")
    fraction = exponent - whole
    mantissa = 1 + fraction * (0.6565 + 0.3435 * fraction)  # a quadratic fit of 2 ** fraction
    return (mantissa.view(I32) + (whole.to(I32) << 23)).view(F32)  # adds to the float's exponent bits


class DistancesBackward(_VoteRoutine):
    """Backpropagates from the votes to the points. The queries' points follow the first `rows`.

    The gradient of a distance is vote x FACTOR x (ANSWER - the neighbour's answer). Most are tiny, so they
    are rounded by error diffusion: each query accumulates their sizes, and only a neighbour at which the sum
    passes a whole GRADIENT_UNIT is updated.
    """

    def write(
        self,
        code: Code,
        votes: Value,
        row_data: Value,
        rows: Value,
        query_data: Value,
        points: Value,
        width: Value,
        point_gradients: Value,
    ) -> None:
        truth, answers, factors = _of_queries(query_data, TARGET, ANSWER, FACTOR)
        remainder = Variable(truth.like(0.5))
        with code.loop(rows) as row:
            differences = answers - self._neighbor_answer(_of_row(row_data, row, TARGET), truth)
            gradients = code.load(votes, F32, QUERIES, row * QUERIES) * factors * differences
            accumulated = remainder.get() + abs(gradients)
            units = accumulated.apply("floor")
            remainder.set(accumulated - units)
            rounded = code.spill(units.apply("copysign", gradients))
            with each_set_bit((units > 0).bitmask()) as query:
                gradient = code.load(rounded, F32, at=query).splat(LANES)
                with code.loop(width, LANES) as axis:
                    ends = (rows + query) * width + axis, row * width + axis
                    query_values, row_values = (code.load(points, F32, LANES, at) for at in ends)
                    # The derivative of |query - row| is the sign of the difference.
                    signed = (query_values > row_values).select(
                        gradient, (query_values < row_values).select(0 - gradient, 0)
                    )
                    code.store(
                        point_gradients, code.load(point_gradients, F32, LANES, ends[0]) + signed, ends[0]
                    )
                    code.store(
                        point_gradients, code.load(point_gradients, F32, LANES, ends[1]) - signed, ends[1]
                    )


@dataclass(frozen=True)
class Adam:
    """Takes one step of the Adam optimiser for `size` parameters, and clears their gradients."""

    def write(self, code: Code, parameters: Value, size: Value, learning_rate: Value) -> None:
        with code.loop(size, LANES) as at:
            value, gradient, anchor, penalty, rate, moment_1, moment_2 = (
                code.load(parameters, F32, LANES, size * field + at) for field in range(MOMENT_2 + 1)
            )
            gradient += penalty * (value - anchor)
            moment_1 += MOMENT_1_RATE * (gradient - moment_1)
            moment_2 += MOMENT_2_RATE * (gradient * gradient - moment_2)
            value -= rate * code.load(learning_rate, F32) * moment_1 / (moment_2.apply("sqrt") + 1e-4)
            for field, values in (
                (VALUE, value),
                (GRADIENT, value.like(0)),
                (MOMENT_1, moment_1),
                (MOMENT_2, moment_2),
            ):
                code.store(parameters, values, size * field + at)
