"""Write a file whole or not at all, and never over an input or another writer's work."""

import errno
import glob
import os
import shutil
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from os import PathLike, fspath
from pathlib import Path
from typing import IO

_NAME_CHARACTERS = 50  # of an output's name in its hidden files' names, which must fit in 255 bytes
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)  # as on some NFS and Lustre mounts
_held_locks: ContextVar[frozenset[Path]] = ContextVar("held_locks", default=frozenset())


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` only once all of it is on the disk."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():  # a pipe or a device has no earlier content to keep
        with given.open("wb") as stream:
            yield stream
        return
    target = _resolved(path)
    with drafting(path) as draft:
        with draft.open("xb") as file:
            if target.exists():
                os.close(os.open(target, os.O_WRONLY))  # a rename would pass over a write protection
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def drafting(path: str | PathLike[str]) -> Iterator[Path]:
    """Lock an output, and give a free path beside it for a draft: a file or a folder, deleted at the end.

    A writer that was killed leaves its draft, which may hold private rows. That is deleted first.
    """
    target = _resolved(path)
    # Where there are no locks, a shared name would let one writer publish another's unfinished draft.
    draft = _hidden(target, f"{os.urandom(4).hex()}.part")
    with locked(path, required=False), _blaming(path, draft):
        # Release 0.1.0 put no checksum in a draft's name.
        for start in (_hidden(target, "").name, f".{target.name[:_NAME_CHARACTERS]}."):
            for stale in target.parent.glob(f"{glob.escape(start)}{'[0-9a-z_]' * 8}.part"):
                _delete(stale)
        try:
            yield draft
        finally:
            with suppress(OSError):
                _delete(draft)


@contextmanager
def locked(path: str | PathLike[str], *, required: bool = True) -> Iterator[None]:
    """Wait until no other thread or process writes `path`, which need not exist. The holder may lock again.

    The lock is on a hidden file beside it, since the output itself is replaced by each write. A file system
    without locks is refused if one is `required`.
    """
    lock = _hidden(_resolved(path), "lock")
    if lock in _held_locks.get():
        yield
        return
    while True:
        with _blaming(path, lock), lock.open("ab") as file:
            is_locked = _lock(file)
            if is_locked and not _is_at(lock, file):  # the last holder deleted it while this one waited
                continue
            token = _held_locks.set(_held_locks.get() | {lock})
            try:
                if required and not is_locked:
                    raise ValueError(
                        f"{fspath(path)} is on a file system without locks, where two changes at once could "
                        "undo each other. Change a copy on a local disk."
                    )
                yield
            finally:
                _held_locks.reset(token)
                with suppress(OSError):  # Windows deletes no open file
                    lock.unlink()
            return


def _lock(file: IO[bytes]) -> bool:
    """Wait for the file's lock. False if its file system has none."""
    from filelock import lock_descriptor

    try:
        return lock_descriptor(file.fileno())
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return False
        raise


def _resolved(path: str | PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _hidden(target: Path, suffix: str) -> Path:
    """The checksum tells apart long names that start alike."""
    checksum = zlib.crc32(os.fsencode(target.name.casefold()))
    return target.parent / f".{target.name[:_NAME_CHARACTERS]}-{checksum:x}.{suffix}"


def _is_at(path: Path, file: IO[bytes]) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _blaming(path: str | PathLike[str], hidden: Path) -> Iterator[None]:
    """Make an error name the user's output, and not a hidden file of it."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, fspath(hidden)):
            error.filename = fspath(path)
        raise


def check_output(path: str | PathLike[str], inputs: Iterable[str | None]) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input.

    An input of "-" is standard input, which may be a file too.
    """
    output = Path(path).expanduser()
    if output.is_dir():
        raise ValueError(f"the output {fspath(path)} is a folder. Name a file.")
    if not output.parent.is_dir():
        raise ValueError(f"the output's folder {output.parent} does not exist. Make it first.")
    if output.is_file() and any(_reads(name, output) for name in inputs if name):
        raise ValueError(f"{fspath(path)} is an input, and writing would replace it. Name another output.")


def check_page(path: str, inputs: Iterable[str | None]) -> None:
    """A data file's name, put after --report by mistake, must not cost that file."""
    check_output(path, inputs)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"the report is a web page, so its name must end in .html, unlike {path}.")


def _reads(name: str, file: Path) -> bool:
    if name == "-":
        return os.path.samestat(os.fstat(0), file.stat())
    source = Path(name).expanduser()
    return any(part.is_file() and part.samefile(file) for part in (source, *source.parents))  # or its zip
