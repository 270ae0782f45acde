from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from nearkin.cli import console
from nearkin.cli.options import AsJsonLines, LayoutFlags, TableFile, keywords, panel

_columns = panel("Columns (a name, or a position from 1)")


@dataclass(frozen=True, kw_only=True)
class ColumnFlags:
    ignore: list[str] | None = _columns("COL", "Neither fill nor use these: a,b or repeated.")  # noqa: RUF009
    keep: list[str] | None = _columns("COL", "Fill these, though they look like ids.")  # noqa: RUF009
    text: list[str] | None = _columns("COL", "Take these as categories.")  # noqa: RUF009


def run(
    data: Annotated[str, Argument(metavar="DATA", help="A table, or - for standard input.")],
    columns: ColumnFlags,
    layout: LayoutFlags,
    mark: Annotated[bool, Option("--mark", help="Add columns that mark the filled cells.")] = False,
    seed: Annotated[int, Option(metavar="N", min=0, help="Seeds every random choice.")] = 0,
    output: TableFile = None,
    as_json: AsJsonLines = False,
) -> None:
    """Fill the missing numbers, categories and dates of a table.

    \b
    Examples:
      nearkin impute survey.csv -o filled.csv
      nearkin impute survey.csv --missing -999 --mark -o filled.parquet
    """
    from nearkin.cli.destination import Destination
    from nearkin.workflows.impute import fill_cells

    destination = Destination(output, as_json, [data])
    filled = fill_cells(data, mark=mark, seed=seed, **keywords(columns, layout))
    destination.write_like(filled.side.table)
    destination.show_or_write([filled.to_polars(typed=destination.keeps_types)])
    for line in repr(filled.summary()).splitlines():
        console.notice(line)
