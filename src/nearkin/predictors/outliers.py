"""The model of `LocalOutlierFactor` (Breunig, Kriegel, Ng and Sander, 2000).

A row's *k-distance* is that to its k-th neighbour. The *reachability distance* to a neighbour is the
distance, or the neighbour's k-distance if that is larger. A row's density is the inverse of their mean, and
its outlier factor is its neighbours' mean density over its own.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.predictors.matrix import fit_matrix
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.runtime.warn import warn
from nearkin.search import Eligibility, Neighbors

_AUTO_OFFSET = -1.5
_NEGLIGIBLE = 1e-12  # of the upper decile of the k-distances
_REACH_OF_EQUAL_ROWS = 1e-10  # stands in for 0 where all rows are equal, so that no distance gives a scale


def fit_outliers(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    predictor = fit_matrix(kind, params, data)
    if predictor.size == 1:
        raise ValueError(
            "Expected n_neighbors < n_samples_fit, but n_neighbors = 1, n_samples_fit = 1, n_samples = 1"
        )
    if params.n_neighbors > predictor.size:
        warn(
            f"There are only {predictor.size} rows for {params.n_neighbors} neighbours, "
            "so n_neighbors will be set to (n_samples - 1)."
        )
    k = int(min(params.n_neighbors, predictor.size - 1))
    found = _neighbors(predictor, None, k)
    k_distances = _raise_negligible(_k_distances(predictor, found))
    densities = _densities(found, k_distances)
    scores = _scores(found, densities, densities, predictor.index.rows)
    share = params.contamination
    findings = {
        "n_neighbors_": k,
        "k_distances_": k_distances,
        "densities_": densities,
        "negative_outlier_factor_": scores,
        "offset_": _AUTO_OFFSET if share == "auto" else np.percentile(scores, 100 * share),
    }
    return replace(predictor, findings=findings)


def novelty_scores(predictor: Predictor, X: Any) -> np.ndarray:
    """Give minus the outlier factor of each row of X, which is taken to be no training row."""
    rows, fitted = predictor.encoder.read(X, predictor), predictor.findings
    found = _neighbors(predictor, rows, fitted["n_neighbors_"])
    return _scores(found, _densities(found, fitted["k_distances_"]), fitted["densities_"], rows)


def _neighbors(predictor: Predictor, rows: Any, k: int) -> Neighbors:
    found = predictor.nearest(rows, k)
    if (undefined := np.isnan(found.distances[:, -1])).any():
        raise ValueError(
            f"Row {undefined.argmax()} has a defined distance to fewer than {k} rows, so it has no outlier "
            "factor. Drop it, or fill its missing values."
        )
    return found


def _k_distances(predictor: Predictor, found: Neighbors) -> np.ndarray:
    """A row with k duplicates would be infinitely dense, so its k-distance skips its duplicates."""
    k_distances, k = found.distances[:, -1].copy(), found.rows.shape[1]
    repeated = np.flatnonzero(k_distances == 0)
    if not len(repeated):
        return k_distances
    groups = np.arange(predictor.size)
    groups[repeated] = np.minimum(repeated, found.rows[repeated, 0])  # ties list the lowest row first
    _, firsts, group_of = np.unique(groups[repeated], return_index=True, return_inverse=True)
    index, own = predictor.index, repeated[firsts]
    others = index.nearest(index.rows[own], k, predictor.threads, Eligibility.other_groups(groups, own))
    nearest, kth = others.distances[:, 0], others.distances[:, -1]
    # If fewer than k rows differ, they are outliers: this gives each a factor of about k or more.
    beyond = np.where(np.isfinite(kth), kth, nearest / k)
    k_distances[repeated] = np.where(np.isfinite(beyond), beyond, 0)[group_of]
    return k_distances


def _raise_negligible(k_distances: np.ndarray) -> np.ndarray:
    """Rows that differ only by rounding, or in missing cells, count as dense as the densest of the others."""
    if not k_distances.any():
        return k_distances
    least = _NEGLIGIBLE * np.quantile(k_distances[k_distances > 0], 0.9)
    return np.maximum(k_distances, k_distances[k_distances > least].min())


def _densities(found: Neighbors, k_distances: np.ndarray) -> np.ndarray:
    reach = np.maximum(found.distances, k_distances[found.rows]).mean(axis=1)
    return 1 / np.where(reach > 0, reach, _REACH_OF_EQUAL_ROWS)


def _scores(found: Neighbors, own: np.ndarray, training: np.ndarray, rows: Any) -> np.ndarray:
    scores = -training[found.rows].mean(axis=1) / own
    return scores.astype(np.float32) if rows.dtype == np.float32 else scores
