"""Shows the progress of long work: a notice when compiling, and a count of rows when searching."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, TypeVar

from nearkin.cli import console
from nearkin.runtime.progress import watching
from nearkin.workflows.notices import Reporter

Batch = TypeVar("Batch", bound=Sized)

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_LINES = 10.0


class TerminalReporter(Reporter):
    """Prints a workflow's notices and progress to standard error."""

    def notice(self, text: str, category: type[Warning] | None) -> None:
        console.notice(text)

    def progress(self, action: str, rows: int) -> AbstractContextManager[None]:
        return showing_progress(action, rows)

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """Hide the Rust backtrace that Polars prints before it raises an error on a damaged Parquet file."""
        if not path.lower().endswith((".parquet", ".parq", ".pq")):
            yield
            return
        with os.fdopen(os.dup(2), "wb") as kept, open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            try:
                yield
            finally:
                os.dup2(kept.fileno(), 2)


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Print one notice at Numba's first compile event, which fires only for code that is not cached."""
    from numba.core import event

    class Listener(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                console.notice(
                    "Compiling for this processor. This takes some seconds; later runs use the cache."
                )

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


class _Meter:
    """Counts rows. After a second it shows a progress bar in a terminal, or occasional lines in a log."""

    def __init__(self, action: str, total: int | None) -> None:
        self._action, self._total, self._done = action, total, 0
        self._next = time.monotonic() + _QUIET_SECONDS
        self._lock = threading.Lock()
        self._bar: Any = None

    def advance(self, rows: int) -> None:
        with self._lock:
            self._done = min(self._total or sys.maxsize, self._done + rows)
            if self._bar:
                self._bar.update(self._bar.task_ids[0], completed=self._done)
            elif time.monotonic() >= self._next and self._done != self._total:
                self._show()

    def _show(self) -> None:
        if console.err.is_terminal:
            from rich.progress import MofNCompleteColumn, Progress

            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            self._bar = Progress(*columns, console=console.err, transient=True, redirect_stdout=False)
            self._bar.add_task(self._action, total=self._total, completed=self._done)
            self._bar.start()
        else:
            total = f" of {self._total:,}" if self._total else ""
            console.notice(f"{self._action}: {self._done:,}{total} rows")
            self._next = time.monotonic() + _SECONDS_BETWEEN_LINES

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


@contextmanager
def showing_progress(action: str, rows: int) -> Iterator[None]:
    """Show the progress of the searches inside this context, which will answer `rows` queries in all."""
    with closing(_Meter(action, rows)) as meter, watching(meter.advance):
        yield


def counting_rows(action: str, batches: Iterable[Batch]) -> Iterator[Batch]:
    """Pass on batches of rows, whose total is unknown, and show how many are done."""
    with closing(_Meter(action, None)) as meter:
        for batch in batches:
            yield batch
            meter.advance(len(batch))
