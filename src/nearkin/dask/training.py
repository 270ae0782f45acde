"""Builds the shards on the workers. Only each block's summary comes to the client."""

import uuid
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from dask import delayed
from distributed import Client, Future, wait

from nearkin.dask.blocks import Blocks, BlockSlice
from nearkin.dask.pinning import SHARD_PREFIX, PinShards
from nearkin.dask.placement import plan_shards, should_replicate
from nearkin.dask.shard import Shard, ShardSettings
from nearkin.dask.training_blocks import BlockSummary, TrainingBlock


class RowRange(NamedTuple):
    """The training rows `start:stop`, which all lie in shard number `shard` of each replica."""

    start: int
    stop: int
    shard: int


class ShardedIndex(NamedTuple):
    """A training set on the workers."""

    settings: ShardSettings
    # Each replica holds every row once, and blocks of queries take turns among them. Either one replica is
    # spread over the cluster, or each worker has its own, listed once for each of its threads.
    replicas: list[list[Future]]
    row_ranges: list[RowRange]  # in order


def read_blocks(
    client: Client, paired: Blocks, read: Callable[..., TrainingBlock]
) -> tuple[list[Future], list[BlockSummary]]:
    """Run `read(number, block)` on each block that has rows. Return the futures and their summaries."""
    tasks = [
        delayed(read)(number, block) for number, block in enumerate(paired.delayed) if paired.sizes[number]
    ]
    if not tasks:
        raise ValueError("X has no rows, and training needs 1 or more.")
    summaries = [delayed(attrgetter("summary"))(task) for task in tasks]
    futures = client.compute(tasks + summaries, optimize_graph=False)
    return futures[: len(tasks)], client.gather(futures[len(tasks) :])


def build_index(
    client: Client,
    blocks: list[Future],
    summaries: list[BlockSummary],
    settings: ShardSettings,
    class_codes: list[np.ndarray],
) -> ShardedIndex:
    """Index the blocks and wait for it. Empties `blocks`, so that each is freed once it is in its shards."""
    sizes, nbytes = [it.size for it in summaries], sum(it.nbytes for it in summaries)
    offsets = np.cumsum([0, *sizes]).tolist()
    workers = client.scheduler_info(n_workers=-1)["workers"]
    client.register_plugin(PinShards())

    def submit_shard(worker: str, slices: list[BlockSlice]) -> Future:
        inputs = [
            blocks[it.block]
            if it.size == sizes[it.block]
            else client.submit(TrainingBlock.sliced, blocks[it.block], it.start, it.stop)
            for it in slices
        ]
        build = partial(
            _build_shard,
            settings,
            [offsets[it.block] + it.start for it in slices],
            [class_codes[it.block] for it in slices],
            [summaries[it.block].checksum for it in slices],
        )
        return client.submit(build, *inputs, key=f"{SHARD_PREFIX}-{uuid.uuid4().hex}", workers=[worker])

    if should_replicate(summaries[0].scaling_rows.shape[1], nbytes, workers):
        all_rows = [BlockSlice(block, 0, size) for block, size in enumerate(sizes)]
        shards = [submit_shard(worker, all_rows) for worker in workers]
        threads = [worker["nthreads"] for worker in workers.values()]
        replicas = [[shard] for shard, count in zip(shards, threads, strict=True) for _ in range(count)]
        row_ranges = [RowRange(0, offsets[-1], 0)]
    else:
        who_has = client.who_has(blocks)
        holders = [next(iter(who_has.get(block.key, ())), "") for block in blocks]
        plan = plan_shards(sizes, holders, workers, nbytes / offsets[-1])
        shards = [submit_shard(worker, slices) for worker, slices in plan]
        replicas = [shards]
        row_ranges = sorted(
            RowRange(offsets[block] + start, offsets[block] + stop, shard)
            for shard, (_, slices) in enumerate(plan)
            for block, start, stop in slices
        )
    blocks.clear()
    wait(shards)
    client.gather([shard for shard in shards if shard.status == "error"])  # raises what a build raised
    return ShardedIndex(settings, replicas, row_ranges)


def _build_shard(
    settings: ShardSettings,
    first_rows: list[int],
    class_codes: Any,
    checksums: list[int],
    *blocks: TrainingBlock,
) -> Shard:
    """Dask runs this again if the worker dies. Changed blocks would not fit the other shards or the codes."""
    if [block.summary.checksum for block in blocks] != checksums:
        raise RuntimeError(
            "A worker was lost, and its training rows came out differently when Dask computed them again. "
            "Fit again. To prevent this, train on files that do not change, and seed any random step."
        )
    return Shard(settings, first_rows, class_codes, blocks)
