"""Without a card, the same kernels run in Triton's interpreter, on smaller inputs."""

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
