"""Results go to standard output, and notices and progress to standard error. Users' text stays text."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from nearkin.io.errors import printable

_WIDEST_CELL = 40

out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def say(text: str = "", style: str = "") -> None:
    out.print(Text(printable(text), style))


def notice(text: str) -> None:
    err.print(Text(printable(text), "dim"))


def error(text: str) -> None:
    err.print(Text.assemble(("Error: ", "bold red"), printable(text)))


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(_finite(result), indent=2, allow_nan=False, default=str))


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def table(header: Sequence[object], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    """Aligned columns, with those at the positions `right` flush right.

    Rich's own tables take a second for every few thousand cells, and cut digits off to fit the terminal.
    """
    cells = [[_clipped(printable(value)) for value in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        padded = (
            " " * (width - cell_len(cell)) + cell if at in right else cell + " " * (width - cell_len(cell))
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        return "  ".join(padded).rstrip()

    say(line(cells[0]), "bold")
    print(*map(line, cells[1:]), sep="\n")


def _clipped(cell: str) -> str:
    half = _WIDEST_CELL // 2
    return cell if len(cell) <= _WIDEST_CELL else f"{cell[: half - 2]}...{cell[1 - half :]}"
