"""The unit ball of a metric. Density estimation divides by its volume, and draws samples in its shape."""

import math
from typing import NamedTuple

import numpy as np


class Ball(NamedTuple):
    """The unit ball of a p-norm, stretched by a factor for each axis or by a triangular matrix."""

    p: float
    stretch: np.ndarray

    def log_volume(self) -> float:
        """By Dirichlet's formula for a p-norm's ball, times the determinant of the stretch."""
        dimensions, stretch = len(self.stretch), self.stretch
        unit = dimensions * (math.log(2) + math.lgamma(1 + 1 / self.p)) - math.lgamma(1 + dimensions / self.p)
        return unit + float(np.log(stretch if stretch.ndim == 1 else np.diag(stretch)).sum())

    def directions(self, normal: np.ndarray, random: np.random.RandomState) -> np.ndarray:
        """Draw points uniformly from the ball, and move each outwards to the surface.

        `normal` holds standard normal draws in the shape of the result.
        """
        draws = normal
        if self.p != 2:
            draws = random.uniform(-1, 1, normal.shape)
            if self.p < math.inf:  # a generalised normal distribution, whose density is exp(-|x| ** p)
                draws *= random.gamma(1 + 1 / self.p, size=normal.shape) ** (1 / self.p)
        draws = draws / np.linalg.norm(draws, self.p, axis=1, keepdims=True)
        return draws * self.stretch if self.stretch.ndim == 1 else draws @ self.stretch.T
