"""Exact nearest-neighbour search."""

from typing import Any

from nearkin.metrics import Metric
from nearkin.search.blocks import BlockIndex
from nearkin.search.index import TIE_BAND, Index, Matches, Neighbors, Tally
from nearkin.search.values import accept_rows

__all__ = ["TIE_BAND", "Index", "Matches", "Neighbors", "Tally", "build_index"]


def build_index(rows: Any, metric: Metric, threads: int = 1, device: str = "cpu") -> Index:
    """Index a 2-d array or a SciPy sparse matrix. The index checks the values and keeps its own copy."""
    return BlockIndex(accept_rows(rows, metric), metric)
