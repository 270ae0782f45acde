"""Questions to a predictor beyond its answers: how far rows lie, which repeat, and what has drifted."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearkin.learning.novelty import far_limit, far_rows
from nearkin.learning.voting.counting import NeighborBatch
from nearkin.learning.voting.neighbor_query import Collector, NeighborQuery
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.table import TableEncoder
from nearkin.predictors.vote import scorer_for
from nearkin.runtime.threads import lazy
from nearkin.search import Neighbors
from nearkin.tables.columns import Table
from nearkin.tables.diagnostics.drift import DriftMonitor, TrainingProfile
from nearkin.tables.diagnostics.overlap import number_rows, number_table_rows

_SLIGHT = 0.1  # of an equal share in the distance
_MOST_WATCHED_COLUMNS = 500  # a plain model with more has pixels or words, which mean little one by one


class Classified(NamedTuple):
    labels: np.ndarray
    numbers: np.ndarray  # the labels' positions in `classes_`; NaN where a radius holds no row
    shares: np.ndarray  # (queries, classes)


class _RecordingQuery(NeighborQuery):
    """Records how far each query lies from its nearest row, while the neighbours are found for a vote."""

    def __init__(self, query: NeighborQuery) -> None:
        super().__init__(query.index, query.encoded, query.queries, query.threads)
        self.nearest_distances = np.full(self.size, np.nan)

    def nearest(self, k: int, collect: Collector, list_ties: bool = False) -> None:
        super().nearest(k, partial(self._record, collect), list_ties)

    def within(self, radius: Any, collect: Collector) -> None:
        super().within(radius, partial(self._record, collect))

    def _record(self, collect: Collector, lists: NeighborBatch) -> None:
        filled = (lists.positions >= 0) & (np.diff(lists.offsets) > 0)
        self.nearest_distances[lists.positions[filled]] = lists.distances[lists.offsets[:-1][filled]]
        collect(lists)


class Inquiry:
    """Checked rows, put to a predictor. Each method searches once."""

    def __init__(self, predictor: Predictor, rows: Any) -> None:
        self._predictor, self.rows, self.query = predictor, rows, _RecordingQuery(predictor.query(rows))

    def classes(self) -> Classified:
        """What `predict` and `predict_proba` give."""
        answers, (shares,) = self._predictor.count_votes(self.query, probabilities=True)
        return Classified(self._predictor.decode(answers), answers[0], shares)

    def values(self) -> np.ndarray:
        """What `predict` gives, for one target."""
        return self._predictor.predict(self.query).ravel()

    def intervals(self, coverage: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, and the lower and upper bounds that `predict_interval` gives."""
        predictions, intervals = self._predictor.predict_intervals(self.query, coverage)
        lower, upper = intervals[:, 0].T
        # Where a radius is empty, `predict` has a warning to give.
        return self.values() if np.isnan(lower).any() else predictions[0], lower, upper


class Fitted:
    """Wherever a method takes X, it is what the estimator's own methods take."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.size = predictor, predictor.size
        self.outputs = len(predictor.targets.encoded.outputs)
        self.has_prototypes = predictor.kind.family == "prototypes"
        self._encoder: Any = predictor.encoder

    @property
    def table(self) -> Table | None:
        """The training rows of a model that takes raw tables."""
        return self._encoder.table if isinstance(self._encoder, TableEncoder) else None

    @property
    def images(self) -> np.ndarray | None:
        """The training images or prototypes of a model that takes images as such."""
        attributes = self.predictor.attributes()
        kept = attributes.get("images_", attributes.get("prototypes_"))
        return kept if kept is not None and kept.ndim > 2 else None

    @property
    def rows(self) -> Any:
        """The training rows as they were given: `table`, `images`, or a matrix. Not for prototypes."""
        return self.predictor.training_rows if self.images is None else self.images

    def as_seen(self, X: Any) -> Any:
        """X in the form of `rows`."""
        rows = self.predictor.read(X)
        return rows.reshape(-1, *self.rows.shape[1:]) if self.predictor.kind.family == "images" else rows

    @property
    def targets(self) -> np.ndarray:
        return self.predictor.targets.y()

    def class_sizes(self, *, weighted: bool) -> np.ndarray:
        """How many of each class it keeps or, if `weighted`, how many those stand for."""
        targets = self.predictor.targets
        numbers = targets.encoded.values[0].astype(np.intp)
        return np.bincount(numbers, self._weights if weighted else None, len(targets.public_classes))

    @property
    def mean_target(self) -> float:
        return float(np.average(self.targets.ravel(), weights=self._weights))

    @property
    def _weights(self) -> np.ndarray | None:
        return self.predictor.findings.get("prototype_counts_", self.predictor.targets.sample_weights)

    def ask(self, X: Any) -> Inquiry:
        return Inquiry(self.predictor, self.predictor.read(X))

    def score(self, answers: np.ndarray, truth: np.ndarray, shares: np.ndarray) -> float:
        """Its own `scoring` of values, or of class numbers with their probabilities."""
        scorer = scorer_for(self.predictor.params, self.predictor.targets)
        try:
            scores = scorer.scores(answers.reshape(1, -1, 1).copy(), truth[None], None, lambda _: [shares])
        except ValueError:  # some measures need each class among the rows
            return np.nan
        return float(scores[0])

    def nearest(self, X: Any, k: int) -> Neighbors:
        """In the distance that it votes by. None asks for each of its own rows' nearest others."""
        return self.predictor.nearest(self.predictor.read(X), k)

    def far_limit(self) -> float:
        """A row that is further than this from all training rows is unlike them. Prototypes cannot tell."""
        return np.inf if self.has_prototypes else far_limit(self.predictor.index, self.predictor.threads)

    def is_far(self, asked: Inquiry, limit: float) -> np.ndarray:
        """Call this after the answer, whose search it uses."""
        rows, query = asked.rows, asked.query
        far = query.nearest_distances > limit
        if len(
            unseen := np.flatnonzero(np.isnan(query.nearest_distances))
        ):  # a lone query, or an empty radius
            far[unseen] = far_rows(query.index, query.points(unseen), limit, query.threads)
        for at, (low, high) in self._ranges.items():
            far |= (rows.columns[at] < low - (high - low)) | (rows.columns[at] > high + (high - low))
        return far

    @lazy
    def _ranges(self) -> dict[int, tuple[float, float]]:
        """Of the numbers in a learned distance, which takes a value beyond a range for that range's end."""
        if self.table is None or self._encoder.scale != "learned":
            return {}
        shares = self._encoder.importances
        return {
            at: (float(np.nanmin(values)), float(np.nanmax(values)))
            for at, values in enumerate(self.table.columns)
            if values.dtype.kind in "fiu" and shares[at] * len(shares) >= _SLIGHT
        }

    def repeats(self, X: Any) -> np.ndarray:
        """Mark the rows of X that equal a training row. Prototypes show none."""
        if self.has_prototypes:
            return np.zeros(len(X), bool)
        held, asked = self._numbered(self.predictor.read(X))
        return np.isin(asked, held)

    def number_rows(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Number the training rows and the rows of X, so that equal rows share a number."""
        return self._numbered(self._encoder.read_new(X, self.predictor))

    def _numbered(self, new: Any) -> tuple[np.ndarray, np.ndarray]:
        if self.table:
            return number_table_rows(self.table, new, self._encoder.used_columns)
        return number_rows(self.predictor.training_rows, new)

    def profile(self, names: list[str]) -> TrainingProfile | None:
        """What is usual in each column. None for images, for radians, and where it keeps no rows."""
        if self.table:
            return self._encoder.profile
        plain = self.predictor.kind.family == "matrix" and self._encoder.metric != "haversine"
        if not plain or issparse(self.rows) or not 0 < len(names) <= _MOST_WATCHED_COLUMNS:
            return None
        return TrainingProfile(Table(names, list(self.rows.T)), list(range(len(names))))


class InputWatch:
    """Finds the columns in which the rows that it is shown differ from an estimator's training rows."""

    def __init__(self, fitted: Fitted, names: list[str]) -> None:
        profile = fitted.profile(names)
        self._fitted, self._names, self._watch = fitted, names, profile and DriftMonitor(profile)

    def see(self, X: Any) -> None:
        if self._watch:
            rows = self._fitted.as_seen(X)
            self._watch.see(rows if isinstance(rows, Table) else Table(self._names, list(rows.T)))

    def changes(self) -> dict[str, str]:
        return self._watch.changes() if self._watch else {}
