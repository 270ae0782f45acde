"""The Mahalanobis distance: measured with the inverse covariance, filtered after whitening."""

from typing import Any

import numpy as np

from nearkin.metrics.base import CompiledMetric, Points, Space, require_width
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import Pair
from nearkin.simd.emit import F64, Value, Variable

_MOST_DRIFT = 1e-3  # beyond this, a filter would discard little


def _quadratic_form(pair: Pair) -> Value:
    def total_of(gap: Any) -> Value:
        total = Variable(pair.code.constant(0, F64))
        with pair.code.loop(pair.width) as axis:
            product = pair.fold(lambda axes: gap(axes) * axes.constants(axis * pair.width))
            total.set(total.get() + product * gap(pair.axis(axis)))
        return total.get().maximum(0.0)

    return pair.at_any_scale(lambda axes: axes.row - axes.query, total_of, Norm(2.0).root)


class Mahalanobis(CompiledMetric):
    name = "mahalanobis"
    largest = 1e100
    formula = staticmethod(_quadratic_form)

    def __init__(self, V: Any = None, VI: Any = None) -> None:
        if V is None and VI is None:
            raise ValueError(
                "The mahalanobis metric needs V (the covariance) or VI (its inverse) in metric_params."
            )
        given = np.array(V if VI is None else VI, np.float64, order="C", ndmin=2)
        if given.shape != (len(given), len(given)) or not np.all(np.abs(given) <= self.largest):
            raise ValueError(
                "The mahalanobis metric's V or VI must be a square matrix of numbers up to 1e100."
            )
        try:
            self.constants = np.ascontiguousarray(np.linalg.inv(given)) if VI is None else given
        except np.linalg.LinAlgError:
            raise ValueError("The mahalanobis metric's V is singular: give a pseudo-inverse as VI.") from None

    def check(self, rows: Any) -> None:
        require_width(self, "V or VI", len(self.constants), rows)

    def cost(self, width: int) -> float:
        return width * super().cost(width)

    def space(self, rows: np.ndarray) -> Space | None:
        diagonal = np.diag(self.constants)
        if not np.all(diagonal > 0):
            return None
        scales = np.sqrt(diagonal)  # taken out first, since units alone cause no rounding trouble
        levelled = (self.constants + self.constants.T) / 2 / np.outer(scales, scales)
        strengths, axes = np.linalg.eigh(levelled)
        rounding = (
            8 * (len(scales) + 4) * np.finfo(float).eps * np.abs(self.constants / np.outer(scales, scales))
        )
        size = rounding.sum(axis=0).max() + rounding.sum(axis=1).max()
        if not size < _MOST_DRIFT * strengths[0]:
            return None
        whitening = scales[:, None] * axes * np.sqrt(strengths)
        centre = np.median(rows[:: max(1, len(rows) // 64)].astype(np.float64), axis=0)
        return Space(Norm(2.0), lambda rows, facts: Points((rows - centre) @ whitening), size / strengths[0])
