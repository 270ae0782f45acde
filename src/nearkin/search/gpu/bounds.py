"""Turns each query's distance limit into a float32 threshold, so that a filter drops no row within it.

Write q and r for a query and a row after centring, scaling and clipping in exact arithmetic, q' and r' for
their quantized codes, and | | for the norm. Rounding gives |x' - x| <= u|x| + a, where u is the format's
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
_BEYOND_ALL_CODES = 1e15  # for float16 codes; keeps the squared_norms within float32


def _code_radius(
    limits: torch.Tensor, norms: torch.Tensor, error: float, underflow: float, width: int
) -> torch.Tensor:
    """R above, from scaled limits. A float64 distance is within (width + 8) roundings of the true one."""
    relative_margin = (1 + error) * (1 + (width + 8) * 2.0**-50)
    return (limits * relative_margin + 3 * underflow).add_(norms, alpha=2 * error)


def product_thresholds(
    limits: torch.Tensor, scale: torch.Tensor, squared_norms: torch.Tensor, width: int, metric: str
) -> torch.Tensor:
    """A threshold t for each query: every row within its limit has a computed q'.r' >= t + |r'|^2 / 2.

    |q' - r'| <= R means q'.r' >= (|q'|^2 - R^2) / 2 + |r'|^2 / 2, and |r'| <= M = |q'| + R.

    The products of float16 numbers are exact. Tensor cores add them, at least 4 at a time, truncating each
    24 bits or more below the largest, and then the sum: at most 1.5 errors of 2^-23 per product, relative to
    the sum of magnitudes, which is at most |q'| M. We allow 2 such errors per product. Rounding t, |r'|^2 / 2
    and their sum to float32 costs less than 2^-22 M^2.
    """
    if metric == "cosine":
        # The distance between unit vectors. A zero vector is nearer than its cosine distance, so it passes.
        limits = (2 * limits.clamp(min=PARALLEL_BELOW)).sqrt()
    norms = squared_norms.sqrt()
    limits = (limits * scale).clamp_(0, _BEYOND_ALL_CODES)
    radius = _code_radius(limits, norms, _FLOAT16_ERROR, SMALLEST * math.sqrt(width), width)
    largest_norm = norms + radius
    thresholds = torch.addcmul(squared_norms, radius, radius, value=-1).mul_(0.5)
    thresholds.addcmul_(norms, largest_norm, value=-width * 2.0**-22)
    return thresholds.addcmul_(largest_norm, largest_norm, value=-(2.0**-22)).float()


def manhattan_thresholds(
    limits: torch.Tensor, scale: torch.Tensor, norms: torch.Tensor, width: int
) -> torch.Tensor:
    """For each query, the largest float32 sum of |q' - r'| that passes: R, after width + 1 more roundings."""
    radius = _code_radius(limits * scale, norms, _FLOAT32_ERROR, SMALLEST * width, width)
    return (radius * (1 + _FLOAT32_ERROR) ** (width + 1)).float()
