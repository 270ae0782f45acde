"""Times fit plus all 15 neighbours of every row, beside pynndescent at its defaults. Needs Linux."""

import argparse
import gc
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

import nearkin
from benchmarks.graph_sets import SETS
from benchmarks.growth import resident_bytes
from nearkin.metrics import resolve_metric
from nearkin.search.engine.rows import TrainingRows
from nearkin.search.indexes.dense import DenseIndex
from nearkin.search.strategies import FILTERS

K = 15
CHECKED_ROWS = 200


def ours(rows):
    return nearkin.NearestNeighbors(n_neighbors=K).fit(rows).kneighbors()[1]


def peer(rows):
    """Each row counts among its own neighbours here, so this finds one fewer than we do."""
    from pynndescent import NNDescent

    return NNDescent(rows, n_neighbors=K).neighbor_graph[0]


def timed(search, rows):
    """Returns the rows found, the seconds that passed, and the CPU seconds of all threads."""
    start, start_cpu = time.perf_counter(), time.process_time()
    found = search(rows)
    return found, time.perf_counter() - start, time.process_time() - start_cpu


def nearest_distances(rows, sample):
    """The K + 1 least distances of each sampled row, its own included, by SciPy in float64."""
    parts = (cdist(rows[sample], block) for block in np.array_split(rows, len(rows) // 20_000 + 1))
    return np.sort(np.hstack([np.partition(part, K, axis=1)[:, : K + 1] for part in parts]))[:, : K + 1]


def distances_to(rows, sample, found):
    return np.linalg.norm(rows[found[sample]].astype(float) - rows[sample, None], axis=2)


def compare(name, rows, alone):
    sample = np.random.default_rng(0).choice(len(rows), CHECKED_ROWS, replace=False)
    truth = nearest_distances(rows, sample)
    gc.collect()  # or the last set could be freed during the measurement
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak of memory
    before = resident_bytes("VmRSS")
    found, seconds, cpu = timed(ours, rows)
    extra = (resident_bytes("VmHWM") - before - 2 * found.nbytes) / 1e6
    bound = (rows.nbytes + 5 * rows.size + 32 * len(rows)) / 1e6 + 100
    if not np.allclose(distances_to(rows, sample, found), truth[:, 1:], rtol=1e-9, atol=0):
        sys.exit(f"nearkin gave a wrong answer on {name}")
    cells = [
        name,
        f"{len(rows):,} x {rows.shape[1]}",
        f"{extra:.0f} ({bound:.0f})",
        f"{seconds:.2f} ({cpu:.1f})",
    ]
    if not alone:
        found, peer_seconds, peer_cpu = timed(peer, rows)
        recall = np.mean(distances_to(rows, sample, found) <= truth[:, K - 1, None] * (1 + 1e-9))
        cells += [f"{peer_seconds:.2f} ({peer_cpu:.1f})", f"{recall:.1%}", f"{peer_seconds / seconds:.1f}x"]
    print("|", " | ".join(cells), "|", flush=True)


def compile_both(alone):
    rng, metric = np.random.default_rng(0), resolve_metric("euclidean", {})
    rows = rng.standard_normal((60_000, 30), np.float32) @ rng.standard_normal((30, 128), np.float32)
    ours(rows)  # a self-join
    few = rows[:5000]
    for strategy in FILTERS:
        if strategy.applies(TrainingRows(few, metric)):
            DenseIndex(few, metric, strategy=strategy).nearest(few, K)
    if not alone:
        peer(few)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SETS)}; all by default")
    parser.add_argument("--alone", action="store_true", help="time nearkin only")
    options = parser.parse_args()
    if unknown := set(options.names) - set(SETS):
        parser.error(f"no such set: {', '.join(unknown)}")
    compile_both(options.alone)
    print(
        "| Set | Rows x width | Extra MB (bound) | nearkin, s (CPU) | pynndescent, s (CPU) | Recall | Gain |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in options.names or SETS:
        try:
            compare(name, SETS[name](), options.alone)
        except FileNotFoundError as error:
            print(f"skipped {name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
