"""The unit ball of a metric: its volume turns a count into a density, and its shape directs samples."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.metrics import Metric
from nearkin.metrics.mahalanobis import Mahalanobis
from nearkin.metrics.minkowski import Minkowski


class Ball(NamedTuple):
    """The unit ball of a p-norm, stretched by a factor for each axis or by a matrix."""

    p: float
    stretch: np.ndarray

    def log_volume(self) -> float:
        dimensions, stretch = len(self.stretch), self.stretch
        unit = dimensions * (math.log(2) + math.lgamma(1 + 1 / self.p)) - math.lgamma(1 + dimensions / self.p)
        return unit + float(np.log(stretch if stretch.ndim == 1 else np.diag(stretch)).sum())

    def directions(self, normal: np.ndarray, random: np.random.RandomState) -> np.ndarray:
        """Points on the surface, in the directions of points drawn evenly from the inside."""
        draws = normal
        if self.p != 2:
            draws = random.uniform(-1, 1, normal.shape)
            if self.p < math.inf:  # then their density falls as exp(-|x| ** p)
                draws *= random.gamma(1 + 1 / self.p, size=normal.shape) ** (1 / self.p)
        draws = draws / np.linalg.norm(draws, self.p, axis=1, keepdims=True)
        return draws * self.stretch if self.stretch.ndim == 1 else draws @ self.stretch.T


def ball_of(metric: Metric, width: int) -> Ball | None:
    """None where a metric's balls are unbounded, or differ from place to place."""
    if isinstance(metric, Minkowski) and metric.constants.all():
        return Ball(metric.norm.p, 1 / metric.constants if len(metric.constants) else np.ones(width))
    if isinstance(metric, Mahalanobis):
        try:
            return Ball(2, np.linalg.cholesky(np.linalg.inv((metric.constants + metric.constants.T) / 2)))
        except np.linalg.LinAlgError:
            return None
    return None


def log_unit_volume(metric: Metric, width: int) -> float:
    """A metric with no ball of its own takes the Euclidean one."""
    return (ball_of(metric, width) or Ball(2, np.ones(width))).log_volume()
