"""Without a card, the same kernels run in Triton's interpreter, on smaller inputs."""

import os
from contextlib import suppress
from importlib import import_module
from unittest import mock

import numpy as np
import pytest

from tests.search.gpu.checks import HAS_CARD

if not HAS_CARD:
    # Triton picks its mode when first imported, and `transformers` would import it in an earlier test.
    with mock.patch.dict(os.environ, TRITON_INTERPRET="1"), suppress(ImportError):
        import_module("triton.language")


def _mend_loop_bounds(monkeypatch):
    """Triton 3.6's interpreter calls int() on a 1-d array for a loop's bound, which NumPy 2.4 refuses."""
    from triton.runtime import interpreter

    patch = interpreter._patch_lang_tensor

    def mended(tensor, scope):
        patch(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    monkeypatch.setattr(interpreter, "_patch_lang_tensor", mended)


@pytest.fixture(autouse=True)
def _kernels(monkeypatch):
    if HAS_CARD:
        return
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    pytest.importorskip("torch")
    if pytest.importorskip("triton").__version__.startswith("3.6."):
        _mend_loop_bounds(monkeypatch)
    # The interpreter pays by the program, whatever its size.
    monkeypatch.setattr("nearkin.search.gpu.distances._PAIRS", 256)
    monkeypatch.setattr("nearkin.search.gpu.codes._ROWS", 1024)
    monkeypatch.setattr("nearkin.search.gpu.shard._PROGRAMS_PER_PROCESSOR", 2)


@pytest.fixture(autouse=True)
def _quiet_overflow():
    """The kernels rely on overflow to infinity, of which the interpreter's NumPy warns."""
    with np.errstate(over="ignore"):
        yield
