"""Results go to standard output, and notices and progress to standard error. Users' text stays text."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from nearkin.runtime.text import json_values, printable

_WIDEST_CELL, _WIDEST_TEXT = 40, 100

out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def say(text: str = "", style: str = "") -> None:
    out.print(Text(printable(text), style))


def notice(text: str) -> None:
    err.print(Text(printable(text), "dim"))


def error(text: str) -> None:
    err.print(Text.assemble(("Error: ", "bold red"), printable(text)))


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(json_values(result), indent=2))


def table(
    header: Sequence[object],
    rows: Iterable[Sequence[object]],
    right: Sequence[int] = (),
    texts: Sequence[int] = (),
) -> None:
    """Aligned columns. Those at the positions `right` are flush right, and `texts` have room for a sentence.

    Rich's own tables take a second for every few thousand cells, and cut digits off to fit the terminal.
    """
    cells = [
        [
            _clipped(printable(value), _WIDEST_TEXT if at in texts else _WIDEST_CELL)
            for at, value in enumerate(row)
        ]
        for row in (header, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (gap + row[at] if at in right else row[at] + gap for at, gap in enumerate(gaps))
        lines.append("  ".join(padded).rstrip())
    say(lines[0], "bold")
    print(*lines[1:], sep="\n")


def _clipped(cell: str, width: int) -> str:
    half = width // 2
    return cell if len(cell) <= width else f"{cell[: half - 2]}...{cell[1 - half :]}"
