import copy
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import nearkin
from nearkin.metrics import resolve_metric
from nearkin.metrics.minkowski import NormOfGap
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


@pytest.fixture
def toy_package(tmp_path):
    """Our decorators, with a kernel whose callee is in another file. Returns it and a way to run it."""
    package = tmp_path / "nearkin"
    shutil.copytree(
        Path(nearkin.__file__).parent / "runtime", package / "runtime", ignore=lambda *_: ["__pycache__"]
    )
    (package / "__init__.py").touch()
    (package / "callee.py").write_text(
        "from nearkin.runtime.jit import subroutine\none = subroutine(lambda: 1)\n"
    )
    (package / "caller.py").write_text(
        "from nearkin.callee import one\nfrom nearkin.runtime.jit import kernel\n"
        "@kernel\ndef run(): return one()\n"
    )

    def run(script="from nearkin.caller import run; print(run(), len(run.stats.cache_hits))", **settings):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": ""} | settings
        return subprocess.check_output(
            [sys.executable, "-B", "-c", script], env=environment, text=True
        ).split()

    return package, run


def test_the_cache_notices_an_edit_to_a_callee(toy_package):
    package, run = toy_package
    assert [run(), run()] == [["1", "0"], ["1", "1"]]
    (package / "callee.py").write_text((package / "callee.py").read_text().replace(": 1", ": 2"))
    assert run() == ["2", "0"]


def kept(run, key, made, **settings):
    script = f"from nearkin.runtime import jit; print(jit.cached_bytes({key}, lambda: b'{made}').decode())"
    return int(*run(script, **settings))


def test_kept_bytes_last_until_the_key_or_any_source_changes(toy_package):
    package, run = toy_package
    assert [kept(run, 1, 10), kept(run, 1, 20), kept(run, 2, 30)] == [10, 10, 30]
    (package / "runtime" / "other.py").write_text("edited = True")
    assert kept(run, 1, 40) == 40


def test_cache_files_that_are_cut_short_are_made_again(toy_package):
    package, run = toy_package
    assert (run(), kept(run, 1, 10)) == (["1", "0"], 10)
    for path in package.rglob("__pycache__/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert (run(), run(), kept(run, 1, 20)) == (["1", "0"], ["1", "1"], 20)


def test_no_cache_folder_is_needed(toy_package):
    package, run = toy_package
    (package / "__pycache__").touch()  # a file in a folder's place stops even root
    blocked = str(package / "__pycache__")
    assert run(HOME=blocked, XDG_CACHE_HOME=blocked) == ["1", "0"]
    (package / "runtime" / "__pycache__").touch()
    assert kept(run, 1, 7, HOME=blocked, XDG_CACHE_HOME=blocked) == 7


def test_equal_records_are_one_object_however_they_are_made():
    formula = NormOfGap(Norm(2.0), scaled=True)
    copies = NormOfGap(Norm(2.0), True, True), pickle.loads(pickle.dumps(formula)), copy.deepcopy(formula)
    assert all(it is formula for it in copies)
    assert formula not in (NormOfGap(Norm(1.0), scaled=True), NormOfGap(Norm(2.0)))
