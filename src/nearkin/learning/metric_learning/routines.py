"""The vector code of one step of metric learning, in float32.

Here a curve table is padded to `lanes` columns and has a spare last row, and a point is padded with zeros.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from nearkin.simd.emit import F32, I32, I64, Code, Value, Variable
from nearkin.simd.networks import LANES, each_set_bit
from nearkin.simd.routine import compiled

QUERIES = 64  # in a block: each has a lane of one wide vector, and a bit of one mask
UNIT = 0.02  # of slopes. Pairs pull in whole units, so at most about a hundred a query do.
TARGET, MASS, GROUP, ANSWER, FACTOR, ERROR = range(6)  # a row's three facts, and three more of a query
VALUE, GRADIENT, ANCHOR, COST, RATE, MEAN, SQUARE = range(7)  # of a parameter
MEAN_GAIN, SQUARE_GAIN = 0.15, 0.02  # how fast Adam's averages follow: a descent has few steps
_HOPELESS = 0.01  # a row with a smaller vote for its class is left to be wrong
_ERROR_GAIN, _LEAST_ERROR = 0.05, 1e-3  # for the running mean of the squared error
_SAME_GROUP = 1000.0  # added to a distance, it leaves no vote


def step_routines(lanes: int, classifying: bool) -> tuple[int, ...]:
    """Their addresses, in the order of their use."""
    recipes = Embed(lanes), Distances(), SoftVote(classifying), Pull(classifying), CarryBack(lanes), Adam()
    return tuple(compiled(recipe).address for recipe in recipes)


def point_width(features: Any, lanes: int) -> Any:
    return (features + (lanes + LANES - 1)) & -LANES


@dataclass(frozen=True)
class _OnCurves:
    lanes: int

    @contextmanager
    def _each_piece(self, positions: Value, features: Value, curves: Value) -> Iterator[tuple[Value, ...]]:
        """For a row's places: each feature, the address of the knot below, and the way on to the next."""
        with positions.code.loop(features) as feature:
            place = positions.code.load(positions, F32, at=feature)
            low = place.to(I64)
            yield feature, curves + low * (4 * self.lanes), (place - place.apply("floor")).splat(self.lanes)


class Embed(_OnCurves):
    """`nearkin.learning.metric_learning.curves.embed`, a whole knot at a time."""

    def write(
        self, code: Code, positions: Value, rows: Value, features: Value, curves: Value, points: Value
    ) -> None:
        lanes = self.lanes
        with code.loop(rows) as row:
            point = points + 4 * row * point_width(features, lanes)
            zeros = code.constant(0, F32, lanes)
            total = Variable(zeros)
            with self._each_piece(positions + 4 * row * features, features, curves) as (feature, knot, part):
                low = code.load(knot, F32, lanes)
                heights = low + part * (code.load(knot, F32, lanes, lanes) - low)
                code.store(point, heights[0], feature)
                total.set(total.get() + heights)
            code.store(point, total.get().shuffle(range(1, lanes + 1), zeros), features)


class CarryBack(_OnCurves):
    """Moves the slopes at points to those of the curves: the transpose of `Embed`."""

    def write(
        self, code: Code, positions: Value, rows: Value, features: Value, gradients: Value, pulls: Value
    ) -> None:
        lanes = self.lanes
        with code.loop(rows) as row:
            pull = pulls + 4 * row * point_width(features, lanes)
            shared = code.load(pull, F32, lanes, features - 1)
            with self._each_piece(positions + 4 * row * features, features, gradients) as (
                feature,
                knot,
                part,
            ):
                own = code.load(pull, F32, at=feature).splat(lanes)
                whole = own.shuffle([0, *range(lanes + 1, 2 * lanes)], shared)
                upper = part * whole
                for at, share in ((0, whole - upper), (lanes, upper)):
                    code.store(knot, code.load(knot, F32, lanes, at) + share, at)
            with code.loop(point_width(features, lanes), LANES) as axis:
                code.store(pull, code.constant(0, F32, LANES), axis)


@dataclass(frozen=True)
class Distances:
    """To the first points, from the block of queries that follows them. Each query's are off by one constant.

    Since |a - b| = 2 max(a, b) - a - b, an axis takes two steps and not three.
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
            highs = [Variable(code.constant(0, F32, QUERIES)) for _ in pair]
            with code.loop(axes) as axis:
                queries = code.load(block, F32, QUERIES, axis * QUERIES)
                for row, high in zip(pair, highs, strict=True):
                    high.set(high.get() + queries.maximum(code.load(points, F32, at=row * width + axis)))
            for row, high in zip(pair, highs, strict=True):
                own = Variable(code.constant(0, F32, LANES))
                with code.loop(width, LANES) as at:
                    own.set(own.get() + code.load(points, F32, LANES, row * width + at))
                code.store(out, high.get() + high.get() - own.get().fold(), row * QUERIES)


def _fact(facts: Value, row: Value, fact: int) -> Value:
    return facts.code.load(facts, F32, at=3 * row + fact)


def _of_queries(asked: Value, *facts: int) -> list[Value]:
    return [asked.code.load(asked, F32, QUERIES, fact * QUERIES) for fact in facts]


@dataclass(frozen=True)
class _OnVotes:
    classifying: bool

    def _offers(self, target: Value, truth: Value) -> Value:
        """What a row would have each query answer: its value, or 1 for the right class."""
        return truth.equals(target).select(truth.like(1), 0) if self.classifying else truth.like(target)


class SoftVote(_OnVotes):
    """Turns distances into votes. A query's FACTOR is the slope of its loss, over the sum of its votes.

    The loss is the log loss or, for values, the logarithm of the mean squared error.
    """

    def write(self, code: Code, votes: Value, facts: Value, rows: Value, asked: Value) -> None:
        code.allow_fused_multiply_add()
        truth, groups = _of_queries(asked, TARGET, GROUP)

        def distances(row: Value) -> Value:
            plain = code.load(votes, F32, QUERIES, row * QUERIES)
            return groups.equals(_fact(facts, row, GROUP)).select(plain + _SAME_GROUP, plain)

        nearest, totals, answers = (Variable(truth.like(start)) for start in (math.inf, 0, 0))
        with code.loop(rows) as row:
            nearest.set(nearest.get().minimum(distances(row)))
        with code.loop(rows) as row:
            vote = _rough_exp(nearest.get() - distances(row)) * _fact(facts, row, MASS)
            code.store(votes, vote, row * QUERIES)
            totals.set(totals.get() + vote)
            answers.set(answers.get() + vote * self._offers(_fact(facts, row, TARGET), truth))
        answer, (sample_weights, error) = answers.get() / totals.get(), _of_queries(asked, MASS, ERROR)
        if self.classifying:
            slope = truth.like(-1) / (answer + _HOPELESS)
        else:
            miss = answer - truth
            error += _ERROR_GAIN * (error.like((sample_weights * miss * miss).fold() / QUERIES) - error)
            slope = miss / (error + _LEAST_ERROR)
        for fact, values in (
            (ANSWER, answer),
            (FACTOR, slope * sample_weights / (UNIT * totals.get())),
            (ERROR, error),
        ):
            code.store(asked, values, fact * QUERIES)


def _rough_exp(exponent: Value) -> Value:
    """To 0.4%, and never below 2 ** -40, since far smaller floats are slow."""
    exponent = (exponent * math.log2(math.e)).maximum(-40.0)
    whole = exponent.apply("floor")
    part = exponent - whole
    return ((1 + part * (0.6565 + 0.3435 * part)).view(I32) + (whole.to(I32) << 23)).view(F32)


class Pull(_OnVotes):
    """Carries slopes back from distances to points. The block of queries follows the other `rows`.

    A pair's slope is its vote, times its query's factor, times the gap from its offer to the answer. Most
    are next to nothing, so each query saves them up, and a pair pays the whole units that it completes.
    """

    def write(
        self,
        code: Code,
        votes: Value,
        facts: Value,
        rows: Value,
        asked: Value,
        points: Value,
        width: Value,
        pulls: Value,
    ) -> None:
        truth, answers, factors = _of_queries(asked, TARGET, ANSWER, FACTOR)
        saved = Variable(truth.like(0.5))
        with code.loop(rows) as row:
            gaps = answers - self._offers(_fact(facts, row, TARGET), truth)
            gradients = code.load(votes, F32, QUERIES, row * QUERIES) * factors * gaps
            owed = saved.get() + abs(gradients)
            paid = owed.apply("floor")
            saved.set(owed - paid)
            payments = code.spill(paid.apply("copysign", gradients))
            with each_set_bit((paid > 0).bitmask()) as query:
                pull = code.load(payments, F32, at=query).splat(LANES)
                with code.loop(width, LANES) as axis:
                    ends = (rows + query) * width + axis, row * width + axis
                    here, there = (code.load(points, F32, LANES, at) for at in ends)
                    slope = (here > there).select(pull, (here < there).select(0 - pull, 0))
                    code.store(pulls, code.load(pulls, F32, LANES, ends[0]) + slope, ends[0])
                    code.store(pulls, code.load(pulls, F32, LANES, ends[1]) - slope, ends[1])


@dataclass(frozen=True)
class Adam:
    """Moves `size` parameters down their slopes, which it clears. A COST draws each to its ANCHOR."""

    def write(self, code: Code, parameters: Value, size: Value, learning_rate: Value) -> None:
        with code.loop(size, LANES) as at:
            value, slope, anchor, cost, rate, mean, square = (
                code.load(parameters, F32, LANES, size * part + at) for part in range(SQUARE + 1)
            )
            slope += cost * (value - anchor)
            mean += MEAN_GAIN * (slope - mean)
            square += SQUARE_GAIN * (slope * slope - square)
            value -= rate * code.load(learning_rate, F32) * mean / (square.apply("sqrt") + 1e-4)
            for part, values in ((VALUE, value), (GRADIENT, value.like(0)), (MEAN, mean), (SQUARE, square)):
                code.store(parameters, values, size * part + at)
