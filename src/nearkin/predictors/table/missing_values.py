"""Answers a query with unknown values from the columns that it has, with a confidence to match.

Intervals and probabilities are calibrated anew, when first needed, on training rows without the same columns.
They are never more confident than under the model's own calibration.
"""

from collections import Counter
from collections.abc import Iterator
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.learning.calibration.intervals import Calibration, Estimates, bounds, calibrate
from nearkin.learning.calibration.probabilities import TemperatureScaling, fit_temperature
from nearkin.learning.metric_learning.cross_fitting import cross_fit
from nearkin.learning.metric_learning.subspaces import UNKNOWN, SubspaceIndex, Subspaces
from nearkin.learning.tuning.leave_one_out import scored_rows
from nearkin.learning.tuning.scoring import Scorer
from nearkin.learning.tuning.sweep import Sweep
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.metrics import Metric
from nearkin.predictors.table.extrapolation import Extrapolation
from nearkin.runtime.arrays import shares_of
from nearkin.runtime.progress import unreported
from nearkin.runtime.threads import lazy
from nearkin.search import Index, scattered
from nearkin.tables.columns import DATE, Table, is_missing, kind_of
from nearkin.tables.duplicates import group_duplicates
from nearkin.tables.encoding.features import LEVEL, columns_of, knot_positions
from nearkin.tables.encoding.spaces import LearnedSpace

if TYPE_CHECKING:
    from nearkin.predictors.predictor import Predictor

_SHARE_ROWS, _CALIBRATION_ROWS, _FEWEST_RESIDUALS = 500, 1000, 20
_FEWEST_RARE_ROWS = 30  # training rows of rare levels that are enough to show what a new level means
_MOST_CROSS_FITTED_ROWS = 20_000  # a metric hardly overfits more rows, so one index does for its four folds
# Each calibration takes a search, so a row's leaves out at most two of the columns that it lacks.
_NOTABLE_SHARE = 0.03  # of the distance, from which the most important of them is left out
_MAJOR_SHARE = 0.1  # from which the second is left out too


class MissingValues:
    """`columns` are those in which a missing value is unknown. In the others, the space has learned it."""

    def __init__(self, space: LearnedSpace, table: Table, columns: list[int], metric: Metric) -> None:
        self._space, self._table, self.columns, self._metric = space, table, columns, metric
        self.owners = np.array([feature.column for feature in space.features])
        self._has_dates = DATE in map(kind_of, table.columns)
        self._calibrations: dict[bytes, Any] = {}
        self._extrapolation: Extrapolation | None = None

    @lazy
    def shares(self) -> np.ndarray:
        """Each column's share in moving the points."""
        spreads = self._space.spreads(self._table.take(scattered(self._table.shape[0], _SHARE_ROWS)))
        return shares_of(spreads)

    @lazy
    def ranking(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns by falling share, and the rank (0 to 2) up to which a calibration leaves each out."""
        order = np.argsort(-self.shares, kind="stable")
        return order, np.digitize(self.shares[order], [_NOTABLE_SHARE, _MAJOR_SHARE])

    @lazy
    def subspaces(self) -> Subspaces:
        return Subspaces(knot_positions(self._space.features, self._table), self._space.members, self._metric)

    @lazy
    def _levels(self) -> dict[int, set[str]]:
        """The case-folded training levels, for each category in which a new level is unknown."""
        found = {}
        for feature in self._space.features:
            if feature.aspect == LEVEL:
                sizes = Counter(self._table.columns[feature.column].tolist())
                if sizes.total() - sum(sizes[level] for level in feature.knots) < _FEWEST_RARE_ROWS:
                    found[feature.column] = {level.casefold() for level in filter(None, sizes)}
        return found

    def unknown(self, rows: Table) -> np.ndarray:
        """A (rows, columns) mask of the unknown values: missing ones, and new levels."""
        mask = np.zeros(rows.shape[::-1], bool)
        for column in self.columns:
            mask[column] = is_missing(rows.columns[column])
        for column, levels in self._levels.items():
            cells = rows.columns[column].tolist()
            if new := {cell for cell in set(cells) if cell and cell.casefold() not in levels}:
                mask[column] |= [cell in new for cell in cells]
        return mask.T

    def search_for(self, index: Index, rows: Table) -> tuple[Index, np.ndarray]:
        """An index that compares each row on its known columns, and the rows as its queries."""
        if not (unknown := self.unknown(rows)).any():
            return index, self._space.points(rows)
        positions = knot_positions(self._space.features, rows)
        positions[unknown[:, self.owners]] = UNKNOWN
        return SubspaceIndex(index, self._space.points_at, self.subspaces), positions

    def soften(
        self, predictor: "Predictor", rows: Table, shares: np.ndarray, probabilities: np.ndarray
    ) -> None:
        """Replace the `probabilities` of rows with unknown values or new dates, given the vote `shares`."""
        unknown, usual = self.unknown(rows), predictor.vote.temperature or TemperatureScaling()
        for some, calibrated in self._by_calibration(unknown):
            power, smoothing = self.temperature_without(predictor, calibrated)
            # The more a row lacks besides, the less reason there is to depart from the vote itself.
            known: Any = self._share_of(~unknown[some])[:, None] / (self._share_of(~calibrated[None])[0] or 1)
            faded = TemperatureScaling(power**known, usual.smoothing + known * (smoothing - usual.smoothing))
            probabilities[some] = faded.apply(shares[some])
        if self._has_dates:
            self._beyond_range(predictor).soften(predictor, rows, probabilities)

    def _beyond_range(self, predictor: "Predictor") -> Extrapolation:
        if self._extrapolation is None:
            self._extrapolation = Extrapolation(self._space, self._table, self.shares, predictor.targets)
        return self._extrapolation

    def widen(
        self,
        predictor: "Predictor",
        rows: Table,
        estimates: Estimates,
        intervals: np.ndarray,
        coverage: float,
    ) -> None:
        """Widen (rows, 1, 2) intervals, in place, for missing values and those beyond the training range."""
        usual = (intervals[:, 0, 1] - intervals[:, 0, 0]) / 2
        margins = usual.copy()
        for some, least in self._least_margins(predictor, rows, estimates, coverage):
            margins[some] = np.maximum(margins[some], least)
        margins = np.hypot(margins, self._beyond_range(predictor).margins(predictor, rows, coverage))
        intervals[:, 0] += np.outer(margins - usual, [-1, 1])

    def _least_margins(
        self, predictor: "Predictor", rows: Table, estimates: Estimates, coverage: float
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Yield some rows' numbers, with half-widths that their intervals need."""

        def margins(some: np.ndarray, calibration: Calibration | None) -> Any:
            if calibration is None or (count := len(calibration.weights)) < _FEWEST_RESIDUALS:
                return 0.0
            own = Estimates(*(part[:, some] for part in estimates))
            return np.ptp(bounds(own, calibration, min(coverage, count / (count + 1)))[:, 0], axis=1) / 2

        floors, predictions, ratios, weights, left_out = predictor.calibration
        unknown = self.unknown(rows)
        for some, calibrated in self._by_calibration(unknown):
            yield some, margins(some, self._calibration_without(predictor, calibrated))
            # Where a row lacks much more than that, its error may be the whole spread of its neighbours.
            some = some[self._share_of(unknown[some] & ~calibrated) > _MAJOR_SHARE]
            yield some, NormalDist().inv_cdf(0.5 + coverage / 2) * (estimates.spreads[0, some] + floors[0])
        # Where a missing value is learned, the model's own residuals include rows without it.
        for column in set(np.flatnonzero(self.shares >= _NOTABLE_SHARE).tolist()).difference(self.columns):
            if len(some := np.flatnonzero(is_missing(rows.columns[column]))):
                alike = is_missing(self._table.columns[column][left_out])
                yield (
                    some,
                    margins(
                        some, Calibration(floors, predictions[:, alike], ratios[:, alike], weights[alike])
                    ),
                )

    def _share_of(self, columns: np.ndarray) -> np.ndarray:
        """Add up the shares in each row of a mask, in an order that does not depend on the other rows."""
        return np.cumsum(columns * self.shares, axis=1)[:, -1]

    def _by_calibration(self, unknown: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the numbers of some rows with unknown values, and a mask of the columns to calibrate for."""
        if not len(lacking := np.flatnonzero(unknown.any(axis=1))):
            return
        order, lowest_ranks = self.ranking
        ranked = unknown[lacking][:, order]
        ranked &= np.cumsum(ranked, axis=1, dtype=np.int32) <= lowest_ranks
        patterns, numbers = np.unique(ranked, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns[:, np.argsort(order)]):
            yield lacking[numbers == number], pattern

    def temperature_without(self, predictor: "Predictor", columns: np.ndarray) -> TemperatureScaling:
        usual = predictor.vote.temperature or TemperatureScaling()
        own = self._calibration_without(predictor, columns) or usual
        return TemperatureScaling(min(own.power, usual.power), max(own.smoothing, usual.smoothing))

    def _calibration_without(self, predictor: "Predictor", columns: np.ndarray) -> Any:
        """A regressor's `Calibration` or a classifier's `TemperatureScaling`. None if none can be made."""
        if (key := columns.tobytes()) not in self._calibrations:
            with unreported():
                self._calibrations[key] = self._calibrate(predictor, columns) if columns.any() else None
        return self._calibrations[key]

    def _calibrate(self, predictor: "Predictor", columns: np.ndarray) -> Any:
        encoded, rule, threads = predictor.targets.encoded, predictor.rule, predictor.threads
        groups, k = predictor.targets.groups, rule.k or 1
        if groups is None and predictor.findings["n_copies_"]:
            used = [self._table.columns[column] for column in columns_of(self._space.features)]
            groups = group_duplicates(used, encoded.values[0])
        if k > encoded.weight_without_one(groups):
            return None
        index = self._left_out_index(predictor, columns[self.owners])
        if encoded.class_weights is None:
            return calibrate(index, encoded, rule, threads, groups, _CALIBRATION_ROWS)
        own, weights = scored_rows(encoded, Scorer(), _CALIBRATION_ROWS)
        sweep = Sweep(NeighborQuery(index, encoded, None, threads, own, groups), k, rule.tie_break)
        return fit_temperature(sweep.class_shares(k, rule.weighting), weights, len(own))

    def _left_out_index(self, predictor: "Predictor", unknown: np.ndarray) -> Index:
        """An index without some features, in which to predict training rows."""
        encoder: Any = predictor.encoder
        space, folds, threads = self._space, encoder.folds, predictor.threads
        if space.fold_curves is None or folds is None or len(folds) > _MOST_CROSS_FITTED_ROWS:
            return self.subspaces.index(unknown, threads)
        known = np.repeat(~unknown, [feature.size for feature in space.features])
        return cross_fit(
            self.subspaces.positions, space.fold_curves * known[:, None], folds, self._metric, threads
        )
