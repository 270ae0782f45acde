"""The windows of a kernel density: each one's profile as vector code, and its integral."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.metrics.approximations import exp2, quarter_sine
from nearkin.simd.emit import Value


@dataclass(frozen=True)
class Kernel:
    """A profile of u = distance / bandwidth.

    It is either exp(-u ** power / power), or, for u < 1, `bump` of 1 - u.
    """

    log_integral: Callable[[int], float]  # in so many dimensions, over the volume of the unit ball
    power: int = 0
    bump: Callable[[Value], Value] | None = None

    def fall(self, u: np.ndarray) -> np.ndarray:
        """How far the log of an endless profile has fallen."""
        with np.errstate(over="ignore"):
            return u**self.power / self.power

    def reach(self, fall: np.ndarray) -> np.ndarray:
        return (self.power * fall) ** (1 / self.power)

    def height(self, distance: Value, square: Value, bandwidth: Value, inverse: Value, lift: Value) -> Value:
        """The profile; an endless one times exp(lift), and at most 1. `inverse` is 1 / bandwidth."""
        if self.bump:
            rest = (distance.like(bandwidth) - distance) * inverse
            return (rest > 0).select(self.bump(rest), 0.0)
        fall = square * (inverse * inverse * 0.5) if self.power == 2 else distance * inverse
        exponent = (fall.like(lift) - fall) * math.log2(math.e)
        return exp2(exponent.maximum(-1000.0).minimum(0.0), degree=9)  # to 1e-13


class Windows(NamedTuple):
    """What each query sums."""

    kernel: Kernel
    bandwidth: float
    queries: np.ndarray
    radii: np.ndarray  # rows beyond may be skipped
    lifts: np.ndarray  # see Kernel.height
    own: np.ndarray  # a row to leave out, or -1


def _log_cosine_integral(dimensions: int) -> float:
    """By the cosine's series, less the same series at u = 1, which is 0: so nothing cancels."""
    terms = (-((math.pi / 2) ** (2 * n)) * (-1) ** n / math.factorial(2 * n) for n in range(12))
    return math.log(sum(term * 2 * n / (dimensions + 2 * n) for n, term in enumerate(terms)))


KERNELS = {
    "gaussian": Kernel(lambda d: d / 2 * math.log(2) + math.lgamma(d / 2 + 1), power=2),
    "exponential": Kernel(lambda d: math.lgamma(d + 1), power=1),
    "tophat": Kernel(lambda d: 0.0, bump=lambda rest: rest.like(1.0)),
    "epanechnikov": Kernel(lambda d: math.log(2 / (d + 2)), bump=lambda rest: rest * (2.0 - rest)),
    "linear": Kernel(lambda d: -math.log(d + 1), bump=lambda rest: rest),
    "cosine": Kernel(_log_cosine_integral, bump=quarter_sine),
}
