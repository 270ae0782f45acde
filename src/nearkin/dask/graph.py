"""The task graph that takes blocks of queries past every shard.

Each shard lists its nearest rows, and the lists merge. For a vote, each shard then tallies the ties that the
merged list cuts short, and the tallies add.
"""

import operator
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, Task, TaskRef
from dask.utils import key_split
from distributed import Client

from nearkin.dask.lists import find_ties, merge_lists
from nearkin.dask.shard import Shard

_FAN_IN = 8

Team = list[Any]  # shards that hold each training row once: futures, or one small Shard itself
Step = Callable[..., Any]  # takes a function and its arguments, and calls it or adds it to a graph


class _OneBlock(da.Array):
    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any) -> Any:
        """Dask puts a fused task behind an alias, which waits for the scheduler as long as any task."""
        tasks, wanted = dict(da.Array.__dask_optimize__(graph, keys)), set(flatten(keys))
        for key in wanted:
            if isinstance(alias := tasks[key], Alias) and alias.target not in graph:
                tasks[key] = tasks.pop(alias.target).substitute({}, key)
        return tasks


class Graph:
    def __init__(self, inputs: Sequence[Any] = ()) -> None:
        """`inputs` are a Delayed block of each collection that tasks may refer to."""
        self._token, self._inputs = uuid.uuid4().hex, inputs
        self._tasks: dict[Any, Any] = {}

    def add(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        name = getattr(function, "func", function).__name__.strip("_")
        key = (f"nearkin_{name}-{self._token}", len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def shared(self, team: Team) -> Team:
        """For many tasks: a shard that travels in the graph then does so once, and not with each."""
        if not isinstance(team[0], Shard):
            return team
        key = f"nearkin_rows-{self._token}"
        self._tasks[key] = DataNode(key, team[0])
        return [TaskRef(key)]

    def visit(self, plan: Callable[..., Any], team: Team, *reading: Any) -> TaskRef:
        """Follow `plan` for the queries that `reading`, a function and its arguments, gives.

        A step that is a task waits milliseconds for the scheduler, so all steps on one shard are one task.
        """
        if len(team) == 1:
            return self.add(partial(plan, operator.call), Task(None, *reading), *team)
        return plan(self.add, self.add(*reading), *team)

    def array(self, blocks: list[TaskRef], sizes: Sequence[float], pick: Any, meta: np.ndarray) -> da.Array:
        """Stack what `pick` makes of each block: rows like those of `meta`."""
        # With the same prefix, Dask fuses a block and its pick without adding an alias.
        name, rest = f"{key_split(blocks[0].key)}-{uuid.uuid4().hex}", meta.shape[1:]
        keys = [(name, number, *[0] * len(rest)) for number in range(len(blocks))]
        tasks = self._tasks | {key: Task(key, pick, block) for key, block in zip(keys, blocks, strict=True)}
        graph = HighLevelGraph.from_collections(name, tasks, self._inputs)
        kind = _OneBlock if len(blocks) == 1 else da.Array
        return kind(graph, name, (tuple(sizes), *[(extent,) for extent in rest]), meta=meta)

    def compute(self, client: Client, tasks: Sequence[TaskRef], sync: bool = True) -> Any:
        graph = HighLevelGraph.from_collections(self._token, self._tasks, self._inputs)
        return client.get(graph, [task.key for task in tasks], sync=sync)


def nearest(k: int, step: Step, queries: Any, *shards: Any, voting: bool = False) -> Any:
    """A plan that gives the merged lists."""
    found = [step(Shard.search, shard, k, voting, queries) for shard in shards]
    return _reduce(step, partial(merge_lists, k, voting), found)


def ballot(k: int, count: Callable[..., Any], step: Step, queries: Any, *shards: Any) -> Any:
    """A plan that gives `count(lists, ties, bands)`."""
    lists = nearest(k, step, queries, *shards, voting=True)
    ties = step(find_ties, k, queries, lists)
    return step(count, lists, ties, _reduce(step, _add, [step(Shard.tally, shard, ties) for shard in shards]))


def _reduce(step: Step, combine: Callable[..., Any], parts: list[Any]) -> Any:
    while True:
        parts = [step(combine, *parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
        if len(parts) == 1:
            return parts[0]


def _add(*bands: np.ndarray) -> np.ndarray:
    return np.sum(bands, axis=0)
