"""Fitted models as graphs of plain TensorFlow operations, which run where nearkin is not installed."""

try:
    import tensorflow  # noqa: F401
except ImportError as error:
    raise ImportError(
        'nearkin.tensorflow needs TensorFlow. In your clone of nearkin, run: pip install ".[tensorflow]"'
    ) from error

from nearkin.tensorflow.module import to_module
from nearkin.tensorflow.saving import export

__all__ = ["export", "to_module"]
