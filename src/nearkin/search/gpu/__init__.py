"""Exact search on an NVIDIA GPU, by filter and refine.

A cheap filter on quantized rows drops those that are provably too far from a query, and the remaining
candidates are measured in float64. docs/scale-out.md has the steps. PyTorch and Triton are imported only when
an index is built.
"""

from typing import Any

from nearkin.metrics import CompiledMetric, Metric
from nearkin.search.gpu.index import GpuIndex

__all__ = ["GpuIndex", "build_gpu_index"]

_METRICS = ("euclidean", "manhattan", "cosine")


def build_gpu_index(rows: Any, metric: Metric) -> GpuIndex:
    """Index a 2-d array or a PyTorch tensor. The index checks the values and keeps its own copy."""
    if metric.name not in _METRICS or not isinstance(metric, CompiledMetric):
        raise ValueError(
            f"device='cuda' supports the metrics {', '.join(_METRICS)}, without weights, "
            f"not {metric.name!r}. Use device='cpu'."
        )
    return GpuIndex(rows, metric)
