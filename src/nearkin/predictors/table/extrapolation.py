"""Widens intervals for dates and numbers beyond the training range, to which a learned space clips them.

A rolling-origin backtest shows what that costs. It cuts the training rows at several values of the column,
predicts the rows beyond each cut from those before it, and fits the extra squared error to the *horizon*: the
distance from the cut. That error grows in a straight line for a random walk, and as a square for a trend.

A classifier's error is 0 or 1, and its confidence falls by the extra error. Only its dates are tested: a cut
through a measurement would hide whole classes, though its extreme values are the easiest to classify.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import vote
from nearkin.predictors.targets import Targets
from nearkin.runtime.progress import unreported
from nearkin.search import build_index, scattered
from nearkin.tables.columns import DATE, Table, kind_of
from nearkin.tables.encoding.features import VALUE, Feature, knot_positions
from nearkin.tables.encoding.spaces import LearnedSpace

if TYPE_CHECKING:
    from nearkin.predictors.predictor import Predictor

_CUTS = np.linspace(0.3, 0.95, 14)  # as quantiles of the column
_MOST_ROWS, _FEWEST_ROWS, _QUERIES_A_CUT, _BINS = 5000, 30, 60, 12
_LEAST_SHARE = 0.02  # of the distance. A lesser column is not tested
_STANDARD_ERRORS, _LEAST_EXCESS = 3, 0.1  # the extra error must be clear, and this share of the usual error
_DEGREES_OF_FREEDOM = 5  # one history shows only a few independent long horizons
_MOST_LOST = 0.95  # of the confidence that a class has beyond its share
_LONGEST_HORIZON = 1e6  # in training ranges: its square stays finite


class _Growth(NamedTuple):
    """The extra squared error by horizon: as measured in some bins, and as a quadratic for beyond them."""

    horizons: np.ndarray = np.zeros(1)
    errors: np.ndarray = np.zeros(1)
    coefficients: np.ndarray = np.zeros(3)

    def at(self, horizons: np.ndarray) -> np.ndarray:
        fitted = np.polynomial.polynomial.polyval(horizons, self.coefficients)
        return np.maximum(fitted, np.interp(horizons, self.horizons, self.errors))


class Extrapolation:
    """Backtests a column when a query first lies beyond its range, and keeps the result."""

    def __init__(self, space: LearnedSpace, table: Table, shares: np.ndarray, targets: Targets) -> None:
        self._space, self._table, sample_weights = space, table, targets.sample_weights
        self._voting = np.arange(table.shape[0]) if sample_weights is None else np.flatnonzero(sample_weights)
        self._growths: dict[tuple[int, int], _Growth] = {}
        self._ranges: dict[int, tuple[float, float]] = {}  # of each feature that is tested, by its number
        for number, feature in enumerate(space.features):
            is_tested = targets.classes is None or kind_of(table.columns[feature.column]) == DATE
            if is_tested and feature.aspect == VALUE and shares[feature.column] >= _LEAST_SHARE:
                values = _finite_values(feature, table)[self._voting]
                if (low := np.fmin.reduce(values)) < (high := np.fmax.reduce(values)):
                    self._ranges[number] = low, high

    def margins(self, predictor: "Predictor", rows: Table, coverage: float) -> np.ndarray:
        """The half-width of an interval for each row's extra error alone, which is 0 inside the ranges."""
        if not (variances := self._extra_errors(predictor, rows)).any():
            return variances
        from scipy.special import stdtrit

        return stdtrit(_DEGREES_OF_FREEDOM, (1 + coverage) / 2) * np.sqrt(variances)

    def soften(self, predictor: "Predictor", rows: Table, probabilities: np.ndarray) -> None:
        """Mix `probabilities` with a uniform distribution, in place, so the classes keep their order.

        The likeliest class loses the extra error, but keeps more than its share of the training rows.
        """
        if not len(some := np.flatnonzero(errors := self._extra_errors(predictor, rows))):
            return
        own, uniform = probabilities[some], 1 / probabilities.shape[1]
        encoded = predictor.targets.encoded
        sizes = np.bincount(encoded.values[0].astype(np.intp), encoded.sample_weights, own.shape[1])
        tops, floors = own.max(axis=1), np.maximum(sizes[own.argmax(axis=1)] / sizes.sum(), uniform)
        losses = np.minimum(errors[some], _MOST_LOST * (tops - floors).clip(0))
        probabilities[some] += (losses / (tops - uniform).clip(1e-12))[:, None] * (uniform - own)

    def _extra_errors(self, predictor: "Predictor", rows: Table) -> np.ndarray:
        errors = np.zeros(rows.shape[0])
        for number, (low, high) in self._ranges.items():
            values = _finite_values(self._space.features[number], rows)
            for side, excess in ((1, values - high), (-1, low - values)):
                if (beyond := excess > 0).any():
                    horizons = np.minimum(excess[beyond], _LONGEST_HORIZON * (high - low)) / (high - low)
                    own = self._growth(predictor, number, side).at(horizons)
                    # Columns that leave their ranges together, such as two dates, show the same error.
                    errors[beyond] = np.maximum(errors[beyond], own)
        return errors

    def _growth(self, predictor: "Predictor", number: int, side: int) -> _Growth:
        if (number, side) not in self._growths:
            with unreported():
                self._growths[number, side] = _fit_growth(*self._backtest(predictor, number, side))
        return self._growths[number, side]

    def _backtest(self, predictor: "Predictor", number: int, side: int) -> np.ndarray:
        """Give rows of horizons, of squared errors beyond a cut, and of the same queries' usual errors."""
        space, (low, high), random = self._space, self._ranges[number], np.random.default_rng(0)
        rows = self._voting[scattered(len(self._voting), _MOST_ROWS)]
        values = side * _finite_values(space.features[number], self._table.take(rows))
        order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
        rows, values, trials = rows[order], values[order], [np.empty((3, 0))]
        if len(rows) < _FEWEST_ROWS:
            return trials[0]
        positions = knot_positions(space.features, self._table.take(rows))
        points = space.points_at(positions)
        counts = np.unique(np.searchsorted(values, np.quantile(values, _CUTS, method="lower"), "right"))
        for count in counts[counts < len(rows) - 1]:
            later = len(rows) - count
            # Short horizons get as many queries as long ones.
            weights = 1 / (np.arange(later) + len(rows) / 50)
            size = min(_QUERIES_A_CUT, later // 2)
            asked = count + random.choice(later, size, replace=False, p=weights / weights.sum())
            clamped = positions[asked]
            clamped[:, number] = positions[count - 1, number]
            # The usual error comes from equally many rows, drawn from both sides of the cut.
            control = random.choice(np.delete(np.arange(len(rows)), asked), count, replace=False)
            errors = [
                _squared_errors(predictor, points[known], rows[known], queries, rows[asked])
                for known, queries in ((slice(count), space.points_at(clamped)), (control, points[asked]))
            ]
            trials.append(np.array([(values[asked] - values[count - 1]) / (high - low), *errors]))
        return np.concatenate(trials, axis=1)


def _finite_values(feature: Feature, table: Table) -> np.ndarray:
    """NaN stands for a missing value, and for an infinity, which counts as the end of the range."""
    values = feature._replace(fill=np.nan).numbers(table)
    return np.where(np.isinf(values), np.nan, values)


def _squared_errors(
    predictor: "Predictor", points: np.ndarray, rows: np.ndarray, queries: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """Predict the training rows `asked`, placed at `queries`, from those in `rows`, placed at `points`."""
    encoded, rule, threads = predictor.targets.encoded, predictor.rule, predictor.threads
    weights = None if encoded.sample_weights is None else encoded.sample_weights[rows]
    if weights is not None and weights.sum() < 1:  # together they must count as one neighbour
        weights = weights / weights.sum()
    known = EncodedTargets(encoded.values[:, rows], encoded.class_weights, weights)
    rule = rule._replace(k=max(1, min(rule.k or 1, int(known.total_weight))))
    query = NeighborQuery(build_index(points, predictor.index.metric, threads), known, queries, threads)
    differences = vote(query, rule).answers[0] - encoded.values[0, asked]
    return differences**2 if encoded.class_weights is None else 1.0 * (differences != 0)


def _fit_growth(horizons: np.ndarray, errors: np.ndarray, usual: np.ndarray) -> _Growth:
    """Fit a growth that never falls. There is none unless the `errors` clearly exceed the `usual` ones."""
    if len(errors) < _BINS or not (unit := errors.mean()):
        return _Growth()
    errors, usual = errors / unit, usual / unit
    excess = errors - usual
    if excess.mean() <= max(
        _STANDARD_ERRORS * excess.std() / len(excess) ** 0.5, _LEAST_EXCESS * usual.mean()
    ):
        return _Growth()
    from scipy.optimize import nnls

    columns = np.column_stack([np.vander(horizons, 3, increasing=True), excess])
    means = np.array([part.mean(axis=0) for part in np.array_split(columns[np.argsort(horizons)], _BINS)])
    rising = np.maximum.accumulate(means[:, 3].clip(0))
    sizes = rising + usual.mean() + 1e-3  # each bin is fitted relative to its own error
    coefficients = nnls(means[:, :3] / sizes[:, None], rising / sizes)[0]
    return _Growth(means[:, 1], unit * rising, unit * coefficients)
