"""Warnings that point at the user's own line."""

import inspect
import warnings

# scikit-learn wraps some of our methods, as it does `fit_transform`.
_LIBRARIES = ("nearkin.", "sklearn.", "contextlib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside nearkin, however deep the call is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
