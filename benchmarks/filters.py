"""Times filtered searches beside unfiltered ones, and beside faiss on a copy of the eligible rows."""

import argparse
import os
import time
from functools import partial

from benchmarks.search import best_blas

K = 15
CHECKED = 20  # queries of each search


def best_times(jobs, clock, repeats):
    """The jobs take turns, so that a drift in the machine's speed touches them all."""
    times = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            start = clock()
            job()
            times[name].append(clock() - start)
    return {name: min(values) for name, values in times.items()}


def rule_sets(rows):
    import numpy as np

    rng, count = np.random.default_rng(0), len(rows)
    draws, ranks = rng.random(count), rows[:, 0].argsort().argsort()
    return {
        "unfiltered": {},
        **{f"`where`, {share:.0%}": {"where": draws < share} for share in (0.98, 0.5, 0.02)},
        "`same`, 100 groups": {"same": rng.permutation(count) % 100},
        "`same`, groups of 5": {"same": rng.permutation(count) // 5},
        "`different`, groups of 5": {"different": rng.permutation(count) // 5},
        "`different`, 10 groups": {"different": rng.permutation(count) % 10},
        "`different`, 50 slices of a column": {"different": ranks * 50 // count},
        "`before`": {"before": draws},
    }


def check(found, rows, rules):
    import numpy as np

    for query in range(0, len(rows), len(rows) // CHECKED):
        eligible = (np.arange(len(rows)) != query) & rules.get("where", True)
        for name, compare in (("same", np.equal), ("different", np.not_equal), ("before", np.less)):
            if name in rules:
                eligible &= compare(rules[name], rules[name][query])
        distances = np.linalg.norm(np.subtract(rows, rows[query], dtype=float), axis=1)
        np.testing.assert_allclose(found[query], np.sort(np.where(eligible, distances, np.inf))[:K], 1e-9)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="of each graph")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="time one thread's CPU, for a busy machine")
    options = parser.parse_args()
    os.environ.update(best_blas(), **({"OMP_NUM_THREADS": "1"} if options.cpu_time else {}))
    import faiss
    import numpy as np

    from benchmarks.graph_sets import digits50, glosses
    from nearkin import NearestNeighbors

    clock, rng = time.process_time if options.cpu_time else time.perf_counter, np.random.default_rng(0)

    def search(rows, queries=None, metric="euclidean", **rules):
        return NearestNeighbors(n_neighbors=K, metric=metric).fit(rows).kneighbors(queries, **rules)

    sets = {"digits50": digits50()[: options.rows].copy(), "normal, 3": rng.normal(size=(options.rows, 3))}
    columns = []
    for rows in sets.values():
        jobs = {}
        for name, rules in rule_sets(rows).items():
            jobs[name] = partial(search, rows, **rules)
            check(jobs[name]()[0], rows, rules)  # which also compiles
        columns.append(best_times(jobs, clock, options.repeats))
    print("| Rule |", *(f"{name}, ms | Ratio |" for name in sets))
    print("|---|" + "--:|--:|" * len(sets))
    for name in columns[0]:
        print(
            f"| {name} |", *(f"{it[name] * 1e3:,.0f} | {it[name] / it['unfiltered']:.2f} |" for it in columns)
        )

    rows = glosses()
    queries, half = rows[:2000], rng.random(len(rows)) < 0.5
    gappy = np.where(rng.random((20_000, 16)) < 0.1, np.nan, rng.normal(size=(20_000, 16)))

    def faiss_on_a_copy():
        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(rows[half])
        return np.flatnonzero(half)[index.search(queries, K)[1]]

    fitted = NearestNeighbors(n_neighbors=K).fit(rows)
    jobs = {
        "half of the glosses, 2,000 queries: faiss, with its copy": faiss_on_a_copy,
        "the same: nearkin, with `fit`": lambda: search(rows, queries, where=half)[1],
        "the same: nearkin, already fitted": lambda: fitted.kneighbors(queries, where=half)[1],
        "`nan_euclidean`, 20,000 x 16, a tenth missing": partial(search, gappy, metric="nan_euclidean"),
    }
    theirs, ours, *_ = (job() for job in jobs.values())
    print("\n| Job | ms |\n|---|--:|")
    for name, seconds in best_times(jobs, clock, 3 * options.repeats).items():
        print(f"| {name} | {seconds * 1e3:,.0f} |")
    print(f"\nfaiss has the same row in {np.mean(theirs == ours):.1%} of the places.")


if __name__ == "__main__":
    main()
