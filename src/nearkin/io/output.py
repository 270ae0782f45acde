"""Write a file whole or not at all, and never over an input or another writer's work."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` only once all of it is on the disk."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():  # a pipe or a device has no earlier content to keep
        with given.open("wb") as stream:
            yield stream
        return
    target = given.resolve()
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        if target.exists():
            os.close(os.open(target, os.O_WRONLY))  # a rename would pass over a write protection
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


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
