"""The kernels of a density estimate: each one's profile as vector code, and its normalising constant."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.metrics.approximations import exp2, quarter_sine
from nearkin.simd.emit import Value


@dataclass(frozen=True)
class Kernel:
    """A profile of u = distance / bandwidth, which is 1 at u = 0.

    An unbounded kernel has the profile exp(-u ** power / power). A compact one is `compact(1 - u)` for u < 1,
    and 0 beyond.
    """

    log_integral: Callable[[int], float]  # of the profile in d dimensions, over the volume of the unit ball
    power: int = 0
    compact: Callable[[Value], Value] | None = None

    def decay(self, u: np.ndarray) -> np.ndarray:
        """Minus the log of an unbounded profile."""
        with np.errstate(over="ignore"):
            return u**self.power / self.power

    def reach(self, decay: np.ndarray) -> np.ndarray:
        """The inverse of `decay`: the u at which the profile has decayed this far."""
        return (self.power * decay) ** (1 / self.power)

    def height(
        self, distance: Value, square: Value, bandwidth: Value, inverse: Value, log_offset: Value
    ) -> Value:
        """Emit the profile's value. An unbounded one is multiplied by exp(log_offset), and capped at 1.

        `square` is the squared distance, and `inverse` is 1 / bandwidth.
        """
        if self.compact:
            remaining = (distance.like(bandwidth) - distance) * inverse
            return (remaining > 0).select(self.compact(remaining), 0.0)
        decay = square * (inverse * inverse * 0.5) if self.power == 2 else distance * inverse
        exponent = (decay.like(log_offset) - decay) * math.log2(math.e)
        return exp2(exponent.maximum(-1000.0).minimum(0.0), degree=9)  # accurate to 1e-13


class Windows(NamedTuple):
    """The queries of a kernel sum, with what each one needs."""

    kernel: Kernel
    bandwidth: float
    queries: np.ndarray
    radii: np.ndarray  # rows beyond may be skipped
    log_offsets: np.ndarray  # the decay at each query's nearest row: see `Kernel.height`
    own: np.ndarray  # a row to leave out, or -1


def _log_cosine_integral(dimensions: int) -> float:
    """Integrate the cosine's Taylor series, less its value at u = 1 (which is 0) to avoid cancellation."""
    terms = (-((math.pi / 2) ** (2 * n)) * (-1) ** n / math.factorial(2 * n) for n in range(12))
    return math.log(sum(term * 2 * n / (dimensions + 2 * n) for n, term in enumerate(terms)))


KERNELS = {
    "gaussian": Kernel(lambda d: d / 2 * math.log(2) + math.lgamma(d / 2 + 1), power=2),
    "exponential": Kernel(lambda d: math.lgamma(d + 1), power=1),
    "tophat": Kernel(lambda d: 0.0, compact=lambda remaining: remaining.like(1.0)),
    "epanechnikov": Kernel(
        lambda d: math.log(2 / (d + 2)), compact=lambda remaining: remaining * (2.0 - remaining)
    ),
    "linear": Kernel(lambda d: -math.log(d + 1), compact=lambda remaining: remaining),
    "cosine": Kernel(_log_cosine_integral, compact=quarter_sine),
}
