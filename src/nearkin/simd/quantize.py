"""The routine that puts points on a filter's grid, and measures what that costs each of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nearkin.simd.emit import F64, I32, I64, Code, Value, Variable, element_of, rows_ahead

_LANES = 8
FLOAT_LIMIT = 1e18  # the square of a difference still fits float32
SHORT_RADIUS = 23_000.0  # two 16-bit codes in this ball, rounded, have a squared distance that fits int32


class ErrorNorm(Protocol):
    @property
    def combine(self) -> Callable[[Value, Value], Value]: ...

    def term(self, gap: Value) -> Value: ...

    def root(self, total: Value) -> Value: ...


@dataclass(frozen=True)
class Quantize:
    """Clamps to a box or, for int16, to a ball. Neither moves any two points apart."""

    source: np.dtype
    target: np.dtype  # uint8, int16, float32 or float64
    norm: ErrorNorm

    def write(
        self,
        code: Code,
        points: Value,
        picks: Value,
        count: Value,
        width: Value,
        grid: Value,
        out: Value,
        stride: Value,
        errors: Value,
    ) -> None:
        """`grid` is the inverse step, then the origin. `picks` may be 0. `errors` is (2, count).

        Its first row takes each point's rounding error (integers) or length (floats), and its second row
        how far clamping moved the point.
        """
        low, high = (-0.49, 255.49) if self.target == np.uint8 else (-FLOAT_LIMIT, FLOAT_LIMIT)
        inverse_step, row_bytes = code.load(grid, F64), width * self.source.itemsize
        lead = rows_ahead(row_bytes)
        with code.loop(count) as number:
            picked, ahead = Variable(number), Variable(number)
            with code.when(picks.differs(0)):
                picked.set(code.load(picks, I32, at=number).to(I64))
                ahead.set(code.load(picks, I32, at=(number + lead).minimum(count - 1)).to(I64))
            point, coming = (points + row.get() * row_bytes for row in (picked, ahead))
            coded = out + number * stride * self.target.itemsize

            def boxed(at: Value, mask: Value | None) -> tuple[Value, Value]:
                values = code.load(point, element_of(self.source), _LANES, at, mask).to(
                    F64, self.source.kind == "i"
                )
                exact = (values - code.load(grid + 8, F64, _LANES, at, mask)) * inverse_step
                return exact, exact.maximum(low).minimum(high)

            shrink = None
            if self.target == np.int16:
                (length,) = self._lengths(width, 1, lambda at, mask: boxed(at, mask)[1:])
                shrink = length.like(SHORT_RADIUS) / length.maximum(SHORT_RADIUS)

            def place(at: Value, mask: Value | None) -> tuple[Value, ...]:
                code.prefetch(coming + at * self.source.itemsize)
                exact, clamped = boxed(at, mask)
                clamped = clamped if shrink is None else clamped * shrink
                if self.target.kind == "f":
                    code.store(coded, clamped.to(element_of(self.target)), at, mask)
                    return clamped, exact - clamped
                rounded = clamped.apply("rint")
                code.store(coded, rounded.to(I32).to(element_of(self.target)), at, mask)
                return clamped - rounded, exact - clamped

            for row, error in enumerate(self._lengths(width, 2, place)):
                code.store(errors, error, count * row + number)

    def _lengths(self, width: Value, count: int, vectors: Callable[..., tuple[Value, ...]]) -> list[Value]:
        """The norms of `count` vectors, which `vectors(at, mask)` gives some axes at a time."""
        totals = [Variable(width.code.constant(0, F64, _LANES)) for _ in range(count)]

        def add(at: Value, mask: Value | None) -> None:
            for total, axes in zip(totals, vectors(at, mask), strict=True):
                total.set(self.norm.combine(total.get(), self.norm.term(axes)))

        width.code.over_lanes(width, _LANES, add)
        return [self.norm.root(total.get().fold(self.norm.combine)) for total in totals]
