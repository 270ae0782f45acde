"""The routine that puts points on a filter's grid, and measures what that costs each of them."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from nearkin.runtime.interned import Interned
from nearkin.simd.emit import F64, I32, I64, Code, Value, Variable, element_of, rows_ahead

_LANES = 8
FLOAT_LIMIT = 1e18  # the square of a difference still fits float32
SHORT_RADIUS = 23_000.0  # two 16-bit codes in this ball, rounded, have a squared distance that fits int32


class ErrorNorm(Protocol):
    @property
    def combine(self) -> Callable[[Value, Value], Value]: ...

    def term(self, gap: Value) -> Value: ...

    def root(self, total: Value) -> Value: ...


class Quantize(Interned):
    """Clamps to a box or, for int16, to a ball. Neither moves any two points apart."""

    source: np.dtype
    target: np.dtype  # uint8, int16, float32 or float64
    norm: ErrorNorm

    def write(
        self,
        code: Code,
        points: Value,
        picks: Value,
        factors: Value,
        count: Value,
        width: Value,
        grid: Value,
        out: Value,
        stride: Value,
        errors: Value,
    ) -> None:
        """`grid` is the inverse step, then the origin. `picks` and the points' `factors` may be 0.

        `errors` is (2, count): each point's rounding error (integers) or length (floats), and then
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
            factor = Variable(code.constant(1, F64))
            with code.when(factors.differs(0)):
                factor.set(code.load(factors, F64, at=picked.get()))
            coded = out + number * stride * self.target.itemsize

            def place(at: Value, mask: Value | None, shrink: Value | None = None) -> tuple[Value, ...]:
                """Store the codes. Gives the vectors whose lengths are the errors, and then the point."""
                code.prefetch(coming + at * self.source.itemsize)
                values = code.load(point, element_of(self.source), _LANES, at, mask)
                values = values.to(F64, self.source.kind == "i") * factor.get()
                exact = (values - code.load(grid + 8, F64, _LANES, at, mask)) * inverse_step
                clamped = exact.maximum(low).minimum(high)
                clamped = clamped if shrink is None else clamped * shrink
                if self.target.kind == "f":
                    code.store(coded, clamped.to(element_of(self.target)), at, mask)
                    return clamped, exact - clamped
                rounded = clamped.apply("rint")
                code.store(coded, rounded.to(I32).to(element_of(self.target)), at, mask)
                return clamped - rounded, exact - clamped, clamped

            def keep(lengths: list[Value]) -> None:
                for row, error in enumerate(lengths[:2]):
                    code.store(errors, error, count * row + number)

            keep(lengths := self._lengths(width, 3 if self.target == np.int16 else 2, place))
            if self.target == np.int16:
                with code.when(lengths[2] > SHORT_RADIUS, likely=False):
                    shrink = lengths[2].like(SHORT_RADIUS) / lengths[2]
                    keep(self._lengths(width, 2, partial(place, shrink=shrink)))

    def _lengths(self, width: Value, count: int, vectors: Callable[..., tuple[Value, ...]]) -> list[Value]:
        """The norms of the first `count` vectors that `vectors(at, mask)` gives some axes at a time."""
        totals = [Variable(width.code.constant(0, F64, _LANES)) for _ in range(count)]

        def add(at: Value, mask: Value | None) -> None:
            for total, axes in zip(totals, vectors(at, mask), strict=False):
                total.set(self.norm.combine(total.get(), self.norm.term(axes)))

        width.code.over_lanes(width, _LANES, add)
        return [self.norm.root(total.get().fold(self.norm.combine)) for total in totals]
