"""Exact nearest-neighbour search."""

from typing import Any

from nearkin.metrics import CompiledMetric, Metric
from nearkin.search.blocks import ForeignIndex
from nearkin.search.copies import CopiesIndex, has_many_copies
from nearkin.search.dense import DenseIndex
from nearkin.search.index import TIE_BAND, Index, Matches, Neighbors, Tally
from nearkin.search.values import accept_rows, is_sparse

__all__ = ["TIE_BAND", "Index", "Matches", "Neighbors", "Tally", "build_index"]


def build_index(rows: Any, metric: Metric, threads: int = 1, device: str = "cpu", copy: bool = True) -> Index:
    """Index a 2-d array or a SciPy sparse matrix. The index checks the values and keeps its own copy.

    Without `copy`, it may keep the array itself, which nobody must then change.
    """
    if device == "cuda":
        from nearkin.search.gpu import build_gpu_index

        return build_gpu_index(rows, metric)
    if device != "cpu":
        raise ValueError(f"device must be 'cpu' or 'cuda', not {device!r}.")
    rows = accept_rows(rows, metric, threads, copy)
    if not isinstance(metric, CompiledMetric):
        return ForeignIndex(rows, metric)
    if is_sparse(rows):
        from nearkin.search.sparse import SparseIndex

        return SparseIndex(rows, metric)
    if metric.is_regular and has_many_copies(rows):
        return CopiesIndex(rows, metric, threads)
    return DenseIndex(rows, metric, None, threads)
