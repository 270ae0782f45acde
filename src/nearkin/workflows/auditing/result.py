"""`Audit`: the result of `audit`."""

import json
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.errors import counted, option
from nearkin.io.output import check_page, replacing
from nearkin.workflows import presenting
from nearkin.workflows.auditing.findings import Findings
from nearkin.workflows.auditing.reading import AuditedTable
from nearkin.workflows.notices import notify
from nearkin.workflows.side_output import free_names

_SHOWN_FINDINGS = 5


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """What looks wrong in a table. `nearkin.audit` makes one.

    Each frame opens with the rows' places in the data (`line` or `row`, counted from 1) and their ids.
    `neighbors` and `match` are places too. If the data was a pandas frame, so are these, with its index.

    Attributes
    ----------
    outliers : frame
        The odd rows, worst first: `outlier_score`, the `column` at fault, its `value` and the `expected` one
        (both as text), the `neighbors` that say so, and the `reason` in words.
    duplicates : frame
        The rows of each `duplicate_cluster`, the surest cluster first: the row's best `match`, their
        `agreement` from 0 to 1, the columns that it `differs_in`, and the `reason`.
    label_issues : frame
        The rows whose target is contradicted, worst first: `label_score`, the `label`, the `expected` one,
        `neighbors` and `reason`.
    rows : frame
        Every row, in order: `outlier_score` and `label_score` (higher is worse), `duplicate_cluster` (null if
        alone), and the `reason` for which it is flagged (null if it is not).
    notes : list of str
        What was guessed when the data was read.

    Examples
    --------
    >>> rooms = [{"width": 3 + at / 50, "area": 9 + at / 8} for at in range(200)]
    >>> rooms[40]["width"] = 380
    >>> result = nearkin.audit(rooms)
    >>> result.outliers.select("row", "column", "value").row(0)
    (41, 'width', '380')
    >>> result.to_html("rooms.html")
    """

    table: AuditedTable
    odd_cells: Findings
    near_duplicates: Findings
    wrong_labels: Findings
    pandas_index: Any
    inputs: list[str]  # the files that a report must not replace

    @property
    def outliers(self) -> Any:
        return self._in_library(self._listed(self.odd_cells))

    @property
    def duplicates(self) -> Any:
        return self._in_library(self._listed(self.near_duplicates))

    @property
    def label_issues(self) -> Any:
        return self._in_library(self._listed(self.wrong_labels))

    @property
    def rows(self) -> Any:
        checks, table = self._checks.values(), self.table
        blank = pl.repeat(None, len(table.data), dtype=pl.String, eager=True)
        reasons = [pl.lit(blank.clone().scatter(it.rows, it.details["reason"])) for it in checks]
        reason = pl.concat_str(reasons, separator="; ", ignore_nulls=True).replace("", None)
        verdicts = pl.DataFrame([it.verdicts for it in checks]).with_columns(reason=reason)
        judged = self._identified(np.arange(len(table.data)), verdicts)
        everything = pl.DataFrame({table.unit: table.all_places})
        return self._in_library(everything.join(judged, table.unit, "left", maintain_order="left"))

    @property
    def notes(self) -> list[str]:
        return self.table.data.notes

    @property
    def flagged_count(self) -> int:
        """How many rows are flagged by any check."""
        return len(np.unique(np.concatenate([it.rows for it in self._checks.values()])))

    def to_dict(self) -> dict[str, Any]:
        """Give what `nearkin audit --json` prints: the counts of rows, the three lists and the notes."""
        data = self.table.data
        result = {"rows": len(data), "flagged": self.flagged_count, "target": data.target}
        lists = {name: self._listed(it).to_dicts() for name, it in self._checks.items()}
        return json.loads(
            json.dumps(result | lists | {"notes": self.notes}, default=str), parse_constant=lambda _: None
        )

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the report: one self-contained page, which holds some rows of the data.

        Parameters
        ----------
        path : str or path
            A name that ends in .html.
        """
        from nearkin.report.audit import draw_audit

        check_page(fspath(path), self.inputs)
        page = draw_audit(self)
        with replacing(path) as file:
            file.write(page.encode(errors="backslashreplace"))
        notify(f"Wrote {fspath(path)}.")

    def summary(self) -> tuple[str, dict[str, str], list[str]]:
        """Give a title, the count of each kind of finding, and the worst of each in words."""
        data, copies = self.table.data, self.near_duplicates
        clusters = counted(copies.details["duplicate_cluster"].n_unique(), "cluster")
        counts = {name.replace("_", " "): counted(len(it.rows), "row") for name, it in self._checks.items()}
        counts["duplicates"] += f" in {clusters}" * bool(len(copies.rows))
        if data.target is None:
            counts["label issues"] = f"not checked: name the labels with {option('target')}"
        worst = []
        for check in self._checks.values():
            reasons, rows = check.details["reason"], check.rows
            if check is copies:  # the first row of a cluster would only restate the second
                later = check.details["duplicate_cluster"].is_first_distinct().not_().arg_true()
                reasons, rows = reasons[later], rows[later]
            shown = zip(rows[:_SHOWN_FINDINGS], reasons, strict=False)
            worst += [f"{data.places[row]}: {reason}." for row, reason in shown]
        return (
            f"Audit of {data.name}: {self.flagged_count:,} of {counted(len(data), 'row')} flagged.",
            counts,
            worst,
        )

    @property
    def _checks(self) -> dict[str, Findings]:
        return {
            "outliers": self.odd_cells,
            "duplicates": self.near_duplicates,
            "label_issues": self.wrong_labels,
        }

    def _listed(self, check: Findings) -> pl.DataFrame:
        return self._identified(check.rows, check.details)

    def _identified(self, rows: np.ndarray, details: pl.DataFrame) -> pl.DataFrame:
        table = self.table
        names = free_names((it.name for it in table.ids), [table.unit, *details.columns], " (input)")
        ids = [it[rows].alias(name) for it, name in zip(table.ids, names, strict=True)]
        return pl.DataFrame([pl.Series(table.unit, table.places[rows]), *ids, *details])

    def _in_library(self, frame: pl.DataFrame) -> Any:
        if self.pandas_index is None:
            return frame
        return presenting.to_pandas(frame, self.pandas_index[frame["row"].to_numpy() - 1])

    def __repr__(self) -> str:
        title, counts, worst = self.summary()
        return presenting.as_text(title, counts, [*worst, *self.notes])

    def _repr_html_(self) -> str:
        title, counts, worst = self.summary()
        return presenting.as_html(title, counts, [*worst, *self.notes])
