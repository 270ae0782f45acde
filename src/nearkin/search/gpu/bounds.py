"""The proofs that a filter drops no row within a query's limit, as float32 thresholds for its kernel.

Write q and r for a query and a row after centring, scaling and clamping in exact arithmetic, q' and r' for
their codes, and | | for the metric's norm. Rounding gives |x' - x| <= u|x| + a, where u is the format's
relative error and a covers the values that became 0. A row within the limit has |q - r| <= D, the scaled
limit, so |r| <= |q| + D, and

    |q' - r'| <= D + u(2|q| + D) + 2a <= R,  since |q| <= (|q'| + a) / (1 - u).

Each constant below is rounded up by far more than the float64 arithmetic here can lose.
"""

import math

import torch

from nearkin.metrics.angular import PARALLEL_BELOW
from nearkin.search.gpu.codes import SMALLEST

_FLOAT16_ERROR = 2.0**-11 * 1.002  # with the roundings to float64 and float32 before it, and 1 / (1 - u)
_FLOAT32_ERROR = 2.0**-24 * 1.002
_BEYOND_ALL_CODES = 1e15  # for float16 codes; keeps the squares within float32


def _reach(
    limits: torch.Tensor, lengths: torch.Tensor, error: float, zeroed: float, width: int
) -> torch.Tensor:
    """R, from scaled limits. A float64 distance is itself within (width + 8) roundings of the true one."""
    stretch = (1 + error) * (1 + (width + 8) * 2.0**-50)
    return (limits * stretch + 3 * zeroed).add_(lengths, alpha=2 * error)


def product_floors(
    limits: torch.Tensor, scale: torch.Tensor, squares: torch.Tensor, width: int, metric: str
) -> torch.Tensor:
    """Each query's floor: for every row within its limit, the computed q'.r' >= floor + |r'|^2 / 2.

    |q' - r'| <= R means q'.r' >= (|q'|^2 - R^2) / 2 + |r'|^2 / 2, and |r'| <= M = |q'| + R.

    The products of float16 numbers are exact. Tensor cores add them, at least 4 at a time, by cutting each to
    24 bits or more below the largest and cutting the sum once more: at most 1.5 errors of 2^-23 a product,
    relative to the sum of magnitudes, which is at most |q'| M. We allow 2 such errors a product. Rounding the
    floor, the half and their sum to float32 costs less than 2^-22 M^2.
    """
    if metric == "cosine":  # a zero vector is at 1 or 0 from other codes: nearer than its distance says
        limits = (2 * limits.clamp(min=PARALLEL_BELOW)).sqrt()
    lengths = squares.sqrt()
    limits = (limits * scale).clamp_(0, _BEYOND_ALL_CODES)
    reach = _reach(limits, lengths, _FLOAT16_ERROR, SMALLEST * math.sqrt(width), width)
    longest = lengths + reach
    floors = torch.addcmul(squares, reach, reach, value=-1).mul_(0.5)
    floors.addcmul_(lengths, longest, value=-width * 2.0**-22)
    return floors.addcmul_(longest, longest, value=-(2.0**-22)).float()


def manhattan_ceilings(
    limits: torch.Tensor, scale: torch.Tensor, lengths: torch.Tensor, width: int
) -> torch.Tensor:
    """For each query, a ceiling on the float32 sum of |q' - r'|: R, after width + 1 more roundings."""
    reach = _reach(limits * scale, lengths, _FLOAT32_ERROR, SMALLEST * width, width)
    return (reach * (1 + _FLOAT32_ERROR) ** (width + 1)).float()
