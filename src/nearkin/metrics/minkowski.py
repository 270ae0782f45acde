"""Norms of the difference of two rows, with or without a scale for each column."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.metrics.base import CompiledMetric, Points, Space, refuse_tiny, require_width
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import Axes, Pair
from nearkin.simd.emit import Value


@dataclass(frozen=True)
class NormOfGap:
    norm: Norm
    scaled: bool = False
    rooted: bool = True

    def __call__(self, pair: Pair) -> Value:
        def gap(axes: Axes) -> Value:
            return (axes.row - axes.query) * axes.constants() if self.scaled else axes.row - axes.query

        def total_of(gap: Any) -> Value:
            return pair.fold(lambda axes: self.norm.term(gap(axes)), self.norm.combine)

        if self.norm.degree == 1 or not self.rooted:
            return total_of(gap)
        return pair.at_any_scale(gap, total_of, self.norm.root)


class Minkowski(CompiledMetric):
    formula: NormOfGap

    def __init__(self, p: float = 2, w: Any = None) -> None:
        if not p > 0:
            raise ValueError(f"The minkowski metric needs p greater than 0, not {p}.")
        self.norm = Norm(float(p))
        self.formula = NormOfGap(self.norm, scaled=w is not None)
        self.name = "minkowski"
        if w is None:
            self.name = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}.get(p, self.name)
            return
        weights = np.asarray(w, np.float64)
        if weights.ndim != 1 or not np.all(np.isfinite(weights) & (weights >= 0)):
            raise ValueError(
                "w must hold one finite weight for each column, and cannot contain negative weights."
            )
        self.constants = np.where(weights > 0, weights ** (1 / p), 0.0)
        self.largest /= max(1.0, self.constants.max(initial=0))

    def check(self, rows: Any) -> None:
        if self.formula.scaled:
            require_width(self, "V" if self.name == "seuclidean" else "w", len(self.constants), rows)

    def cost(self, width: int) -> float:
        return super().cost(width) if self.norm.multiplies else 12 * width + 100

    def space(self, rows: np.ndarray) -> Space | None:
        if self.norm.p < 1:  # no triangle inequality
            return None
        if not len(self.constants):
            return Space(self.norm)
        return Space(self.norm, lambda rows, facts: Points(rows * self.constants), drift=1e-15)


class StandardisedEuclidean(Minkowski):
    def __init__(self, V: Any) -> None:
        variances = np.asarray(V, np.float64)
        if not np.all(variances >= 0):
            raise ValueError("The seuclidean metric's V must hold a variance of 0 or more for each column.")
        # As in the pseudo-inverse of a covariance, a column with no variance counts for nothing.
        super().__init__(2, np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0))
        self.name = "seuclidean"


class SquaredEuclidean(CompiledMetric):
    name = "sqeuclidean"
    largest = 1e149
    norm = Norm(2.0)
    formula = NormOfGap(norm, rooted=False)

    def check(self, rows: Any) -> None:
        refuse_tiny(self, rows)

    def space(self, rows: np.ndarray) -> Space:
        return Space(self.norm, rooted=True)
