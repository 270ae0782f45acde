"""Warns of what would make an Auto estimator's answers look better than they are."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.estimators.upkeep_tables import UpdatableTable
from nearkin.learning.poll import Poll
from nearkin.runtime.warn import warn
from nearkin.tables.changes import Profile, Watch
from nearkin.tables.columns import Table
from nearkin.tables.features import columns_of
from nearkin.tables.leaks import find_leaks
from nearkin.tables.notices import ChangedInputWarning, LeakWarning, change_notice, leak_notice

# Kept outside the estimators, so that a model file holds no second trace of a row.
_PROFILES: WeakKeyDictionary[Any, tuple[Table, Any, Profile]] = WeakKeyDictionary()


class CheckedTable(UpdatableTable):
    def changed_columns(self, X: Any) -> dict[str, str]:
        """Say how X differs from the training rows, for each column whose gaps, range or categories do.

        A prediction gives the same as a `ChangedInputWarning`.
        """
        return self._changes(self._query_rows(X))

    def _changes(self, rows: Table | None) -> dict[str, str]:
        return {} if rows is None else Watch(self._profile()).see(rows).changes()

    def _profile(self) -> Profile:
        known = _PROFILES.get(self)
        if known is None or known[0] is not self._table or known[1] is not self._space:
            columns = columns_of(self._space.features)
            known = _PROFILES[self] = self._table, self._space, Profile(self._table, columns)
        return known[2]

    def _poll(self, rows: Any, own: np.ndarray | None = None) -> Poll:
        for change in self._changes(rows).items():
            warn(change_notice(*change), ChangedInputWarning)
        return super()._poll(rows, own)

    def _name_leaks(self, distinct: np.ndarray) -> None:
        targets, classifying = self._voters.targets[0], self._voters.class_weights is not None
        self.leaks_ = find_leaks(
            self._table, self._used_columns(), distinct, targets, classifying, self._groups
        )
        for name in self.leaks_:
            warn(leak_notice(name), LeakWarning)
