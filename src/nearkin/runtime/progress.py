"""Reports the progress of long searches to a listener, without a callback in every signature."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

_QUIET_SECONDS = 1.0

_listener: ContextVar[Callable[[int], object] | None] = ContextVar("listener", default=None)


@contextmanager
def watching(listener: Callable[[int], object]) -> Iterator[None]:
    """Call `listener`, from any thread, with the number of queries in each batch that is answered."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress_bar(queries: int) -> Iterator[None]:
    """Draw the progress of the searches in this context on standard error, once they have taken a second."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False)
    task, due, lock = (
        bar.add_task("Searching", total=queries),
        time.monotonic() + _QUIET_SECONDS,
        threading.Lock(),
    )

    def show(answered: int) -> None:
        with lock:
            bar.advance(task, answered)
            if time.monotonic() >= due:
                bar.start()  # which does nothing the second time

    try:
        with watching(show):
            yield
    finally:
        if bar.live.is_started:
            bar.stop()


def unreported() -> AbstractContextManager[None]:
    """Report nothing inside this context: for searching again queries that were already counted."""
    return watching(lambda _: None)


def advance(queries: int) -> None:
    """Tell the listener, if there is one, that this many more queries are answered."""
    if listener := _listener.get():
        listener(queries)
