"""The classes and functions that carry scikit-learn's names. Every contender is given the same arrays."""

import logging
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import sklearn.neighbors
from scipy.spatial.distance import cdist

import nearkin
from benchmarks.peers import estimator, peers
from benchmarks.search import share_right, true_distances
from benchmarks.survey.trial import Trial
from benchmarks.workloads import Workload


def clusters(rng, count, width):
    """Groups of unequal size and spread, with skewed noise."""
    group = (40 * rng.random(count) ** 2).astype(int)
    noise = rng.standard_gamma(3, (count, width), np.float32) * rng.uniform(0.3, 1, (40, 1))[group]
    return noise + 2 * rng.standard_normal((40, width))[group]


def single(rng, count, width):
    return clusters(rng, count, width).astype(np.float32)


def counts(rng, count, width):
    return rng.poisson(2, (count, width)).astype(np.float32)


def flags(rng, count, width):
    return single(rng, count, width) > 2


def drawn(size, rng, small, large, make=clusters):
    """Rows, queries and their shape in words. `small` and `large` are (rows, width, queries)."""
    count, width, queries = small if size == "small" else large
    count *= 10 if size == "tenfold" else 1
    values = make(rng, count + queries, width)
    return values[:count], values[count:], f"{count:,} x {width:,}, {queries:,}"


def may_win(name, rows, queries):
    """Leaves out contenders that would take minutes: brute force on many narrow rows, and one thread."""
    pairs, is_tree = len(rows) * len(queries), "tree" in name.lower()
    return not (pairs > 1e9 and not is_tree and rows.shape[1] <= 6) and not (pairs > 1e6 and "=1" in name)


def search(small, large, k, make, metric, size, rng):
    rows, queries, shape = drawn(size, rng, small, large, make)
    work = Workload(rows, queries, k, metric)

    def run(fit, dtype):
        return fit(work, rows.astype(dtype, copy=False))(queries.astype(dtype, copy=False))

    def check(found, _):
        assert share_right(work, true_distances(work, queries), found) == 1

    return Trial(
        shape,
        partial(run, partial(estimator, nearkin), rows.dtype),
        {name: partial(run, *peer) for name, peer in peers(work).items() if may_win(name, rows, queries)},
        check,
    )


def rivals(run, rows, queries, intelex=True, trees=True):
    """`run(module, **settings)` with each library and algorithm that may be the fastest."""
    modules = {"scikit-learn": sklearn.neighbors}
    if intelex and find_spec("sklearnex"):
        import sklearnex.neighbors

        logging.getLogger("sklearnex").setLevel(logging.ERROR)
        modules = {"intelex": sklearnex.neighbors} | modules
    runs = {
        f"{name} {algorithm}" + suffix: partial(run, module, algorithm=algorithm, n_jobs=n_jobs)
        for name, module in modules.items()
        for algorithm in (["kd_tree", "brute"] if trees and rows.shape[1] <= 16 else ["brute"])
        for n_jobs, suffix in ((-1, ""), (1, ", n_jobs=1"))
    }
    return {name: run for name, run in runs.items() if may_win(name, rows, queries)}


def agree(ours, theirs):
    """The peers break ties by chance, and some measure in float32."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert np.mean(np.isclose(ours, theirs, rtol=1e-4) if ours.dtype.kind == "f" else ours == theirs) > 0.99


def same_graph(ours, theirs):
    assert abs(ours - theirs).sum() <= 1e-3 * theirs.sum()


def classifier(size, rng):
    rows, queries, shape = drawn(size, rng, (700, 12, 300), (150_000, 28, 8000))
    labels = np.array(["ash", "elm", "oak"], object)[np.digitize(rows[:, 0], [1, 3])]
    rows, queries = (pd.DataFrame(part).add_prefix("x") for part in (rows, queries))

    def run(module, **options):
        return module.KNeighborsClassifier(7, **options).fit(rows, labels).predict(queries)

    return Trial(shape, partial(run, nearkin), rivals(run, rows, queries), agree)


def regressor(size, rng):
    rows, queries, shape = drawn(size, rng, (700, 5, 300), (300_000, 5, 60_000))
    targets = np.sin(rows).sum(axis=1)

    def run(module, **options):
        model = module.KNeighborsRegressor(12, weights="distance", **options)
        return model.fit(rows, targets).predict(queries)

    return Trial(shape, partial(run, nearkin), rivals(run, rows, queries), agree)


def usual_radius(rows, queries):
    """One that holds about 30 rows."""
    return float(np.median(np.sort(cdist(queries[:20], rows), axis=1)[:, 30]))


def radius_classifier(size, rng):
    rows, queries, shape = drawn(size, rng, (700, 20, 300), (60_000, 20, 5000))
    labels, radius = np.digitize(rows[:, 0], [1, 3]), usual_radius(rows, queries)

    def run(module, **options):
        model = module.RadiusNeighborsClassifier(radius, outlier_label=0, **options)
        return model.fit(rows, labels).predict_proba(queries)

    return Trial(shape, partial(run, nearkin), rivals(run, rows, queries, intelex=False), agree)


def radius_regressor(size, rng):
    rows, queries, shape = drawn(size, rng, (700, 3, 300), (200_000, 3, 30_000))
    queries, radius = rows[: len(queries)] + 1e-3, usual_radius(rows, queries)  # none without a neighbour

    def run(module, **options):
        return module.RadiusNeighborsRegressor(radius, **options).fit(rows, rows[:, 0]).predict(queries)

    return Trial(shape, partial(run, nearkin), rivals(run, rows, queries, intelex=False), agree)


def transformer(name, small, large, size, rng):
    rows, queries, shape = drawn(size, rng, small, large)
    reach = {"radius": usual_radius(rows, queries)} if "Radius" in name else {"n_neighbors": 15}

    def run(module, **options):
        return getattr(module, name)(**reach, **options).fit(rows).transform(queries)

    return Trial(shape, partial(run, nearkin), rivals(run, rows, queries, intelex=False), same_graph)


def graph(name, small, large, size, rng):
    rows, queries, shape = drawn(size, rng, small, large)
    reach = usual_radius(rows, queries) if "radius" in name else 15

    def run(module, **options):
        model = module.NearestNeighbors(**options).fit(rows)
        return getattr(model, name)(None, reach)

    return Trial(
        shape.partition(", ")[0],
        lambda: getattr(nearkin, name)(rows, reach),
        rivals(run, rows, rows, intelex="radius" not in name),
        same_graph,
    )


def other_metric(metric, make, small, large, size, rng):
    rows, queries, shape = drawn(size, rng, small, large, make)
    if metric == "precomputed":
        rows, queries = cdist(rows, rows), cdist(queries, rows)
    if metric == "nan_euclidean":
        rows, queries = (np.where(rng.random(it.shape) < 0.05, np.nan, it) for it in (rows, queries))

    def run(module, **options):
        return module.NearestNeighbors(metric=metric, **options).fit(rows).kneighbors(queries)[0]

    def faiss_flat():
        import faiss

        if metric == "hamming":
            found = faiss.knn_hamming(np.packbits(queries, axis=1), np.packbits(rows, axis=1), 5)
            return found[0] / rows.shape[1]
        kinds = {"chebyshev": "Linf", "canberra": "Canberra", "braycurtis": "BrayCurtis"}
        return faiss.knn(queries, rows, 5, getattr(faiss, f"METRIC_{kinds[metric]}"))[0]

    others = {"faiss": faiss_flat} if metric in ("hamming", "chebyshev", "canberra", "braycurtis") else {}
    return Trial(
        shape, partial(run, nearkin), others | rivals(run, rows, queries, intelex=False, trees=False), agree
    )


def explain(size, rng):
    rows, queries, shape = drawn(size, rng, (700, 12, 20), (100_000, 12, 2000))
    labels = np.digitize(rows[:, 0], [1, 3])

    def ours():
        found = nearkin.KNeighborsClassifier().fit(rows, labels).explain(queries)
        return [it.terms for it in found]

    def script(module, **options):
        model = module.KNeighborsClassifier(**options).fit(rows, labels)
        model.predict(queries)
        return (rows[model.kneighbors(queries)[1]] - queries[:, None]) ** 2

    return Trial(shape, ours, rivals(script, rows, queries), agree)


def upkeep(size, rng):
    """Ten rounds of: add some rows, drop the oldest, answer some queries. The peers fit again."""
    rows, queries, shape = drawn(size, rng, (700, 24, 20), (100_000, 24, 300))
    step = len(rows) // 100

    def ours():
        model = nearkin.KNeighborsRegressor().fit(rows[: 90 * step], rows[: 90 * step, 0])
        for start in range(90 * step, 100 * step, step):
            added = rows[start : start + step]
            answers = model.partial_fit(added, added[:, 0]).remove(np.arange(step)).predict(queries)
        return answers

    def refit(module, **options):
        for start in range(step, 11 * step, step):
            kept = rows[start : start + 90 * step]
            answers = module.KNeighborsRegressor(**options).fit(kept, kept[:, 0]).predict(queries)
        return answers

    return Trial(shape, ours, rivals(refit, rows, queries), agree)


SEARCHES = {
    "vectors": ((900, 40, 300), (120_000, 96, 3000), 10, single, "euclidean"),
    "points": ((3000, 2, 3000), (400_000, 2, 200_000), 4, clusters, "euclidean"),
    "cosine": ((900, 200, 300), (50_000, 512, 1000), 20, single, "cosine"),
    "manhattan": ((900, 40, 300), (50_000, 48, 2000), 10, single, "manhattan"),
    "many copies": ((5000, 3, 3000), (200_000, 6, 50_000), 5, counts, "euclidean"),
    "few queries": ((5000, 60, 5), (300_000, 100, 5), 10, single, "euclidean"),
    "few rows": ((90, 6, 5000), (90, 6, 400_000), 3, single, "euclidean"),
    "wide rows": ((200, 2500, 50), (800, 12_000, 200), 5, single, "euclidean"),
}
OTHER_METRICS = {
    "chebyshev": single,
    "canberra": single,
    "braycurtis": single,
    "nan_euclidean": clusters,
    "hamming": flags,
    "jaccard": flags,
    "dice": flags,
}
JOBS = {
    **{f"NearestNeighbors, {name}": partial(search, *how) for name, how in SEARCHES.items()},
    **{
        f"NearestNeighbors, {name}": partial(other_metric, name, make, (600, 64, 200), (20_000, 128, 300))
        for name, make in OTHER_METRICS.items()
    },
    "NearestNeighbors, precomputed": partial(
        other_metric, "precomputed", clusters, (300, 8, 100), (1000, 8, 5000)
    ),
    "KNeighborsClassifier": classifier,
    "KNeighborsRegressor": regressor,
    "RadiusNeighborsClassifier": radius_classifier,
    "RadiusNeighborsRegressor": radius_regressor,
    "KNeighborsTransformer": partial(
        transformer, "KNeighborsTransformer", (700, 50, 300), (60_000, 50, 5000)
    ),
    "RadiusNeighborsTransformer": partial(
        transformer, "RadiusNeighborsTransformer", (700, 6, 300), (60_000, 6, 10_000)
    ),
    "kneighbors_graph": partial(graph, "kneighbors_graph", (700, 30, 20), (25_000, 30, 20)),
    "radius_neighbors_graph": partial(graph, "radius_neighbors_graph", (700, 4, 20), (35_000, 4, 20)),
    "explain": explain,
    "partial_fit and remove": upkeep,
}
