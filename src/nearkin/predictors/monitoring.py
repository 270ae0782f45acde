"""Detects queries that are unlike the training rows: single far rows, and drift in whole columns."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.learning.novelty import far_limit, far_rows
from nearkin.learning.voting.counting import NeighborBatch
from nearkin.learning.voting.neighbor_query import Collector, NeighborQuery
from nearkin.predictors.contents import has_prototypes, stored_table
from nearkin.predictors.predictor import Predictor
from nearkin.tables.columns import Table
from nearkin.tables.diagnostics.drift import DriftMonitor, TrainingProfile

_LEAST_IMPORTANCE = 0.1  # as a share of the average column's. The range of a lesser column is not checked
_MOST_MONITORED_COLUMNS = 500  # a plain model with more has pixels or words, which mean little one by one


class RecordingQuery(NeighborQuery):
    """A neighbour query that records each row's distance to its nearest neighbour, during the vote."""

    def __init__(self, predictor: Predictor, rows: Any) -> None:
        query = predictor.query(rows)
        super().__init__(query.index, query.encoded, query.queries, query.threads)
        self.input_rows, self.nearest_distances = rows, np.full(self.size, np.nan)

    def nearest(self, k: int, collect: Collector, list_ties: bool = False) -> None:
        super().nearest(k, partial(self._record, collect), list_ties)

    def within(self, radius: Any, collect: Collector) -> None:
        super().within(radius, partial(self._record, collect))

    def _record(self, collect: Collector, lists: NeighborBatch) -> None:
        filled = (lists.positions >= 0) & (np.diff(lists.offsets) > 0)
        self.nearest_distances[lists.positions[filled]] = lists.distances[lists.offsets[:-1][filled]]
        collect(lists)


def distance_limit(predictor: Predictor) -> float:
    """The distance from all training rows beyond which a row is far. Prototypes alone cannot tell it."""
    return np.inf if has_prototypes(predictor) else far_limit(predictor.index, predictor.threads)


def column_limits(predictor: Predictor) -> dict[int, tuple[float, float]]:
    """For numeric columns, the values beyond which a row is far: the training range, tripled.

    A learned distance clips each value to the training range, so it cannot show this by itself.
    """
    encoder: Any = predictor.encoder
    if (table := stored_table(predictor)) is None or encoder.scale != "learned":
        return {}
    limits, shares = {}, encoder.distance_shares
    for at, values in enumerate(table.columns):
        if values.dtype.kind in "fiu" and values.ndim == 1 and shares[at] * len(shares) >= _LEAST_IMPORTANCE:
            low, high = float(np.nanmin(values)), float(np.nanmax(values))
            limits[at] = low - (high - low), high + (high - low)
    return limits


def find_far_rows(query: RecordingQuery, limit: float, limits: dict[int, tuple[float, float]]) -> np.ndarray:
    """Mark the rows beyond `distance_limit` or `column_limits`. Call this after the vote."""
    far = query.nearest_distances > limit
    unrecorded = np.flatnonzero(np.isnan(query.nearest_distances))  # a single query, or an empty radius
    if len(unrecorded):
        far[unrecorded] = far_rows(query.index, query.points(unrecorded), limit, query.threads)
    for at, (low, high) in limits.items():
        far |= (query.input_rows.columns[at] < low) | (query.input_rows.columns[at] > high)
    return far


class DriftTracker:
    """Finds the columns in which batches of rows differ from a predictor's training rows."""

    def __init__(self, predictor: Predictor, names: list[str]) -> None:
        profile = _training_profile(predictor, names)
        self._names, self._monitor = names, profile and DriftMonitor(profile)

    def observe(self, rows: Any) -> None:
        """Take in a batch, in the form that `Predictor.read` gives."""
        if self._monitor:
            self._monitor.observe(rows if isinstance(rows, Table) else Table(self._names, list(rows.T)))

    def drifted_columns(self) -> dict[str, str]:
        """Say what has changed, for each column that has drifted in the rows so far."""
        return self._monitor.changes() if self._monitor else {}


def _training_profile(predictor: Predictor, names: list[str]) -> TrainingProfile | None:
    """What is usual in each column. None for images, prototypes, radians, and sparse or very wide rows."""
    encoder: Any = predictor.encoder
    if stored_table(predictor):
        return encoder.profile
    if predictor.kind.family != "matrix" or encoder.metric == "haversine":
        return None
    if issparse(rows := predictor.training_rows) or not 0 < len(names) <= _MOST_MONITORED_COLUMNS:
        return None
    return TrainingProfile(Table(names, list(rows.T)), list(range(len(names))))
