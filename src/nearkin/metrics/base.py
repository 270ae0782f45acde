"""What the search needs to know of a metric."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics.norms import Norm
from nearkin.metrics.pair import Formula


class Points(NamedTuple):
    values: np.ndarray
    loose: np.ndarray | None = None  # marks points that may lie nearer to others than their rows do
    picks: np.ndarray | None = None  # int32. If given, the points are values[picks], left ungathered.
    factors: np.ndarray | None = None  # if given, each of `values` is still to be multiplied by its own


@dataclass(frozen=True)
class Space:
    """Where filters see the rows: as points whose distance in `norm` rises with the metric's.

    Rows at most d apart have points at most reach * d apart or, with `rooted`, reach * sqrt(d).
    """

    norm: Norm
    place: Callable[[np.ndarray, np.ndarray], Points] | None = None  # of rows and facts; None: as they are
    drift: float = 0.0  # bounds the rounding of a point and of a distance, relative to its length
    reach: float = 1.0
    rooted: bool = False
    scaled: bool = False  # whether `place` only multiplies a row by its one fact, and marks 0 as loose
    packed: bool = False  # whether the axes are bits, eight to a byte


class Metric:
    name: Any  # the canonical name, or the user's function
    largest = 1e300  # up to here, differences and their sums stay finite
    allows_nan = False
    params: Mapping[str, Any] = MappingProxyType({})

    def check(self, rows: Any) -> None:
        """Refuse rows, already known to be in range, that the metric has no meaning for."""

    def check_training(self, rows: Any) -> None:
        """Refuse training rows that, taken together, show the metric's parameters to be wrong."""

    def equidistant(self, queries: Any) -> np.ndarray | None:
        """Mark the queries that are at distance 1 from every possible row. None if there are none."""
        return None


class CompiledMetric(Metric):
    """A metric with a formula of ours."""

    formula: Formula
    constants: np.ndarray = np.empty(0)
    is_regular = True  # no distance is undefined, and equal rows are nearest to each other

    def facts(self, rows: np.ndarray) -> np.ndarray:
        """Work out what the formula needs of each row alone, as a float64 table."""
        return np.empty((rows.shape[0], 0))

    def cost(self, width: int) -> float:
        """Roughly the nanoseconds that the formula takes, for the planner."""
        return 2 + 0.07 * width

    def space(self, rows: np.ndarray) -> Space | None:
        """None where no filter applies."""
        return None


def refuse_tiny(metric: Metric, rows: Any) -> None:
    """For a metric whose squares would all be 0. The first rows stand for the table."""
    values = rows[:64] if isinstance(rows, np.ndarray) else rows.data[:4096]
    if values.dtype == np.float64 and 0 < np.fmax.reduce(np.abs(values), None, initial=0) < 1e-140:
        raise ValueError(f"X's values are below 1e-140, outside the range of the {metric.name} metric.")


def require_width(metric: Metric, parameter: str, size: int, rows: Any) -> None:
    if size != rows.shape[1]:
        raise ValueError(
            f"The {metric.name} metric's {parameter} has size {size}, but X has {rows.shape[1]} columns."
        )
