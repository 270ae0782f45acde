"""`--metric mahalanobis` and `seuclidean` take the pseudo-inverse of the training rows' covariance."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
def test_summed_and_constant_columns(ok, files, metric):
    rows = np.random.default_rng(0).normal(size=(60, 4)) * [1, 30, 1, 1]
    rows[:, 2], rows[:, 3] = rows[:, 0] + rows[:, 1], 0.1
    queries = rows[:3] + np.array([0.5, 0, 2, 7])
    tables = (pd.DataFrame(part, columns=list("abcd")).to_csv(index=False) for part in (rows, queries))
    files(**dict(zip(("train", "new"), tables, strict=True)))
    listed = ok("neighbors", "train.csv", "--query", "new.csv", "-k", 4, "--metric", metric, "-o", "-")
    covariance = np.cov(rows.T) if metric == "mahalanobis" else np.diag(rows.var(axis=0))
    expected = cdist(queries, rows, "mahalanobis", VI=np.linalg.pinv(covariance, rtol=1e-10))
    found = pd.read_csv(io.StringIO(listed))["distance"]
    np.testing.assert_allclose(found, np.sort(expected)[:, :4].ravel(), 1e-5)
