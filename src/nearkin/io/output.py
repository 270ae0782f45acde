"""Write a file whole or not at all, and never over an input or another writer's work."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike, fspath
from pathlib import Path
from typing import IO

PIECE_BYTES = 1 << 21


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` only once all of it is on the disk."""
    target = os.path.expanduser(path)
    old = os.stat(target) if os.path.exists(target) else None
    if old and not stat.S_ISREG(old.st_mode):  # a pipe or a device has no earlier content to keep
        with open(target, "wb") as stream:
            yield stream
        return
    folder, name = os.path.split(target := os.path.realpath(target))
    draft = os.path.join(folder, f".{name[:50]}.{os.urandom(4).hex()}.part")
    try:
        if old:
            os.close(os.open(target, os.O_WRONLY))  # a rename would pass over a write protection
        with open(draft, "xb") as file:
            if old:
                os.chmod(draft, stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno and error.filename in (None, draft):
            error.filename = fspath(path)
        raise


def write_pieces(path: str | PathLike[str], size: int, pieces: Iterable[bytes | memoryview]) -> None:
    """Replace a file by `size` bytes. The disk stores each full piece while the next is made."""
    with replacing(path) as file:
        advising = sys.platform == "linux" and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        if advising:
            with suppress(OSError):  # not every file system can, and the writing reports a full disk
                os.posix_fallocate(file.fileno(), 0, size)
        for piece in pieces:
            if file.write(piece) == PIECE_BYTES and advising:
                # This starts the storing. Pages that are not yet stored stay in the cache.
                start = file.tell() - PIECE_BYTES
                os.posix_fadvise(file.fileno(), start, PIECE_BYTES, os.POSIX_FADV_DONTNEED)


@contextmanager
def alone_with(path: str) -> Iterator[None]:
    """Wait for other updates of this file. Of two at once, the later would drop the other's rows."""
    if sys.platform == "win32":  # a file that is held open cannot be replaced there
        yield
        return
    import fcntl

    file = Path(path).expanduser()
    while True:
        with file.open("rb") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(held.fileno()), file.stat()):  # it was not replaced meanwhile
                yield
                return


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
