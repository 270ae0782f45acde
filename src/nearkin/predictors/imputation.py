"""The model of `KNNImputer`. A missing cell gets the mean of its *donors*: the nearest rows that have it."""

from numbers import Real
from typing import Any

import numpy as np

from nearkin.metrics import ForeignMetric, Metric, resolve_metric
from nearkin.predictors.matrix import MatrixEncoder
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.rules import read_rules
from nearkin.predictors.targets import read_targets
from nearkin.predictors.validation import on_host, read_matrix, read_training_matrix
from nearkin.runtime.threads import spans, thread_count
from nearkin.search import Neighbors, build_index

_CHECKS = {"dtype": (np.float64, np.float32), "ensure_all_finite": False}
_BATCH_NEIGHBORS = 1 << 20  # bounds the memory of a transform
_SPARE_NEIGHBORS = 6  # beyond 2k, since some of a row's neighbours lack the same cell


class _FunctionMetric(ForeignMetric):
    """A user's function. The index marks missing values as NaN, and the function sees the user's marker."""

    allows_nan = True

    def pairwise(self, queries: Any, rows: Any) -> np.ndarray:
        marker = self.params["missing_values"]
        return super().pairwise(*(np.where(np.isnan(part), marker, part) for part in (queries, rows)))


def missing_marker(missing_values: Any) -> float:
    """None becomes NaN when a table is read as floats."""
    return float(missing_values) if isinstance(missing_values, Real) else np.nan


def fit_imputer(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    rows, columns = read_training_matrix(on_host(data.X), kind.name, **_CHECKS)
    rows, missing = _find_missing(rows, params)
    if callable(params.metric):
        options = {"missing_values": missing_marker(params.missing_values)}
        metric: Metric = _FunctionMetric(params.metric, options, Metric())
    else:
        metric = resolve_metric(params.metric)
    index = build_index(np.where(missing, np.nan, rows), metric, thread_count(params.n_jobs))
    with np.errstate(invalid="ignore"):  # an empty column's mean is NaN
        means = rows.sum(axis=0, dtype=np.float64, where=~missing) / (~missing).sum(axis=0)
    encoder = MatrixEncoder(columns, params.metric, {}, "brute")
    findings = {"column_means_": means, "n_missing_": missing.sum(axis=0)}
    return Predictor(
        kind, params, encoder, index, read_targets(kind, params, data, len(rows)), findings=findings
    )


def output_columns(predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
    """Mark the columns that the output keeps, and those that get an indicator."""
    params, counts = predictor.params, predictor.findings["n_missing_"]
    return (counts < predictor.size) | params.keep_empty_features, (counts > 0) & params.add_indicator


def impute(predictor: Predictor, X: Any) -> np.ndarray:
    """Give X with its missing cells filled, in the columns of `output_columns`."""
    params = predictor.params
    rows, missing = _find_missing(read_matrix(on_host(X), predictor.encoder.columns, **_CHECKS), params)
    filled = rows.copy() if params.copy or not rows.flags.writeable else rows
    empty = predictor.findings["n_missing_"] == predictor.size
    receivers = np.flatnonzero((missing & ~empty).any(axis=1))
    length = min(2 * params.n_neighbors + _SPARE_NEIGHBORS, predictor.size)
    for span in spans(len(receivers), _BATCH_NEIGHBORS // length + 1):
        some = receivers[span]
        queries, gaps = np.where(missing[some], np.nan, rows[some]), missing[some] & ~empty
        found = predictor.nearest(queries, length)  # one search serves nearly all the gaps of a row
        for column in np.flatnonzero(gaps.any(axis=0)).tolist():
            asking = np.flatnonzero(gaps[:, column])
            listed = Neighbors(found.distances[asking], found.rows[asking])
            donors = _donors(predictor, column, queries[asking], listed)
            filled[some[asking], column] = _donor_means(predictor, column, donors)
    kept, indicated = output_columns(predictor)
    filled[:, empty & kept] = 0
    filled = filled if kept.all() else filled[:, kept]
    return np.hstack([filled, missing[:, indicated]]) if indicated.any() else filled


def _find_missing(rows: np.ndarray, params: Params) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows as checked floats, and a mask of their missing cells."""
    from sklearn.utils.validation import check_array

    marker = missing_marker(params.missing_values)
    finite = "allow-nan" if np.isnan(marker) else True
    rows = check_array(rows, dtype=_CHECKS["dtype"], ensure_all_finite=finite, input_name="X")
    return rows, np.isnan(rows) | (rows == marker)


def _donors(predictor: Predictor, column: int, queries: np.ndarray, listed: Neighbors) -> Neighbors:
    """Pick each query's donors from its listed neighbours, or by a filtered search if too few are there."""
    values = predictor.index.rows[:, column]
    k = int(min(predictor.params.n_neighbors, predictor.size - predictor.findings["n_missing_"][column]))
    lacking = np.isnan(values[listed.rows])
    slots = np.argsort(lacking, axis=1, kind="stable")[:, :k]
    donors = Neighbors(*(np.take_along_axis(part, slots, axis=1) for part in listed))
    if len(short := np.flatnonzero((~lacking).sum(axis=1) < k)):
        eligibility = read_rules(predictor.size, len(short), ~np.isnan(values), None, None, None)
        donors.distances[short], donors.rows[short] = predictor.nearest(queries[short], k, eligibility)
    return donors


def _donor_means(predictor: Predictor, column: int, donors: Neighbors) -> np.ndarray:
    """A donor at an undefined distance has no weight. With no other donor, the column's mean stands in."""
    means = np.full(len(donors.rows), predictor.findings["column_means_"][column])
    if (reached := ~np.isnan(donors.distances[:, 0])).any():
        weights = _weights(predictor.params.weights, donors.distances[reached])
        values = predictor.index.rows[donors.rows[reached], column]
        means[reached] = np.average(values, axis=1, weights=weights)
    return means


def _weights(weighting: Any, distances: np.ndarray) -> np.ndarray:
    defined = ~np.isnan(distances)
    if weighting in ("uniform", None):
        return defined
    with np.errstate(divide="ignore", over="ignore"):
        given = weighting(distances) if callable(weighting) else 1 / distances
    if given is None:  # as in scikit-learn, a function may ask for equal weights so
        return defined
    weights = np.where(defined & ~np.isnan(given), given, 0)
    infinite = np.isinf(weights)
    weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
    if not weights.sum(axis=1).all():
        raise ValueError("The weights of a missing cell's neighbours add up to 0, so they have no mean.")
    return weights
