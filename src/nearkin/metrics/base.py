"""What a distance metric tells the rest of the package. To add one, subclass `CompiledMetric`.

Only `name` and `formula` are required. `space` lets the search use its filters, `column_terms` serves
explanations, and `unit_ball` serves density estimation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics.ball import Ball
from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import BatchFormula, Formula


class Points(NamedTuple):
    """Rows after the transform into a `Space`."""

    values: np.ndarray
    # Marks points that may lie nearer to others than their rows do, such as the origin for a zero row under
    # cosine. Like a point that the quantizer has clipped, such a point gives lower bounds only.
    clipped: np.ndarray | None = None
    # These two leave work to the quantizer, which saves a copy. The points are then
    # values[row_indices] * factors[row_indices].
    row_indices: np.ndarray | None = None  # int32
    factors: np.ndarray | None = None


@dataclass(frozen=True)
class Space:
    """An embedding of the rows in which a p-norm bounds the metric, so that filters need only know norms.

    Rows at distance d have points at most expansion * d apart or, if `squared`, expansion * sqrt(d).
    The distance between points must also rise with d, except for points that are marked as clipped.
    """

    norm: Norm
    # Takes rows and their statistics. None means that the rows are their own points.
    transform: Callable[[np.ndarray, np.ndarray], Points] | None = None
    rounding_error: float = 0.0  # of a point and of a distance, at most, relative to its length
    expansion: float = 1.0
    squared: bool = False
    scaled: bool = False  # `transform` only multiplies a row by its one statistic, and marks 0 as clipped
    packed: bool = False  # the axes are bits, eight to a byte


class Metric:
    """A distance between two rows."""

    name: Any  # the canonical name, or the user's function
    largest = 1e300  # larger values are refused, as differences or their sums could overflow
    allows_nan = False
    term_degree = 1.0  # the power to which `column_terms` raises a difference

    def check(self, rows: Any) -> None:
        """Refuse training rows or queries for which the metric has no meaning. Their values are in range."""

    def check_training(self, rows: Any) -> None:
        """Refuse training rows that, taken together, show the metric's parameters to be wrong."""

    def equidistant(self, queries: Any) -> np.ndarray | None:
        """Mark the queries that are at distance 1 from every possible row. None if there are none."""
        return None

    def column_terms(self, queries: np.ndarray, rows: np.ndarray, unit: Any) -> np.ndarray:
        """What each column adds to the distance, before any final root. The three arguments broadcast.

        Differences are measured in `unit`s, so that their powers stay in range. By default, a metric is
        described by its absolute differences.
        """
        return np.abs(differences(queries, rows, unit)) ** self.term_degree

    def unit_ball(self, width: int) -> Ball | None:
        """The points within distance 1 of the origin. None if unbounded, or if balls vary by centre."""
        return None


class CompiledMetric(Metric):
    """A metric whose formula is compiled to machine code."""

    formula: Formula
    # The same for many rows at once, to a relative 1e-14. Kernel density sums use it where there is one.
    batch_formula: BatchFormula | None = None
    constants: np.ndarray = np.empty(0)  # float64 parameters that the formulas read
    is_regular = True  # no distance is NaN, and no row is nearer to a row than its duplicate

    def row_statistics(self, rows: np.ndarray) -> np.ndarray:
        """Precompute what the formula needs of each row alone, such as its length, as a float64 table."""
        return np.empty((rows.shape[0], 0))

    def cost(self, width: int) -> float:
        """Roughly the nanoseconds that one distance takes, for the planner."""
        return 2 + 0.07 * width

    def space(self, rows: np.ndarray) -> Space | None:
        """Where filters can bound the distances among `rows`. With None, every row is measured."""
        return None


def differences(queries: np.ndarray, rows: np.ndarray, unit: Any) -> np.ndarray:
    """rows - queries in float64, divided by `unit`."""
    return np.subtract(rows, queries, dtype=np.float64) / unit


def refuse_tiny(metric: Metric, rows: Any) -> None:
    """Refuse values whose squares would all underflow to 0. Only the first rows are examined."""
    values = rows[:64] if isinstance(rows, np.ndarray) else rows.data[:4096]
    if values.dtype == np.float64 and 0 < np.fmax.reduce(np.abs(values), None, initial=0) < 1e-140:
        raise ValueError(f"X's values are below 1e-140, outside the range of the {metric.name} metric.")


def require_width(metric: Metric, parameter: str, size: int, rows: Any) -> None:
    """Refuse rows whose number of columns is not the `size` of a parameter."""
    if size != rows.shape[1]:
        raise ValueError(
            f"The {metric.name} metric's {parameter} has size {size}, but X has {rows.shape[1]} columns."
        )
