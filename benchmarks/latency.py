"""Times one query at a time on a fitted model, beside scikit-learn and faiss. Prints Markdown."""

import os
import statistics
import time
from functools import partial

from benchmarks.search import best_blas


def median_time(ask, queries):
    """Ask for each query alone, twice over, so that the first round can build and compile."""
    times = []
    for query in [*queries, *queries]:
        start = time.perf_counter()
        ask(query)
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(queries) :])


def report(name, peer, ours, theirs, queries):
    queries = [query[None] for query in queries]
    agreeing = statistics.mean(bool((ours(query) == theirs(query)).all()) for query in queries)
    our_time, their_time = median_time(ours, queries), median_time(theirs, queries)
    print(
        f"| {name} | {our_time * 1e6:,.0f} | {peer} | {their_time * 1e6:,.0f} | {agreeing:.0%} "
        f"| {their_time / our_time:.1f}x |",
        flush=True,
    )


def main():
    os.environ.update(best_blas())  # before any library reads it
    import faiss
    import numpy as np
    from sklearn import datasets, neighbors

    import nearkin
    from benchmarks.workloads import mnist

    print("| One query | nearkin, µs | Peer | Peer, µs | Same answer | Ratio |\n|---|--:|---|--:|--:|--:|")
    for name in ("iris", "breast_cancer", "digits"):
        rows, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        queries = np.random.default_rng(0).normal(rows[np.arange(500) % len(rows)], 0.1)
        ours, theirs = (module.KNeighborsClassifier().fit(rows, labels) for module in (nearkin, neighbors))
        shape = "{:,} x {}".format(*rows.shape)
        report(f"predict, {name}, {shape}", "scikit-learn", ours.predict, theirs.predict, queries)

    work = mnist("euclidean")
    flat = faiss.IndexFlatL2(work.rows.shape[1])
    flat.add(work.rows.astype(np.float32))
    for dtype in (np.uint8, np.float32):
        model = nearkin.NearestNeighbors().fit(work.rows.astype(dtype))
        report(
            f"kneighbors, MNIST as {dtype.__name__}, 60,000 x 784",
            "faiss",
            partial(model.kneighbors, return_distance=False),
            lambda query: flat.search(query.astype(np.float32), 5)[1],
            work.queries[:100].astype(dtype),
        )


if __name__ == "__main__":
    main()
