"""Generates vector code for elementary functions, by Chebyshev interpolation.

The C library computes one value at a time. These serve filters and sums that need less than full precision.
"""

from collections.abc import Callable

import numpy as np

from nearkin.simd.emit import F32, F64, I32, I64, Value

ROUGH_POWER_ERROR = 5e-4  # the largest relative error that `rough_power` causes in a distance
_ROUNDER = 1.5 * 2**52  # adding this to a whole float64 leaves its value in the low bits


def polynomial(x: Value, function: Callable[[np.ndarray], np.ndarray], low: int, degree: int) -> Value:
    """Approximate `function` on [low, low + 1]."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=[low, low + 1])
    *lower, highest = series.convert(kind=np.polynomial.Polynomial).coef.tolist()
    result = x.like(highest)
    for coefficient in reversed(lower):
        result = result * x + coefficient
    return result


def exp2(exponent: Value, degree: int) -> Value:
    """2 ** exponent, if that is neither subnormal nor infinite. Each degree gains a digit and a half."""
    whole = exponent.apply("floor")
    power = polynomial(exponent - whole, np.exp2, 0, degree)
    if exponent.element == F32:
        return (power.view(I32) + (whole.to(I32) << 23)).view(F32)
    return (power.view(I64) + ((whole + _ROUNDER).view(I64) << 52)).view(F64)


def rough_power(base: Value, p: float) -> Value:
    """|base| ** p for float32 lanes and p >= 1, as 2 ** (p log2 |base|). Below 2 ** -125 it gives 0."""
    bits = abs(base).view(I32)
    mantissa = (bits & 0x007FFFFF | 0x3F800000).view(F32)
    logarithm = ((bits >> 23) - 127).to(F32) + polynomial(mantissa, np.log2, 1, degree=4)
    exponent = (logarithm * p).minimum(127.0)
    return (exponent > -125.0).select(exp2(exponent, degree=3), 0.0)


def quarter_sine(x: Value) -> Value:
    """sin(x π / 2), for x from -1 to 1."""
    return x * polynomial(x * x, lambda square: np.sinc(np.sqrt(square) / 2) * np.pi / 2, 0, degree=7)
