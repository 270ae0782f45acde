"""Times fit plus search beside every peer, on all cores, and checks the answers. Prints Markdown."""

import argparse
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

HELD_TO_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+sse4.2,+f16c,+lzcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
}
CHECKED_QUERIES = 25
LONGEST_PEER_RUN = 8.0  # seconds; a slower peer is timed on some queries, and scaled up


def best_time(fit, rows, queries, seconds=1.5):
    """The fastest of several runs (of one, if it is long). Returns it with the rows found."""
    times = []
    time.sleep(0.1)  # the last contender's threads stop spinning
    while len(times) < 200 and (sum(times) < seconds / 3 or (len(times) < 3 and sum(times) < seconds)):
        start = time.perf_counter()
        found = fit(rows)(queries)
        times.append(time.perf_counter() - start)
    return min(times), found


def projected_time(fit, rows, queries):
    """Fit, and search more and more queries until the time of all can be told."""
    start = time.perf_counter()
    search = fit(rows)
    fitting, count = time.perf_counter() - start, 32
    while True:
        count = min(4 * count, queries.shape[0])
        start = time.perf_counter()
        found = search(queries[:count])
        searching = time.perf_counter() - start
        if searching > 0.3 or count == queries.shape[0]:
            return fitting + searching * queries.shape[0] / count, found


def true_distances(work, queries):
    """Of the first queries, by SciPy or scikit-learn in float64."""
    from scipy.sparse import issparse
    from scipy.spatial.distance import cdist
    from sklearn.metrics import pairwise_distances

    asked, rows = queries[:CHECKED_QUERIES].astype(float), work.rows.astype(float)
    if issparse(rows) or work.metric == "haversine":
        return pairwise_distances(asked, rows, metric=work.metric)
    return cdist(asked, rows, work.metric.replace("manhattan", "cityblock"))


def share_right(work, truth, found, skip=0):
    """The share of the first queries whose rows are right, ties aside."""
    import numpy as np

    right = 0
    for distances, chosen in zip(truth, found, strict=False):
        if work.radius is None:
            expected = np.sort(distances)[skip : skip + work.k]
            right += np.allclose(np.sort(distances[np.atleast_1d(chosen)]), expected, rtol=1e-9, atol=1e-15)
        else:
            right += sorted(chosen) == np.flatnonzero(distances <= work.radius).tolist()
    return right / len(truth)


def compare(name, work, only_peers):
    """Print one line of the table. Returns the ratio to the fastest peer."""
    import nearkin
    from benchmarks.peers import estimator, peers

    fit = partial(estimator, nearkin, work)
    fit(work.rows)(work.queries)  # compiles
    ours, found = best_time(fit, work.rows, work.queries)
    itself = work.queries is None
    queries = work.rows if itself else work.queries
    truth = true_distances(work, queries)
    if share_right(work, truth, found, skip=itself) < 1:
        sys.exit(f"nearkin gave a wrong answer on {name}")

    asked = replace(work, k=work.k + itself)
    runs = {
        peer: (partial(fit, asked), work.rows.astype(dtype), queries.astype(dtype))
        for peer, (fit, dtype) in peers(asked).items()
        if re.search(only_peers, peer)
    }
    results = {peer: projected_time(*run) for peer, run in runs.items()}
    notes = {}
    for peer in sorted(results, key=lambda peer: results[peer][0]):
        if results[peer][0] > min(
            LONGEST_PEER_RUN, 2 * min(seconds for seconds, _ in results.values()) + 0.1
        ):
            notes[peer] = " (scaled)"
        else:
            results[peer] = best_time(*runs[peer], seconds=3)
    best = min(results, key=lambda peer: results[peer][0])
    seconds, found = results[best]
    reference = min((it[0] for peer, it in results.items() if peer.startswith("scikit")), default=None)
    shape = f"{work.rows.shape[0]:,} x {work.rows.shape[1]:,}, {queries.shape[0]:,}"
    cells = [name, shape, *map(milliseconds, (ours, reference, seconds)), best + notes.get(best, "")]
    print(
        "|",
        " | ".join(cells),
        f"| {share_right(asked, truth, found):.0%} | {seconds / ours:.1f}x |",
        flush=True,
    )
    return seconds / ours


def milliseconds(seconds):
    return (
        ""
        if seconds is None
        else f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f}"
    )


def best_blas():
    """faiss ships an OpenBLAS that does not know recent CPUs, and falls far back unless told."""
    if platform.machine() != "x86_64":
        return {}
    script = "from nearkin.simd.isa import runnable; print('avx512' in runnable())"
    return (
        {"OPENBLAS_CORETYPE": "SkylakeX"}
        if b"True" in subprocess.check_output([sys.executable, "-c", script])
        else {}
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="workloads to run")
    parser.add_argument(
        "--avx2", action="store_true", help="hold nearkin and faiss to AVX2, and run only those"
    )
    options = parser.parse_args()
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ.update(HELD_TO_AVX2 if options.avx2 else best_blas())  # before any library reads it
    from benchmarks.workloads import BYTE_WORKLOADS, WORKLOADS

    print(
        "| Workload | Rows x width, queries | nearkin, ms | scikit-learn | Best peer | Which | Right | Gain |"
    )
    print("|---|---|--:|--:|--:|---|--:|--:|")
    ratios = {}
    for name, make in (WORKLOADS | BYTE_WORKLOADS).items():
        if re.search(options.only, name):
            try:
                ratios[name] = compare(name, make(), "faiss" if options.avx2 else "")
            except FileNotFoundError as error:
                print(f"skipped {name}: {error}", file=sys.stderr)
    if counted := [ratio for name, ratio in ratios.items() if name in WORKLOADS]:
        print(f"\nGeometric mean of {len(counted)} workloads: {statistics.geometric_mean(counted):.1f}x")


if __name__ == "__main__":
    main()
