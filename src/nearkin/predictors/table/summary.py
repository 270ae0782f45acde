"""Puts what an Auto estimator learned into words."""

from types import SimpleNamespace

import numpy as np

from nearkin.learning.robust import wild_rows
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.row_labels import take_labels
from nearkin.predictors.targets import Targets
from nearkin.runtime.text import printable
from nearkin.tables.columns import TEXT, Table, is_missing, kind_of
from nearkin.tables.diagnostics.warnings import leak_notice, wild_target_notice

_LISTED_COLUMNS, _BAR_WIDTH = 20, 20
_LEAST_LISTED_SHARE = 0.005


def summarise(predictor: Predictor) -> str:
    model, table = SimpleNamespace(**predictor.attributes()), predictor.training_rows
    rows, columns = table.shape
    scale = {"learned": "learned points", "none": "unscaled columns"}.get(
        model.scale_, f"columns with {model.scale_} scaling"
    )
    weights = getattr(model.weights_, "__name__", model.weights_)
    bandwidth = f" (bandwidth {model.bandwidth_:g})" if model.bandwidth_ else ""
    lines = [
        f"{predictor.kind.name}. Rows: {rows:,}. Columns: {columns:,}.",
        f"Distance: {model.effective_metric_}, between {scale}.",
        f"Vote: k = {model.n_neighbors_}, with {weights} weights{bandwidth}.",
    ]
    if model.n_unlabelled_:
        lines.append(f"Rows left out for having no target: {model.n_unlabelled_:,}.")
    if model.n_copies_:
        lines.append(
            f"Duplicate rows, left out together with their originals in tuning: {model.n_copies_:,}."
        )
    lines += [f"Ignored {name!r}: {reason}." for name, reason in model.ignored_columns_.items()]
    lines += map(leak_notice, model.leaks_)
    lines += wild_target_notices(predictor.targets)
    lines += _importances(model.feature_importances_, table, len(model.ignored_columns_))
    return "\n".join(map(printable, lines))


def wild_target_notices(targets: Targets, first: int = 0) -> list[str]:
    """A notice, if any, on the rows from `first` on. It gives their pandas labels, or else positions."""
    if targets.classes is not None:
        return []
    rows = wild_rows(values := targets.encoded.values[0], targets.sample_weights)
    if not len(rows := rows[rows >= first]):
        return []
    labels = rows if targets.row_labels is None else take_labels(targets.row_labels, rows)
    return [wild_target_notice([f"row {label!r}" for label in labels.tolist()], values[rows].tolist())]


def _importances(shares: np.ndarray, table: Table, ignored: int) -> list[str]:
    """Lines of a bar chart of the most important columns."""
    order = np.argsort(-shares, kind="stable")[:_LISTED_COLUMNS]
    listed = order[shares[order] >= _LEAST_LISTED_SHARE * min(1, _LISTED_COLUMNS / len(shares))]
    if not len(listed):
        return ["No column tells the rows apart."]
    names = {at: printable(table.names[at]) for at in listed}
    width = max(map(len, names.values()))
    lines = ["Importance of the columns:"]
    for at in listed:
        column, bar = table.columns[at], "#" * round(_BAR_WIDTH * shares[at] / shares.max())
        missing = f", {count:,} missing" if (count := is_missing(column).sum()) else ""
        kind = ("free text" if at in table.axes and kind_of(column) == TEXT else kind_of(column)) + missing
        lines.append(f"  {names[at]:{width}} {shares[at]:6.1%} {bar:{_BAR_WIDTH}} {kind}")
    if rest := len(shares) - len(listed) - ignored:
        lines.append(f"  and {rest:,} more, with {max(0, 1 - shares[listed].sum()):.1%} in all")
    return lines
