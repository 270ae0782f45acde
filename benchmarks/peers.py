"""Each contender as fit(rows) -> search(queries) -> the rows found, set up as well as we know how."""

import logging
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.sparse import issparse

WIDEST_TREE = 32  # beyond this, the peers' trees are far behind their own brute force


def estimator(module, work, rows, **settings):
    model = module.NearestNeighbors(n_neighbors=work.k, metric=work.metric, n_jobs=-1, **settings).fit(rows)
    if work.radius is not None:
        return lambda queries: model.radius_neighbors(queries, work.radius)[1]
    return lambda queries: model.kneighbors(queries)[1]


def as_points(work, values):
    """Cosine and haversine order rows as the distance between unit vectors does."""
    if work.metric == "cosine":
        return values / np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]
    if work.metric == "haversine":
        latitude, longitude = values.T
        cosine = np.cos(latitude)
        return np.stack([cosine * np.cos(longitude), cosine * np.sin(longitude), np.sin(latitude)], axis=1)
    return values


def faiss_flat(work, rows):
    import faiss

    points = as_points(work, rows)
    kinds = {"manhattan": faiss.METRIC_L1, "cosine": faiss.METRIC_INNER_PRODUCT}
    index = faiss.IndexFlat(points.shape[1], kinds.get(work.metric, faiss.METRIC_L2))
    index.add(points)

    def within(queries):
        offsets, _, found = index.range_search(queries, work.radius**2)
        return np.split(found, offsets[1:-1].astype(int))

    return (
        within
        if work.radius is not None
        else lambda queries: index.search(as_points(work, queries), work.k)[1]
    )


def scipy_tree(work, rows):
    from scipy.spatial import cKDTree

    tree = cKDTree(as_points(work, rows), balanced_tree=False)
    if work.radius is not None:
        return lambda queries: tree.query_ball_point(queries, work.radius, workers=-1)
    p = 1 if work.metric == "manhattan" else 2
    return lambda queries: tree.query(as_points(work, queries), work.k, p=p, workers=-1)[1]


def pykdtree_tree(work, rows):
    from pykdtree.kdtree import KDTree

    tree = KDTree(as_points(work, rows))
    return lambda queries: tree.query(as_points(work, queries), work.k)[1]


def peers(work):
    """name -> (fit, the type that it takes its input in). Conversions are not timed."""
    import sklearn.neighbors

    dense = not issparse(work.rows)
    native = np.float64 if work.rows.dtype == np.float64 else np.float32
    narrow = dense and work.rows.shape[1] <= WIDEST_TREE
    algorithms = ["ball_tree"] if work.metric == "haversine" else ["brute"]
    if narrow and work.metric in ("euclidean", "manhattan"):
        algorithms.append("kd_tree")
    found = {
        f"scikit-learn {it}": (partial(estimator, sklearn.neighbors, algorithm=it), native)
        for it in algorithms
    }
    if dense and find_spec("sklearnex") and work.metric != "haversine" and work.radius is None:
        import sklearnex.neighbors

        logging.getLogger("sklearnex").setLevel(logging.ERROR)
        found |= {
            f"intelex {it}": (partial(estimator, sklearnex.neighbors, algorithm=it), np.float32)
            for it in algorithms
        }
    if dense:
        found["faiss"] = (faiss_flat, np.float32)
    if narrow:
        found["cKDTree"] = (scipy_tree, np.float64)
        if work.metric != "manhattan" and work.radius is None:
            found["pykdtree"] = (pykdtree_tree, native)
    return found
