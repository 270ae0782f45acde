"""How often `join` finds the right row, and how fast, beside the usual scripts.

python -m benchmarks.matching [--parts accuracy controls names places unique] [--scale 0.2] [--cpu-time]
"""

import argparse
import os
import resource
import time

import numpy as np
import pandas as pd
import polars as pl
from scipy.optimize import linear_sum_assignment
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import BallTree, NearestNeighbors

import nearkin
from benchmarks import matching_sets as sets

THREADS = os.cpu_count()
SAMPLED_QUERIES = 2000  # scikit-learn's sparse search is timed on these, and scaled up


def partners(left, right, **options):
    joined = nearkin.join(left, right.with_row_index("partner"), **options)
    return joined["partner"].cast(pl.Int64).fill_null(-1).to_numpy()


def trigrams(left, right):
    texts = [
        it.select(pl.concat_str(pl.all().cast(pl.String), separator=" ", ignore_nulls=True))
        .to_series()
        .to_list()
        for it in (left, right)
    ]
    rows = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32).fit_transform(
        texts[0] + texts[1]
    )
    return rows[: len(left)], rows[len(left) :]


def share_right(found, truth):
    return f"{(found == truth)[truth >= 0].mean():.1%}"


def timed(job, clock):
    start = clock()
    return job(), clock() - start


def peak_memory():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"


def accuracy(scale, clock):
    for name, load in {
        "febrl1": sets.febrl,
        "mistyped cities": sets.mistyped_cities,
        "Abt to Buy": sets.abt_buy,
    }.items():
        left, right, truth = load()
        queries, rows = trigrams(left, right)
        cosines, assigned = (queries @ rows.T).toarray(), np.full(len(left), -1)
        chosen = linear_sum_assignment(cosines, maximize=True)
        assigned[chosen[0]] = chosen[1]
        ours = [share_right(partners(left, right, unique=unique), truth) for unique in (False, True)]
        theirs = [share_right(it, truth) for it in (cosines.argmax(axis=1), assigned)]
        print(f"{name}: join {ours[0]}, unique {ours[1]}; 3-grams {theirs[0]}, assigned {theirs[1]}")


def controls(scale, clock):
    table = pl.read_csv(sets.data_file("matching/lalonde.csv"))
    left, right = (table.filter(treat=it).drop("treat", "re78") for it in (1, 0))
    joined, summary = nearkin.join(left, right, unique=True, return_summary=True)
    model = nearkin.AutoNeighbors().fit(right)
    costs = pairwise_distances(model.transform(left), model.transform(right), "minkowski")
    best = costs[linear_sum_assignment(costs)].sum()
    print(f"lalonde: total distance {joined['distance'].sum():.9f}, SciPy {best:.9f}\n{summary}")


def names(scale, clock):
    from sparse_dot_topn import sp_matmul_topn

    left, right, truth = sets.short_names(int(100_000 * scale))
    partners(left[:500], right[:5000])  # compiles
    found, ours = timed(lambda: partners(left, right), clock)
    print(
        f"{len(left):,} x {len(right):,} names: join {ours:.1f} s, "
        f"{share_right(found, truth)}, {peak_memory()}"
    )
    (queries, rows), encoding = timed(lambda: trigrams(left, right), clock)
    best, product = timed(lambda: sp_matmul_topn(queries, rows.T.tocsr(), 1, n_threads=THREADS), clock)
    search = NearestNeighbors(n_neighbors=1, metric="cosine", n_jobs=THREADS).fit(rows)
    brute = (
        timed(lambda: search.kneighbors(queries[:SAMPLED_QUERIES]), clock)[1] * len(left) / SAMPLED_QUERIES
    )
    print(
        f"  sparse_dot_topn {encoding + product:.1f} s, {(best.diagonal() > 0).mean():.1%}; "
        f"scikit-learn about {encoding + brute:.0f} s; {(encoding + min(product, brute)) / ours:.1f}x"
    )


def places(scale, clock):
    towns, rng = pd.read_csv(sets.data_file("tables/cities.csv.gz")), np.random.default_rng(0)
    on = ["latitude", "longitude"]
    near = towns[on].sample(int(1e6 * scale), replace=True, random_state=0).reset_index(drop=True)
    points = (near + rng.normal(0, 0.1, near.shape)).clip([-90, -180], [90, 180], axis=1)

    def script():
        distances, rows = BallTree(np.radians(towns[on]), metric="haversine").query(np.radians(points))
        joined = pd.concat(
            [points, towns.iloc[rows[:, 0]].reset_index(drop=True).add_suffix("_right")], axis=1
        )
        return joined.assign(distance=distances[:, 0] * 6371.0088)

    nearkin.join(points[:20_000], towns)  # compiles
    joined, ours = timed(lambda: nearkin.join(points, towns), clock)
    expected, theirs = timed(script, clock)
    np.testing.assert_allclose(joined["distance"], expected["distance"], atol=1e-6)
    print(f"{len(points):,} places: join {ours:.1f} s, BallTree {theirs:.1f} s; {theirs / ours:.1f}x")


def unique(scale, clock):
    rng = np.random.default_rng(0)
    left, right = (
        pl.DataFrame(rng.normal(shift, 1, (int(rows * scale), 5)), list("abcde"))
        for shift, rows in ((0.25, 50_000), (0, 200_000))
    )
    (_, summary), seconds = timed(lambda: nearkin.join(left, right, unique=True, return_summary=True), clock)
    print(
        f"unique, {len(left):,} x {len(right):,}: {seconds:.1f} s, "
        f"{summary.distinct:,} pairs, {peak_memory()}"
    )


def main():
    parts = {it.__name__: it for it in (accuracy, controls, unique, names, places)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--scale", type=float, default=1, help="The share of the rows to time.")
    parser.add_argument("--cpu-time", action="store_true", help="Count CPU time, as on a busy machine.")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.scale, time.process_time if arguments.cpu_time else time.perf_counter)


if __name__ == "__main__":
    main()
