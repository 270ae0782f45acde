"""On a small file, imports are nearly all of a command's time."""

import sys


def import_scikit_learn() -> None:
    """Import it as if pandas were not installed. It would load pandas, which no command uses, for 0.3 s."""
    if "pandas" in sys.modules:
        return
    sys.modules["pandas"] = None  # type: ignore[assignment]
    try:
        import sklearn  # noqa: F401
    finally:
        del sys.modules["pandas"]
