"""Exact, fast, self-tuning k-nearest-neighbour learning."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `nearkin --help` pays for neither Numba nor scikit-learn.
_HOMES: dict[str, str] = {
    "AutoClassifier": "estimators.auto",
    "AutoRegressor": "estimators.auto",
    "ImageClassifier": "estimators.image",
    "KNeighborsClassifier": "estimators.nearest",
    "KNeighborsRegressor": "estimators.nearest",
    "PrototypeClassifier": "estimators.prototype",
    "RadiusNeighborsClassifier": "estimators.radius",
    "RadiusNeighborsRegressor": "estimators.radius",
    "KNeighborsTransformer": "estimators.unsupervised",
    "NearestNeighbors": "estimators.unsupervised",
    "RadiusNeighborsTransformer": "estimators.unsupervised",
    "kneighbors_graph": "estimators.unsupervised",
    "radius_neighbors_graph": "estimators.unsupervised",
    "KernelDensity": "estimators.density",
    "KNeighborsDensity": "estimators.density",
    "load": "io.model_files",
    "save": "io.model_files",
    "read": "io.reader",
    "ChangedInputWarning": "tables.notices",
    "IgnoredColumnWarning": "tables.notices",
    "LeakWarning": "tables.notices",
    "DataError": "io.errors",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"nearkin.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
