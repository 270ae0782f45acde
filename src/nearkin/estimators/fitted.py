"""One view of a fitted estimator of any kind, so that the commands need not know how each keeps its state."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearkin.learning.counting import Ballots
from nearkin.learning.novelty import far_limit, far_rows
from nearkin.learning.poll import Collector, Poll
from nearkin.learning.scoring import Judge
from nearkin.runtime.threads import lazy, thread_count
from nearkin.search import Neighbors, stacked
from nearkin.tables.changes import Profile, Watch
from nearkin.tables.columns import Table
from nearkin.tables.copies import number_values
from nearkin.tables.repeats import number_sparse_rows, repeated, repeated_in_table

_SLIGHT = 0.1  # of an equal share in the distance
_MOST_WATCHED_COLUMNS = 500  # a plain model with more has pixels or words, which mean little one by one


class Classified(NamedTuple):
    labels: np.ndarray
    numbers: np.ndarray  # the labels' positions in `classes_`; NaN where a radius holds no row
    shares: np.ndarray  # (queries, classes)


class _NotingPoll(Poll):
    """Notes in `gaps` how far each query lies from its nearest row, as the voters are found."""

    def __init__(self, poll: Poll) -> None:
        vars(self).update(vars(poll))
        self.gaps = np.full(self.size, np.nan)

    def nearest(self, k: int, collect: Collector, list_ties: bool = False) -> None:
        super().nearest(k, partial(self._note, collect), list_ties)

    def within(self, radius: Any, collect: Collector) -> None:
        super().within(radius, partial(self._note, collect))

    def _note(self, collect: Collector, ballots: Ballots) -> None:
        listed = (ballots.positions >= 0) & (np.diff(ballots.offsets) > 0)
        self.gaps[ballots.positions[listed]] = ballots.distances[ballots.offsets[:-1][listed]]
        collect(ballots)


class Inquiry:
    """Checked rows, put to an estimator. Each method searches once."""

    def __init__(self, estimator: Any, rows: Any) -> None:
        self._estimator, self.rows, self.poll = estimator, rows, _NotingPoll(estimator._poll(rows))

    def classes(self) -> Classified:
        """What `predict` and `predict_proba` give."""
        answers, (shares,) = self._estimator._verdict(self.poll, probabilities=True)
        return Classified(self._estimator._decode(answers), answers[0], shares)

    def values(self) -> np.ndarray:
        """What `predict` gives, for one target."""
        return self._estimator.predict(self.poll).ravel()

    def intervals(self, coverage: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, and the lower and upper bounds that `predict_interval` gives."""
        predictions, intervals = self._estimator._estimate(self.poll, coverage)
        lower, upper = intervals[:, 0].T
        # Where a radius is empty, `predict` has a warning to give.
        return self.values() if np.isnan(lower).any() else predictions[0], lower, upper


class Fitted:
    """Wherever a method takes X, it is what the estimator's own methods take."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    @property
    def size(self) -> int:
        """The number of rows or prototypes that it keeps."""
        return self._estimator._index.shape[0]

    @property
    def outputs(self) -> int:
        voters = getattr(self._estimator, "_voters", None)
        return len(voters.outputs) if voters else 0

    @property
    def has_prototypes(self) -> bool:
        return hasattr(self._estimator, "prototypes_")

    @property
    def table(self) -> Table | None:
        """The training rows of an estimator that takes raw tables."""
        return getattr(self._estimator, "_table", None)

    @property
    def images(self) -> np.ndarray | None:
        """The training images or prototypes of an estimator that takes images as such."""
        kept = getattr(self._estimator, "images_", getattr(self._estimator, "prototypes_", None))
        return kept if kept is not None and kept.ndim > 2 else None

    @property
    def rows(self) -> Any:
        """The training rows as they were given: `table`, `images`, or a matrix. Not for prototypes."""
        return self.table or (self._estimator._fit_X if self.images is None else self.images)

    def as_seen(self, X: Any) -> Any:
        """X in the form of `rows`."""
        return getattr(self._estimator, "prepare", self._estimator._query_rows)(X)

    @property
    def targets(self) -> np.ndarray:
        return self._estimator._decode(self._estimator._voters.targets)

    def class_sizes(self, *, weighted: bool) -> np.ndarray:
        """How many of each class it keeps or, if `weighted`, how many those stand for."""
        numbers = self._estimator._voters.targets[0].astype(np.intp)
        return np.bincount(numbers, self._masses if weighted else None, len(self._estimator.classes_))

    @property
    def mean_target(self) -> float:
        return float(np.average(self.targets.ravel(), weights=self._masses))

    @property
    def _masses(self) -> np.ndarray | None:
        return getattr(self._estimator, "prototype_counts_", self._estimator._voters.masses)

    def regroup(self, groups: np.ndarray) -> None:
        """Replace the `groups` that `fit` was given."""
        self._estimator._keep_groups(groups)

    def ask(self, X: Any) -> Inquiry:
        return Inquiry(self._estimator, self._estimator._query_rows(X))

    def score(self, answers: np.ndarray, truth: np.ndarray, shares: np.ndarray) -> float:
        """Its own `scoring` of values, or of class numbers with their probabilities."""
        estimator = self._estimator
        judge = Judge(estimator.scoring, estimator._decode, getattr(estimator, "classes_", None))
        try:
            scores = judge.scores(answers.reshape(1, -1, 1).copy(), truth[None], None, lambda _: [shares])
        except ValueError:  # some measures need each class among the rows
            return np.nan
        return float(scores[0])

    def nearest(self, X: Any, k: int) -> Neighbors:
        """In the distance that it votes by. None asks for each of its own rows' nearest others."""
        estimator, threads = self._estimator, thread_count(None)
        points = estimator._points(estimator._query_rows(X))  # first, since it may move the index to a GPU
        index = estimator._index
        return index.nearest_others(k, threads) if X is None else index.nearest(points, k, threads)

    def far_limit(self) -> float:
        """A row that is further than this from all training rows is unlike them. Prototypes cannot tell."""
        return np.inf if self.has_prototypes else far_limit(self._estimator._index, thread_count(None))

    def is_far(self, asked: Inquiry, limit: float) -> np.ndarray:
        """Call this after the answer, whose search it uses."""
        rows, poll = asked.rows, asked.poll
        far = poll.gaps > limit
        if len(unseen := np.flatnonzero(np.isnan(poll.gaps))):  # a lone query, or one with an empty radius
            far[unseen] = far_rows(poll.index, poll.points(unseen), limit, poll.threads)
        for at, (low, high) in self._ranges.items():
            far |= (rows.columns[at] < low - (high - low)) | (rows.columns[at] > high + (high - low))
        return far

    @lazy
    def _ranges(self) -> dict[int, tuple[float, float]]:
        """Of the numbers in a learned distance, which takes a value beyond a range for that range's end."""
        if self.table is None or self._estimator.scale_ != "learned":
            return {}
        shares = self._estimator.feature_importances_
        return {
            at: (float(np.nanmin(values)), float(np.nanmax(values)))
            for at, values in enumerate(self.table.columns)
            if values.dtype.kind in "fiu" and shares[at] * len(shares) >= _SLIGHT
        }

    def repeats(self, X: Any) -> np.ndarray:
        """Mark the rows of X that equal a training row. Prototypes show none."""
        if self.table:
            return repeated_in_table(self.table, self.as_seen(X), self._estimator._used_columns())
        if self.has_prototypes:
            return np.zeros(len(X), bool)
        if issparse(self.rows):
            numbers = number_sparse_rows(stacked([self.rows, self.as_seen(X)]))
            return np.isin(numbers[self.size :], numbers[: self.size])
        return repeated(self.rows, self.as_seen(X))

    def number_rows(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Number the training rows and the rows of X, so that equal rows share a number.

        Unlike `repeats`, this compares every column that a later fit could use.
        """
        new = self._estimator._new_rows(X)
        if self.table:
            pairs = ((self.table.columns[at], new.columns[at]) for at in self._estimator._used_columns())
            both = np.column_stack([number_values(np.concatenate(pair)) for pair in pairs])
        elif issparse(self.rows):
            both = number_sparse_rows(stacked([self.rows, new]))[:, None]
        else:
            both = np.concatenate([self.rows.reshape(self.size, -1), new]) + 0  # turns -0 into 0
        whole_rows = np.ascontiguousarray(both).view(f"V{both[0].nbytes}").ravel()
        numbers = np.unique(whole_rows, return_inverse=True)[1]
        return numbers[: self.size], numbers[self.size :]

    def profile(self, names: list[str]) -> Profile | None:
        """What is usual in each column. None for images, for radians, and where it keeps no rows."""
        if self.table:
            return self._estimator._profile()
        plain = self._estimator.metric not in ("learned", "haversine") and isinstance(self.rows, np.ndarray)
        if not plain or not 0 < len(names) <= _MOST_WATCHED_COLUMNS:
            return None
        return Profile(Table(names, list(self.rows.T)), list(range(len(names))))


class InputWatch:
    """Finds the columns in which the rows that it is shown differ from an estimator's training rows."""

    def __init__(self, fitted: Fitted, names: list[str]) -> None:
        profile = fitted.profile(names)
        self._fitted, self._names, self._watch = fitted, names, profile and Watch(profile)

    def see(self, X: Any) -> None:
        if self._watch:
            rows = self._fitted.as_seen(X)
            self._watch.see(rows if isinstance(rows, Table) else Table(self._names, list(rows.T)))

    def changes(self) -> dict[str, str]:
        return self._watch.changes() if self._watch else {}
