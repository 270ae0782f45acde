"""Every private name of scikit-learn that nearkin uses. They are why its version has an upper bound."""

from collections.abc import Callable
from typing import Any, TypeVar

from sklearn import neighbors
from sklearn.neighbors._base import KNeighborsMixin, RadiusNeighborsMixin
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

__all__ = [
    "HasMethods",
    "Interval",
    "KNeighborsMixin",
    "RadiusNeighborsMixin",
    "StrOptions",
    "check_params",
    "passes_for",
]

Class = TypeVar("Class", bound=type)


def check_params(estimator: Any) -> None:
    """Check the parameters against the class's `_parameter_constraints`."""
    estimator._validate_params()


def passes_for(name: str) -> Callable[[Class], Class]:
    """Make a class pass `isinstance` checks for one of `sklearn.neighbors`, as imbalanced-learn needs."""
    return getattr(neighbors, name).register
