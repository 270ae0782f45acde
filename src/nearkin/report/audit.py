"""Draws an `Audit`: each finding as a small table of the row and the rows that speak against it."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from nearkin import __version__
from nearkin.report import text
from nearkin.report.page import template
from nearkin.workflows.auditing.findings import Findings
from nearkin.workflows.auditing.reading import AuditedTable
from nearkin.workflows.auditing.result import Audit

_SHOWN_FINDINGS, _SHOWN_COLUMNS, _SHOWN_MEMBERS = 100, 24, 8


class Exhibit(NamedTuple):
    """One finding. Its first row is the one in question."""

    title: str
    aside: str
    columns: list[str]
    marked: Collection[str]
    places: list[str]
    cells: list[list[str]]


def draw_audit(audit: Audit) -> str:
    """Give the HTML of the page."""
    table, copies = audit.table, audit.near_duplicates
    return template("audit.html", {}).render(
        version=__version__,
        audit=audit,
        data=table.data,
        clusters=copies.details["duplicate_cluster"].n_unique(),
        hidden_columns=table.cells.width > _SHOWN_COLUMNS,
        outliers=_contradicted(table, audit.odd_cells),
        duplicates=_clusters(table, copies),
        labels=_contradicted(table, audit.wrong_labels),
    )


def _contradicted(table: AuditedTable, check: Findings) -> list[Exhibit]:
    exhibits = []
    for row, found in zip(check.rows[:_SHOWN_FINDINGS], check.details.iter_rows(named=True), strict=False):
        column, rows = (
            str(found.get("column", table.data.target)),
            [row, *table.places.searchsorted(found["neighbors"])],
        )
        score = f"score {text.number(found[check.verdicts.name], 3)}"
        exhibits.append(_exhibit(table, found["reason"], score, rows, [column], lead=True))
    return exhibits


def _clusters(table: AuditedTable, check: Findings) -> list[Exhibit]:
    exhibits, numbers = [], check.details["duplicate_cluster"]
    for number in numbers.unique(maintain_order=True)[:_SHOWN_FINDINGS]:
        members, rows = check.details.filter(numbers == number), check.rows[np.asarray(numbers == number)]
        differing = list(dict.fromkeys(name for some in members["differs_in"].to_list() for name in some))
        title = f"Cluster {number}: {len(rows):,} {'similar' if differing else 'equal'} rows"
        title += f", of which the first {_SHOWN_MEMBERS} are shown" * (len(rows) > _SHOWN_MEMBERS)
        agreement = f"{text.percent(members['agreement'].to_numpy().min(), 0)} agreement"
        exhibits.append(_exhibit(table, title, agreement, rows[:_SHOWN_MEMBERS], differing, lead=False))
    return exhibits


def _exhibit(
    table: AuditedTable, title: str, aside: str, rows: Any, marked: list[str], lead: bool
) -> Exhibit:
    """The `marked` columns are never cut off. With `lead`, they come first, and then the compared ones."""
    compared = table.data.schema.feature_names if lead else []
    columns = list(dict.fromkeys([*marked, *compared, *table.cells.columns]))[:_SHOWN_COLUMNS]
    columns = columns if lead else sorted(columns, key=table.cells.columns.index)
    shown = table.cells.select(table.cells[name] for name in columns)[np.asarray(rows)]
    cells = [[text.cell(column[at], 15).strip() for column in shown] for at in range(len(rows))]
    return Exhibit(title, aside, columns, marked, [table.data.places[row] for row in rows], cells)
