"""On a small file, imports are nearly all of a command's time."""

import gc
import importlib
import importlib.util
import sys
from functools import partial
from types import ModuleType
from typing import Any

# scikit-learn imports these parts of SciPy, which take a third of a second, for the names listed here.
_DEFERRED = {
    "scipy.stats": "rankdata",
    "scipy.integrate": "trapezoid",
    "scipy.optimize": "linear_sum_assignment",
    "scipy.interpolate": "BSpline",
}
# The estimators take only two marker classes from here, but it would load most of scikit-learn and SciPy.
_MARKERS_HOME, _MARKERS = "sklearn.neighbors._base", ("KNeighborsMixin", "RadiusNeighborsMixin")
_stand_ins: list[str] = []


def import_scikit_learn() -> None:
    """Import it without pandas, which no command uses, and put parts of SciPy off until they are used."""
    if "sklearn" in sys.modules:
        return
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        _stand_ins.append("pandas")
    for module, name in _DEFERRED.items():
        if module not in sys.modules and (spec := importlib.util.find_spec(module)):
            sys.modules[module] = stand_in = importlib.util.module_from_spec(spec)
            vars(stand_in).update({name: _Later(module, name), "__getattr__": partial(_real, module)})
            _stand_ins.append(module)
    sys.modules[_MARKERS_HOME] = markers = ModuleType(_MARKERS_HOME)
    vars(markers).update({name: type(name, (), {}) for name in _MARKERS})
    _stand_ins.append(_MARKERS_HOME)
    try:
        import nearkin.estimators.base  # noqa: F401
    finally:
        _withdraw_stand_ins()
        gc.freeze()


def _withdraw_stand_ins() -> None:
    while _stand_ins:
        del sys.modules[_stand_ins.pop()]


def _real(module: str, name: str) -> Any:
    _withdraw_stand_ins()
    return getattr(importlib.import_module(module), name)


class _Later:
    def __init__(self, module: str, name: str) -> None:
        self._find = partial(_real, module, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._find()(*arguments, **keywords)

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._find(), attribute)
