"""The routine that quantizes points for a filter, and measures each point's error.

A filter compares quantized points. By the triangle inequality, their errors bound how far its distances can
be from the true ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from nearkin.simd.emit import F64, I32, I64, Code, Value, Variable, element_of, rows_ahead

_LANES = 8
FLOAT_LIMIT = 1e18  # the square of a difference still fits float32
SHORT_RADIUS = 23_000.0  # within this radius, the squared distance of two int16 points fits int32


class ErrorNorm(Protocol):
    """The norm in which errors are measured: root(combine(term(x[0]), term(x[1]), ...))."""

    @property
    def combine(self) -> Callable[[Value, Value], Value]: ...

    def term(self, difference: Value, /) -> Value: ...

    def root(self, total: Value) -> Value: ...


@dataclass(frozen=True)
class Quantize:
    """Shifts, scales, clips and rounds points.

    It clips to a box or, for int16, to a ball. Neither increases the distance between any two points.
    """

    source: np.dtype
    target: np.dtype  # uint8, int16, float32 or float64
    norm: ErrorNorm

    def write(
        self,
        code: Code,
        points: Value,
        row_indices: Value,
        factors: Value,
        count: Value,
        width: Value,
        parameters: Value,
        out: Value,
        stride: Value,
        errors: Value,
    ) -> None:
        """Quantize `count` points of `width` values into `out`, whose rows are `stride` values apart.

        `row_indices` selects the points, and `factors` scales each of them; either may be 0 for none.
        `parameters` holds 1 / the quantization step, and then the origin.
        `errors` is (2, count). Its first row takes each point's quantization error, or for a float target
        its norm, to which that error is proportional. Its second row takes the clipping error.
        """
        low, high = (-0.49, 255.49) if self.target == np.uint8 else (-FLOAT_LIMIT, FLOAT_LIMIT)
        inverse_step, row_bytes = code.load(parameters, F64), width * self.source.itemsize
        prefetch_rows = rows_ahead(row_bytes)
        with code.loop(count) as number:
            picked, ahead = Variable(number), Variable(number)
            with code.when(row_indices.differs(0)):
                picked.set(code.load(row_indices, I32, at=number).to(I64))
                ahead.set(code.load(row_indices, I32, at=(number + prefetch_rows).minimum(count - 1)).to(I64))
            point, prefetched = (points + row.get() * row_bytes for row in (picked, ahead))
            factor = Variable(code.constant(1, F64))
            with code.when(factors.differs(0)):
                factor.set(code.load(factors, F64, at=picked.get()))
            quantized = out + number * stride * self.target.itemsize

            def quantize(at: Value, mask: Value | None, shrink: Value | None = None) -> tuple[Value, ...]:
                """Quantize some columns. Returns the two errors' vectors, and the clipped values."""
                code.prefetch(prefetched + at * self.source.itemsize)
                values = code.load(point, element_of(self.source), _LANES, at, mask)
                values = values.to(F64, self.source.kind == "i") * factor.get()
                exact = (values - code.load(parameters + 8, F64, _LANES, at, mask)) * inverse_step
                clipped = exact.maximum(low).minimum(high)
                clipped = clipped if shrink is None else clipped * shrink
                if self.target.kind == "f":
                    code.store(quantized, clipped.to(element_of(self.target)), at, mask)
                    return clipped, exact - clipped
                rounded = clipped.apply("rint")
                code.store(quantized, rounded.to(I32).to(element_of(self.target)), at, mask)
                return clipped - rounded, exact - clipped, clipped

            def store_errors(norms: list[Value]) -> None:
                for row, error in enumerate(norms[:2]):
                    code.store(errors, error, count * row + number)

            store_errors(norms := self._norms(width, 3 if self.target == np.int16 else 2, quantize))
            if self.target == np.int16:
                with code.when(norms[2] > SHORT_RADIUS, likely=False):
                    shrink = norms[2].like(SHORT_RADIUS) / norms[2]
                    store_errors(self._norms(width, 2, partial(quantize, shrink=shrink)))

    def _norms(self, width: Value, count: int, vectors: Callable[..., tuple[Value, ...]]) -> list[Value]:
        """The norms of the first `count` vectors that `vectors(at, mask)` returns, piece by piece."""
        totals = [Variable(width.code.constant(0, F64, _LANES)) for _ in range(count)]

        def add(at: Value, mask: Value | None) -> None:
            for total, axes in zip(totals, vectors(at, mask), strict=False):
                total.set(self.norm.combine(total.get(), self.norm.term(axes)))

        width.code.over_lanes(width, _LANES, add)
        return [self.norm.root(total.get().fold(self.norm.combine)) for total in totals]
