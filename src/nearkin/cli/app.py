"""The commands, and how a user's mistake ends one."""

import functools
import io
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from nearkin import __version__
from nearkin.cli import console
from nearkin.cli.commands import (
    audit,
    demo,
    evaluate,
    explain,
    export,
    fit,
    impute,
    inspect,
    join,
    neighbors,
    predict,
    update,
)
from nearkin.cli.options import with_option_groups
from nearkin.cli.progress import TerminalReporter, announcing_compilation
from nearkin.io.errors import options_as_flags
from nearkin.tables.diagnostics.warnings import ChangedInputWarning, LeakWarning
from nearkin.workflows.notices import reporting_to

app = typer.Typer(
    name="nearkin",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _in_terminal(command: Callable[..., None]) -> Callable[..., None]:
    """Print a command's notices, and end it with a message for bad data, bad options or a missing extra."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with (
                warnings.catch_warnings(),
                options_as_flags(),
                reporting_to(TerminalReporter()),
            ):
                warnings.showwarning = lambda message, *_, **__: console.notice(f"Warning: {message}")
                for kind in (LeakWarning, ChangedInputWarning):  # the commands tell of these themselves
                    warnings.simplefilter("ignore", kind)
                return command(**arguments)
        except (ValueError, ImportError) as error:
            console.error(str(error))
        except BrokenPipeError:
            raise  # as after `| head`, which Typer ends quietly
        except OSError as error:
            cause = error.strerror or str(error)
            console.error(f"{error.filename}: {cause}." if error.filename else cause)
        except MemoryError:
            console.error("out of memory. Use fewer rows (--max-train, --max-test) or columns (--ignore).")
        raise typer.Exit(1)

    return run


for _module in (
    demo,
    evaluate,
    fit,
    predict,
    update,
    explain,
    neighbors,
    join,
    impute,
    audit,
    inspect,
    export,
):
    _command = with_option_groups(_module.run)
    if _module is not inspect:  # which searches nothing, and so need not load Numba
        _command = announcing_compilation()(_command)
    app.command(_module.__name__.rpartition(".")[2])(_in_terminal(_command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nearkin {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")


@app.callback()
def _root(version: Annotated[bool, _VERSION] = False) -> None:
    """Learn from a table or from images with k nearest neighbours. Start with: nearkin demo"""


def main() -> None:
    # A label that the terminal cannot show must not cost the result.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # As after Ctrl-C, an unfinished output is cleared away.
    for stop in signal.Signals:
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    app(prog_name="nearkin")
