"""Decides which worker holds which training rows: evenly by threads, and moving as few rows as possible.

`workers` maps each address to the scheduler's facts about it, of which "nthreads" and "memory_limit" count.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from nearkin.dask.blocks import BlockSlice, take_rows

_MAX_SHARD_BYTES = 1 << 30
_SHARDS_PER_MEMORY_LIMIT = 32  # building a shard takes three times its size, and spilling must keep up
_MAX_REPLICATED_BYTES = 32 << 20  # indexing this much on each worker is quicker than merging lists
_MAX_REPLICATED_COLUMNS = 8  # with so few, a tree searches all rows almost as quickly as a share of them
_TOLERATED_SURPLUS = 0.02  # of a worker's share: fewer rows are not worth moving


def should_replicate(n_features: int, nbytes: int, workers: Mapping[str, Any]) -> bool:
    """Whether every worker should hold all rows as one shard, so that a query visits only one worker."""
    fits = all(nbytes <= _max_shard_bytes(worker) for worker in workers.values())
    return fits and (n_features <= _MAX_REPLICATED_COLUMNS or nbytes <= _MAX_REPLICATED_BYTES)


def plan_shards(
    sizes: Sequence[int], holders: Sequence[str], workers: Mapping[str, Any], row_bytes: float
) -> list[tuple[str, list[BlockSlice]]]:
    """Return each shard's worker and rows, given each block's size and the worker that holds it now.

    Shards are few and large, because each costs every query a list. A worker's threads get equally many.
    """
    threads = sum(worker["nthreads"] for worker in workers.values())
    shares = {name: math.ceil(sum(sizes) * worker["nthreads"] / threads) for name, worker in workers.items()}
    held: dict[str, list[BlockSlice]] = {name: [] for name in workers}
    surplus: list[BlockSlice] = []
    for block, (size, holder) in enumerate(zip(sizes, holders, strict=True)):
        held.get(holder, surplus).append(BlockSlice(block, 0, size))
    for name, slices in held.items():
        if _count_rows(slices) > shares[name] * (1 + _TOLERATED_SURPLUS):
            held[name] = take_rows(slices, shares[name])
            surplus += slices
    shards = []
    for name, slices in held.items():
        worker = workers[name]
        slices = sorted(slices + take_rows(surplus, shares[name] - _count_rows(slices)))
        per_thread = math.ceil(
            _count_rows(slices) * row_bytes / _max_shard_bytes(worker) / worker["nthreads"]
        )
        for remaining in range(per_thread * worker["nthreads"], 0, -1):
            if slices:
                shards.append((name, take_rows(slices, math.ceil(_count_rows(slices) / remaining))))
    return shards


def _max_shard_bytes(worker: Mapping[str, Any]) -> float:
    return min(_MAX_SHARD_BYTES, (worker["memory_limit"] or math.inf) / _SHARDS_PER_MEMORY_LIMIT)


def _count_rows(slices: list[BlockSlice]) -> int:
    return sum(it.size for it in slices)
