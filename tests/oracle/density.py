"""Kernel densities by a direct float64 sum, with the normalising integral done numerically."""

import numpy as np
from scipy.integrate import quad
from scipy.special import gammaln, logsumexp

PROFILES = {
    "tophat": np.ones_like,
    "epanechnikov": lambda u: 1 - u**2,
    "linear": lambda u: 1 - u,
    "cosine": lambda u: np.cos(np.pi / 2 * u),
}
LOG_PROFILES = {"gaussian": lambda u: -(u**2) / 2, "exponential": lambda u: -u}


def log_profile(kernel, u):
    if kernel in LOG_PROFILES:
        return LOG_PROFILES[kernel](u)
    with np.errstate(divide="ignore"):
        return np.log(np.where(u < 1, PROFILES[kernel](np.minimum(u, 1)), 0))


def log_ball(width, p=2):
    return width * (np.log(2) + gammaln(1 + 1 / p)) - gammaln(1 + width / p)


def log_density(distances, width, kernel, bandwidth, weights=None, p=2):
    """From a (queries, rows) matrix. `weights` may have a row for each query."""
    weights = np.broadcast_to(1.0 if weights is None else weights, distances.shape)
    end = 1 if kernel in PROFILES else 60 + 4 * width
    shell = quad(lambda u: width * u ** (width - 1) * np.exp(log_profile(kernel, u)), 0, end, epsrel=1e-12)[0]
    with np.errstate(divide="ignore"):
        sums = logsumexp(log_profile(kernel, distances / bandwidth) + np.log(weights), axis=1)
    return sums - np.log(weights.sum(axis=1) * shell) - log_ball(width, p) - width * np.log(bandwidth)
