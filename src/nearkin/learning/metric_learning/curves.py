"""Curves that turn a row into a point, and the parameters that they are made of.

A curve table has a row for each knot: its height on its feature's own axis, then on each shared axis. A point
has an axis for each feature, followed by the shared axes, to which all features add.

The parameters are a table of the same shape. Its first column holds a level's position, or the logarithm of
the stretch of a number's step. For a number, the other columns hold the straight part of each shared curve
in the first row, and its bends below. Then come the logarithms of each feature's gate, and of a factor on
all own axes.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import kernel, subroutine

_BEND = 0.4  # a bend in a shared curve comes dearer than its straight part


class KnotLayout(NamedTuple):
    firsts: np.ndarray  # (features + 1,): where each feature's knots start
    ordered: np.ndarray  # (features,): whether it is a number, whose knots keep their order
    steps: np.ndarray  # (knots,): a number's unstretched rise to each knot


def embed(positions: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Give each row's point, from (rows, features) places that are counted in the knots of all features."""
    points = np.zeros((len(positions), positions.shape[1] + curves.shape[1] - 1))
    _add_curves(positions, curves, points)
    return points


@kernel
def _add_curves(positions: np.ndarray, curves: np.ndarray, points: np.ndarray) -> None:
    features, last = positions.shape[1], len(curves) - 1
    for row in range(len(positions)):
        for feature in range(features):
            low = int(positions[row, feature])
            high, part = min(low + 1, last), positions[row, feature] - low
            points[row, feature] = curves[low, 0] + part * (curves[high, 0] - curves[low, 0])
            for axis in range(1, curves.shape[1]):  # unsigned, an index needs no test for wrapping around
                points[row, np.uint64(features + axis - 1)] += curves[np.uint64(low), axis] + part * (
                    curves[np.uint64(high), axis] - curves[np.uint64(low), axis]
                )


@subroutine
def draw_curves(layout: KnotLayout, table: np.ndarray, gates: np.ndarray, curves: np.ndarray) -> None:
    """Fill `curves` from the parameters. A number's first knot stays at 0."""
    for feature in range(len(layout.ordered)):
        first, ordered = layout.firsts[feature], layout.ordered[feature]
        gate, own_gate = math.exp(gates[feature]), math.exp(gates[feature] + gates[-1])
        for knot in range(first + ordered, layout.firsts[feature + 1]):
            if ordered:
                step = layout.steps[knot]
                curves[knot, 0] = curves[knot - 1, 0] + own_gate * step * math.exp(table[knot, 0])
                for axis in range(1, curves.shape[1]):
                    rise = step * table[first, axis] + _BEND * table[knot, axis]
                    curves[knot, axis] = curves[knot - 1, axis] + gate * rise
            else:
                for axis in range(curves.shape[1]):
                    curves[knot, axis] = (gate if axis else own_gate) * table[knot, axis]


@subroutine
def carry_to_parameters(
    layout: KnotLayout,
    curves: np.ndarray,
    gates: np.ndarray,
    gradients: np.ndarray,
    gate_gradients: np.ndarray,
) -> None:
    """Turn the slopes of the curves into those of the table, in place, and give those of the gates."""
    gate_gradients[-1] = 0
    for feature in range(len(layout.ordered)):
        first, ordered = layout.firsts[feature], layout.ordered[feature]
        gate, own_gate = math.exp(gates[feature]), math.exp(gates[feature] + gates[-1])
        gate_gradients[feature] = 0
        for axis in range(curves.shape[1]):
            whole = above = straight = 0.0
            for knot in range(layout.firsts[feature + 1] - 1, first + ordered - 1, -1):
                whole += gradients[knot, axis] * curves[knot, axis]
                above += gradients[knot, axis]  # a step lifts every knot above it
                straight += above * layout.steps[knot]
                if not ordered:
                    gradients[knot, axis] *= gate if axis else own_gate
                elif axis:
                    gradients[knot, axis] = above * gate * _BEND
                else:
                    gradients[knot, axis] = above * (curves[knot, 0] - curves[knot - 1, 0])
            if ordered:
                gradients[first, axis] = gate * straight if axis else 0
            gate_gradients[feature] += whole
            gate_gradients[-1] += 0 if axis else whole
