"""Decorators that compile functions with Numba, on first use, and keep the machine code on disk.

Numba's own cache does not notice an edit to a function in another file, can pair a new index with old code
after a failed write, and runs damaged files. So its loader is given the keys and files of `code_cache`.
"""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.compiler_lock import global_compiler_lock

from nearkin.runtime import code_cache

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# LLVM is not thread-safe, so routines are compiled under the same lock as kernels.
compiler_lock = global_compiler_lock
# A child forked in the middle of a compilation would inherit a lock that nobody releases.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=compiler_lock.release,
    )


class _KernelFiles:
    """Stands in for Numba's index file and data files."""

    def load(self, key: str) -> Any:
        entry = code_cache.load(key)
        return None if entry is None else pickle.loads(entry)

    def save(self, key: str, compiled: Any) -> None:
        code_cache.save(key, serialize.dumps(compiled))


class _KernelCache(caching.FunctionCache):
    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher, self._cache_file = dispatcher, _KernelFiles()

    def _index_key(self, argument_types: Any, codegen: Any) -> str:
        # `subroutine` is part of the key because it decides how the kernel's callees are compiled.
        return code_cache.key_of(self._dispatcher, argument_types, subroutine)

    def save_overload(self, argument_types: Any, compiled: Any) -> None:
        with suppress(OSError):  # Numba first tests its own folder, which fails on a full disk
            super().save_overload(argument_types, compiled)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and cannot allocate arrays.

    Without allocation Numba counts no references, which would cost an atomic operation per array and call.
    """
    dispatcher = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # no folder is writable, so every process compiles
        dispatcher._cache = _KernelCache(dispatcher)
    return dispatcher


def subroutine(function: Callable[..., Any], **options: bool) -> Any:
    """Compile a function that only kernels call. Leaving out its Python wrapper saves compile time."""
    dispatcher = numba.njit(function, no_cpython_wrapper=True, **options, **_OPTIONS)
    # Left alone, Numba compiles it again for each constant that it is called with.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, keywords: template(
        tuple(map(numba.types.unliteral, types)), keywords
    )
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a subroutine into its callers: for hot loops, where a call would cost more than its work."""
    return subroutine(function, forceinline=True)
