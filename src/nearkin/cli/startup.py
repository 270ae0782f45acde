"""Loads the learning code. On a small file, that is most of a command's time."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def learning_code() -> Iterator[None]:
    """Enter this before importing anything that learns, and after the checks that can fail without it."""
    from nearkin.cli.progress import announcing_compilation

    with announcing_compilation():
        yield
