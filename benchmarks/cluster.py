"""Times two one-thread Dask workers beside the local engine on two threads, and watches memory."""

import argparse
import threading
import time
from contextlib import contextmanager

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster, wait

import nearkin
import nearkin.dask
from nearkin.runtime.threads import allowed_cores

# rows, columns, type, queries
WORKLOADS = {
    "bytes": (120_000, 784, np.uint8, 30_000),
    "floats": (1_000_000, 64, np.float32, 60_000),
    "few-columns": (2_000_000, 3, np.float64, 1_000_000),
}
WORKER_MEMORY = 1_000_000_000


@contextmanager
def two_workers(**options):
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def draw(seed, count, width, dtype, blocks):
    random, chunks = da.random.default_rng(seed), (count // blocks, width)
    if dtype == np.uint8:
        return random.integers(256, size=(count, width), dtype=dtype, chunks=chunks)
    return random.standard_normal((count, width), dtype=dtype, chunks=chunks)


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def speed(client, name):
    """Fit plus predict, with the data already in memory on each side. The better of two runs."""
    count, width, dtype, asked = WORKLOADS[name]
    lazy = [
        draw(0, count, width, dtype, 8),
        da.arange(count, chunks=count // 8) % 10,
        draw(1, asked, width, dtype, 4),
    ]
    lazy = client.persist(lazy)
    wait(lazy)
    held = da.compute(*lazy)
    local, remote = [], []
    for _ in range(2):
        local.append(timed(lambda: nearkin.KNeighborsClassifier(n_jobs=2).fit(*held[:2]).predict(held[2])))
        remote.append(
            timed(lambda: nearkin.dask.KNeighborsClassifier().fit(*lazy[:2]).predict(lazy[2]).compute())
        )
    alone, shared = (min(seconds for _, seconds in runs) for runs in (local, remote))
    same = np.array_equal(local[-1][0], remote[-1][0])
    job = f"{count:,} x {width} {np.dtype(dtype)}, {asked:,} queries"
    return f"| {job} | {alone:.2f} s | {shared:.2f} s | {alone / shared:.0%} | {same} |"


def memory(client):
    """Searches more rows than a worker may hold. The scheduler runs in this process too."""
    process, done, sizes = psutil.Process(), threading.Event(), []

    def watch():
        while not done.wait(0.05):
            sizes.append(process.memory_info().rss)

    def search(count):
        rows = draw(0, count, 64, np.float64, 48)
        model = nearkin.dask.NearestNeighbors(n_neighbors=1).fit(rows)
        return model.kneighbors(rows[-200:], return_distance=False).compute()[:, 0]

    search(48_000)
    count, workers, before = 2_400_000, set(client.nthreads()), process.memory_info().rss
    threading.Thread(target=watch).start()
    try:
        found, seconds = timed(lambda: search(count))
    finally:
        done.set()
    print(
        f"{count * 64 * 8 / 1e9:.2f} GB on two workers of {WORKER_MEMORY / 1e9:g} GB: {seconds:.1f} s. "
        f"The client grew by {(max(sizes) - before) / 1e6:.0f} MB. "
        f"Right rows: {np.array_equal(found, np.arange(count - 200, count))}. "
        f"Workers lost: {len(workers - set(client.nthreads()))}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"by default, all of: {', '.join(WORKLOADS)}, memory")
    jobs = parser.parse_args().jobs or [*WORKLOADS, "memory"]
    allowed_cores()  # counted before a LocalCluster sets OMP_NUM_THREADS=1 in this process
    if "memory" in jobs:
        with two_workers(memory_limit=WORKER_MEMORY) as client:
            memory(client)
    if names := [name for name in jobs if name != "memory"]:
        print("| Job | Local | Dask | Share of local speed | Same answers |\n|---|---|---|---|---|")
        with two_workers() as client:
            for name in names:
                print(speed(client, name), flush=True)


if __name__ == "__main__":
    main()
