"""Distances from a query to a vector of rows, for the metrics that are no p-norm of the columns.

Each takes two functions from a column's number to its values, the number of columns, the address of the
metric's constants, and a power of two by which to multiply the distance.
"""

import math
import sys
from collections.abc import Callable

import numpy as np

from nearkin.learning.density_kernels import quarter_sine
from nearkin.metrics.angular import Haversine
from nearkin.metrics.mahalanobis import Mahalanobis
from nearkin.metrics.norms import polynomial
from nearkin.simd.emit import F64, Value, Variable

Columns = Callable[[Value | int], Value]
Formula = Callable[[Columns, Columns, Value, Value, Value], Value]


def _great_circle(here: Columns, there: Columns, width: Value, constants: Value, scale: Value) -> Value:
    """To a relative 1e-14. After latitude and longitude comes the latitude's cosine."""
    turns = [(here(axis) - there(axis)) * (0.5 / math.pi) for axis in (0, 1)]
    north, east = (quarter_sine((part - part.apply("rint")) * 2.0) for part in turns)
    square = (north * north + here(2) * there(2) * east * east).maximum(0.0).minimum(1.0)
    least = square.minimum(1.0 - square)  # past a quarter turn, measure from the opposite point
    series = polynomial(least * 2.0, lambda x: 2 * np.arcsin(np.sqrt(x / 2)) / np.sqrt(x / 2), 0, degree=18)
    arc = least.apply("sqrt") * series
    return (square > 0.5).select(math.pi - arc, arc) * scale


def _quadratic_form(here: Columns, there: Columns, width: Value, constants: Value, scale: Value) -> Value:
    code, zeros = width.code, here(0).like(0.0)
    total = Variable(zeros)
    with code.loop(width) as axis:
        product = Variable(zeros)
        with code.loop(width) as other:
            entry = code.load(constants, F64, at=axis * width + other)
            product.set(product.get() + (here(other) - there(other)) * entry)
        total.set(total.get() + product.get() * scale * ((here(axis) - there(axis)) * scale))
    return abs(total.get()).minimum(sys.float_info.max).apply("sqrt")  # a sum that overflows is far


FORMULAS: dict[type, Formula] = {Haversine: _great_circle, Mahalanobis: _quadratic_form}
