"""Runs the recipes in docs/graphs.md on a small input, and compares each with its library's own search."""

import re
from pathlib import Path

import numpy as np
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score

PAGE = Path(__file__).parents[1] / "docs" / "graphs.md"


def compare_scanpy(X, made):
    own = made["sc"].AnnData(X)
    made["sc"].pp.neighbors(own, n_neighbors=15, use_rep="X", transformer="sklearn")
    ours, theirs = (cells.obsp["connectivities"] > 0 for cells in (made["cells"], own))
    return (
        "share of the edges that both graphs have",
        ours.multiply(theirs).sum() / (ours + theirs).sum(),
        0.99,
    )


def compare_umap(X, made):
    own = made["UMAP"](n_neighbors=15).fit_transform(X)
    ratio = trustworthiness(X, made["embedding"]) / trustworthiness(X, own)
    return "trustworthiness, over that of its own", ratio, 0.98


def compare_dbscan(X, made):
    return "adjusted Rand index", adjusted_rand_score(DBSCAN(eps=2.5).fit_predict(X), made["labels"]), 1.0


def compare_hdbscan(X, made):
    own = HDBSCAN(min_cluster_size=20, min_samples=6, copy=True).fit_predict(X)  # which counts the row itself
    return "adjusted Rand index", adjusted_rand_score(own, made["labels"]), 0.98


def main():
    X = make_blobs(1500, 10, centers=6, random_state=0)[0].astype(np.float32)
    X[:10] = X[10:20]  # duplicates are at distance 0, which a sparse graph can lose
    recipes = dict(
        re.findall(r"^\*\*(\w+)\*\*.*?```python\n(.*?)```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    )
    checks = {
        "scanpy": compare_scanpy,
        "UMAP": compare_umap,
        "DBSCAN": compare_dbscan,
        "HDBSCAN": compare_hdbscan,
    }
    print("| Recipe | Beside the library's own search | |\n|---|---|--:|")
    for name, compare in checks.items():
        exec(recipes[name], made := {"X": X})
        measure, value, least = compare(X, made)
        print(f"| {name} | {measure} | {value:.3f} |", flush=True)
        assert value >= least


if __name__ == "__main__":
    main()
