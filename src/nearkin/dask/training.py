"""Puts a training set on the workers, as shards. Of a large one, only summaries come to the client."""

import uuid
from functools import partial
from itertools import compress, count
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import TaskRef
from distributed import Client, Future, wait

from nearkin.dask.blocks import aligned, fetch, row_blocks
from nearkin.dask.graph import Graph, Team
from nearkin.dask.parts import Part, Summary, read_part
from nearkin.dask.pinning import SHARD_PREFIX, PinShards
from nearkin.dask.placement import Piece, is_small, is_worth_copying, plan_shards
from nearkin.dask.shard import Recipe, Shard
from nearkin.metrics import Metric


class Run(NamedTuple):
    """Rows that follow one another, in the whole table and in one shard of a team."""

    start: int
    stop: int
    shard: int


def read_parts(
    client: Client, blank: Any, metric: Metric, X: Any, y: Any, weights: Any
) -> tuple[list[Any], list[Summary]]:
    """Check the blocks, and drop empty ones. The parts are futures, unless they are small."""
    rows, read = row_blocks(X), partial(read_part, blank, metric)
    given = [(values, name) for values, name in [(y, "y"), (weights, "sample_weight")] if values is not None]
    columns = [rows.parts, *(aligned(values, rows, name) for values, name in given)]
    if is_small(X, y, blank.scale):
        parts = list(map(read, count(), *fetch(client, columns)))
        summaries = [part.summary for part in parts]
    else:
        graph = Graph([blocks[0] for blocks in columns])
        references = ([TaskRef(block.key) for block in blocks] for blocks in columns)
        tasks = list(map(partial(graph.add, read), count(), *references))
        summed = [graph.add(getattr, task, "summary") for task in tasks]
        futures = graph.compute(client, tasks + summed, sync=False)
        parts, summaries = futures[: len(tasks)], client.gather(futures[len(tasks) :])
    if not any(summaries):
        raise ValueError("X has no rows, and training needs 1 or more.")
    return list(compress(parts, summaries)), list(filter(None, summaries))


def build_shards(
    client: Client, parts: list[Any], summaries: list[Summary], recipe: Recipe, classes: list[np.ndarray]
) -> tuple[list[Team], list[Run]]:
    """The runs hold for any team. Empties `parts`, so that each is freed once its rows are in shards."""
    sizes, nbytes = [summary.size for summary in summaries], sum(summary.nbytes for summary in summaries)
    firsts = np.cumsum([0, *sizes]).tolist()
    runs = [Run(0, firsts[-1], 0)]
    if isinstance(parts[0], Part):
        return [[Shard(recipe, firsts[:-1], classes, *parts)]] * max(1, sum(client.nthreads().values())), runs
    workers = client.scheduler_info(n_workers=-1)["workers"]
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
        whole = [Piece(part, 0, size) for part, size in enumerate(sizes)]
        shards, threads = [build(it, whole) for it in workers], [it["nthreads"] for it in workers.values()]
        teams = [[shard] for shard, turns in zip(shards, threads, strict=True) for _ in range(turns)]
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
