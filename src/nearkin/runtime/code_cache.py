"""The disk cache of machine code, for Numba kernels and LLVM routines alike.

An entry is one file. Its name is a digest of everything that the code was made from, so an entry is never
out of date. It starts with a checksum, so damaged code never runs. The cache only saves time: if it cannot
be read or written, the code is compiled again.
"""

import functools
import hashlib
import os
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import caching, config

from nearkin.runtime.cpu import cpu_features, cpu_name
from nearkin.runtime.fingerprint import fingerprint

MAX_BYTES = 200 * 2**20
_BLOCK_BYTES = 4096  # what even the smallest file takes on disk
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The settings of Numba that change the code it generates.
_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUG_JIT",
    "DEBUG_NRT",
    "DEBUGINFO_DEFAULT",
    "DISABLE_INTEL_SVML",
    "EXTEND_VARIABLE_LIFETIMES",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
    "USING_SVML",
)


def key_of(*sources: object) -> str:
    """Name the code that this compiler makes for this CPU from `sources`, which may hold functions."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = [repr(getattr(config, name)) for name in _SETTINGS]
    return fingerprint((versions, settings, llvm.get_process_triple(), cpu_name(), cpu_features(), sources))


def load(key: str) -> bytes | None:
    """Read an entry. Returns None if it is missing or damaged."""
    try:
        path = _folder() / f"{key}.compiled"
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, code = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, code):
        return None
    with suppress(OSError):
        os.utime(path)  # marks it as recently used
    return code


def save(key: str, code: bytes) -> None:
    """Write an entry, whole or not at all."""
    with suppress(OSError):
        folder = _folder()
        folder.mkdir(parents=True, exist_ok=True)
        _evict_once(folder)
        temporary = folder / f"{uuid.uuid4().hex}.part.compiled"
        try:
            temporary.write_bytes(_checksum(key, code) + code)
            temporary.replace(folder / f"{key}.compiled")
        finally:
            temporary.unlink(missing_ok=True)


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


@functools.cache
def _folder() -> Path:
    if config.CACHE_DIR:
        return Path(config.CACHE_DIR, "nearkin")
    try:  # where Numba would write: beside this file, or else in the user's cache folder
        return Path(caching.FunctionCache(load).cache_path)
    except RuntimeError as error:
        raise OSError("No folder is writable.") from error


@functools.cache
def _evict_once(folder: Path) -> None:
    """Delete the least recently used entries beyond MAX_BYTES. Once a process is often enough."""
    entries = []
    for path in folder.glob("*.compiled"):
        with suppress(OSError):  # another process may have just removed it
            status = path.stat()
            entries.append((status.st_mtime, max(status.st_size, _BLOCK_BYTES), path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MAX_BYTES:
            with suppress(OSError):
                path.unlink()
