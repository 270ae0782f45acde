"""Puts a training set on the workers, as shards. Only summaries come to the client."""

import uuid
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from dask import delayed
from distributed import Client, Future, wait

from nearkin.dask.blocks import aligned, row_blocks
from nearkin.dask.graph import Team
from nearkin.dask.parts import Part, Summary, read_part
from nearkin.dask.pinning import SHARD_PREFIX, PinShards
from nearkin.dask.placement import Piece, is_worth_copying, plan_shards
from nearkin.dask.shard import Recipe, Shard
from nearkin.metrics import Metric


class Run(NamedTuple):
    """Rows that follow one another, in the whole table and in one shard of a team."""

    start: int
    stop: int
    shard: int


def read_parts(
    client: Client, blank: Any, metric: Metric, X: Any, y: Any, weights: Any
) -> tuple[list[Future], list[Summary]]:
    """Compute and check the blocks. Empty ones are dropped."""
    rows = row_blocks(X)
    others = [
        [None] * len(rows.parts) if values is None else aligned(values, rows, name)
        for name, values in [("y", y), ("sample_weight", weights)]
    ]
    read = delayed(partial(read_part, blank, metric), nout=2)
    pairs = [read(number, *blocks) for number, blocks in enumerate(zip(rows.parts, *others, strict=True))]
    futures = client.compute([item for pair in pairs for item in pair], optimize_graph=False)
    kept = [pair for pair in zip(futures[::2], client.gather(futures[1::2]), strict=True) if pair[1]]
    if not kept:
        raise ValueError("X has no rows, and training needs 1 or more.")
    parts = [part for part, _ in kept]
    wait(parts)
    return parts, [summary for _, summary in kept]


def build_shards(
    client: Client, parts: list[Future], summaries: list[Summary], recipe: Recipe, classes: list[np.ndarray]
) -> tuple[list[Team], list[Run]]:
    """The runs hold for any team. Empties `parts`, so that each is freed once its rows are in shards."""
    sizes, nbytes = [summary.size for summary in summaries], sum(summary.nbytes for summary in summaries)
    firsts, workers = np.cumsum([0, *sizes]).tolist(), client.scheduler_info(n_workers=-1)["workers"]
    client.register_plugin(PinShards())

    def build(worker: str, pieces: list[Piece]) -> Future:
        inputs = [
            parts[part] if stop - start == sizes[part] else client.submit(Part.cut, parts[part], start, stop)
            for part, start, stop in pieces
        ]
        starts = [firsts[piece.part] + piece.start for piece in pieces]
        shard = partial(Shard, recipe, starts, [classes[piece.part] for piece in pieces])
        return client.submit(shard, *inputs, key=f"{SHARD_PREFIX}-{uuid.uuid4().hex}", workers=[worker])

    if is_worth_copying(summaries[0].rows.shape[1], nbytes, workers):
        shards = [
            build(worker, [Piece(part, 0, size) for part, size in enumerate(sizes)]) for worker in workers
        ]
        threads = [worker["nthreads"] for worker in workers.values()]
        teams = [
            [shard]
            for turn in range(max(threads))
            for shard, count in zip(shards, threads, strict=True)
            if turn < count
        ]
        runs = [Run(start, stop, 0) for start, stop in pairwise(firsts)]
    else:
        holders = client.who_has(parts)
        plan = plan_shards(
            sizes, [next(iter(holders.get(part.key, ())), "") for part in parts], workers, nbytes / firsts[-1]
        )
        teams = [shards := [build(worker, pieces) for worker, pieces in plan]]
        runs = sorted(
            Run(firsts[part] + start, firsts[part] + stop, shard)
            for shard, (_, pieces) in enumerate(plan)
            for part, start, stop in pieces
        )
    parts.clear()
    wait(shards)
    client.gather([shard for shard in shards if shard.status == "error"])  # raises what a build raised
    return teams, runs
