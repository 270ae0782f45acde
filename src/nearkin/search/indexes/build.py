"""Picks the kind of index that suits some rows and a metric."""

from typing import Any

from nearkin.metrics import CompiledMetric, Metric
from nearkin.search.duplicates import has_many_duplicates
from nearkin.search.index import Index
from nearkin.search.indexes.blockwise import ForeignIndex
from nearkin.search.indexes.deduplicated import DeduplicatedIndex
from nearkin.search.indexes.dense import DenseIndex
from nearkin.search.indexes.sparse import SparseIndex
from nearkin.search.values import accept_rows, is_sparse


def build_index(rows: Any, metric: Metric, threads: int = 1, device: str = "cpu", copy: bool = True) -> Index:
    """Index a 2-d array or a SciPy sparse matrix. The index checks the values and keeps its own copy.

    Without `copy`, it may keep the array itself, which nobody must change afterwards.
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
        return SparseIndex(rows, metric)
    if metric.is_regular and has_many_duplicates(rows):
        return DeduplicatedIndex(rows, metric, threads)
    return DenseIndex(rows, metric, threads=threads)
