"""The Mahalanobis distance: sqrt(d' VI d) for a difference d, where VI is the inverse of a covariance V.

A singular V gets its pseudo-inverse. Filters see the rows after whitening, where the distance is Euclidean.
"""

import sys
from typing import Any

import numpy as np

from nearkin.metrics.ball import Ball
from nearkin.metrics.base import CompiledMetric, Points, Space, differences, require_width
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import ColumnLoader, Pair
from nearkin.simd.emit import F64, Value, Variable

_MOST_ROUNDING_ERROR = 1e-3  # of whitening; with more, a filter would discard few rows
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
    # Rounding its mean can leave a constant column a tiny variance. Unlike a real column in small units, its
    # correlations are then rounding errors too, far below what chance gives.
    negligible = np.abs(correlations) < _RANK_TOLERANCE
    constant = (variances < 1e-15 * variances.max()) & negligible[variances.argmax()]
    constant &= (negligible & (correlations != 0)).any(axis=0)
    correlations[constant] = correlations[:, constant] = 0

    values, vectors = np.linalg.eigh((correlations + correlations.T) / 2)
    if values[0] < -1e-5 * values[-1]:
        raise ValueError(_NEGATIVE_EIGENVALUE)
    tolerance = len(values) * 2.0**-23 if given_as == np.float32 else _RANK_TOLERANCE
    kept = values > tolerance * values[-1]
    if kept.all():
        return np.ascontiguousarray(np.linalg.inv(correlations) / scales)
    from scipy.linalg import qr

    # Pivoted QR picks independent columns, the widest first. If T gives all columns from these, then
    # V = T B T' for their own covariance B, and the pseudo-inverse is pinv(T)' inv(B) pinv(T).
    preference = np.maximum(np.cbrt(deviations / deviations.max()), 1e-6)  # mild, so noise never wins
    basis = qr(vectors[:, kept].T * preference, mode="r", pivoting=True)[1][: kept.sum()]
    inverse = np.linalg.inv(correlations[np.ix_(basis, basis)])
    factor = correlations[:, basis] @ inverse
    factor[np.abs(factor) < tolerance] = 0  # or a wide column's rounding error would outweigh a narrow column
    factor *= deviations[:, None] / deviations[basis]
    left_inverse = np.linalg.solve(factor.T @ factor, factor.T) / deviations[basis, None]
    return left_inverse.T @ inverse @ left_inverse


def _quadratic_form(pair: Pair) -> Value:
    def total_of(difference: Any) -> Value:
        total = Variable(pair.code.constant(0, F64))
        with pair.code.loop(pair.width) as column:
            product = pair.fold(lambda columns: difference(columns) * columns.constants(column * pair.width))
            total.set(total.get() + product * difference(pair.column(column)))
        return total.get().maximum(0.0)

    return pair.at_any_scale(lambda columns: columns.row - columns.query, total_of, Norm(2.0).root)


def _quadratic_forms(
    rows: ColumnLoader, query: ColumnLoader, width: Value, constants: Value, scale: Value
) -> Value:
    """The same for a vector of rows."""
    code, zeros = width.code, rows(0).like(0.0)
    total = Variable(zeros)
    with code.loop(width) as column:
        product = Variable(zeros)
        with code.loop(width) as other:
            entry = code.load(constants, F64, at=column * width + other)
            product.set(product.get() + (rows(other) - query(other)) * entry)
        total.set(total.get() + product.get() * scale * ((rows(column) - query(column)) * scale))
    return abs(total.get()).minimum(sys.float_info.max).apply("sqrt")  # a sum that overflows counts as far


class Mahalanobis(CompiledMetric):
    """The constants are VI."""

    name = "mahalanobis"
    largest, term_degree = 1e100, 2.0
    formula, batch_formula = staticmethod(_quadratic_form), staticmethod(_quadratic_forms)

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
        self._was_inverted_by_user = VI is not None
        # VI is decomposed with a unit diagonal, so that the columns' units do not affect its conditioning.
        scales = np.sqrt(np.abs(np.diag(self.constants)))
        self._scales = np.where(scales > 0, scales, 1.0)
        normalised = self.constants / np.outer(self._scales, self._scales)
        self._eigenvalues, self._eigenvectors = np.linalg.eigh((normalised + normalised.T) / 2)
        self._norm_bound = float(np.abs(normalised).sum(axis=0).max() + np.abs(normalised).sum(axis=1).max())
        if self._eigenvalues[0] < -1e-5 * self._norm_bound:
            raise ValueError(_NEGATIVE_EIGENVALUE)

    def check(self, rows: Any) -> None:
        require_width(self, "V or VI", len(self.constants), rows)

    def check_training(self, rows: Any) -> None:
        """Inverting a singular covariance gives huge entries, which cancel on the rows and leave noise."""
        if not self._was_inverted_by_user or not isinstance(rows, np.ndarray) or len(rows) < 4:
            return
        sample = np.diff(rows[:: len(rows) // 32 + 1].astype(np.float64), axis=0)
        sample /= np.abs(sample).max() or 1.0
        squares = np.abs(((sample @ self.constants) * sample).sum(axis=1))
        if squares.sum() < 1e-13 * ((np.abs(sample) @ np.abs(self.constants)) * np.abs(sample)).sum():
            raise ValueError(
                f"With this VI, the mahalanobis distances between the rows are rounding noise. {_REMEDY}"
            )

    def cost(self, width: int) -> float:
        return width * super().cost(width)

    def column_terms(self, queries: np.ndarray, rows: np.ndarray, unit: Any) -> np.ndarray:
        difference = differences(queries, rows, unit)
        return difference * (difference @ self.constants)

    def unit_ball(self, width: int) -> Ball | None:
        if self._eigenvalues[0] <= width * np.finfo(float).eps * self._norm_bound:  # singular, so unbounded
            return None
        try:
            return Ball(2, np.linalg.cholesky(np.linalg.inv((self.constants + self.constants.T) / 2)))
        except np.linalg.LinAlgError:
            return None

    def space(self, rows: np.ndarray) -> Space | None:
        """None if VI is so near to singular that whitening would lose the distances in rounding."""
        rounding, smallest = (
            8 * (rows.shape[1] + 4) * np.finfo(float).eps * self._norm_bound,
            self._eigenvalues[0],
        )
        if not rounding < _MOST_ROUNDING_ERROR * smallest:
            return None
        whitening = self._scales[:, None] * self._eigenvectors * np.sqrt(self._eigenvalues)
        centre = np.median(rows[:: max(1, len(rows) // 64)].astype(np.float64), axis=0)
        return Space(
            Norm(2.0),
            lambda rows, statistics: Points((rows - centre) @ whitening),
            float(rounding / smallest),
        )
