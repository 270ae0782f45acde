"""Runs the three checks of an audit, and lists what each flags, with the evidence."""

import warnings
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.io.errors import listed
from nearkin.predictors.cleaning.label_issues import find_label_issues
from nearkin.predictors.cleaning.near_duplicates import find_near_duplicates
from nearkin.predictors.cleaning.odd_cells import EVIDENCE_ROWS, find_odd_cells
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.similarity.encoder import SimilarityEncoder
from nearkin.tables.columns import Table
from nearkin.tables.diagnostics.ids import only_numbers_rows
from nearkin.tables.diagnostics.warnings import LeakWarning
from nearkin.workflows.auditing.reading import AuditedTable
from nearkin.workflows.fitting import fit_dataset
from nearkin.workflows.options import Learning
from nearkin.workflows.presenting import number
from nearkin.workflows.similarity import fit_distance, varied_texts


class Findings(NamedTuple):
    """The result of one check."""

    verdicts: pl.Series  # a score or a cluster for each row
    rows: np.ndarray  # those that are flagged, worst first
    details: pl.DataFrame  # of each of those, ending in the `reason`


def fit_similarity(table: AuditedTable) -> Predictor:
    """Measure the features, then the names, then the target."""
    data = table.data
    frame = pl.DataFrame([*pl.DataFrame(data.X), *table.names, *([] if data.y is None else [data.y])])
    texts = [it.name for it in data.schema.features if it.free_text] + varied_texts(frame)
    # Under its own name, a mistyped latitude would be refused. Here it is a finding.
    renamed = {name: f"column {at}" for at, name in enumerate(frame.columns)}
    return fit_distance(frame.rename(renamed), [renamed[name] for name in texts], {})


def check_cells(table: AuditedTable, similarity: Predictor) -> Findings:
    assert isinstance(similarity.encoder, SimilarityEncoder)
    typed, features = similarity.encoder.table, table.data.schema.feature_names
    typed = Table(features, typed.columns[: len(features)])
    found = find_odd_cells(typed, threads=similarity.threads)
    rows = np.flatnonzero(found.flagged)
    rows = rows[np.argsort(-found.scores[rows], kind="stable")]
    columns = [features[at] for at in found.columns[rows]]
    values, expected = (
        [written(table.cells[name][row]) for name, row in zip(columns, some.tolist(), strict=True)]
        for some in (rows, found.expected[rows])
    )
    neighbors = [it[it >= 0] for it in found.neighbors[rows]]
    reasons = [
        f"{name} is {value}, where {usual} is expected: similar rows have {_some(table.cells[name][near])}"
        for name, value, usual, near in zip(columns, values, expected, neighbors, strict=True)
    ]
    details = pl.DataFrame(
        [
            pl.Series("outlier_score", found.scores[rows]),
            *_texts(column=columns, value=values, expected=expected),
            _places("neighbors", table, neighbors),
            *_texts(reason=reasons),
        ]
    )
    return Findings(pl.Series("outlier_score", found.scores), rows, details)


def check_duplicates(table: AuditedTable, similarity: Predictor) -> Findings:
    found = find_near_duplicates(similarity, _id_numbers(table))
    rows = np.flatnonzero(found.clusters >= 0)
    rows = rows[np.argsort(found.clusters[rows], kind="stable")]
    partners, data = found.partners[rows], table.data
    compared = {
        it.name: it for it in [*pl.DataFrame(data.X), *table.names, data.y, *_ids(table)] if it is not None
    }
    names = np.array([name for name in table.cells.columns if name in compared], object)
    unequal = np.column_stack([compared[it][rows].ne_missing(compared[it][partners]) for it in names])
    differences = [names[mask].tolist() for mask in unequal]
    reasons = [
        f"equals {data.places[partner]}" + f" except in {listed(some)}" * bool(some)
        for partner, some in zip(partners, differences, strict=True)
    ]
    clusters = pl.Series("duplicate_cluster", found.clusters + 1).replace(0, None)
    details = pl.DataFrame(
        [
            clusters[rows],
            pl.Series("match", table.places[partners]),
            pl.Series("agreement", found.agreements[rows]),
            pl.Series("differs_in", differences, pl.List(pl.String)),
            *_texts(reason=reasons),
        ]
    )
    return Findings(clusters, rows, details)


def _ids(table: AuditedTable) -> list[pl.Series]:
    """Row numbers may start anew, so they do not count."""
    ids = (it for it in table.ids if not only_numbers_rows(it))
    return [it.cast(pl.String).str.strip_chars().replace("", None) for it in ids]


def _id_numbers(table: AuditedTable) -> np.ndarray | None:
    """Number the distinct ids. A missing one is like no other."""
    if not (ids := _ids(table)):
        return None
    keys = pl.DataFrame(ids).select(pl.concat_str(pl.all(), separator="\0").rank("dense")).to_series()
    return np.where(keys.is_null(), -1 - np.arange(len(keys)), keys.fill_null(0))


def check_labels(table: AuditedTable) -> Findings:
    data, scores = table.data, np.full(len(table.data), np.nan)
    y = pl.Series([None] * len(data), dtype=pl.String) if data.y is None else data.y
    known = np.flatnonzero(y.is_not_null())
    rows, examples, neighbors = known[:0], known[:0], np.empty((0, 0), int)
    if y.drop_nulls().n_unique() > 1:
        with warnings.catch_warnings(action="ignore", category=LeakWarning):  # no score is at stake
            found = find_label_issues(fit_dataset(data.take(known), Learning(), seed=0).predictor)
        scores[known] = found.scores
        rows, examples, neighbors = known[found.rows], known[found.examples], known[found.neighbors]
    reasons = [
        f"{data.target} is {written(y[row])}, but {_evidence(y[near], y[example], data.task)}"
        for row, example, near in zip(rows.tolist(), examples.tolist(), neighbors, strict=True)
    ]
    details = pl.DataFrame(
        [
            pl.Series("label_score", scores[rows]),
            y[rows].alias("label"),
            y[examples].alias("expected"),
            _places("neighbors", table, list(neighbors[:, :EVIDENCE_ROWS])),
            *_texts(reason=reasons),
        ]
    )
    return Findings(pl.Series("label_score", scores, nan_to_null=True), rows, details)


def _evidence(near: pl.Series, expected: Any, task: str | None) -> str:
    if task == "classification":
        count = (near == expected).sum()
        return f"{written(expected)} is likelier: {count} of its {len(near)} nearest rows have that"
    low, high = (written(near.quantile(it)) for it in (0.1, 0.9))
    return f"{written(expected)} is likelier: most of its {len(near)} nearest rows have {low} to {high}"


def written(value: Any) -> str:
    """A cell as text, with all its digits."""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.15g}" if isinstance(value, float) else number(value).strip()


def _some(cells: pl.Series) -> str:
    return ", ".join(dict.fromkeys(map(written, cells)))


def _texts(**columns: list[str]) -> list[pl.Series]:
    return [pl.Series(name, texts, pl.String) for name, texts in columns.items()]


def _places(name: str, table: AuditedTable, rows: list[np.ndarray]) -> pl.Series:
    return pl.Series(name, [table.places[it].tolist() for it in rows], pl.List(pl.Int64))
