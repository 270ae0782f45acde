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
        scales = np.sqrt(np.abs(np.diag(self.constants)))  # taken out: units alone cause no rounding trouble
        self._scales = np.where(scales > 0, scales, 1.0)
        levelled = self.constants / np.outer(self._scales, self._scales)
        self._strengths, self._axes = np.linalg.eigh((levelled + levelled.T) / 2)
        self._size = float(np.abs(levelled).sum(axis=0).max() + np.abs(levelled).sum(axis=1).max())
        if self._strengths[0] < -1e-5 * self._size:
            raise ValueError(
                "The mahalanobis metric's V or VI has a negative eigenvalue: it is no covariance."
            )

    def check(self, rows: Any) -> None:
        require_width(self, "V or VI", len(self.constants), rows)

    def cost(self, width: int) -> float:
        return width * super().cost(width)

    def space(self, rows: np.ndarray) -> Space | None:
        rounding, weakest = 8 * (rows.shape[1] + 4) * np.finfo(float).eps * self._size, self._strengths[0]
        if not rounding < _MOST_DRIFT * weakest:
            return None
        whitening = self._scales[:, None] * self._axes * np.sqrt(self._strengths)
        centre = np.median(rows[:: max(1, len(rows) // 64)].astype(np.float64), axis=0)
        return Space(
            Norm(2.0), lambda rows, facts: Points((rows - centre) @ whitening), float(rounding / weakest)
        )
