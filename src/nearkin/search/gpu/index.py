"""The index for device="cuda". Like every index it unpickles onto the CPU, so a saved model needs no GPU."""

import functools
import importlib.util
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array, issparse

from nearkin.metrics import CompiledMetric
from nearkin.runtime.threads import lazy
from nearkin.search.duplicates import find_duplicates, has_many_duplicates
from nearkin.search.eligibility import Eligibility
from nearkin.search.index import Index, Neighbors, Tally, Visitor
from nearkin.search.subsets import SubsetCost

if TYPE_CHECKING:
    from nearkin.search.gpu.engine import Engine

# The oldest that Triton supports. Older GPUs also have too little shared memory for the kernels.
_MIN_COMPUTE_CAPABILITY = (8, 0)


class GpuIndex(Index):
    metric: CompiledMetric
    _subset_cost = SubsetCost(fixed_rows=1 << 12)  # every index and search launches dozens of kernels

    def __init__(self, rows: Any, metric: CompiledMetric) -> None:
        self.metric = metric
        self._engine = _start_engine(rows, metric)
        self.shape = self._engine.shape

    @lazy
    def rows(self) -> np.ndarray:
        return self._engine.host_rows()

    def tally(
        self,
        queries: Any,
        radii: np.ndarray,
        payload: Any,
        threads: int = 1,
        own: np.ndarray | None = None,
        eligibility: Eligibility | None = None,
    ) -> Tally:
        """Sum the payload of duplicate rows first, so a query costs the same however many of them tie."""
        if eligibility or self._deduplicated is None:
            return super().tally(queries, radii, payload, threads, own, eligibility)
        distinct, groups = self._deduplicated
        tally = functools.partial(Index.tally, distinct, queries, radii)
        membership = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        sums = tally(membership @ payload)
        if own is not None:  # subtract each query's own row from the sum that its group went into
            ones = np.ones((distinct.shape[0], 1))
            itself = payload[own].toarray() if issparse(payload) else payload[own]
            for total, with_it, without in zip(sums, tally(ones), tally(ones, own=groups[own]), strict=True):
                total -= (with_it - without) * itself
        return sums

    @lazy
    def _deduplicated(self) -> "tuple[GpuIndex, np.ndarray] | None":
        """If there are many duplicates: an index of the distinct rows, and each row's number in it."""
        if not has_many_duplicates(self.rows):
            return None
        firsts, groups = find_duplicates(self.rows)
        return GpuIndex(self.rows[firsts], self.metric), groups

    def _accept(self, queries: Any) -> Any:
        return self._engine.accept(queries)

    def _subset(self, rows: np.ndarray) -> Index:
        return GpuIndex(self.rows[rows], self.metric)

    def _nearest(
        self, queries: Any, k: int, threads: int, eligibility: Eligibility | None = None
    ) -> Neighbors:
        return self._engine.nearest(queries, k, eligibility)

    def _visit(self, queries: Any, radii: np.ndarray, visit: Visitor, threads: int) -> None:
        self._engine.visit(queries, radii, visit)


def _start_engine(rows: Any, metric: CompiledMetric) -> "Engine":
    if not all(importlib.util.find_spec(name) for name in ("torch", "triton")):
        raise ImportError(
            'device="cuda" needs PyTorch and Triton. In your clone of nearkin, run: pip install ".[gpu]"'
        )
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
    if (
        device.type == "cuda"
        and (found := torch.cuda.get_device_capability(device)) < _MIN_COMPUTE_CAPABILITY
    ):
        raise ValueError(
            "device='cuda' needs a GPU of compute capability 8.0 or later (Ampere: A100, RTX 30 series), "
            f"and {torch.cuda.get_device_name(device)} has {found[0]}.{found[1]}. Use device='cpu'."
        )
    from nearkin.search.gpu.engine import Engine

    return Engine(rows, metric, device)
