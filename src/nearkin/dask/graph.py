"""The task graph that takes blocks of queries past every shard.

Each shard lists its nearest rows, and the lists merge. For a vote, each shard then tallies the ties that the
merged list cuts short, and the tallies add.
"""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef
from distributed import Client, Future

from nearkin.dask.lists import find_ties, merge_lists
from nearkin.dask.shard import Shard

_FAN_IN = 8

Team = list[Future]  # shards that hold each training row once


class Ballot(NamedTuple):
    """The tasks that hold all that a vote on one block needs."""

    lists: TaskRef
    ties: TaskRef
    bands: TaskRef


class Graph:
    def __init__(self, inputs: Sequence[Any] = ()) -> None:
        """`inputs` are the Delayed blocks that tasks may refer to."""
        self._token = uuid.uuid4().hex
        self._inputs = inputs[:1]  # the blocks of one collection share one graph
        self._tasks: dict[Any, Any] = {}

    def add(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        name = getattr(function, "func", function).__name__.strip("_")
        key = (f"nearkin_{name}-{self._token}", len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def nearest(self, team: Team, queries: TaskRef, k: int, voting: bool = False) -> TaskRef:
        found = [self.add(Shard.search, shard, k, voting, queries) for shard in team]
        return self._reduce(partial(merge_lists, k, voting), found)

    def ballot(self, team: Team, queries: TaskRef, k: int) -> Ballot:
        lists = self.nearest(team, queries, k, voting=True)
        ties = self.add(find_ties, k, queries, lists)
        return Ballot(lists, ties, self._reduce(_add, [self.add(Shard.tally, s, ties) for s in team]))

    def array(self, blocks: list[TaskRef], sizes: Sequence[float], meta: np.ndarray) -> da.Array:
        """Stack blocks, whose rows are like those of `meta`."""
        name, rest = f"nearkin_result-{uuid.uuid4().hex}", meta.shape[1:]
        keys = [(name, number, *[0] * len(rest)) for number in range(len(blocks))]
        tasks = self._tasks | {key: Alias(key, block.key) for key, block in zip(keys, blocks, strict=True)}
        graph = HighLevelGraph.from_collections(name, tasks, self._inputs)
        return da.Array(graph, name, (tuple(sizes), *[(extent,) for extent in rest]), meta=meta)

    def compute(self, client: Client, tasks: Sequence[TaskRef]) -> Any:
        graph = HighLevelGraph.from_collections(self._token, self._tasks, self._inputs)
        return client.get(graph, [task.key for task in tasks])

    def _reduce(self, combine: Callable[..., Any], tasks: list[TaskRef]) -> TaskRef:
        while True:
            tasks = [self.add(combine, *tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
            if len(tasks) == 1:
                return tasks[0]


def _add(*bands: np.ndarray) -> np.ndarray:
    return np.sum(bands, axis=0)
