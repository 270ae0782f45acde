"""The Minkowski distances (Euclidean, Manhattan, Chebyshev and any other p), and their weighted forms."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.metrics.ball import Ball
from nearkin.metrics.base import CompiledMetric, Points, Space, differences, refuse_tiny, require_width
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import Pair, PairColumns
from nearkin.simd.emit import Value


@dataclass(frozen=True)
class NormOfDifference:
    """The formula of all these metrics."""

    norm: Norm
    scaled: bool = False  # each column's difference is multiplied by its constant
    rooted: bool = True  # without it, the result is the sum of the terms

    def __call__(self, pair: Pair) -> Value:
        def difference(columns: PairColumns) -> Value:
            plain = columns.row - columns.query
            return plain * columns.constants() if self.scaled else plain

        def total_of(difference: Any) -> Value:
            return pair.fold(lambda columns: self.norm.term(difference(columns)), self.norm.combine)

        if self.norm.degree == 1 or not self.rooted:
            return total_of(difference)
        return pair.at_any_scale(difference, total_of, self.norm.root)


class Minkowski(CompiledMetric):
    """The p-th root of the sum of w * |difference| ** p. The constants are the p-th roots of the weights."""

    formula: NormOfDifference

    def __init__(self, p: float = 2, w: Any = None) -> None:
        if not p > 0:
            raise ValueError(f"The minkowski metric needs p greater than 0, not {p}.")
        self.norm = Norm(float(p))
        self.formula = NormOfDifference(self.norm, scaled=w is not None)
        self.name, self.term_degree = "minkowski", self.norm.degree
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
        return Space(self.norm, lambda rows, statistics: Points(rows * self.constants), rounding_error=1e-15)

    def column_terms(self, queries: np.ndarray, rows: np.ndarray, unit: Any) -> np.ndarray:
        scales = self.constants if len(self.constants) else 1.0
        return np.abs(differences(queries, rows, unit) * scales) ** self.term_degree

    def unit_ball(self, width: int) -> Ball | None:
        if not self.constants.all():
            return None
        return Ball(self.norm.p, 1 / self.constants if len(self.constants) else np.ones(width))


class StandardisedEuclidean(Minkowski):
    """The Euclidean distance with each squared difference divided by its column's variance."""

    def __init__(self, V: Any) -> None:
        variances = np.asarray(V, np.float64)
        if not np.all(variances >= 0):
            raise ValueError("The seuclidean metric's V must hold a variance of 0 or more for each column.")
        # As in the pseudo-inverse of a covariance, a column with no variance counts for nothing.
        super().__init__(2, np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0))
        self.name = "seuclidean"


class SquaredEuclidean(CompiledMetric):
    """The Euclidean distance without its root."""

    name = "sqeuclidean"
    largest, term_degree = 1e149, 2.0
    norm = Norm(2.0)
    formula = NormOfDifference(norm, rooted=False)

    def check(self, rows: Any) -> None:
        refuse_tiny(self, rows)

    def space(self, rows: np.ndarray) -> Space:
        return Space(self.norm, squared=True)
