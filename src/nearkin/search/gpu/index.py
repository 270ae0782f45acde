"""The GPU's index. Like every index it unpickles onto the CPU, so a saved model needs no card."""

import functools
import importlib.util
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.metrics import Metric
from nearkin.search.index import Index, Neighbors, Visitor

if TYPE_CHECKING:
    from nearkin.search.gpu.engine import Engine


class GpuIndex(Index):
    def __init__(self, rows: Any, metric: Metric) -> None:
        self.metric = metric
        self._engine = _start_engine(rows, metric)
        self.shape = self._engine.shape

    @functools.cached_property
    def rows(self) -> np.ndarray:
        return self._engine.host_rows()

    def _accept(self, queries: Any) -> Any:
        return self._engine.accept(queries)

    def _nearest(self, queries: Any, k: int, threads: int) -> Neighbors:
        return self._engine.nearest(queries, k)

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        self._engine.visit(queries, radii, visit)


def _start_engine(rows: Any, metric: Metric) -> "Engine":
    if not all(importlib.util.find_spec(name) for name in ("torch", "triton")):
        raise ImportError("device='cuda' needs PyTorch and Triton: pip install 'nearkin[gpu]'.")
    import torch

    if os.environ.get("TRITON_INTERPRET") == "1":  # Triton then runs the kernels in NumPy, for tests
        device = torch.device("cpu")
    elif not torch.cuda.is_available():
        raise ValueError(
            f"device='cuda' needs an NVIDIA GPU, and PyTorch {torch.__version__} finds none. "
            "Use device='cpu'."
        )
    elif isinstance(rows, torch.Tensor) and rows.is_cuda:
        device = rows.device
    else:
        device = torch.device("cuda", torch.cuda.current_device())
    from nearkin.search.gpu.engine import Engine

    return Engine(rows, metric, device)
