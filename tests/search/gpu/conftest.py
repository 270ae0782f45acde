"""Without a card, the same kernels run in Triton's interpreter, on smaller inputs."""

import numpy as np
import pytest

from tests.search.gpu.checks import HAS_CARD


@pytest.fixture(autouse=True)
def _kernels(monkeypatch):
    if HAS_CARD:
        return
    monkeypatch.setenv("TRITON_INTERPRET", "1")  # read when Triton is first imported
    pytest.importorskip("torch")
    pytest.importorskip("triton")
    # The interpreter pays by the program, whatever its size.
    monkeypatch.setattr("nearkin.search.gpu.distances._PAIRS", 256)
    monkeypatch.setattr("nearkin.search.gpu.codes._ROWS", 1024)
    monkeypatch.setattr("nearkin.search.gpu.shard._PROGRAMS_PER_PROCESSOR", 2)


@pytest.fixture(autouse=True)
def _quiet_overflow():
    """The kernels rely on overflow to infinity, of which the interpreter's NumPy warns."""
    with np.errstate(over="ignore"):
        yield
