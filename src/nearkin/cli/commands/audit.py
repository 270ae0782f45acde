from dataclasses import dataclass
from typing import Annotated, Literal

from typer import Option

from nearkin.cli import console
from nearkin.cli.options import AsJson, Data, LayoutFlags, keywords, panel

# ruff: noqa: RUF009

_columns = panel("Columns (a name, or a position from 1)")
_REPORT = "Also write the findings as a page, each beside its evidence."
_OUTPUT = "Write every row's scores to a .csv, .tsv, .jsonl or .parquet file."


@dataclass(frozen=True, kw_only=True)
class ColumnFlags:
    target: str | None = _columns("COL", "The labels to check: classes or numbers.")
    task: Literal["classification", "regression"] | None = _columns("TASK", "classification or regression.")
    ignore: list[str] | None = _columns("COL", "Leave these out: a,b or repeated.")
    id: list[str] | None = _columns("COL", "These name the rows, as ids do.")
    keep: list[str] | None = _columns("COL", "Use these, though they look like ids.")
    text: list[str] | None = _columns("COL", "Take these as categories.")
    free_text: list[str] | None = _columns("COL", "Compare these by their words, as sentences are.")


def run(
    data: Data,
    columns: ColumnFlags,
    layout: LayoutFlags,
    report: Annotated[str | None, Option("--report", metavar="FILE.html", help=_REPORT)] = None,
    output: Annotated[str | None, Option("-o", "--output", metavar="FILE", help=_OUTPUT)] = None,
    as_json: AsJson = False,
) -> None:
    """Find odd cells, duplicate records and wrong labels. DATA is not changed.

    \b
    Examples:
      nearkin audit customers.csv --report audit.html
      nearkin audit wine.csv --target quality -o scores.csv
    """
    from nearkin.cli.destination import Destination
    from nearkin.workflows.auditing.audit import audit
    from nearkin.workflows.presenting import as_text

    destination = Destination(output, as_json and output == "-", [data, layout.labels])
    result = audit(data, report=report, **keywords(columns, layout))
    if output:
        destination.write([result.rows])
    if as_json and output != "-":
        console.print_json(result.to_dict())
        return
    for line in as_text(*result.summary()).splitlines():
        (console.notice if output == "-" else console.say)(line)
