"""Reports the progress of long searches to a listener, without a callback in every signature."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[int], object] | None] = ContextVar("listener", default=None)


@contextmanager
def watching(listener: Callable[[int], object]) -> Iterator[None]:
    """Call `listener`, from any thread, with the number of queries in each batch that is answered."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def unreported() -> AbstractContextManager[None]:
    """Report nothing inside this context: for searching again queries that were already counted."""
    return watching(lambda _: None)


def advance(queries: int) -> None:
    """Tell the listener, if there is one, that this many more queries are answered."""
    if listener := _listener.get():
        listener(queries)
