"""What the GPU's tests share: whether there is a card, and the comparison with the CPU."""

import functools
import shutil

import pytest
from numpy.testing import assert_array_equal

from nearkin.metrics import resolve_metric
from nearkin.search import build_index

METRICS = ("euclidean", "manhattan", "cosine")


def _has_card():
    if not shutil.which("nvidia-smi"):  # spares collection the import of PyTorch
        return False
    try:
        import torch
        import triton  # noqa: F401
    except ImportError:
        return False
    return torch.cuda.is_available()


HAS_CARD = _has_card()
needs_card = pytest.mark.skipif(not HAS_CARD, reason="needs an NVIDIA GPU")
on_gpu = functools.partial(build_index, device="cuda")


def assert_same(found, expected):
    for part, expected_part in zip(found, expected, strict=True):
        assert_array_equal(part, expected_part, strict=True)


def assert_equals_cpu(rows, queries, metric, k, radii=True):
    """The k nearest, and all rows up to the k-th distance, have the CPU's bits. Returns the k nearest."""
    metric = resolve_metric(metric)
    gpu, cpu = on_gpu(rows, metric), build_index(rows, metric)
    found = gpu.nearest(queries, k)
    assert_same(found, cpu.nearest(queries, k, threads=8))
    if radii:
        limits = found.distances[:, -1]
        assert_same(gpu.within(queries, limits), cpu.within(queries, limits, threads=8))
    return found
