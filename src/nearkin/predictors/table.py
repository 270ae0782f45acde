"""Models of a raw table, which learn their own distance and vote: the Auto estimators."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from nearkin.learning.metric_learning.cross_fitting import cross_fit
from nearkin.learning.metric_learning.curves import embed
from nearkin.learning.tuning.exponential_weights import typical_weight
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.metrics import resolve_metric
from nearkin.predictors.encoder import Comparison, UpdatableEncoder
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.table_tuning import tune_vote
from nearkin.predictors.targets import Targets, read_targets
from nearkin.predictors.validation import Columns, read_sample_weight
from nearkin.predictors.vote import with_feasible_k
from nearkin.runtime.threads import lazy, thread_count
from nearkin.runtime.warn import warn
from nearkin.search import Index, build_index, with_rows, without_rows
from nearkin.tables.columns import Table, has_names, is_missing, read_like, read_table
from nearkin.tables.columns import read_targets as targets_with_missing
from nearkin.tables.diagnostics.drift import DriftMonitor, TrainingProfile
from nearkin.tables.diagnostics.leaks import find_leaks
from nearkin.tables.diagnostics.warnings import ChangedInputWarning, LeakWarning, drift_notice, leak_notice
from nearkin.tables.encoding.features import columns_of
from nearkin.tables.encoding.fitting import (
    draw_sample,
    find_identifiers,
    learn_space,
    scale_space,
    without_unused_values,
)
from nearkin.tables.encoding.forgetting import confined_to, without_traces
from nearkin.tables.encoding.spaces import LearnedSpace, ScaledSpace

# Other metrics, such as cosine or haversine, have a meaning only on the columns as they are.
_LEARNABLE = {"auto", "manhattan", "cityblock", "l1", "euclidean", "l2", "minkowski", "chebyshev"}
_TYPICAL_ROWS = 200  # training rows that show how far apart rows typically are
_IMPORTANCE_ROWS = 500  # training rows on which the columns' importances are measured


@dataclass(frozen=True, eq=False)
class TableEncoder(UpdatableEncoder):
    """Encodes a raw table. When rows change, a learned space stays as it is, and a scaled one is refitted."""

    table: Table  # the training rows
    space: LearnedSpace | ScaledSpace
    scale: str  # "learned", or the name of the scaling
    metric: str
    metric_params: dict[str, Any]
    ignored: dict[str, str]  # the reason for each column that was taken for an id
    importances: np.ndarray
    weight_unit: float = 1.0  # the sample weight that counts as one neighbour

    @property
    def used_columns(self) -> list[int]:
        return _used_columns(self.table, self.ignored)

    @property
    def emptied_columns(self) -> dict[str, str]:
        """The ignored columns whose values are not kept, each with its reason."""
        values = dict(zip(self.table.names, self.table.columns, strict=True))
        return {name: reason for name, reason in self.ignored.items() if is_missing(values[name]).all()}

    @lazy
    def profile(self) -> TrainingProfile:
        return TrainingProfile(self.table, columns_of(self.space.features))

    def drift(self, rows: Table | None) -> dict[str, str]:
        """Say how some rows differ from the training rows, for each column in which they do."""
        return {} if rows is None else DriftMonitor(self.profile).see(rows).changes()

    def warn_of_drift(self, rows: Table | None) -> None:
        for column, change in self.drift(rows).items():
            warn(drift_notice(column, change), ChangedInputWarning)

    def read(self, X: Any, predictor: Predictor) -> Table:
        return self._read(X, columns_of(self.space.features))

    def read_new(self, X: Any, predictor: Predictor) -> Table:
        """Unlike a query, a training row needs the columns that got no weight too, for a later fit."""
        return self._read(X, self.used_columns).emptied(list(self.emptied_columns))

    def _read(self, X: Any, needed: list[int]) -> Table:
        return read_like(X, self.table, needed, self.columns.names is not None, self.columns.owner)

    def encode(self, rows: Table, threads: int) -> np.ndarray:
        return self.space.points(rows)

    def training_rows(self, index: Index) -> Table:
        return self.table

    def attributes(self, index: Index) -> dict[str, Any]:
        return {
            "effective_metric_": self.metric,
            "effective_metric_params_": self.metric_params,
            "scale_": self.scale,
            "ignored_columns_": self.ignored,
            "feature_importances_": self.importances,
        }

    def compare(
        self, index: Index, rows: Table, points: Any, neighbors: list[np.ndarray]
    ) -> Iterator[Comparison]:
        space, table = self.space, self.table
        typical = space.parts(table.take(_evenly_spaced(np.arange(table.shape[0]), _TYPICAL_ROWS)))

        def terms(query: np.ndarray, others: np.ndarray) -> np.ndarray:
            return space.terms(query, others, self.columns.width, self.metric, self.metric_params)

        for cells, query, found in zip(rows.cells(slice(None)), space.parts(rows), neighbors, strict=True):
            own_terms = terms(query, space.parts(table.take(found)))
            yield Comparison(
                table.names, cells, table.cells(found), own_terms, terms(query, typical).mean(axis=0)
            )

    def with_rows(self, predictor: Predictor, rows: Table) -> Predictor:
        columns = list(map(np.concatenate, zip(self.table.columns, rows.columns, strict=True)))
        encoder = replace(self, table=self.table._replace(columns=columns))
        if not isinstance(self.space, LearnedSpace):
            return encoder._rescaled(predictor)
        index = with_rows(
            predictor.index, self.space.points(rows), predictor.threads, predictor.params.device
        )
        return encoder._installed_in(predictor, index)

    def without_rows(self, predictor: Predictor, kept: np.ndarray) -> Predictor:
        encoder = replace(self, table=self.table.take(kept))
        if not isinstance(self.space, LearnedSpace):
            return encoder._rescaled(predictor)
        if (space := confined_to(self.space, encoder.table)) is not self.space:
            return replace(encoder, space=space)._installed_in(predictor)
        index = without_rows(predictor.index, kept, predictor.threads, predictor.params.device)
        return encoder._installed_in(predictor, index)

    def _rescaled(self, predictor: Predictor) -> Predictor:
        space = scale_space(self.table, self.used_columns, predictor.targets.encoded, self.scale)
        return replace(self, space=space)._installed_in(predictor)

    def _installed_in(self, predictor: Predictor, index: Index | None = None) -> Predictor:
        """The predictor with this encoder and the index of its rows, which is built unless given."""
        if index is None:
            points = self.space.points(self.table)
            index = build_index(points, predictor.index.metric, predictor.threads, predictor.params.device)
        vote = with_feasible_k(predictor.vote, predictor.params, predictor.targets)
        return replace(predictor, encoder=self, index=index, vote=vote)

    def refit(self, predictor: Predictor) -> Predictor:
        targets = _with_weights_times(predictor.targets, self.weight_unit)
        fitted = _fit(
            predictor.kind, predictor.params, self.columns, self.table, targets, self.emptied_columns
        )
        return replace(fitted, findings=predictor.findings | fitted.findings)


def fit_table(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    if isinstance(params.class_weight, dict) and 0 in params.class_weight.values():
        raise ValueError(
            "class_weight must be above 0, or a row amid that class gets no vote. To take a class out, "
            f"drop its rows, or give them a sample_weight of 0. Got {params.class_weight}."
        )
    data, unlabelled = fill_unlabelled(data)
    table = read_table(data.X)
    columns = Columns(kind.name, table.shape[1], np.array(table.names, object) if has_names(data.X) else None)
    fitted = _fit(kind, params, columns, table, read_targets(kind, params, data, table.shape[0]), {})
    return replace(fitted, findings=fitted.findings | {"n_unlabelled_": unlabelled})


def _fit(
    kind: Kind, params: Params, columns: Columns, table: Table, targets: Targets, emptied: dict[str, str]
) -> Predictor:
    """Drop ids, check for leakage, learn or scale the space, and tune the vote.

    `emptied` names the ignored columns whose values an earlier fit did not keep.
    """
    random, threads, weight_unit = params.generator(), thread_count(params.n_jobs), 1.0
    if targets.sample_weights is not None and params.given_k is None:  # only their proportions can matter
        weight_unit = typical_weight(targets.sample_weights)
        targets = _with_weights_times(targets, 1 / weight_unit)
    encoded = targets.encoded
    encoded.require_enough_weight(params.given_k or 1)

    ignored = (find_identifiers(table, columns.names is not None) if params.drop_ids else {}) | emptied
    table, used = without_unused_values(table, ignored), _used_columns(table, ignored)
    sample = draw_sample(table, used, encoded, targets.groups, random)
    leaks = find_leaks(
        table, used, sample.rows, encoded.values[0], targets.classes is not None, targets.groups
    )
    for name in leaks:
        warn(leak_notice(name), LeakWarning)

    metric_name = "manhattan" if params.metric == "auto" else params.metric
    metric_params = ({"p": 2, "w": None} if metric_name == "minkowski" else {}) | (params.metric_params or {})
    metric = resolve_metric(metric_name, metric_params)
    space: LearnedSpace | ScaledSpace
    learning = params.scale == "auto" and params.metric in _LEARNABLE
    if learning and (learned := learn_space(table, used, encoded, sample, random, threads)):
        space, scale = learned.space, "learned"
        folds = cross_fit(learned.positions, learned.fold_curves, learned.folds, metric, threads)
        vote = tune_vote(params, folds, targets, sample, as_learned=metric_name == "manhattan")
        del folds  # frees its four indexes before the last is built
        index = build_index(embed(learned.positions, learned.space.curves), metric, threads, params.device)
    else:
        scale = params.scale
        if scale == "auto":  # too few rows to learn from, or a metric that needs the columns as they are
            scale = "minmax" if learning else "none"
        space = scale_space(table, used, encoded, scale)
        index = build_index(space.points(table), metric, threads, params.device)
        vote = tune_vote(params, index, targets, sample, as_learned=False)

    spreads = space.spreads(table.take(_evenly_spaced(sample.rows, _IMPORTANCE_ROWS)))
    importances = spreads / (spreads.sum() or 1)
    encoder = TableEncoder(
        columns, table, space, scale, metric_name, metric_params, ignored, importances, weight_unit
    )
    findings = {"leaks_": leaks, "n_copies_": int(encoded.size - 1 - sample.duplicate_ids.max())}
    return Predictor(kind, params, encoder, index, targets, vote, findings)


def drifted_columns(predictor: Predictor, X: Any) -> dict[str, str]:
    assert isinstance(predictor.encoder, TableEncoder)
    return predictor.encoder.drift(predictor.read(X))


def fill_unlabelled(data: TrainingData) -> tuple[TrainingData, int]:
    """Give rows without a target a placeholder target and a weight of 0. Also returns their number."""
    if data.y is None:
        return data, 0
    y, weights = targets_with_missing(data.y), data.sample_weight
    if y.ndim != 1 or y.dtype.kind == "c":
        from sklearn.utils.validation import column_or_1d

        y = column_or_1d(y, warn=True)
    missing = is_missing(y)
    if 0 < missing.sum() < len(y):
        weights = read_sample_weight(weights, len(y))
        weights = (1.0 if weights is None else weights) * ~missing
        y = np.where(missing, y[~missing][:1], y)
    if y.dtype.kind == "O" and all(isinstance(value, Real | np.bool_) for value in y):
        y = np.array(y.tolist())
    return data._replace(y=y, sample_weight=weights), int(missing.sum())


def prepare_addition(predictor: Predictor, data: TrainingData) -> tuple[Predictor, TrainingData]:
    """Count the new rows that have no target, and bring the new weights into the model's unit."""
    assert isinstance(predictor.encoder, TableEncoder)
    data, unlabelled = fill_unlabelled(data)
    if data.y is not None and (unit := predictor.encoder.weight_unit) != 1:
        weights = read_sample_weight(data.sample_weight, len(data.y))
        data = data._replace(sample_weight=(1.0 if weights is None else weights) / unit)
    count = predictor.findings["n_unlabelled_"] + unlabelled
    return replace(predictor, findings=predictor.findings | {"n_unlabelled_": count}), data


def prepare_removal(predictor: Predictor, kept: np.ndarray) -> Predictor:
    """Erase the targets of removed rows from unlabelled rows' placeholders, and from the calibration."""
    encoded, vote, findings = predictor.targets.encoded, predictor.vote, predictor.findings
    values = encoded.values
    if (
        encoded.sample_weights is not None
        and (voting := np.flatnonzero(kept & (encoded.sample_weights > 0))).size
    ):
        values = np.where(encoded.sample_weights > 0, values, values[:, voting[:1]])
        findings = findings | {"n_unlabelled_": min(findings["n_unlabelled_"], int(kept.sum()) - len(voting))}
    if vote.calibration:
        rule, calibration = vote.calibration
        rest = without_traces(calibration, kept, encoded.values[0, ~kept], values[0, kept])
        vote = vote._replace(calibration=rest and (rule, rest))
    targets = predictor.targets._replace(
        encoded=EncodedTargets(values, encoded.class_weights, encoded.sample_weights)
    )
    return replace(predictor, targets=targets, vote=vote, findings=findings)


def _with_weights_times(targets: Targets, factor: float) -> Targets:
    if (encoded := targets.encoded).sample_weights is None:
        return targets
    return targets._replace(
        encoded=EncodedTargets(encoded.values, encoded.class_weights, encoded.sample_weights * factor)
    )


def _used_columns(table: Table, ignored: dict[str, str]) -> list[int]:
    return [column for column, name in enumerate(table.names) if name not in ignored]


def _evenly_spaced(items: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the items, at even steps."""
    return items[:: -(-len(items) // most)]
