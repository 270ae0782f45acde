"""Lets a caller watch long searches, without a callback in every signature."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[int], object] | None] = ContextVar("listener", default=None)


@contextmanager
def watching(listener: Callable[[int], object]) -> Iterator[None]:
    """Call `listener`, from any thread, with each number of queries whose nearest rows were just found."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def unreported() -> AbstractContextManager[None]:
    """For a second search of queries that have been reported once."""
    return watching(lambda _: None)


def advance(queries: int) -> None:
    if listener := _listener.get():
        listener(queries)
