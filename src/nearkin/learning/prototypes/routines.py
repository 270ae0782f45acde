"""Generates the float32 vector code that clusters points and trains prototypes.

A point is padded to a multiple of LANES. Addresses count bytes, four to a value. Sums run in a fixed order,
so the result does not depend on the number of cores.
"""

import math
from dataclasses import dataclass, field

from nearkin.metrics.approximations import exp2
from nearkin.simd.emit import F32, I32, I64, Code, Value, Variable, transpose
from nearkin.simd.isa import chosen
from nearkin.simd.networks import LANES

BATCH = 64  # rows in a step: each has a lane of one wide vector
TILE = 8  # prototypes are padded to a multiple of this
CALL_VALUES = 1 << 26  # the most prototype values to read in one call, since Ctrl-C acts only between calls
TEMPERATURE = 0.25  # of the soft vote, in squared units of the typical distance to the nearest prototype
MARGIN = 1.0  # the log odds by which the right class should win
MOMENT_1_RATE, MOMENT_2_RATE = 0.1, 0.01  # Adam's 1 - beta1 and 1 - beta2

# The parameters are six planes. Each has a row for each prototype, then one for the axes' squared weights.
VALUE = 0
LOWER, UPPER = 1, 2  # the bounds on a value
MOMENT_1, MOMENT_2 = 3, 4  # Adam's running means of the gradient and of its square
GRADIENT = 5
# The weights have no bounds, so their rows in those planes hold their square roots, and the roots' inverses.
_SCALE, _INVERSE_SCALE = LOWER, UPPER
_FAINTEST = 18.0  # a vote is at least exp(-18) of the strongest, to avoid subnormal floats, which are slow


@dataclass(frozen=True)
class Assign:
    """Finds each point's nearest centre among those of its class, and adds the point to that centre's sum."""

    def write(
        self,
        code: Code,
        points: Value,
        rows: Value,
        width: Value,
        labels: Value,
        centres: Value,
        class_starts: Value,
        apart: Value,
        nearest: Value,
        squared_distances: Value,
        sums: Value,
    ) -> None:
        code.allow_fused_multiply_add()
        with code.loop(rows) as row:
            first, stop = (
                code.load(class_starts, I64, at=code.load(labels, I64, at=row) + end) for end in (0, 1)
            )
            best, least = Variable(first), Variable(code.constant(math.inf, F32))
            with code.loop(stop - first) as step:
                total = Variable(code.constant(0, F32, LANES))
                with code.loop(width, LANES) as at:
                    difference = _load(points, row * width + at) - _load(centres, (first + step) * width + at)
                    total.set(total.get() + difference * difference)
                squared = total.get().fold()
                squared = ((squared > 0) | apart.equals(0)).select(squared, math.inf)
                best.set((squared < least.get()).select(first + step, best.get()))
                least.set(squared.minimum(least.get()))
            code.store(nearest, best.get(), row)
            code.store(squared_distances, least.get(), row)
            with code.loop(width, LANES) as at:
                _add(sums, best.get() * width + at, _load(points, row * width + at))


@dataclass(frozen=True)
class Steps:
    """Takes several steps of Adam.

    `drawn` has a pair of row numbers for each step and lane: a training row, and a row that is added to it as
    noise. `plan` has a line for each step: the factor on that noise, the learning rates of the prototypes and
    of the weights, and then each prototype's dropout penalty, which is taken off its score.

    A score is minus the weighted squared distance over TEMPERATURE. A row's own length is the same for all
    prototypes and is left out, so the scores are a matrix product, less an offset for each prototype.
    """

    vector: int = field(default_factory=lambda: chosen().vector_bits // 32)

    def write(
        self,
        code: Code,
        points: Value,
        labels: Value,
        width: Value,
        parameters: Value,
        classes: Value,
        count: Value,
        steps: Value,
        drawn: Value,
        plan: Value,
        scratch: Value,
    ) -> None:
        code.allow_fused_multiply_add()
        padded = (count + TILE) & -TILE
        planes = [parameters + 4 * plane * padded * width for plane in range(GRADIENT + 1)]
        rows, columns, scores = (scratch + 4 * BATCH * part * width for part in range(3))
        offsets, truth, weights = scores + 4 * BATCH * padded, code.stack(4 * BATCH), count * width
        with code.loop(steps) as step:
            line = plan + 4 * step * (count + 3)
            # Gather the noisy rows, and transpose them into weighted `columns`.
            with code.loop(code.constant(BATCH), LANES) as top:
                with code.loop(code.constant(LANES)) as row:
                    own, other = (
                        code.load(drawn, I64, at=(step * BATCH + top + row) * 2 + part) for part in (0, 1)
                    )
                    for part in (0, 1):  # the next step's rows
                        coming = ((step + 1).minimum(steps - 1) * BATCH + top + row) * 2 + part
                        code.prefetch(points + 4 * width * code.load(drawn, I64, at=coming))
                    code.store(truth, code.load(labels, I64, at=own).to(I32), top + row)
                    with code.loop(width, LANES) as at:
                        jitter = _load(points, other * width + at) * code.load(line, F32)
                        code.store(rows, _load(points, own * width + at) + jitter, (top + row) * width + at)
                with code.loop(width, LANES) as at:
                    square = [_load(rows, (top + row) * width + at) for row in range(LANES)]
                    for axis, column in enumerate(transpose(square)):
                        weight = code.load(planes[VALUE], F32, at=weights + at + axis) * (2 / TEMPERATURE)
                        code.store(columns, column * weight, (at + axis) * BATCH + top)
            with code.loop(count) as prototype:  # the offsets
                length = Variable(code.constant(0, F32, LANES))
                with code.loop(width, LANES) as at:
                    value = _load(planes[VALUE], prototype * width + at)
                    length.set(length.get() + value * value * _load(planes[VALUE], weights + at))
                offset = length.get().fold() * (1 / TEMPERATURE) + code.load(line, F32, at=3 + prototype)
                code.store(offsets, offset, prototype)
            self._multiply(planes[VALUE], columns, scores, count, width, code.constant(BATCH))
            _score_gradients(scores, offsets, classes, count, code.load(truth, I32, BATCH))
            self._multiply(scores, rows, planes[GRADIENT], count, code.constant(BATCH), width)
            _update(planes, scores, count, width, line)

    def _multiply(
        self, left: Value, right: Value, out: Value, rows: Value, inner: Value, width: Value
    ) -> None:
        """out = left @ right, for matrices of shape (rows, inner) and (inner, width), TILE rows at a time."""
        code = left.code
        with code.loop(rows, TILE) as top, code.loop(width, self.vector) as at:
            totals = [Variable(code.constant(0, F32, self.vector)) for _ in range(TILE)]
            lines = [left + 4 * (top + row) * inner for row in range(TILE)]
            with code.loop(inner) as term:
                values = code.load(right, F32, self.vector, term * width + at)
                for line, total in zip(lines, totals, strict=True):
                    total.set(total.get() + values * code.load(line, F32, at=term))
            for row, total in enumerate(totals):
                code.store(out, total.get(), (top + row) * width + at)


def _load(array: Value, at: Value) -> Value:
    return array.code.load(array, F32, LANES, at)


def _add(array: Value, at: Value, values: Value) -> None:
    array.code.store(array, _load(array, at) + values, at)


def _exp(x: Value) -> Value:
    """exp to within 1e-5, with its argument clipped to a safe range."""
    return exp2(x.maximum(-_FAINTEST).minimum(3 * _FAINTEST) * math.log2(math.e), degree=4)


def _score_gradients(scores: Value, offsets: Value, classes: Value, count: Value, truth: Value) -> None:
    """Overwrite the (prototypes, BATCH) scores with the gradient of the log loss.

    That is a prototype's share of all votes, less its share of the votes for the row's own class. In `tops`
    and `totals`, entry 0 is for the own class and entry 1 for the others. Votes are relative to their side's
    top.
    """
    code = scores.code
    tops, totals = ([Variable(code.constant(start, F32, BATCH)) for _ in range(2)] for start in (-1e30, 0))

    def read(prototype: Value) -> tuple[Value, Value]:
        own = truth.equals(code.load(classes, I64, at=prototype).to(I32))
        return own, code.load(scores, F32, BATCH, prototype * BATCH)

    with code.loop(count) as prototype:
        own, score = read(prototype)
        score -= code.load(offsets, F32, at=prototype)
        tops[0].set(own.select(tops[0].get().maximum(score), tops[0].get()))
        tops[1].set(own.select(tops[1].get(), tops[1].get().maximum(score)))
    with code.loop(count) as prototype:
        own, score = read(prototype)
        vote = _exp(score - code.load(offsets, F32, at=prototype) - own.select(*(top.get() for top in tops)))
        totals[0].set(own.select(totals[0].get() + vote, totals[0].get()))
        totals[1].set(own.select(totals[1].get(), totals[1].get() + vote))
        code.store(scores, vote, prototype * BATCH)
    own_votes, other_votes, odds = (
        totals[0].get(),
        totals[1].get(),
        _exp(tops[1].get() - tops[0].get() + MARGIN),
    )
    other_factor = odds / (own_votes + odds * other_votes)
    own_factor = other_factor * other_votes / own_votes * -1.0
    with code.loop(count) as prototype:
        own, vote = read(prototype)
        code.store(scores, vote * own.select(own_factor, other_factor), prototype * BATCH)


def _update(planes: list[Value], score_gradients: Value, count: Value, width: Value, line: Value) -> None:
    """Apply Adam to the prototypes, and then to the weights, which keep a mean of 1.

    On entry, GRADIENT holds each prototype's sum of rows times score gradients. A prototype's coordinates
    share one step size, so it moves in the direction of its gradient. Weights change by a factor, to stay
    positive.
    """
    code, weights, zeros = score_gradients.code, count * width, score_gradients.code.constant(0, F32, LANES)

    def update_average(plane: int, at: Value, target: Value, gain: float) -> Value:
        average = _load(planes[plane], at) * (1 - gain) + target * gain
        code.store(planes[plane], average, at)
        return average

    def learning_rate(at: Value, squared: Value, rate: int) -> Value:
        spread = update_average(MOMENT_2, at, zeros + squared + 1e-12, MOMENT_2_RATE).apply("sqrt")
        return spread.like(code.load(line, F32, at=rate)) / spread

    with code.loop(width, LANES) as at:
        scale = _load(planes[VALUE], weights + at).apply("sqrt")
        code.store(planes[GRADIENT], zeros, weights + at)
        code.store(planes[_SCALE], scale, weights + at)
        code.store(planes[_INVERSE_SCALE], scale.like(1) / scale.maximum(0.3), weights + at)
    with code.loop(count) as prototype:
        total_gradient, squared = (
            code.load(score_gradients, F32, BATCH, prototype * BATCH).fold(),
            Variable(zeros),
        )
        with code.loop(width, LANES) as axis:
            at = prototype * width + axis
            value, row_sum = _load(planes[VALUE], at), _load(planes[GRADIENT], at)
            gradient = row_sum - value * total_gradient
            _add(planes[GRADIENT], weights + axis, value * (row_sum + gradient))
            gradient *= _load(planes[_SCALE], weights + axis)
            update_average(MOMENT_1, at, gradient, MOMENT_1_RATE)
            squared.set(squared.get() + gradient * gradient)
        rate = learning_rate(prototype * width, squared.get().fold(), 1)
        with code.loop(width, LANES) as axis:
            at, inverse_scale = prototype * width + axis, _load(planes[_INVERSE_SCALE], weights + axis)
            value = _load(planes[VALUE], at) - rate * _load(planes[MOMENT_1], at) * inverse_scale
            least, most = _load(planes[LOWER], at), _load(planes[UPPER], at)
            code.store(planes[VALUE], value.maximum(least).minimum(most), at)
    total, axes = Variable(zeros), Variable(zeros)
    with code.loop(width, LANES) as axis:
        at = weights + axis
        weight = _load(planes[VALUE], at)
        gradient = _load(planes[GRADIENT], at) * weight
        weight *= _exp(
            0.0
            - learning_rate(at, gradient * gradient, 2)
            * update_average(MOMENT_1, at, gradient, MOMENT_1_RATE)
        )
        code.store(planes[VALUE], weight, at)
        total.set(total.get() + weight)
        axes.set(axes.get() + (weight > 0).select(weight.like(1), 0))
    with code.loop(width, LANES) as axis:
        weight = _load(planes[VALUE], weights + axis) * (axes.get().fold() / total.get().fold())
        code.store(planes[VALUE], weight, weights + axis)
