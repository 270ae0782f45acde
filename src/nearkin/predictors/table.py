"""Models of a raw table, which learn their own distance and vote: the Auto estimators."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from nearkin.learning.calibration.intervals import Estimates
from nearkin.learning.metric_learning.cross_fitting import CrossFitted, cross_fit
from nearkin.learning.metric_learning.importances import permutation_importances
from nearkin.learning.metric_learning.subspaces import UNKNOWN, SubspaceIndex
from nearkin.learning.metric_learning.training import FOLDS
from nearkin.learning.robust import winsorised, with_wild_targets_damped
from nearkin.learning.tuning.exponential_weights import typical_weight
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.metrics import resolve_metric
from nearkin.predictors.embedded_pictures import embed_pictures
from nearkin.predictors.encoder import Comparison, UpdatableEncoder
from nearkin.predictors.missing_values import MissingValues
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.table_summary import wild_target_notices
from nearkin.predictors.table_tuning import tune_vote
from nearkin.predictors.targets import Targets, read_targets
from nearkin.predictors.validation import Columns, read_sample_weight
from nearkin.predictors.vote import with_feasible_k
from nearkin.runtime.threads import lazy, thread_count
from nearkin.runtime.warn import warn
from nearkin.search import Index, build_index, scattered, with_rows, without_rows
from nearkin.tables.blocks.block import Block, KnownValues
from nearkin.tables.blocks.columns import (
    fit_blocks,
    leading_columns,
    read_with_texts,
    shared_out,
    with_members,
)
from nearkin.tables.blocks.pretrained import Pretrained, find_model
from nearkin.tables.columns import TEXT, Table, has_names, is_missing, kind_of, read_like, without_sentinel
from nearkin.tables.columns import read_targets as targets_with_missing
from nearkin.tables.diagnostics.drift import DriftMonitor, TrainingProfile
from nearkin.tables.diagnostics.leaks import find_leaks
from nearkin.tables.diagnostics.warnings import (
    ChangedInputWarning,
    LeakWarning,
    WildTargetWarning,
    drift_notice,
    leak_notice,
)
from nearkin.tables.encoding.features import columns_of, knot_positions
from nearkin.tables.encoding.fitting import (
    draw_sample,
    find_identifiers,
    learn_space,
    scale_space,
    without_unused_values,
)
from nearkin.tables.encoding.forgetting import confined_to, without_traces
from nearkin.tables.encoding.missingness import unknown_if_missing
from nearkin.tables.encoding.spaces import LearnedSpace, ScaledSpace

# Other metrics, such as cosine or haversine, have a meaning only on the columns as they are.
_LEARNABLE = {"auto", "manhattan", "cityblock", "l1", "euclidean", "l2", "minkowski", "chebyshev"}
_TYPICAL_ROWS = 200  # training rows that show how far apart rows typically are
_SPREAD_ROWS = 500  # training rows that show how far each column moves the points
# An ensemble has four times the axes to store and search, so larger tables use the mean of its members.
_ENSEMBLE_ROWS, _ENSEMBLE_FEATURES = 20_000, 100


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
    folds: np.ndarray | None = None  # each training row's, where the space has `fold_curves`
    # The columns in which a query's missing value is unknown. None for a scaled space or a model of format 1:
    # those fill in the median, and never widen an interval.
    unknown_columns: list[int] | None = None
    blocks: tuple[Block, ...] = ()  # these give the table's `axes`
    picture_model: Pretrained | None = (
        None  # if given, the input is pictures, and the table has their embeddings
    )

    @lazy
    def known_values(self) -> dict[int, KnownValues]:
        blocks = {block.columns[0]: block for block in self.blocks}
        return {at: KnownValues(it, it.values(self.table), self.table.axes[at]) for at, it in blocks.items()}

    @property
    def used_columns(self) -> list[int]:
        return _used_columns(self.table, self.ignored)

    @property
    def emptied_columns(self) -> dict[str, str]:
        """The ignored columns whose values are not kept, each with its reason."""
        values = dict(zip(self.table.names, self.table.columns, strict=True))
        return {name: reason for name, reason in self.ignored.items() if is_missing(values[name]).all()}

    @lazy
    def distance_shares(self) -> np.ndarray:
        """How far each column moves the points, as a share of all columns."""
        return _shares(shared_out(self.blocks, self.space.spreads(_evenly_spaced(self.table, _SPREAD_ROWS))))

    @lazy
    def profile(self) -> TrainingProfile:
        return TrainingProfile(self.table, columns_of(self.space.features), self.unknown_columns or ())

    @lazy
    def missing_values(self) -> MissingValues | None:
        if self.unknown_columns is None or not isinstance(self.space, LearnedSpace):
            return None
        metric = resolve_metric(self.metric, self.metric_params)
        return MissingValues(self.space, self.table, self.unknown_columns, metric)

    def drift(self, rows: Table | None) -> dict[str, str]:
        """Say how some rows differ from the training rows, for each column in which they do."""
        return {} if rows is None else DriftMonitor(self.profile).see(rows).changes()

    def warn_of_drift(self, rows: Table | None) -> None:
        for column, change in self.drift(rows).items():
            warn(drift_notice(column, change), ChangedInputWarning)

    def read(self, X: Any, predictor: Predictor) -> Table:
        return self._read(X, with_members(self.blocks, columns_of(self.space.features)))

    def read_new(self, X: Any, predictor: Predictor) -> Table:
        """Unlike a query, a training row needs the columns that got no weight too, for a later fit."""
        return self._read(X, self.used_columns).emptied(list(self.emptied_columns))

    def _read(self, X: Any, needed: list[int]) -> Table:
        if self.picture_model:
            rows = embed_pictures(self.picture_model, X, self.table)
        else:
            rows = read_like(X, self.table, needed, self.columns.names is not None, self.columns.owner)
        return rows._replace(
            axes={at: it.axes(it.block.values(rows)) for at, it in self.known_values.items()}
        )

    def encode(self, rows: Table, threads: int) -> np.ndarray:
        return self.space.points(rows)

    def left_out_index(self, index: Index, threads: int) -> Index:
        space = self.space
        if not isinstance(space, LearnedSpace) or space.fold_curves is None or self.folds is None:
            return index
        positions = knot_positions(space.features, self.table)
        return cross_fit(positions, space.fold_curves, self.folds, index.metric, threads)

    def search_for(self, index: Index, rows: Table, threads: int) -> tuple[Index, Any]:
        if self.missing_values:
            return self.missing_values.search_for(index, rows)
        return super().search_for(index, rows, threads)

    def soften(
        self, predictor: Predictor, rows: Table, shares: np.ndarray, probabilities: np.ndarray
    ) -> None:
        if self.missing_values:
            self.missing_values.soften(predictor, rows, shares, probabilities)

    def widen(
        self, predictor: Predictor, rows: Table, estimates: Estimates, intervals: np.ndarray, coverage: float
    ) -> None:
        if self.missing_values:
            self.missing_values.widen(predictor, rows, estimates, intervals, coverage)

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
        table, spaces, which = self.table, [self.space], np.zeros(rows.shape[0], int)
        if isinstance(index, CrossFitted):  # each training row was searched in its fold's space
            assert isinstance(self.space, LearnedSpace)
            assert self.folds is not None
            spaces, which = list(map(self.space.of_fold, range(FOLDS))), self.folds
        typical = [space.parts(_evenly_spaced(table, _TYPICAL_ROWS)) for space in spaces]
        queries = [iter(space.parts(rows.take(which == at))) for at, space in enumerate(spaces)]
        # An unknown value adds nothing to a distance.
        unknown = (points == UNKNOWN)[..., None] if isinstance(index, SubspaceIndex) else [False] * len(which)
        for cells, at, lacks, found in zip(rows.cells(slice(None)), which, unknown, neighbors, strict=True):
            query = next(queries[at])
            terms, usual = (
                spaces[at].terms(
                    query, np.where(lacks, query, others), self.columns.width, self.metric, self.metric_params
                )
                for others in (spaces[at].parts(table.take(found)), typical[at])
            )
            terms, usual = shared_out(self.blocks, terms), shared_out(self.blocks, usual.mean(axis=0))
            yield Comparison(table.names, cells, table.cells(found), terms, usual)

    def with_rows(self, predictor: Predictor, rows: Table) -> Predictor:
        table, folds = self.table.followed_by(rows), self.folds
        if folds is not None:  # no fold has seen the new rows, so any will do
            folds = np.append(folds, (np.arange(len(folds), table.shape[0]) % FOLDS).astype(folds.dtype))
        encoder = replace(self, table=table, folds=folds)
        if not isinstance(self.space, LearnedSpace):
            return _checking_targets(encoder._rescaled(predictor), self.table.shape[0])
        index = with_rows(
            predictor.index, self.space.points(rows), predictor.threads, predictor.params.device
        )
        return _checking_targets(encoder._installed_in(predictor, index), self.table.shape[0])

    def without_rows(self, predictor: Predictor, kept: np.ndarray) -> Predictor:
        encoder = replace(
            self,
            table=self.table.take(kept).without_absent_categories(),
            folds=None if self.folds is None else self.folds[kept],
        )
        encoder = replace(encoder, blocks=tuple(block.confined_to(encoder.table) for block in self.blocks))
        if not isinstance(self.space, LearnedSpace):
            return encoder._rescaled(predictor)
        if (space := confined_to(self.space, encoder.table)) is not self.space:
            return replace(encoder, space=space)._installed_in(predictor)
        index = without_rows(predictor.index, kept, predictor.threads, predictor.params.device)
        return encoder._installed_in(predictor, index)

    def _rescaled(self, predictor: Predictor) -> Predictor:
        space = scale_space(
            self.table, leading_columns(self.blocks, self.used_columns), predictor.targets.encoded, self.scale
        )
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
        of_texts = [it for it in self.blocks if kind_of(self.table.columns[it.columns[0]]) == TEXT]
        texts = {self.table.names[it.columns[0]]: it.model for it in of_texts}
        fitted = _fit(
            predictor.kind,
            predictor.params,
            self.columns,
            self.table,
            targets,
            self.emptied_columns,
            texts,
            self.picture_model,
        )
        return replace(fitted, findings=predictor.findings | fitted.findings)


def fit_table(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    if isinstance(params.class_weight, dict) and 0 in params.class_weight.values():
        raise ValueError(
            "class_weight must be above 0, or a row amid that class gets no vote. To take a class out, "
            f"drop its rows, or give them a sample_weight of 0. Got {params.class_weight}."
        )
    if kind.task == "regression" and data.y is not None:
        data = data._replace(y=without_sentinel(data.y))
    data, unlabelled = fill_unlabelled(data)
    table, texts, picture_model = _read_training(data.X, params)
    columns = Columns(kind.name, table.shape[1], np.array(table.names, object) if has_names(data.X) else None)
    targets = read_targets(kind, params, data, table.shape[0])
    fitted = _fit(kind, params, columns, table, targets, {}, texts, picture_model)
    for notice in wild_target_notices(fitted.targets):
        warn(notice, WildTargetWarning)
    return replace(fitted, findings=fitted.findings | {"n_unlabelled_": unlabelled})


def _read_training(X: Any, params: Params) -> tuple[Table, dict[str, Pretrained | None], Pretrained | None]:
    """Give the table, its columns of free text with their model, and the model if X holds pictures."""
    model = None if params.embed is None else find_model(params.embed)
    if model and model.takes_pictures:
        return embed_pictures(model, X), {}, model
    if model and getattr(X, "ndim", 2) > 2:
        raise ValueError(
            f"The model {model.name!r} embeds text, and not pictures. Try facebook/dinov2-small."
        )
    table, texts = read_with_texts(X, params.free_text)
    if model and not texts:
        raise ValueError(
            f"The model {model.name!r} embeds text, but no column holds free text. Name one as free text, or "
            "drop the model."
        )
    return table, dict.fromkeys(texts, model), None


def _fit(
    kind: Kind,
    params: Params,
    columns: Columns,
    table: Table,
    targets: Targets,
    emptied: dict[str, str],
    texts: dict[str, Pretrained | None],
    picture_model: Pretrained | None,
) -> Predictor:
    """Drop ids, check for leakage, learn or scale the space, and tune the vote.

    `emptied` names the ignored columns whose values an earlier fit did not keep. `texts` names the columns of
    free text, each with the model that embeds it, if any.
    """
    random, threads, weight_unit = params.generator(), thread_count(params.n_jobs), 1.0
    if targets.sample_weights is not None and params.given_k is None:  # only their proportions can matter
        weight_unit = typical_weight(targets.sample_weights)
        targets = _with_weights_times(targets, 1 / weight_unit)
    encoded = targets.encoded
    encoded.require_enough_weight(params.given_k or 1)

    ignored = (find_identifiers(table, columns.names is not None, texts) if params.drop_ids else {}) | emptied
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
    unknown = None
    learning = params.scale == "auto" and params.metric in _LEARNABLE
    blocks, table = fit_blocks(table, used, texts, learning, encoded, sample, random, threads)
    used = leading_columns(blocks, used)
    if learning and (learned := learn_space(table, used, encoded, sample, random, threads)):
        space, scale, folds = learned.space, "learned", learned.folds
        unknown = unknown_if_missing(table, columns_of(space.features), sample.rows, encoded)
        assert space.fold_curves is not None
        is_small = encoded.size <= _ENSEMBLE_ROWS and len(space.features) <= _ENSEMBLE_FEATURES
        left_out = cross_fit(learned.positions, space.fold_curves, folds, metric, threads)
        targets = _damped(targets, params, left_out)
        vote = tune_vote(
            params, left_out, targets, sample, metric_name == "manhattan", FOLDS if is_small else 1
        )
        del left_out  # frees its four indexes before the last is built
        owners = np.array([feature.column for feature in space.features])
        worth = permutation_importances(learned.examples, space.fold_curves, owners, columns.width, random)
        space = space._replace(is_ensemble=vote.weighting.members > 1)
        index = build_index(space.points_at(learned.positions), metric, threads, params.device)
    else:
        scale = params.scale
        if scale == "auto":  # too few rows to learn from, or a metric that needs the columns as they are
            scale = "minmax" if learning else "none"
        space = scale_space(table, used, encoded, scale)
        index = build_index(space.points(table), metric, threads, params.device)
        targets = _damped(targets, params, index)
        vote = tune_vote(params, index, targets, sample, as_learned=False)
        worth, folds = space.spreads(_evenly_spaced(table.take(sample.rows), _SPREAD_ROWS)), None

    encoder = TableEncoder(
        columns,
        table,
        space,
        scale,
        metric_name,
        metric_params,
        ignored,
        _shares(shared_out(blocks, worth)),
        weight_unit,
        folds,
        unknown,
        blocks,
        picture_model,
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


def _damped(targets: Targets, params: Params, index: Index) -> Targets:
    """Weaken the votes of a regressor's wild targets, unless the user has said how many rows vote."""
    if targets.classes is not None or params.given_k is not None:
        return targets
    return targets._replace(
        encoded=with_wild_targets_damped(targets.encoded, index, thread_count(params.n_jobs))
    )


def _checking_targets(predictor: Predictor, first: int) -> Predictor:
    """Name and damp wild targets, if a quick check finds an extreme one among the rows from `first` on."""
    old, new = np.split(predictor.targets.encoded.values[0], [first])
    if (
        predictor.targets.classes is not None
        or (winsorised(new, old[scattered(first, _SPREAD_ROWS)]) == new).all()
    ):
        return predictor
    targets = _damped(predictor.targets, predictor.params, predictor.index)
    for notice in wild_target_notices(targets, first):
        warn(notice, WildTargetWarning)
    return replace(
        predictor, targets=targets, vote=with_feasible_k(predictor.vote, predictor.params, targets)
    )


def _with_weights_times(targets: Targets, factor: float) -> Targets:
    if (encoded := targets.encoded).sample_weights is None:
        return targets
    return targets._replace(
        encoded=EncodedTargets(encoded.values, encoded.class_weights, encoded.sample_weights * factor)
    )


def _used_columns(table: Table, ignored: dict[str, str]) -> list[int]:
    return [column for column, name in enumerate(table.names) if name not in ignored]


def _evenly_spaced(table: Table, most: int) -> Table:
    """Pick at most `most` of the rows, at even steps."""
    return table.take(slice(None, None, -(-table.shape[0] // most)))


def _shares(amounts: np.ndarray) -> np.ndarray:
    return amounts / (amounts.sum() or 1)
