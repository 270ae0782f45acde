"""The encoder of the Auto estimators: turns the rows of a raw table into points."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.learning.calibration.intervals import Estimates
from nearkin.learning.metric_learning.cross_fitting import CrossFitted, cross_fit
from nearkin.learning.metric_learning.subspaces import UNKNOWN, SubspaceIndex
from nearkin.learning.metric_learning.training import FOLDS
from nearkin.metrics import resolve_metric
from nearkin.predictors.encoder import Comparison, UpdatableEncoder
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.table.embedded_pictures import embed_pictures
from nearkin.predictors.table.missing_values import MissingValues
from nearkin.predictors.table.targets import check_added_targets
from nearkin.predictors.vote import with_feasible_k
from nearkin.runtime.arrays import shares_of
from nearkin.runtime.threads import lazy
from nearkin.runtime.warn import warn
from nearkin.search import Index, build_index, with_rows, without_rows
from nearkin.tables.blocks.block import Block, KnownValues
from nearkin.tables.blocks.columns import (
    divided_among_columns,
    leading_columns,
    with_embedding_columns,
)
from nearkin.tables.blocks.pretrained import Pretrained
from nearkin.tables.columns import Table, is_missing
from nearkin.tables.diagnostics.drift import DriftMonitor, TrainingProfile
from nearkin.tables.diagnostics.warnings import (
    ChangedInputWarning,
    drift_notice,
)
from nearkin.tables.encoding.features import columns_of, knot_positions
from nearkin.tables.encoding.fitting import (
    scale_space,
)
from nearkin.tables.encoding.forgetting import confined_to
from nearkin.tables.encoding.spaces import LearnedSpace, ScaledSpace
from nearkin.tables.reading import read_like

_TYPICAL_ROWS = 200  # training rows that show how far apart rows typically are
SPREAD_ROWS = 500  # training rows that show how far each column moves the points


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
    picture_model: Pretrained | None = None  # if given, the table holds its embeddings of pictures

    @lazy
    def known_values(self) -> dict[int, KnownValues]:
        blocks = {block.columns[0]: block for block in self.blocks}
        return {at: KnownValues(it, it.values(self.table), self.table.axes[at]) for at, it in blocks.items()}

    @property
    def used_columns(self) -> list[int]:
        return self.table.positions_without(self.ignored)

    @property
    def emptied_columns(self) -> dict[str, str]:
        """The ignored columns whose values are not kept, each with its reason."""
        values = dict(zip(self.table.names, self.table.columns, strict=True))
        return {name: reason for name, reason in self.ignored.items() if is_missing(values[name]).all()}

    @lazy
    def distance_shares(self) -> np.ndarray:
        """How far each column moves the points, as a share of all columns."""
        return shares_of(
            divided_among_columns(self.blocks, self.space.spreads(self.table.thinned(SPREAD_ROWS)))
        )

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
        return {} if rows is None else DriftMonitor(self.profile).observe(rows).changes()

    def warn_of_drift(self, rows: Table | None) -> None:
        for column, change in self.drift(rows).items():
            warn(drift_notice(column, change), ChangedInputWarning)

    def read(self, X: Any, predictor: Predictor) -> Table:
        return self._read(X, with_embedding_columns(self.blocks, columns_of(self.space.features)))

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
        typical = [space.parts(table.thinned(_TYPICAL_ROWS)) for space in spaces]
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
            terms, usual = (
                divided_among_columns(self.blocks, terms),
                divided_among_columns(self.blocks, usual.mean(axis=0)),
            )
            yield Comparison(table.names, cells, table.cells(found), terms, usual)

    def with_rows(self, predictor: Predictor, rows: Table) -> Predictor:
        table, folds = self.table.followed_by(rows), self.folds
        if folds is not None:  # no fold has seen the new rows, so any will do
            folds = np.append(folds, (np.arange(len(folds), table.shape[0]) % FOLDS).astype(folds.dtype))
        encoder = replace(self, table=table, folds=folds)
        if not isinstance(self.space, LearnedSpace):
            return check_added_targets(encoder._rescaled(predictor), self.table.shape[0])
        index = with_rows(
            predictor.index, self.space.points(rows), predictor.threads, predictor.params.device
        )
        return check_added_targets(encoder._installed_in(predictor, index), self.table.shape[0])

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
        from nearkin.predictors.table.fitting import refit_table  # which imports this module

        return refit_table(predictor, self)


def drifted_columns(predictor: Predictor, X: Any) -> dict[str, str]:
    assert isinstance(predictor.encoder, TableEncoder)
    return predictor.encoder.drift(predictor.read(X))
