import copy
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nearkin.metrics import resolve_metric
from nearkin.metrics.minkowski import NormOfDifference
from nearkin.metrics.norms import Norm
from nearkin.runtime import threads
from nearkin.runtime.progress import watching
from nearkin.search import build_index


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 8), (-1, 8), (-2, 7), (-99, 1), (3, 3), (99, 8)])
def test_n_jobs(monkeypatch, n_jobs, expected):
    monkeypatch.setattr(threads, "allowed_cores", lambda: 8)
    monkeypatch.setattr(threads, "_default_threads", lambda: 8)
    assert threads.thread_count(n_jobs) == expected


def test_an_error_in_a_task_reaches_the_caller_and_ends_the_run():
    started = []

    def work(task):
        started.append(task)
        if task:
            raise KeyError("broken")

    with pytest.raises(KeyError, match="broken"):
        threads.run_tasks(work, range(1000), 2)
    assert len(started) <= 3


def test_tasks_run_when_the_pool_has_shut_down(monkeypatch):
    closed, done = ThreadPoolExecutor(1), []
    closed.shutdown()
    monkeypatch.setattr(threads, "_pool", lambda: closed)
    threads.run_tasks(done.append, range(5), 2)
    assert done == list(range(5))


def test_many_threads_share_one_unbuilt_index():
    rows = np.arange(50_000.0)[:, None]
    index, before, wrong = build_index(rows, resolve_metric("euclidean")), threading.active_count(), []

    def ask(first):
        found = index.nearest(rows[first::64] + 0.25, 1, 2)
        wrong.append(np.any(found.rows != rows[first::64]) or np.any(found.distances != 0.25))

    callers = [threading.Thread(target=ask, args=(first,)) for first in range(64)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert wrong == [False] * 64
    assert threading.active_count() <= before + threads.allowed_cores()


def test_ctrl_c_stops_a_long_search():
    rng, done = np.random.default_rng(0), []
    index = build_index(rng.standard_normal((50_000, 64), np.float32), resolve_metric("euclidean"))

    def interrupt_once(count):
        done.append(count)
        if len(done) == 3:
            signal.raise_signal(signal.SIGINT)

    queries = rng.standard_normal((200_000, 64), np.float32)
    with watching(interrupt_once), pytest.raises(KeyboardInterrupt):
        index.nearest(queries, 5, 2)
    assert sum(done) < len(queries) / 4
    assert index.nearest(index.rows[:9], 1, 2).rows.ravel().tolist() == list(range(9))


def test_equal_recipes_share_a_routine_however_they_are_made():
    formula = NormOfDifference(Norm(2.0), scaled=True)
    copies = (
        NormOfDifference(Norm(2.0), True, True),
        pickle.loads(pickle.dumps(formula)),
        copy.deepcopy(formula),
    )
    assert len({formula, *copies}) == 1
    assert formula not in (NormOfDifference(Norm(1.0), scaled=True), NormOfDifference(Norm(2.0)))
