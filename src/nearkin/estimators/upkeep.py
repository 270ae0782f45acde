"""Adding training rows to a fitted estimator, and removing them.

A change replaces attributes and never alters their values. So a failed call is undone by putting the old ones
back, and a shallow copy of an estimator can be updated while the original answers queries.
"""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from nearkin.estimators.base import NeighborsBase
from nearkin.estimators.options import effective_metric
from nearkin.estimators.voting import VotingBase, VotingClassifier, VotingRegressor, number_classes
from nearkin.learning.voters import Voters
from nearkin.runtime.threads import lock_of, thread_count
from nearkin.runtime.warn import warn
from nearkin.search import stacked, with_rows, without_rows
from nearkin.search.values import accept_rows


class Updatable(NeighborsBase):
    """An estimator with an index of its own kind overrides `_add_rows` and `_keep_rows`."""

    def remove(self, rows: Any) -> Self:
        """Forget some training rows. The later ones move up, as in a fit on those that are left.

        Parameters
        ----------
        rows : int, array-like of ints, or a boolean mask of shape (n_samples_fit,)
            Positions in the training data, as `kneighbors` and `explain` give them.
        """
        self._query_rows(None)
        with lock_of(self):
            kept = _kept(rows, self.n_samples_fit_)
            return self if kept.all() else self._change_or_keep(self._keep, kept)

    def _keep(self, kept: np.ndarray) -> None:
        self._keep_rows(kept, None)

    def _new_rows(self, X: Any) -> Any:
        if X is None:
            raise ValueError("partial_fit needs the rows to add, but X is None.")
        if getattr(self, "metric", None) == "precomputed":
            raise ValueError(
                "Rows cannot be added with metric='precomputed', since the earlier rows lack their distances "
                "to the new ones. Call fit with the whole matrix."
            )
        return self._query_rows(X)

    def _add_rows(self, rows: Any, masses: np.ndarray | None) -> None:
        """`masses` are those of all rows, old and new."""
        if self._distances_stay():
            self._index = with_rows(self._index, rows, thread_count(self.n_jobs), self.device)
            self.n_samples_fit_ = self._index.shape[0]
            return
        if self._scaling is not None:  # names a bad value by its place among the new rows
            accept_rows(self._points(rows), self._index.metric)
        self._fit_index(stacked([self._fit_X, rows]), masses)

    def _keep_rows(self, kept: np.ndarray, masses: np.ndarray | None) -> None:
        """`masses` are those of the rows that are kept."""
        if self.effective_metric_ != "precomputed" and self._distances_stay():
            self._index = without_rows(self._index, kept, thread_count(self.n_jobs), self.device)
            self.n_samples_fit_ = self._index.shape[0]
            return
        positions = np.flatnonzero(kept)
        rows = self._fit_X[positions]
        if self.effective_metric_ == "precomputed":
            rows, self.n_features_in_ = rows[:, positions], len(positions)
            if hasattr(self, "feature_names_in_"):
                self.feature_names_in_: np.ndarray = self.feature_names_in_[positions]
        self._fit_index(rows, masses)

    def _distances_stay(self) -> bool:
        """Scaling follows the rows, and `set_params` may have changed the metric since the fit."""
        metric, params = effective_metric(self.metric, self.p, self.metric_params)
        fitted = self.effective_metric_params_
        return (
            self.scale == "none"
            and self._scaling is None
            and (metric, params.keys()) == (self.effective_metric_, fitted.keys())
            and all(
                value is fitted[name] or np.array_equal(value, fitted[name]) for name, value in params.items()
            )
        )


def _kept(rows: Any, count: int) -> np.ndarray:
    given = np.asarray(sorted(rows) if isinstance(rows, set | frozenset) else rows)
    if given.dtype.kind == "b" and given.shape == (count,):
        kept = ~given
    elif given.dtype.kind in "iu" or not given.size:
        if (outside := given[(given < 0) | (given >= count)]).size:
            raise ValueError(f"There is no training row {outside[0]}: they run from 0 to {count - 1}.")
        kept = np.ones(count, bool)
        kept[given.astype(np.intp)] = False
    else:
        raise ValueError(
            f"remove takes the positions of training rows, as whole numbers, or a mask of {count} booleans. "
            f"Got an array of {given.dtype} with shape {given.shape}."
        )
    if not kept.any():
        raise ValueError(f"Cannot remove all {count} training rows: a model needs at least one.")
    return kept


class UpdatableVote(Updatable, VotingBase):
    def retune(self) -> Self:
        """Learn everything anew from the rows that the model now holds."""
        self._query_rows(None)
        return self._change_or_keep(self._relearn)

    def _relearn(self) -> None:
        self._fit_index(self._fit_X, self._voters.masses)
        self._settle_rule()

    def _add(self, X: Any, y: Any, sample_weight: Any) -> None:
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        if weighted and not has_fit_parameter(self, "sample_weight"):
            raise TypeError(f"{type(self).__name__} takes no sample_weight.")
        if not self.__sklearn_is_fitted__():
            self.fit(X, y, **weighted)
            return
        rows = self._new_rows(X)
        y, masses = self._new_targets(rows, y, sample_weight)
        if (outputs := y.size // len(y)) != len(self._voters.targets):
            raise ValueError(f"y has {outputs} columns, but the model has {len(self._voters.targets)}.")
        self._voters = self._more_voters(y.reshape(len(y), -1), masses)
        if self._groups is not None:  # they may belong together, so they are one more group
            self._groups = np.append(self._groups, np.full(len(y), self._groups.max() + 1))
        self._add_rows(rows, self._voters.masses)
        self._settle_change()

    def _new_targets(self, rows: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray | None]:
        return self._checked_targets(rows, y, sample_weight)

    def _keep(self, kept: np.ndarray) -> None:
        masses = None if self._voters.masses is None else self._voters.masses[kept]
        if masses is not None and not masses.any():
            raise ValueError("Cannot remove these rows: all that are left have a sample weight of 0.")
        self._voters = self._fewer_voters(kept, masses)
        if self._groups is not None:
            self._keep_groups(self._groups[kept])
        self._keep_rows(kept, masses)
        self._settle_change()

    def _settle_change(self) -> None:
        """Bring up to date whatever else was learned from the rows."""
        self._settle_rule()

    def _hold_k(self) -> None:
        """For an estimator that keeps its vote. A k that it chose gives way when too few rows are left."""
        if self.n_neighbors == "auto":
            places = self._voters.places_without_one(self._groups)  # intervals leave rows out
            self.n_neighbors_: Any = max(1, min(self.n_neighbors_, int(places)))
        self._voters.require_places(self.n_neighbors_)

    def _more_voters(self, y: np.ndarray, masses: np.ndarray | None) -> Voters:
        raise NotImplementedError

    def _fewer_voters(self, kept: np.ndarray, masses: np.ndarray | None) -> Voters:
        raise NotImplementedError


class UpdatableRegressor(UpdatableVote, VotingRegressor):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add training rows after the earlier ones. On an estimator that is not fitted, this is `fit`."""
        return self._change_or_keep(self._add, X, y, sample_weight)

    def _more_voters(self, y: np.ndarray, masses: np.ndarray | None) -> Voters:
        return self._voters.extended(self._numbers(y).T, masses)

    def _fewer_voters(self, kept: np.ndarray, masses: np.ndarray | None) -> Voters:
        return Voters(self._voters.targets.compress(kept, axis=1), None, masses)

    def _settle_change(self) -> None:
        self._calibration = None
        super()._settle_change()


class UpdatableClassifier(UpdatableVote, VotingClassifier):
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add training rows after the earlier ones. On an estimator that is not fitted, this is `fit`.

        A new class may come at any time. `classes` is only needed to list some in `classes_` before they do.
        """

        def add() -> None:
            self._has_all_classes = False
            self._add(X, y, sample_weight)
            del self._has_all_classes
            if classes is not None:
                lists = classes if self.outputs_2d_ else [classes]
                moves, _ = self._admit_labels([np.asarray(labels) for labels in lists])
                self._class_sizes = None
                self._voters = self._weighed(self._voters.renumbered(moves))

        return self._change_or_keep(add)

    def _more_voters(self, y: np.ndarray, masses: np.ndarray | None) -> Voters:
        moves, numbers = self._admit_labels(list(y.T))
        if earlier := self._class_sizes:  # the counts go on in the order that a fresh fit would take
            self._class_sizes = [np.zeros(len(labels)) for labels in self._class_lists()]
            for output, sizes in enumerate(self._class_sizes):
                sizes[moves[output]] = earlier[output]
                np.add.at(sizes, numbers[output], 1.0 if masses is None else masses)
        return self._weighed(self._voters.renumbered(moves).extended(np.array(numbers), masses))

    def _admit_labels(self, columns: list[np.ndarray]) -> tuple[Any, Any]:
        """Widen `classes_`. Returns the new numbers of each output's earlier classes, and of its labels."""
        if len(columns) != len(known := self._class_lists()):
            raise ValueError(f"classes needs a list for each of the {len(known)} outputs.")
        classes, moves, numbers = [], [], []
        for earlier, labels in zip(known, columns, strict=True):
            if _is_text(earlier) != _is_text(labels):
                raise ValueError(
                    f"The model has labels such as {earlier.tolist()[0]!r}, and cannot mix them with labels "
                    f"such as {labels.tolist()[0]!r}. Give both as text, or both as numbers."
                )
            both, places = number_classes(np.concatenate([earlier, labels]))
            classes.append(both)
            moves.append(places[: len(earlier)])
            numbers.append(places[len(earlier) :])
        self.classes_ = classes if self.outputs_2d_ else classes[0]
        return moves, numbers

    def _fewer_voters(self, kept: np.ndarray, masses: np.ndarray | None) -> Voters:
        classes, targets, lost = [], [], []
        for labels, numbers in zip(self._class_lists(), self._voters.targets.astype(np.intp), strict=True):
            staying = np.ones(len(labels), bool)
            staying[numbers[~kept]] = False
            staying[left := numbers[kept]] = True
            classes.append(labels[staying])
            lost.append(labels[~staying].tolist())
            targets.append((np.cumsum(staying) - 1)[left])
        self.classes_, self._class_sizes = classes if self.outputs_2d_ else classes[0], None
        self._forget_classes(lost)
        return self._weighed(Voters(np.array(targets), None, masses))

    def _forget_classes(self, lost: list[list[Any]]) -> None:
        """Take each output's `lost` classes out of the parameters that name them."""
        for name in ("threshold", "class_weight"):
            given = getattr(self, name, None)
            each = given if isinstance(given, list) else [given]
            left = [_without(value, labels) for value, labels in zip(each, lost, strict=False)]
            if left != each:
                setattr(self, name, left if isinstance(given, list) else left[0])
                warn(f"{name} named a class whose last row is removed. That entry is dropped with it.")

    def _weighed(self, voters: Voters) -> Voters:
        return voters.with_class_weights(self._class_weights(voters.targets, voters.masses, strict=False))


def _without(setting: Any, labels: list[Any]) -> Any:
    if not isinstance(setting, dict) or setting.keys().isdisjoint(labels):
        return setting
    return {label: value for label, value in setting.items() if label not in labels} or None


def _is_text(labels: np.ndarray) -> bool:
    return isinstance(labels[0], str | bytes)
