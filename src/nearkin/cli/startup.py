"""Loads the learning code. On a small file, that is most of a command's time."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any


class _Later(ModuleType):
    """Gives way to the real module as soon as a name is taken from it."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


# Importing the estimators would import these, which no command needs, and that would double its time.
_SKIPPED: dict[str, Any] = {
    # scikit-learn does without it where the import fails.
    "pandas": None,
    # scikit-learn names it only inside functions, and there SciPy imports the real one.
    "scipy.stats": _Later("scipy.stats"),
    # The estimators replace every method of these two, and derive from them only for other libraries' sake.
    "sklearn.neighbors._base": SimpleNamespace(
        KNeighborsMixin=type("KNeighborsMixin", (), {}),
        RadiusNeighborsMixin=type("RadiusNeighborsMixin", (), {}),
    ),
}


@contextmanager
def learning_code() -> Iterator[None]:
    """Enter this before importing anything that learns, and after the checks that can fail without it."""
    if "sklearn" not in sys.modules:
        _import_estimators()
    from nearkin.cli.progress import announcing_compilation

    with announcing_compilation():
        yield


def _import_estimators() -> None:
    skipped = {name: stand_in for name, stand_in in _SKIPPED.items() if name not in sys.modules}
    sys.modules.update(skipped)
    gc.disable()  # the imports make some 200,000 lasting objects, which each collection would walk
    try:
        import nearkin.estimators.base  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
        for name, stand_in in skipped.items():
            if sys.modules.get(name, False) is stand_in:
                del sys.modules[name]
