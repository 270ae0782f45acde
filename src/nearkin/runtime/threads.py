"""One thread pool for the whole process, which is safe to use from many threads and after a fork."""

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

Task = TypeVar("Task")
Value = TypeVar("Value")


@functools.cache
def allowed_cores() -> int:
    """Count the cores that affinity and a container's quota leave to this process."""
    from joblib import cpu_count

    return cpu_count()


@functools.cache
def _default_threads() -> int:
    # joblib and Dask set this variable in their workers, to share the cores out.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(allowed_cores(), int(limit)) if limit.isdigit() and int(limit) else allowed_cores()


def thread_count(n_jobs: int | None) -> int:
    """Read scikit-learn's `n_jobs`, except that None means every allowed core."""
    if n_jobs is None:
        return _default_threads()
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning: give a number of threads, or None or -1 for all cores.")
    return min(n_jobs, allowed_cores()) if n_jobs > 0 else max(1, _default_threads() + 1 + n_jobs)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, allowed_cores() - 1), thread_name_prefix="nearkin")


_locks: WeakKeyDictionary[object, threading.RLock] = WeakKeyDictionary()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_locks.clear)


def lock_of(owner: object) -> threading.RLock:
    """The lock for changes to an object. Kept outside it, the lock is never copied or pickled."""
    return _locks.setdefault(owner, threading.RLock())


def run_tasks(work: Callable[[Task], object], tasks: Sequence[Task], threads: int) -> None:
    """Call `work` on every task, on up to `threads` threads.

    The caller works too, so a busy pool never blocks it. An error or Ctrl-C ends the run once the
    running tasks finish, so keep each task to a fraction of a second.
    """
    if threads <= 1 or len(tasks) <= 1:
        for task in tasks:
            work(task)
        return
    waiting = iter(tasks)  # next() on a list or a range is atomic
    failed = threading.Event()

    def drain() -> None:
        try:
            for task in waiting:
                if failed.is_set():
                    break
                work(task)
        except BaseException:
            failed.set()
            raise

    futures = []
    with suppress(RuntimeError):  # once the main thread has returned, the pool takes no more work
        for _ in range(min(threads, len(tasks)) - 1):
            futures.append(_pool().submit(contextvars.copy_context().run, drain))
    try:
        drain()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _blas_lock(process: int) -> threading.RLock:
    """One lock for each process id, so that a forked child does not inherit a held lock."""
    return threading.RLock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. Its idle threads busy-wait, which would slow a kernel that runs next."""
    with _blas_lock(os.getpid()), _blas().limit(limits=1):
        yield


class lazy(Generic[Value]):
    """functools.cached_property without its lock, which before Python 3.12 a fork could copy while held."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Value:
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
