"""The routine that puts points on a filter's grid, and measures what that costs each of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nearkin.simd.emit import F64, I8, I32, I64, Code, Value, Variable, element_of, rows_ahead

_LANES = 8
FLOAT_LIMIT = 1e18  # the square of a difference still fits float32


class ErrorNorm(Protocol):
    @property
    def combine(self) -> Callable[[Value, Value], Value]: ...

    def term(self, gap: Value) -> Value: ...

    def root(self, total: Value) -> Value: ...


@dataclass(frozen=True)
class Quantize:
    source: np.dtype
    target: np.dtype  # uint8, float32 or float64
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

        Its first row takes each point's rounding error (bytes) or length (floats), and its second row how
        far clamping to the target's range moved the point.
        """
        to_bytes = self.target.kind == "u"
        low, high = (-0.49, 255.49) if to_bytes else (-FLOAT_LIMIT, FLOAT_LIMIT)
        inverse_step = code.load(grid, F64)
        row_bytes = width * self.source.itemsize
        lead = rows_ahead(row_bytes)
        with code.loop(count) as number:
            picked, ahead = Variable(number), Variable(number)
            with code.when(picks.differs(0)):
                picked.set(code.load(picks, I32, at=number).to(I64))
                ahead.set(code.load(picks, I32, at=(number + lead).minimum(count - 1)).to(I64))
            point, coming = (points + row.get() * row_bytes for row in (picked, ahead))
            coded = out + number * stride * self.target.itemsize
            totals = [Variable(code.constant(0, F64, _LANES)) for _ in range(2)]

            def place(at: Value, mask: Value | None) -> None:
                values = code.load(point, element_of(self.source), _LANES, at, mask).to(
                    F64, self.source.kind == "i"
                )
                code.prefetch(coming + at * self.source.itemsize)
                exact = (values - code.load(grid + 8, F64, _LANES, at, mask)) * inverse_step
                clamped = exact.maximum(low).minimum(high)
                if to_bytes:
                    rounded = clamped.apply("rint")
                    code.store(coded, rounded.to(I32).to(I8), at, mask)
                else:
                    code.store(coded, clamped.to(element_of(self.target)), at, mask)
                for total, error in zip(
                    totals, (clamped - rounded if to_bytes else clamped, exact - clamped), strict=True
                ):
                    total.set(self.norm.combine(total.get(), self.norm.term(error)))

            code.over_lanes(width, _LANES, place)
            for row, total in enumerate(totals):
                code.store(errors, self.norm.root(total.get().fold(self.norm.combine)), count * row + number)
