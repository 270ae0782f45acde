"""Times KNNImputer, LocalOutlierFactor and KDTree beside scikit-learn's, and compares the answers."""

import argparse
import tracemalloc
from functools import partial

import numpy as np
from sklearn import impute, neighbors

import nearkin
from benchmarks.graphs import timed


def normal(count, width, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, width))
    return np.where(rng.random(rows.shape) < missing, np.nan, rows)


def fill(module, rows):
    return module.KNNImputer().fit_transform(rows)


def score(module, rows):
    return module.LocalOutlierFactor(n_jobs=-1).fit(rows).negative_outlier_factor_


def search(module, arrays):
    rows, queries = arrays
    return module.KDTree(rows).query(queries, k=10)[0]


# The job, scikit-learn's module for it, and its input
WORKLOADS = {
    "imputer": (fill, impute, lambda: normal(20_000, 16, missing=0.1)),
    "outliers": (score, neighbors, lambda: normal(50_000, 50)),
    "tree": (search, neighbors, lambda: [normal(500_000, 3), normal(200_000, 3, seed=1)]),
}


def compare(name):
    job, peer, make_input = WORKLOADS[name]
    given = make_input()
    job(nearkin, given)  # compiles the kernels
    ours, elapsed, cpu = timed(partial(job, nearkin), given)
    theirs, peer_elapsed, peer_cpu = timed(partial(job, peer), given)
    return (
        f"| {name} | {elapsed:.2f} s ({cpu:.2f}) | {peer_elapsed:.1f} s ({peer_cpu:.1f}) "
        f"| {peer_elapsed / elapsed:.1f} ({peer_cpu / cpu:.1f}) | {np.abs(ours - theirs).max():.0e} |"
    )


def imputer_memory():
    rows = normal(200_000, 16, missing=0.1)
    tracemalloc.start()
    _, elapsed, cpu = timed(partial(fill, nearkin), rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"\nImputing {rows.nbytes / 1e6:.0f} MB: {elapsed:.1f} s ({cpu:.1f}), peak {peak / 1e6:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"by default, all of: {', '.join(WORKLOADS)}, memory")
    names = parser.parse_args().workloads or [*WORKLOADS, "memory"]
    print("| Job | nearkin (CPU) | scikit-learn (CPU) | Ratio (CPU) | Largest difference |")
    print("|---|---|---|---|---|")
    for name in names:
        print(imputer_memory() if name == "memory" else compare(name), flush=True)


if __name__ == "__main__":
    main()
