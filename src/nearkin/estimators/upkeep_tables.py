"""Adding and removing rows of a raw table, under the metric and the vote that the fit learned."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import _check_sample_weight, column_or_1d

from nearkin.estimators.upkeep import UpdatableVote
from nearkin.learning.voters import Voters
from nearkin.runtime.threads import thread_count
from nearkin.search import with_rows, without_rows
from nearkin.tables.columns import Table, is_missing, read_like, read_targets
from nearkin.tables.fitting import scale_space
from nearkin.tables.forgetting import confined_to, without_traces
from nearkin.tables.spaces import LearnedSpace


class UpdatableTable(UpdatableVote):
    """For the Auto estimators. A learned space is kept; textbook scaling follows the rows."""

    _space: Any
    _table: Table
    _calibration: Any
    n_unlabelled_: int
    _mass_unit: float  # the sample weight that fills one place

    def _labelled(self, y: Any, sample_weight: Any) -> tuple[Any, Any, int]:
        """Give rows without a target another's, and no weight. Also returns their number."""
        if y is None:
            return y, sample_weight, 0
        y = column_or_1d(read_targets(y), warn=True)
        gaps = is_missing(y)
        if 0 < gaps.sum() < len(y):
            sample_weight = _check_sample_weight(sample_weight, y, ensure_non_negative=True) * ~gaps
            y = np.where(gaps, y[~gaps][:1], y)
        if y.dtype.kind == "O" and all(isinstance(value, Real | np.bool_) for value in y):
            y = np.array(y.tolist())
        return y, sample_weight, int(gaps.sum())

    def _relearn(self) -> None:
        voters = self._voters
        if voters.masses is not None:
            self._voters = Voters(voters.targets, voters.class_weights, voters.masses * self._mass_unit)
        self._fit_index(self._table, self._voters.masses)

    def _new_rows(self, X: Any) -> Table:
        """Unlike a query, a training row needs the columns that got no weight too, for a later fit."""
        self._query_rows(None)
        return self._read(X, self._used_columns()).emptied(list(self._emptied_columns()))

    def _emptied_columns(self) -> dict[str, str]:
        """The ignored columns whose values the model does not keep, each with its reason."""
        return {
            name: reason
            for name, reason in self.ignored_columns_.items()
            if is_missing(self._table.columns[self._table.names.index(name)]).all()
        }

    def _read(self, X: Any, needed: list[int]) -> Table:
        return read_like(X, self._table, needed, hasattr(self, "feature_names_in_"), type(self).__name__)

    def _used_columns(self) -> list[int]:
        return [place for place, name in enumerate(self._table.names) if name not in self.ignored_columns_]

    def _new_targets(self, rows: Table, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray | None]:
        y, sample_weight, unlabelled = self._labelled(y, sample_weight)
        self.n_unlabelled_ += unlabelled
        y, masses = super()._new_targets(rows, y, sample_weight)
        if masses is None and self._mass_unit == 1:
            return y, None
        return y, (np.ones(len(y)) if masses is None else masses) / self._mass_unit

    def _add_rows(self, rows: Table, masses: np.ndarray | None) -> None:
        columns = list(map(np.concatenate, zip(self._table.columns, rows.columns, strict=True)))
        self._table = self._table._replace(columns=columns)
        if isinstance(self._space, LearnedSpace):
            self._index = with_rows(self._index, self._points(rows), thread_count(self.n_jobs), self.device)
        else:
            self._move_to(scale_space(self._table, self._used_columns(), self._voters, self.scale_))

    def _keep(self, kept: np.ndarray) -> None:
        voters, targets = self._voters, self._voters.targets
        if voters.masses is not None and (voting := np.flatnonzero(kept & (voters.masses > 0))).size:
            # A row without a target holds that of another row, which may be one that goes.
            targets = np.where(voters.masses > 0, targets, targets[:, voting[:1]])
            self._voters = Voters(targets, voters.class_weights, voters.masses)
            self.n_unlabelled_ = min(self.n_unlabelled_, int(kept.sum()) - len(voting))
        if getattr(self, "_calibration", None):
            rule, calibration = self._calibration
            rest = without_traces(calibration, kept, voters.targets[0, ~kept], targets[0, kept])
            self._calibration = rest and (rule, rest)
        super()._keep(kept)

    def _keep_rows(self, kept: np.ndarray, masses: np.ndarray | None) -> None:
        self._table = self._table.take(kept)
        if not isinstance(self._space, LearnedSpace):
            self._move_to(scale_space(self._table, self._used_columns(), self._voters, self.scale_))
        elif (space := confined_to(self._space, self._table)) is not self._space:
            self._move_to(space)
        else:
            self._index = without_rows(self._index, kept, thread_count(self.n_jobs), self.device)

    def _move_to(self, space: Any) -> None:
        self._space = space
        self._build(space.points(self._table), self._index.metric)

    def _settle_change(self) -> None:
        self.n_samples_fit_ = self._voters.size
        self._hold_k()
