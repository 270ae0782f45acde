"""Times KernelDensity's fit and score beside scikit-learn's, and checks the answers. Prints Markdown."""

import argparse

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics.pairwise import haversine_distances

import nearkin
from benchmarks.search import best_time, projected_time
from tests.oracle.density import log_density

CHECKED_QUERIES = 8
# rows, columns, queries, options
WORKLOADS = {
    "wide": (20_000, 4, 5_000, {"bandwidth": 0.5}),
    "narrow": (1_000_000, 2, 5_000, {"bandwidth": 0.002}),
    "narrow-tophat": (1_000_000, 2, 100_000, {"bandwidth": 0.002, "kernel": "tophat"}),
    "epanechnikov": (20_000, 4, 5_000, {"bandwidth": 0.5, "kernel": "epanechnikov"}),
    "exponential": (20_000, 4, 5_000, {"bandwidth": 0.5, "kernel": "exponential"}),
    "many-columns": (10_000, 64, 2_000, {"bandwidth": 1.0}),
    "small": (200, 1, 100, {"bandwidth": 0.3}),
    "haversine": (20_000, 2, 1_000, {"bandwidth": 0.04, "metric": "haversine"}),
}


def scorer(module, **options):
    return lambda rows: module.KernelDensity(**options).fit(rows).score_samples


def measure(name):
    count, width, asked, options = WORKLOADS[name]
    rng, spherical = np.random.default_rng(0), options.get("metric") == "haversine"
    rows, queries = (rng.normal(scale=0.2 if spherical else 1, size=(size, width)) for size in (count, asked))
    ours, found = best_time(scorer(nearkin, **options), rows, queries)
    peer = projected_time if count > 1000 else best_time
    # scikit-learn at its best: in either order of descent, and allowed the error that is asked of nearkin.
    theirs = min(
        peer(scorer(neighbors, rtol=1e-9, breadth_first=order, **options), rows, queries)[0]
        for order in (True, False)
    )
    distances = (haversine_distances if spherical else cdist)(queries[:CHECKED_QUERIES], rows)
    truth = log_density(distances, width, options.get("kernel", "gaussian"), options["bandwidth"])
    differ = truth != found[:CHECKED_QUERIES]
    error = np.abs(truth[differ] - found[:CHECKED_QUERIES][differ]).max(initial=0)
    job = f"{count:,} x {width}, {asked:,} queries, {', '.join(map(str, options.values()))}"
    return f"| {job} | {ours:.3g} s | {theirs:.3g} s | {theirs / ours:.1f} | {error:.0e} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"by default, all of: {', '.join(WORKLOADS)}")
    names = parser.parse_args().workloads or WORKLOADS
    nearkin.KernelDensity().fit(np.random.default_rng(0).random((50_000, 2))).score(np.zeros((5000, 2)))
    print("| Job | nearkin | scikit-learn | Ratio | Error in log density |\n|---|---|---|---|---|")
    for name in names:
        print(measure(name), flush=True)


if __name__ == "__main__":
    main()
