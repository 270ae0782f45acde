"""Puts a training set on the workers, as shards. Only summaries come to the client."""

import operator
import uuid
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask import delayed
from distributed import Client, Future, wait

from nearkin.dask.blocks import aligned, row_blocks
from nearkin.dask.parts import Part, Summary, read_part
from nearkin.dask.pinning import SHARD_PREFIX, PinShards
from nearkin.dask.placement import plan_shards
from nearkin.dask.shard import Recipe, Shard
from nearkin.metrics import Metric


class Run(NamedTuple):
    """Rows that follow one another, in the whole table and in one shard."""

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
) -> tuple[list[Future], list[Run]]:
    """Empties `parts`, so that each is freed once its rows are in shards."""
    sizes, holders = [summary.size for summary in summaries], client.who_has(parts)
    firsts = np.cumsum([0, *sizes]).tolist()
    plan = plan_shards(
        sizes,
        [next(iter(holders.get(part.key, ())), "") for part in parts],
        client.scheduler_info(n_workers=-1)["workers"],
        sum(summary.nbytes for summary in summaries) / firsts[-1],
    )
    client.register_plugin(PinShards())
    shards: list[Future] = []
    runs = []
    for worker, pieces in plan:
        inputs = [
            parts[part] if stop - start == sizes[part] else client.submit(Part.cut, parts[part], start, stop)
            for part, start, stop in pieces
        ]
        runs += [Run(firsts[part] + start, firsts[part] + stop, len(shards)) for part, start, stop in pieces]
        starts = [firsts[piece.part] + piece.start for piece in pieces]
        build = partial(Shard, recipe, starts, [classes[piece.part] for piece in pieces])
        shards.append(
            client.submit(build, *inputs, key=f"{SHARD_PREFIX}-{uuid.uuid4().hex}", workers=[worker])
        )
    parts.clear()
    del inputs
    client.gather(client.map(operator.not_, shards))  # raises what a build raised
    return shards, sorted(runs)
