"""The Mahalanobis distance: measured with the inverse covariance, filtered after whitening."""

from typing import Any

import numpy as np

from nearkin.metrics.base import CompiledMetric, Points, Space, require_width
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import Pair
from nearkin.simd.emit import F64, Value, Variable

_MOST_DRIFT = 1e-3  # beyond this, a filter would discard little
_RANK_TOLERANCE = 1e-10  # an eigenvalue of the correlations below this share of the largest counts as 0
_REMEDY = "If VI is the inverse of a singular covariance, give that covariance as V instead."
_NEGATIVE_EIGENVALUE = (
    f"The mahalanobis metric's V or VI has a negative eigenvalue: it is no covariance. {_REMEDY}"
)


def _pseudo_inverse(covariance: np.ndarray, given_as: np.dtype) -> np.ndarray:
    """The Moore-Penrose pseudo-inverse, which is the inverse where there is one.

    The rank is judged on the correlations, so that a column in small units is not taken for a constant.
    """
    variances = np.abs(np.diag(covariance))
    deviations = np.sqrt(np.where(variances > 0, variances, 1.0))
    scales = np.outer(deviations, deviations)
    correlations = covariance / scales
    # Rounding its mean can leave a constant column a tiny variance. Unlike a real column in small units,
    # it then lacks even a chance correlation with the others.
    with_widest = np.abs(correlations[variances.argmax()])
    constant = (variances < 1e-15 * variances.max()) & (with_widest > 0) & (with_widest < _RANK_TOLERANCE)
    correlations[constant] = correlations[:, constant] = 0

    values, vectors = np.linalg.eigh((correlations + correlations.T) / 2)
    rounding = len(values) * float(np.finfo(given_as).eps) if given_as == np.float32 else 0.0
    if values[0] < -1e-5 * values[-1]:
        raise ValueError(_NEGATIVE_EIGENVALUE)
    kept = values > max(_RANK_TOLERANCE, rounding) * values[-1]
    if kept.all():
        return np.ascontiguousarray(np.linalg.inv(correlations) / scales)
    inverse = (vectors[:, kept] / values[kept]) @ vectors[:, kept].T / scales
    # That is a generalised inverse. Projecting the null space out of it gives the Moore-Penrose one.
    null = vectors[:, ~kept]
    involved = np.abs(null).max(axis=1) > max(_RANK_TOLERANCE, 10 * rounding)
    basis = np.linalg.qr(null[involved] / deviations[involved, None])[0]
    projection = np.eye(len(values))
    projection[np.ix_(involved, involved)] -= basis @ basis.T
    return projection @ inverse @ projection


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
        self.constants = given if VI is not None else _pseudo_inverse(given, np.asarray(V).dtype)
        scales = np.sqrt(np.abs(np.diag(self.constants)))  # taken out: units alone cause no rounding trouble
        self._scales = np.where(scales > 0, scales, 1.0)
        levelled = self.constants / np.outer(self._scales, self._scales)
        self._strengths, self._axes = np.linalg.eigh((levelled + levelled.T) / 2)
        self._size = float(np.abs(levelled).sum(axis=0).max() + np.abs(levelled).sum(axis=1).max())
        if self._strengths[0] < -1e-5 * self._size:
            raise ValueError(_NEGATIVE_EIGENVALUE)

    def check(self, rows: Any) -> None:
        require_width(self, "V or VI", len(self.constants), rows)

    def check_training(self, rows: Any) -> None:
        """Inverting a singular covariance gives huge entries, which cancel on the rows and leave noise."""
        if not isinstance(rows, np.ndarray) or len(rows) < 4:
            return
        gaps = np.diff(rows[:: len(rows) // 32 + 1].astype(np.float64), axis=0)
        gaps /= np.abs(gaps).max() or 1.0
        squares = np.abs(((gaps @ self.constants) * gaps).sum(axis=1))
        if squares.sum() < 1e-13 * ((np.abs(gaps) @ np.abs(self.constants)) * np.abs(gaps)).sum():
            raise ValueError(
                f"With this VI, the mahalanobis distances between the rows are rounding noise. {_REMEDY}"
            )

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
