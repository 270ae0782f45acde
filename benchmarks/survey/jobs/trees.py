"""The trees, LocalOutlierFactor and KNNImputer beside scikit-learn's, and a filtered search."""

from functools import partial

import numpy as np
from scipy.spatial import cKDTree
from sklearn import impute, neighbors

import nearkin
from benchmarks.survey.jobs.plain import drawn
from benchmarks.survey.trial import Trial


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


def kd_tree(size, rng):
    rows, queries, shape = drawn(size, rng, (2000, 4, 500), (200_000, 4, 50_000))
    peers = {
        "scikit-learn": lambda: neighbors.KDTree(rows).query(queries, 4)[0],
        "cKDTree": lambda: cKDTree(rows, balanced_tree=False).query(queries, 4, workers=-1)[0],
    }
    return Trial(shape, lambda: nearkin.KDTree(rows).query(queries, 4)[0], peers, close)


def ball_tree(size, rng):
    rows, queries, shape = drawn(size, rng, (1000, 12, 200), (60_000, 12, 4000))

    def run(module):
        return module.BallTree(rows, metric="manhattan").query_radius(queries, 7, count_only=True)

    return Trial(shape, partial(run, nearkin), {"scikit-learn": partial(run, neighbors)}, close)


def outliers(size, rng):
    rows = drawn(size, rng, (700, 20, 0), (20_000, 20, 0))[0]

    def run(module):
        return module.LocalOutlierFactor(n_jobs=-1).fit(rows).negative_outlier_factor_

    return Trial(
        f"{len(rows):,} x 20", partial(run, nearkin), {"scikit-learn": partial(run, neighbors)}, close
    )


def imputer(size, rng):
    rows = drawn(size, rng, (400, 30, 0), (6000, 30, 0))[0]
    rows[rng.random(rows.shape) < 0.05] = np.nan

    def run(module):
        return module.KNNImputer().fit_transform(rows)

    return Trial(f"{len(rows):,} x 30", partial(run, nearkin), {"scikit-learn": partial(run, impute)}, close)


def filtered(size, rng):
    rows, queries, shape = drawn(size, rng, (1000, 32, 200), (150_000, 32, 5000))
    mask = rng.random(len(rows)) < 0.3

    def ours():
        return nearkin.NearestNeighbors().fit(rows).kneighbors(queries, where=mask)[0]

    def on_a_copy():
        return neighbors.NearestNeighbors(n_jobs=-1).fit(rows[mask]).kneighbors(queries)[0]

    return Trial(shape, ours, {"scikit-learn on the subset": on_a_copy}, close)


JOBS = {
    "KDTree": kd_tree,
    "BallTree, radius": ball_tree,
    "LocalOutlierFactor": outliers,
    "KNNImputer": imputer,
    "kneighbors, where": filtered,
}
