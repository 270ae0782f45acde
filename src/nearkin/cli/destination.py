"""Where a command's table goes: to a file, down a pipe, or before a person's eyes."""

import io
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any

import polars as pl

from nearkin.cli import console
from nearkin.io import writers
from nearkin.io.errors import counted, listed
from nearkin.io.output import check_output, replacing
from nearkin.io.raw import RawTable
from nearkin.runtime.text import printable
from nearkin.workflows.presenting import number

_KEPT_SEPARATORS = {"semicolon": ";", "bar": "|"}


class _Escaping(io.BytesIO):
    """Passes whole lines of CSV or JSON on to a terminal, with their control characters as text."""

    def __init__(self, terminal: IO[bytes]) -> None:
        self._terminal = terminal

    def write(self, lines: Any) -> int:
        text = bytes(lines).decode(errors="backslashreplace")
        self._terminal.write("\n".join(map(printable, text.split("\n"))).encode())
        self._terminal.flush()
        return len(lines)


def _safe_to_show(file: IO[bytes]) -> IO[bytes]:
    return _Escaping(file) if file.isatty() else file


class Destination:
    def __init__(self, path: str | None, as_json: bool, inputs: Iterable[str | None]) -> None:
        self._path = None if path == "-" else path
        self._writer: writers.Writer = writers.write_json_lines if as_json else writers.write_csv
        if self._path:
            check_output(self._path, inputs)
            self._writer = writers.writer_for(self._path)
            if as_json and self._writer is not writers.write_json_lines:
                raise ValueError("a file's name decides its format. End it in .jsonl, or drop --json.")
        self._csv_options: dict[str, Any] = {}
        self.is_default = not (path or as_json)
        self.keeps_types = self._writer in (writers.write_json_lines, writers.write_parquet)

    @property
    def is_terminal(self) -> bool:
        return self.is_default and sys.stdout.isatty()

    def write_like(self, source: RawTable) -> None:
        """Keep a table's header, and write the cells of a text file back as they came, with its separator."""
        self._csv_options = {"names": source.header if source.named else ()}
        if source.layout.get("format") != "text":
            return
        self._csv_options |= {"header": source.named, "guarded": False}
        if self._writer is writers.write_csv and source.layout.get("separator") in _KEPT_SEPARATORS:
            self._csv_options["separator"] = _KEPT_SEPARATORS[source.layout["separator"]]

    def show_or_write(self, batches: Iterable[pl.DataFrame]) -> None:
        """A person at a terminal gets aligned columns."""
        if not self.is_terminal:
            self.write(batches)
            return
        for table in batches:
            right = [at for at, dtype in enumerate(table.dtypes) if dtype.is_numeric()]
            console.table(table.columns, (list(map(number, row)) for row in table.iter_rows()), right)

    def write(self, batches: Iterable[pl.DataFrame], semicolons: bool = False) -> None:
        writer = self._writer
        if writer is writers.write_csv:
            writer = partial(
                writers.write_csv, separator=";" if semicolons else ",", with_bom=bool(self._path)
            )
        if not self.keeps_types:
            writer = partial(writer, **self._csv_options)
        heights: list[int] = []

        def alike() -> Iterator[pl.DataFrame]:
            names: list[str] = []
            for batch in batches:
                names = names or batch.columns
                if odd := sorted(set(batch.columns) ^ set(names)):
                    raise ValueError(f"the files' columns differ, in {listed(odd)}. Give them one at a time.")
                heights.append(batch.height)
                yield batch.select(names)

        if self._path is None:
            writer(alike(), _safe_to_show(sys.stdout.buffer))
            return
        with replacing(self._path) as file:
            writer(alike(), _safe_to_show(file))
        console.notice(f"Wrote {counted(sum(heights), 'row')} to {self._path}.")
