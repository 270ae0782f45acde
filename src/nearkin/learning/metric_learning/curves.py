"""The model of metric learning: piecewise linear curves that map each feature to a part of a point.

A point has an *own axis* for each feature, followed by a few *shared axes*, to which all features add.

The *curves* are one table with a row for each knot of each feature. Column 0 is the knot's height on the
feature's own axis, and the other columns are its heights on the shared axes. A value's *position* is a
fractional row number in that table, so its heights are interpolated between two rows. A category has a knot
for each level.

The curves are computed from the learned parameters, which are:

- `table`, of the same shape. For a category it holds the heights. For a number, column 0 holds the log of a
  factor on the step up to each knot, so the own curve always rises. The other columns hold a linear slope in
  the feature's first row, and the deviations from that line in the rows below.
- `log_weights`: the log of each feature's weight, which scales all of its curves. One more entry at the end
  is the log of a factor on all own axes.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import kernel, subroutine

_DEVIATION_SCALE = 0.4  # below 1, so the penalty on the parameters favours straight shared curves


class KnotLayout(NamedTuple):
    """Which rows of the curve table belong to which feature."""

    first_knots: np.ndarray  # (features + 1,): where each feature's knots start
    ordered: np.ndarray  # (features,): whether it is a number, whose knots keep their order
    steps: np.ndarray  # (knots,): a number's initial rise from the previous knot to this one


def embed(positions: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Give each row's point, from its (rows, features) positions on the curves."""
    points = np.zeros((len(positions), positions.shape[1] + curves.shape[1] - 1))
    _add_curves(positions, curves, points)
    return points


@kernel
def _add_curves(positions: np.ndarray, curves: np.ndarray, points: np.ndarray) -> None:
    features, last = positions.shape[1], len(curves) - 1
    for row in range(len(positions)):
        for feature in range(features):
            low = int(positions[row, feature])
            high, fraction = min(low + 1, last), positions[row, feature] - low
            points[row, feature] = curves[low, 0] + fraction * (curves[high, 0] - curves[low, 0])
            for axis in range(1, curves.shape[1]):  # unsigned indices spare Numba its check for negative ones
                points[row, np.uint64(features + axis - 1)] += curves[np.uint64(low), axis] + fraction * (
                    curves[np.uint64(high), axis] - curves[np.uint64(low), axis]
                )


@subroutine
def compute_curves(
    layout: KnotLayout, table: np.ndarray, log_weights: np.ndarray, curves: np.ndarray
) -> None:
    """Fill `curves` from the parameters. A number's first knot stays at 0."""
    for feature in range(len(layout.ordered)):
        first, ordered = layout.first_knots[feature], layout.ordered[feature]
        weight, own_weight = math.exp(log_weights[feature]), math.exp(log_weights[feature] + log_weights[-1])
        for knot in range(first + ordered, layout.first_knots[feature + 1]):
            if ordered:
                step = layout.steps[knot]
                curves[knot, 0] = curves[knot - 1, 0] + own_weight * step * math.exp(table[knot, 0])
                for axis in range(1, curves.shape[1]):
                    rise = step * table[first, axis] + _DEVIATION_SCALE * table[knot, axis]
                    curves[knot, axis] = curves[knot - 1, axis] + weight * rise
            else:
                for axis in range(curves.shape[1]):
                    curves[knot, axis] = (weight if axis else own_weight) * table[knot, axis]


@subroutine
def backpropagate_curves(
    layout: KnotLayout,
    curves: np.ndarray,
    log_weights: np.ndarray,
    gradients: np.ndarray,
    weight_gradients: np.ndarray,
) -> None:
    """Backpropagate through `compute_curves`.

    `gradients` comes in as the gradient for the curves, and is overwritten with that for `table`.
    `weight_gradients` gets the gradient for `log_weights`.
    """
    weight_gradients[-1] = 0
    for feature in range(len(layout.ordered)):
        first, ordered = layout.first_knots[feature], layout.ordered[feature]
        weight, own_weight = math.exp(log_weights[feature]), math.exp(log_weights[feature] + log_weights[-1])
        weight_gradients[feature] = 0
        for axis in range(curves.shape[1]):
            for_weight = above = for_slope = 0.0
            for knot in range(layout.first_knots[feature + 1] - 1, first + ordered - 1, -1):
                for_weight += gradients[knot, axis] * curves[knot, axis]
                above += gradients[knot, axis]  # a step moves this knot and all later ones
                for_slope += above * layout.steps[knot]
                if not ordered:
                    gradients[knot, axis] *= weight if axis else own_weight
                elif axis:
                    gradients[knot, axis] = above * weight * _DEVIATION_SCALE
                else:
                    gradients[knot, axis] = above * (curves[knot, 0] - curves[knot - 1, 0])
            if ordered:
                gradients[first, axis] = weight * for_slope if axis else 0
            weight_gradients[feature] += for_weight
            weight_gradients[-1] += 0 if axis else for_weight
