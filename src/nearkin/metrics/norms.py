"""The p-norms, each as the term of one axis, a way to combine terms, and a root."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.simd.emit import F32, F64, I32, I64, Value

ROUGH_POWER_ERROR = 5e-4  # the most by which `rough_power` moves a distance, relatively
_MOST_MULTIPLICATIONS = 8
_ROUNDER = 1.5 * 2**52  # adding this leaves a whole number in the low bits


@dataclass(frozen=True)
class Norm:
    p: float

    @property
    def multiplies(self) -> bool:
        """Whether a term needs no general power."""
        return self.p == math.inf or (self.p == int(self.p) and self.p <= _MOST_MULTIPLICATIONS)

    @property
    def degree(self) -> float:
        """The power of the distance that the combined terms make."""
        return 1.0 if self.p == math.inf else self.p

    @property
    def combine(self) -> Callable[[Value, Value], Value]:
        return Value.maximum if self.p == math.inf else operator.add

    def term(self, gap: Value) -> Value:
        if not self.multiplies:
            return abs(gap).apply("pow", self.p)
        return functools.reduce(operator.mul, [abs(gap) if self.degree % 2 else gap] * int(self.degree))

    def root(self, total: Value) -> Value:
        if self.degree == 1:
            return total
        return total.apply("sqrt") if self.p == 2 else total.apply("pow", 1 / self.p)


@dataclass(frozen=True)
class RoughSum:
    """Adds an axis to a filter's total. A filter needs only a bound, so a general power may be rough."""

    norm: Norm

    @property
    def combine(self) -> Callable[[Value, Value], Value]:
        return self.norm.combine

    def __call__(self, total: Value, gap: Value) -> Value:
        norm = self.norm
        term = norm.term(gap) if norm.multiplies else rough_power(gap.to(F32), norm.p).to(gap.element)
        return norm.combine(total, term)


def rough_power(gap: Value, p: float) -> Value:
    """|gap| ** p for float32 lanes and p >= 1, as 2 ** (p log2 |gap|). Below 2 ** -125 it gives 0."""
    bits = abs(gap).view(I32)
    mantissa = (bits & 0x007FFFFF | 0x3F800000).view(F32)
    logarithm = ((bits >> 23) - 127).to(F32) + polynomial(mantissa, np.log2, 1, degree=4)
    exponent = (logarithm * p).minimum(127.0)
    return (exponent > -125.0).select(exp2(exponent, degree=3), 0.0)


def exp2(exponent: Value, degree: int) -> Value:
    """2 ** exponent, where that is a normal number. Each degree gains a digit and a half."""
    whole = exponent.apply("floor")
    power = polynomial(exponent - whole, np.exp2, 0, degree)
    if exponent.element == F32:
        return (power.view(I32) + (whole.to(I32) << 23)).view(F32)
    return (power.view(I64) + ((whole + _ROUNDER).view(I64) << 52)).view(F64)


def polynomial(x: Value, function: Callable[[np.ndarray], np.ndarray], low: int, degree: int) -> Value:
    """Follow `function` on [low, low + 1]."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=[low, low + 1])
    *lower, highest = series.convert(kind=np.polynomial.Polynomial).coef.tolist()
    result = x.like(highest)
    for coefficient in reversed(lower):
        result = result * x + coefficient
    return result
