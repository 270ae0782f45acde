"""Keeps shards where they are, by running every task that needs one on the worker that holds it.

Left alone, the scheduler copies a shard to any idle worker, which must then find room for it and index it.
Annotations cannot prevent that: Dask drops them when it optimises an array, and a task that is restricted to
a dead worker never runs. So this plugin sets the restrictions in the scheduler's own, private task state.
"""

from typing import Any

from distributed import SchedulerPlugin

SHARD_PREFIX = "nearkin_shard"


class PinShards(SchedulerPlugin):
    """Restricts each task that depends on a shard to the workers that have that shard."""

    name = "nearkin-pin-shards"
    idempotent = True

    def start(self, scheduler: Any) -> None:
        self.scheduler = scheduler

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        """Pin a new task to its shard, and a newly built shard's tasks to it."""
        if finish not in ("waiting", "memory") or not (task := self.scheduler.tasks.get(key)):
            return
        if finish == "waiting":
            for shard in filter(_is_shard, task.dependencies):
                _pin(task, shard)
        elif _is_shard(task):
            for dependent in task.dependents:
                _pin(dependent, task)

    def remove_worker(self, scheduler: Any, worker: str, *, stimulus_id: str, **kwargs: Any) -> None:
        """Let a lost worker's shards be rebuilt elsewhere, and restart the tasks that waited for it."""
        stuck: dict[Any, str] = {}
        for shard in filter(_is_shard, scheduler.tasks.values()):
            if worker in (shard.worker_restrictions or ()):
                shard.worker_restrictions = None
            for dependent in shard.dependents:
                _pin(dependent, shard)
            stuck |= {
                task.key: "processing" for task in (shard, *shard.dependents) if task.state == "no-worker"
            }
        scheduler.transitions(stuck, stimulus_id)


def _is_shard(task: Any) -> bool:
    return task.prefix.name == SHARD_PREFIX


def _pin(task: Any, shard: Any) -> None:
    task.worker_restrictions = {worker.address for worker in shard.who_has or ()} or None
