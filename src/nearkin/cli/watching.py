"""Compares rows with those that a model holds, whatever its kind."""

from typing import Any

import numpy as np

from nearkin.cli.models import Model
from nearkin.tables.changes import Profile, Watch
from nearkin.tables.columns import Table
from nearkin.tables.repeats import repeated, repeated_in_table

_MOST_COLUMNS = 500  # a plain model with more has pixels or words, which mean little one by one


class InputWatch:
    """Finds changed columns. It sees none in images, in radians, or where a model keeps no rows."""

    def __init__(self, model: Model) -> None:
        self._estimator, self._names = model.estimator, [column.name for column in model.schema.features]
        self._watch: Watch | None = None

    def see(self, X: Any) -> None:
        estimator = self._estimator
        if hasattr(estimator, "_table"):
            self._watch = (self._watch or Watch(estimator._profile())).see(estimator._query_rows(X))
        elif 0 < len(self._names) <= _MOST_COLUMNS and estimator.metric not in ("learned", "haversine"):
            if self._watch is None and isinstance(held := estimator._fit_X, np.ndarray):
                self._watch = Watch(Profile(self._table(held), list(range(len(self._names)))))
            if self._watch:
                self._watch.see(self._table(estimator._query_rows(X)))

    def _table(self, rows: np.ndarray) -> Table:
        return Table(self._names, list(rows.T))

    def changes(self) -> dict[str, str]:
        return self._watch.changes() if self._watch else {}


def repeats(model: Model, X: Any) -> np.ndarray:
    """Mark the rows whose features are those of a training row. Prototypes cannot tell."""
    estimator = model.estimator
    if hasattr(estimator, "_table"):
        return repeated_in_table(estimator._table, estimator._query_rows(X), estimator._used_columns())
    if hasattr(estimator, "prototypes_"):
        return np.zeros(len(X), bool)
    held = estimator.images_ if hasattr(estimator, "images_") else estimator._fit_X
    if not isinstance(held, np.ndarray):
        return np.zeros(len(X), bool)
    return repeated(held, estimator._query_rows(X))
