"""Finds the steps of a Dask computation after which rows have no fixed order.

Dask optimises each expression on its own. It reads `frame[columns]` and `frame["label"]` from Parquet in
different partitions, so after a merge, shuffle or sample the two have their rows in different orders.
Dask has no public way to ask about this, so this module reads its expression trees and task names.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import dask.array as da
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._concat import Concat
from dask.dataframe.dask_expr._cumulative import CumulativeAggregations
from dask.dataframe.dask_expr._expr import (
    Blockwise,
    DelayedsExpr,
    MapPartitions,
    Partitions,
    Sample,
    SplitTake,
    _DelayedExpr,
)
from dask.dataframe.dask_expr._reductions import Reduction
from dask.dataframe.dask_expr._repartition import Repartition
from dask.dataframe.dask_expr.io import IO, FromGraph, FromMap
from dask.task_spec import Task
from distributed import Client

_KEEP_ORDER = (IO, Blockwise, Concat, Repartition, Partitions, CumulativeAggregations)
_FROM_DELAYED = (DelayedsExpr, _DelayedExpr)
_PICK_RANDOM_ROWS = (Sample, SplitTake)
_RUN_USER_CODE = (MapPartitions, FromMap)  # which may give other rows each time
_CONVERTED_FRAME = re.compile(r"\b(values|to_records)-\w+$")
_REORDERING_TASK = re.compile("shuffle|merge|join|sort|sample|split|duplicates|groupby")


def reordering_steps(collection: Any) -> set[str]:
    """Name the steps that leave a collection's row order open. If there are none, the order is fixed."""
    if not isinstance(collection, da.Array):
        return {step._name for step in _steps(collection.expr) if _reorders(step)}
    # `frame.values` and `frame.to_dask_array()` put all the frame's tasks in one layer.
    return {
        name
        for name, layer in collection.dask.layers.items()
        if _CONVERTED_FRAME.search(name) and any(map(_REORDERING_TASK.search, _task_names(layer)))
    }


def persist_shared_steps(client: Client, collections: Sequence[Any]) -> list[Any]:
    """Run each unrepeatable step that all the frames share once, and rebuild the frames on its result."""
    if len(collections) == 1 or any(isinstance(it, da.Array) for it in collections):
        return list(collections)
    expressions = [frame.expr for frame in collections]
    shared = set.intersection(*({step._name for step in _steps(it)} for it in expressions))

    def needs_persisting(step: Any) -> bool:
        return step._name in shared and (_reorders(step) or type(step) in _RUN_USER_CODE)

    for step in filter(needs_persisting, list(_steps(expressions[0], stop_at=needs_persisting))):
        persisted = client.persist(new_collection(step).optimize()).expr
        expressions = [it.substitute(step, persisted) for it in expressions]
    return list(map(new_collection, expressions))


def persisted_separately(first: Any, second: Any) -> bool:
    """Whether two frames come from different `persist` calls, which hide the steps before them."""
    if isinstance(first, da.Array) or isinstance(second, da.Array):
        return False
    ours, theirs = (
        {it._name for it in _steps(one.expr) if isinstance(it, FromGraph)} for one in (first, second)
    )
    return bool(ours or theirs) and ours.isdisjoint(theirs)


def _reorders(step: Any) -> bool:
    return isinstance(step, _PICK_RANDOM_ROWS) or not isinstance(step, _KEEP_ORDER)


def _steps(expression: Any, stop_at: Callable[[Any], bool] = lambda step: False) -> Iterator[Any]:
    """Walk from a frame back to its sources, skipping statistics such as a column's mean."""
    pending, seen = [expression], set()
    while pending:
        step = pending.pop()
        if step._name in seen or isinstance(step, _FROM_DELAYED) or _is_statistic(step):
            continue
        seen.add(step._name)
        yield step
        if not stop_at(step):
            pending += step.dependencies()


def _is_statistic(step: Any) -> bool:
    return step.ndim == 0 or (isinstance(step, Reduction) and step.ndim < step.frame.ndim)


def _task_names(tasks: Mapping[Any, Any]) -> Iterator[str]:
    """Name the tasks that are still to run, including those inside fused tasks."""
    for key, task in tasks.items():
        if isinstance(task, Task):
            yield str(key)
            if task.has_subgraph():
                yield from _task_names(task.args[0])
