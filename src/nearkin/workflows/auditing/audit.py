"""`audit`: from a table to an `Audit`."""

from os import PathLike, fspath
from typing import Any, Unpack

from nearkin.io.errors import DataError, option
from nearkin.io.formats.frames import is_pandas
from nearkin.io.output import check_page
from nearkin.workflows import loading
from nearkin.workflows.auditing import findings
from nearkin.workflows.auditing.reading import read_audited
from nearkin.workflows.auditing.result import Audit
from nearkin.workflows.keywords import AuditKeywords
from nearkin.workflows.options import Layout, Roles, grouped


def audit(
    data: Any,
    target: str | int | None = None,
    *,
    report: str | PathLike[str] | None = None,
    **options: Unpack[AuditKeywords],
) -> Audit:
    """Find a table's odd cells, duplicate records and wrong labels, as `nearkin audit` does.

    The thresholds come from the data, and the table is not changed.

    Parameters
    ----------
    data : path, pandas or Polars frame, Dataset or list of dicts
    target : str or int, optional
        The column of labels to check, which may be classes or numbers. It is never guessed.
    report : str or path, optional
        Also write the HTML report to this file.
    **options
        The command's options, with `_` for `-`: `task`, `ignore`, `id`, `keep`, `text`, `free_text`, and how
        a file is written, as for `nearkin.read`.

    Returns
    -------
    Audit

    Examples
    --------
    >>> birds = [{"wings": 15 + at / 10, "kind": "wren"} for at in range(100)]
    >>> birds += [{"wings": 90 + at / 10, "kind": "owl"} for at in range(100)]
    >>> birds[6]["kind"] = "owl"
    >>> nearkin.audit(birds, target="kind").label_issues.select("row", "label", "expected").rows()
    [(7, 'owl', 'wren')]
    """
    roles, layout = grouped({**options, "target": target}, Roles, Layout, named=["report"])
    if roles.group is not None or roles.time is not None:
        raise TypeError(f"audit takes neither {option('group')} nor {option('time')}.")
    inputs = [fspath(it) for it in (data, layout.labels) if loading.is_path(it)]
    if report:
        check_page(fspath(report), inputs)
    table = read_audited(data, roles, layout)
    if len(table.data) < 2:
        raise DataError(
            f"{table.data.name}: an audit compares rows with each other, so it needs two or more."
        )
    similarity = findings.fit_similarity(table)
    result = Audit(
        table,
        findings.check_cells(table, similarity),
        findings.check_duplicates(table, similarity),
        findings.check_labels(table),
        data.index if is_pandas(data) else None,
        inputs,
    )
    if report:
        result.to_html(report)
    return result
