"""The vector code that clusters points and moves prototypes, in float32. A point is padded to whole LANES.

Sums run in a fixed order, so the result does not depend on the number of cores.
"""

import math
from dataclasses import dataclass, field

from nearkin.metrics.approximations import exp2
from nearkin.simd.emit import F32, I32, I64, Code, Value, Variable, transpose
from nearkin.simd.isa import chosen
from nearkin.simd.networks import LANES

BATCH = 64  # rows in a step: each has a lane of one wide vector
TILE = 8  # prototypes are padded to a multiple of this
CALL_VALUES = 1 << 26  # of prototypes, read in one call at most. Ctrl-C is heard only between calls.
# Lengths are in units of the usual distance from a row to its nearest prototype.
TEMPERATURE = 0.25
MARGIN = 1.0  # the log odds by which the right class should win
MEAN_GAIN, SQUARE_GAIN = 0.1, 0.01  # how fast Adam's averages follow
# The planes of the parameters. In each, the prototypes are followed by the axes' squared weights.
VALUE, LEAST, MOST, MEAN, SQUARE, GRADIENT = range(6)
_SCALE, _FREEDOM = LEAST, MOST  # weights have no limits, so their roots and the inverses take that room
# A vote's log is held within this of the strongest: less would end as slow subnormal numbers.
_FAINTEST = 18.0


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
        firsts: Value,
        apart: Value,
        nearest: Value,
        gaps: Value,
        sums: Value,
    ) -> None:
        code.allow_fused_multiply_add()
        with code.loop(rows) as row:
            first, stop = (code.load(firsts, I64, at=code.load(labels, I64, at=row) + end) for end in (0, 1))
            best, least = Variable(first), Variable(code.constant(math.inf, F32))
            with code.loop(stop - first) as step:
                total = Variable(code.constant(0, F32, LANES))
                with code.loop(width, LANES) as at:
                    gap = _load(points, row * width + at) - _load(centres, (first + step) * width + at)
                    total.set(total.get() + gap * gap)
                squared = total.get().fold()
                squared = ((squared > 0) | apart.equals(0)).select(squared, math.inf)
                best.set((squared < least.get()).select(first + step, best.get()))
                least.set(squared.minimum(least.get()))
            code.store(nearest, best.get(), row)
            code.store(gaps, least.get(), row)
            with code.loop(width, LANES) as at:
                _add(sums, best.get() * width + at, _load(points, row * width + at))


@dataclass(frozen=True)
class Steps:
    """Takes steps of Adam. Each has two batches of `drawn` rows and, in `plan`, a line of float32:

    the second batch's share in the first, the rates of the prototypes and of the weights, and what each
    prototype loses of its score.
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
            with code.loop(code.constant(BATCH), LANES) as top:
                with code.loop(code.constant(LANES)) as row:
                    own, other = (
                        code.load(drawn, I64, at=(step * BATCH + top + row) * 2 + it) for it in (0, 1)
                    )
                    for it in (0, 1):  # the next step's rows
                        coming = ((step + 1).minimum(steps - 1) * BATCH + top + row) * 2 + it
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
            with code.loop(count) as prototype:
                length = Variable(code.constant(0, F32, LANES))
                with code.loop(width, LANES) as at:
                    value = _load(planes[VALUE], prototype * width + at)
                    length.set(length.get() + value * value * _load(planes[VALUE], weights + at))
                lost = length.get().fold() * (1 / TEMPERATURE) + code.load(line, F32, at=3 + prototype)
                code.store(offsets, lost, prototype)
            self._multiply(planes[VALUE], columns, scores, count, width, code.constant(BATCH))
            _find_pushes(scores, offsets, classes, count, code.load(truth, I32, BATCH))
            self._multiply(scores, rows, planes[GRADIENT], count, code.constant(BATCH), width)
            _move(planes, scores, count, width, line)

    def _multiply(
        self, left: Value, right: Value, out: Value, rows: Value, inner: Value, width: Value
    ) -> None:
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
    """To 1e-5, for float32 lanes."""
    return exp2(x.maximum(-_FAINTEST).minimum(3 * _FAINTEST) * math.log2(math.e), degree=4)


def _find_pushes(scores: Value, offsets: Value, classes: Value, count: Value, truth: Value) -> None:
    """Turn (prototypes, BATCH) scores into the loss's gradient: shares of all votes, less those of a class.

    The votes of a row's own class, and the others, are relative to their strongest.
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
    ours, theirs, odds = totals[0].get(), totals[1].get(), _exp(tops[1].get() - tops[0].get() + MARGIN)
    away = odds / (ours + odds * theirs)
    towards = away * theirs / ours * -1.0
    with code.loop(count) as prototype:
        own, vote = read(prototype)
        code.store(scores, vote * own.select(towards, away), prototype * BATCH)


def _move(planes: list[Value], pushes: Value, count: Value, width: Value, line: Value) -> None:
    """SLOPE holds the sums of pushed rows. A prototype has one step size, so it follows its gradient."""
    code, weights, zeros = pushes.code, count * width, pushes.code.constant(0, F32, LANES)

    def follow(plane: int, at: Value, target: Value, gain: float) -> Value:
        average = _load(planes[plane], at) * (1 - gain) + target * gain
        code.store(planes[plane], average, at)
        return average

    def learning_rate(at: Value, squared: Value, rate: int) -> Value:
        spread = follow(SQUARE, at, zeros + squared + 1e-12, SQUARE_GAIN).apply("sqrt")
        return spread.like(code.load(line, F32, at=rate)) / spread

    with code.loop(width, LANES) as at:
        scale = _load(planes[VALUE], weights + at).apply("sqrt")
        code.store(planes[GRADIENT], zeros, weights + at)
        code.store(planes[_SCALE], scale, weights + at)
        code.store(planes[_FREEDOM], scale.like(1) / scale.maximum(0.3), weights + at)
    with code.loop(count) as prototype:
        push, squared = code.load(pushes, F32, BATCH, prototype * BATCH).fold(), Variable(zeros)
        with code.loop(width, LANES) as axis:
            at = prototype * width + axis
            value, pushed = _load(planes[VALUE], at), _load(planes[GRADIENT], at)
            slope = pushed - value * push
            _add(planes[GRADIENT], weights + axis, value * (pushed + slope))
            slope *= _load(planes[_SCALE], weights + axis)
            follow(MEAN, at, slope, MEAN_GAIN)
            squared.set(squared.get() + slope * slope)
        rate = learning_rate(prototype * width, squared.get().fold(), 1)
        with code.loop(width, LANES) as axis:
            at, freedom = prototype * width + axis, _load(planes[_FREEDOM], weights + axis)
            value = _load(planes[VALUE], at) - rate * _load(planes[MEAN], at) * freedom
            least, most = _load(planes[LEAST], at), _load(planes[MOST], at)
            code.store(planes[VALUE], value.maximum(least).minimum(most), at)
    total, axes = Variable(zeros), Variable(zeros)
    with code.loop(width, LANES) as axis:
        at = weights + axis
        weight = _load(planes[VALUE], at)
        slope = _load(planes[GRADIENT], at) * weight
        weight *= _exp(0.0 - learning_rate(at, slope * slope, 2) * follow(MEAN, at, slope, MEAN_GAIN))
        code.store(planes[VALUE], weight, at)
        total.set(total.get() + weight)
        axes.set(axes.get() + (weight > 0).select(weight.like(1), 0))
    with code.loop(width, LANES) as axis:
        weight = _load(planes[VALUE], weights + axis) * (axes.get().fold() / total.get().fold())
        code.store(planes[VALUE], weight, weights + axis)
