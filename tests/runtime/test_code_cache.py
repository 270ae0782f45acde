import errno
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core import caching, config

import nearkin
from nearkin.runtime import code_cache
from nearkin.simd.routine import Routine

CALLEES = '''
from typing import NamedTuple
import numpy as np
from numba import types
from numba.extending import intrinsic
from nearkin.runtime.jit import subroutine

SCALE = 10
TABLE = np.array([100, 200])

class Pair(NamedTuple):
    left: int
    right: int

class Constants:
    def thousand(self):
        return 1000

@intrinsic
def generated(typing_context):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, Constants().thousand())

@subroutine
def innermost():
    """A docstring."""
    return 1

@subroutine
def callee(extra=0):
    return innermost() + SCALE + TABLE[0] + generated() + extra

@subroutine
def through_module():
    return 0 * 5

def unrelated():
    return "before"
'''
CALLER = """
import toy_callees
from toy_callees import callee
from nearkin.runtime.jit import kernel

@kernel
def run(pair):
    return callee() + toy_callees.through_module() + pair.left
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "cache"
    monkeypatch.setattr(code_cache, "_folder", lambda: folder)
    return folder


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Import a kernel afresh, from a new folder, after an edit to the file of its callees."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(old="", new=""):
        assert old in CALLEES
        folder = tmp_path / f"checkout{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        (folder / "toy_callees.py").write_text(CALLEES.replace(old, new))
        (folder / "toy_caller.py").write_text(CALLER)
        monkeypatch.syspath_prepend(folder)
        forget()
        import toy_caller

        return toy_caller

    def forget():
        for name in ("toy_callees", "toy_caller"):
            sys.modules.pop(name, None)

    yield load
    forget()


def outcome(caller):
    """The kernel's result, and whether its code came from the cache."""
    return caller.run(caller.toy_callees.Pair(0, 7)), bool(caller.run.stats.cache_hits)


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("return 1\n", "return 2\n", 1112),
        ("SCALE = 10", "SCALE = 20", 1121),
        ("[100, 200]", "[300, 200]", 1311),
        ("return 1000", "return 2000", 2111),
        ("extra=0", "extra=3", 1114),
        ("0 * 5", "1 * 5", 1116),
        ("left: int\n    right: int", "right: int\n    left: int", 1118),
    ],
    ids=["callee", "constant", "array", "intrinsic", "default", "module attribute", "argument's fields"],
)
def test_an_edit_to_anything_that_a_kernel_uses_is_seen(cache, toy, old, new, result):
    assert outcome(toy()) == (1111, False)
    assert outcome(toy(old, new)) == (result, False)


def test_other_edits_and_another_path_cost_no_compilation(cache, toy):
    assert outcome(toy()) == (1111, False)
    for edit in [
        ("", ""),
        ("before", "after"),
        ("A docstring", "Other words"),
        ("SCALE =", "# A comment\nSCALE ="),
    ]:
        assert outcome(toy(*edit)) == (1111, True)


def test_a_process_that_outlives_an_upgrade_leaves_no_stale_code(cache, toy):
    old = toy()
    Path(old.toy_callees.__file__).write_text(CALLEES.replace("SCALE = 10", "SCALE = 20"))
    assert outcome(old) == (1111, False)
    assert outcome(toy("SCALE = 10", "SCALE = 20")) == (1121, False)


def test_a_write_that_fails_after_an_upgrade_leaves_no_stale_code(cache, toy):
    resource = pytest.importorskip("resource")
    assert outcome(toy()) == (1111, False)
    before, upgraded = set(cache.iterdir()), toy("SCALE = 10", "SCALE = 20")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        limited = outcome(upgraded)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert limited == (1121, False)
    assert set(cache.iterdir()) == before
    assert outcome(toy("SCALE = 10", "SCALE = 20")) == (1121, False)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:512] + bytes(4096) + data[4608:], lambda data: data[:-1], lambda data: b""],
    ids=["zeroed", "cut short", "empty"],
)
def test_damaged_code_is_compiled_again(cache, toy, damage):
    def results():
        return outcome(toy()), Routine(lambda code, number: number * 3)(5)

    assert results() == ((1111, False), 15)
    damaged = {path: damage(path.read_bytes()) for path in cache.iterdir()}
    assert len(damaged) == 2
    for path, data in damaged.items():
        path.write_bytes(data)
    assert results() == ((1111, False), 15)
    assert all(path.read_bytes() != data for path, data in damaged.items())
    assert results() == ((1111, True), 15)


def test_a_routine_is_stored_under_its_generated_code(cache):
    def times(factor):
        return Routine(lambda code, number: number * factor)(5)

    assert [times(2), times(3), times(2)] == [10, 15, 10]
    assert len(list(cache.iterdir())) == 2


def test_an_entry_under_another_name_is_refused(cache):
    code_cache.save("one", b"code")
    shutil.copy(cache / "one.compiled", cache / "two.compiled")
    assert (code_cache.load("one"), code_cache.load("two")) == (b"code", None)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (config, "BOUNDSCHECK", 7),
        (numba, "__version__", "99"),
        (sys, "version", "4"),
        (code_cache, "cpu_features", lambda: "+other"),
    ],
)
def test_the_key_holds_the_compiler_and_the_cpu(monkeypatch, owner, name, value):
    before = code_cache.key_of("source")
    monkeypatch.setattr(owner, name, value)
    assert code_cache.key_of("source") != before


def test_the_least_recently_used_entries_are_deleted(cache, monkeypatch):
    for age, key in enumerate(["new", "old", "used"]):
        code_cache.save(key, bytes(10_000))
        os.utime(cache / f"{key}.compiled", (0, 1000 - age))
    (cache / "not ours").write_bytes(bytes(50_000))
    code_cache.load("used")
    monkeypatch.setattr(code_cache, "MAX_BYTES", 25_000)
    code_cache._evict_once.cache_clear()
    code_cache.save("next", b"")
    assert {path.stem for path in cache.iterdir()} == {"new", "used", "next", "not ours"}


@pytest.mark.parametrize("full_from_the_start", [True, False])
def test_no_writable_folder_is_needed(toy, monkeypatch, full_from_the_start):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    caller = None if full_from_the_start else toy()
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(code_cache, "_folder", code_cache._folder.__wrapped__)
    monkeypatch.setattr(caching.tempfile, "TemporaryFile", refuse)  # how Numba tests a folder
    assert outcome(caller or toy()) == (1111, False)
    assert Routine(lambda code, number: number + 1)(5) == 6


PRINT_KEYS = """
import importlib, pathlib, nearkin
from numba.extending import is_jitted
from nearkin.runtime.code_cache import key_of

package = pathlib.Path(nearkin.__file__).parent
for path in sorted(package.rglob("*.py")):
    if "\\n@kernel\\n" in path.read_text(encoding="utf-8"):
        module = importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
        print(*(key_of(value) for value in vars(module).values() if is_jitted(value)))
"""


def test_our_kernels_have_the_same_keys_in_a_fresh_process_at_another_path(tmp_path, capsys):
    shutil.copytree(Path(nearkin.__file__).parent, tmp_path / "nearkin", ignore=lambda *_: ["__pycache__"])
    script = tmp_path / "print_keys.py"
    script.write_text(PRINT_KEYS)
    runpy.run_path(str(script))
    here = capsys.readouterr().out
    assert len(here.split()) > 20
    assert subprocess.check_output([sys.executable, script], text=True) == here
