"""The decorators for Numba kernels, which are lazy and free of the GIL, and the cache of compiled code."""

import contextlib
import functools
import hashlib
import os
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.types import unliteral

_PACKAGE = Path(__file__).parent.parent
_SOURCE = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(_PACKAGE.rglob("[!.]*.py"))))).digest()
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_IMPORT = re.compile(rb"^from nearkin\.([\w.]+) import", re.MULTILINE)

# A child forked in the middle of a compilation would inherit a lock that nobody releases.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@functools.cache
def _fingerprint(source: Path) -> str:
    """Digest a file with all of ours that it imports: Numba alone misses an edit to a callee."""
    text = source.read_bytes()
    digest = hashlib.sha256(text)
    for name in _IMPORT.findall(text):
        module = _PACKAGE.joinpath(*name.decode().split("."))
        imported = module / "__init__.py" if module.is_dir() else module.with_suffix(".py")
        digest.update(_fingerprint(imported).encode())
    return digest.hexdigest()


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _fingerprint(Path(function.__code__.co_filename))
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it needs to compile, which takes 0.15 s."""
        rtsys.initialize(context)
        with contextlib.suppress(OSError):
            try:
                return self._load_overload(signature, context)
            except (EOFError, pickle.UnpicklingError):  # cut short, as a power cut can leave it
                self.flush()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs a recompile, not the result
            super().save_overload(signature, compiled)


def cached_bytes(key: object, make: Callable[[], bytes]) -> bytes:
    """Keep what `make` gives beside the kernels, until any source file changes. `key` may hold functions."""
    try:
        path = Path(_Cache(cached_bytes)._cache_path, f"routine-{hashlib.sha256(dumps(key)).hexdigest()}")
    except RuntimeError:  # no writable folder
        return make()
    with contextlib.suppress(OSError):
        kept = path.read_bytes()
        if kept == _sealed(content := kept[len(_SOURCE) :]):
            return content
    content = make()
    with contextlib.suppress(OSError):
        path.write_bytes(_sealed(content))
    return content


def _sealed(content: bytes) -> bytes:
    """Behind a digest, which shows a file that is stale, damaged or half written."""
    return hashlib.sha256(_SOURCE + content).digest() + content


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It works in its caller's arrays and cannot allocate.

    Without allocation Numba counts no references, which would cost an atomic operation an array a call.
    """
    dispatcher = numba.njit(function, nogil=True, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        dispatcher._cache = _Cache(function)
    return dispatcher


def subroutine(function: Callable[..., Any], **options: bool) -> Any:
    """Compile a function that only kernels call. Leaving out its Python wrapper saves compile time."""
    dispatcher = numba.njit(function, no_cpython_wrapper=True, **options, **_OPTIONS)
    # Left alone, Numba compiles it again for each constant that it is called with.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template(tuple(map(unliteral, kinds)), named)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a subroutine of a hot loop, where passing its arrays would cost more than its work."""
    return subroutine(function, forceinline=True)
