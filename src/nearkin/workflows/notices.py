"""How a workflow tells the user of something while it runs. Python warns, and the command line prints."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from nearkin.runtime.text import printable
from nearkin.runtime.warn import warn


class Reporter:
    """Receives notices and progress. This default serves Python callers."""

    def notice(self, text: str, category: type[Warning] | None) -> None:
        """A notice with a category is a warning. One without only narrates what the result holds too."""
        if category:
            warn(printable(text), category)

    def progress(self, action: str, rows: int) -> AbstractContextManager[None]:
        """A context for searches that will answer `rows` queries in all."""
        return nullcontext()

    def reading(self, path: str) -> AbstractContextManager[None]:
        """A context in which a file, or a batch of it, is read."""
        return nullcontext()


_PYTHON = Reporter()
_reporter = ContextVar("reporter", default=_PYTHON)


@contextmanager
def reporting_to(reporter: Reporter) -> Iterator[None]:
    """Send the notices and progress of the workflows inside this context to `reporter`."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


def notify(text: str, category: type[Warning] | None = None) -> None:
    """See `Reporter.notice`."""
    _reporter.get().notice(text, category)


def progress(action: str, rows: int) -> AbstractContextManager[None]:
    """See `Reporter.progress`."""
    return _reporter.get().progress(action, rows)


def reading(path: str) -> AbstractContextManager[None]:
    """See `Reporter.reading`."""
    return _reporter.get().reading(path)
