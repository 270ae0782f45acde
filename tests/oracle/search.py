"""Distances and neighbours by the textbook formulas, one query at a time, in extended precision."""

import numpy as np


def distances(query, rows, metric="euclidean", p=2, w=None, V=None, VI=None):
    """From one query to every row."""
    query, rows = np.asarray(query, np.longdouble), np.asarray(rows, np.longdouble)
    gaps = np.abs(rows - query)
    if metric == "euclidean":
        result = np.sqrt((gaps**2).sum(axis=1))
    elif metric == "sqeuclidean":
        result = (gaps**2).sum(axis=1)
    elif metric == "manhattan":
        result = gaps.sum(axis=1)
    elif metric == "chebyshev":
        result = gaps.max(axis=1)
    elif metric == "minkowski":
        result = (gaps**p * (1 if w is None else w)).sum(axis=1) ** (1 / np.longdouble(p))
    elif metric == "seuclidean":
        result = np.sqrt((gaps**2 / V).sum(axis=1))
    elif metric == "mahalanobis":
        result = np.sqrt((((rows - query) @ VI) * (rows - query)).sum(axis=1))
    elif metric == "hamming":
        result = (gaps != 0).mean(axis=1)
    elif metric == "jaccard":
        either = ((rows != 0) | (query != 0)).sum(axis=1)
        result = ((rows != 0) != (query != 0)).sum(axis=1) / np.maximum(either, 1)
    elif metric == "haversine":
        halves = np.sin(gaps / 2) ** 2
        squared = halves[:, 0] + np.cos(query[0]) * np.cos(rows[:, 0]) * halves[:, 1]
        result = 2 * np.arcsin(np.sqrt(np.clip(squared, 0, 1)))
    elif metric == "correlation":
        return distances(query - query.mean(), rows - rows.mean(axis=1, keepdims=True), "cosine")
    elif metric == "cosine":
        query_length, lengths = np.sqrt((query**2).sum()), np.sqrt((rows**2).sum(axis=1))
        with np.errstate(invalid="ignore"):
            result = ((rows / lengths[:, None] - query / query_length) ** 2).sum(axis=1) / 2
        result[result < 1e-28] = 0
        result[(lengths == 0) | (query_length == 0)] = 1
    else:
        raise ValueError(metric)
    return result.astype(np.float64)


def distance_matrix(queries, rows, metric="euclidean", **params):
    return np.array([distances(query, rows, metric, **params) for query in queries])


def nearest(queries, rows, k, metric="euclidean", **params):
    """Distances and rows, sorted by (distance, row)."""
    matrix = distance_matrix(queries, rows, metric, **params)
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, order, axis=1), order
