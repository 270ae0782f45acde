"""Generates the code of a p-norm in three parts: the term of one column, how terms combine, and the root.

Exact formulas and filters are both assembled from these parts.
"""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

from nearkin.metrics.approximations import rough_power
from nearkin.simd.emit import F32, Value

_MOST_MULTIPLICATIONS = 8


@dataclass(frozen=True)
class Norm:
    """The p-norm. With an infinite p, it is the largest absolute value."""

    p: float

    @property
    def multiplies(self) -> bool:
        """Whether a few multiplications give a term, with no call of the slow general power function."""
        return self.p == math.inf or (self.p == int(self.p) and self.p <= _MOST_MULTIPLICATIONS)

    @property
    def degree(self) -> float:
        """The combined terms are the norm to this power."""
        return 1.0 if self.p == math.inf else self.p

    @property
    def combine(self) -> Callable[[Value, Value], Value]:
        return Value.maximum if self.p == math.inf else operator.add

    def term(self, difference: Value) -> Value:
        if not self.multiplies:
            return abs(difference).apply("pow", self.p)
        factor = abs(difference) if self.degree % 2 else difference
        return functools.reduce(operator.mul, [factor] * int(self.degree))

    def root(self, total: Value) -> Value:
        if self.degree == 1:
            return total
        return total.apply("sqrt") if self.p == 2 else total.apply("pow", 1 / self.p)


@dataclass(frozen=True)
class RoughSum:
    """Adds one column's term to a filter's total. A bound will do, so powers may be approximate."""

    norm: Norm

    @property
    def combine(self) -> Callable[[Value, Value], Value]:
        return self.norm.combine

    def __call__(self, total: Value, difference: Value) -> Value:
        norm = self.norm
        if norm.multiplies:
            return norm.combine(total, norm.term(difference))
        return norm.combine(total, rough_power(difference.to(F32), norm.p).to(difference.element))
