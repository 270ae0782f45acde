"""How the search's time and memory grow with the rows, and what awkward data costs. Needs Linux."""

import argparse
import multiprocessing
import time
from pathlib import Path

import numpy as np

from nearkin import NearestNeighbors


def normal(count, width, dtype=np.float32):
    return np.random.default_rng(count).standard_normal((count, width), dtype)


def padded(count, width):
    return np.pad(normal(count, 2), ((0, 0), (0, width - 2)))


def far_clusters(count, width):
    return normal(count, width, np.float64) + 1e12 * (np.arange(count) % 3)[:, None]


def heavy_tails(count, width):
    return np.random.default_rng(count).standard_cauchy((count, width)).astype(np.float32)


def two_values(count, width):
    return np.repeat([[3.0], [8.0]], count // 2, axis=0)


def line(count, width):
    return np.arange(float(count))[:, None]


def random_bytes(count, width):
    return np.random.default_rng(count).integers(256, size=(count, width), dtype=np.uint8)


# data, columns, the smaller number of rows, queries
CASES = [
    (normal, 3, 500_000, 200_000),
    (normal, 8, 300_000, 20_000),
    (normal, 128, 100_000, 2000),
    (random_bytes, 784, 60_000, 2000),
    (heavy_tails, 64, 100_000, 2000),
    (far_clusters, 3, 200_000, 50_000),
    (line, 1, 60_000, 60_000),
    (two_values, 1, 100_000, 100_000),
    (padded, 2, 100_000, 100_000),
    (padded, 15, 100_000, 100_000),
    (padded, 16, 100_000, 100_000),
    (padded, 64, 100_000, 100_000),
]


def resident_bytes(field):
    lines = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(lines[field].split()[0])


def measure(make, width, count, query_count):
    """Seconds, and the peak of memory beyond inputs and outputs, against what is promised."""
    rows, queries = make(count, width), make(query_count, width)
    NearestNeighbors().fit(rows[:: count // 20_000]).kneighbors(queries[:5000])  # loads the kernels
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, seconds = resident_bytes("VmRSS"), []
    for _ in range(2):
        start = time.perf_counter()
        output_bytes = sum(part.nbytes for part in NearestNeighbors().fit(rows).kneighbors(queries))
        seconds.append(time.perf_counter() - start)
    extra = resident_bytes("VmHWM") - before - output_bytes
    return min(seconds), extra / 1e6, (rows.nbytes + 5 * rows.size + 32 * count) / 1e6 + 100


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| Data | Rows x width, queries | ms | at 10x the rows | Extra MB | at 10x | Bound at 10x |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        for make, width, count, queries in CASES:
            small, large = (
                fresh.apply(measure, (make, width, rows, queries)) for rows in (count, 10 * count)
            )
            figures = " | ".join(
                f"{it:,.0f}" for it in (small[0] * 1e3, large[0] * 1e3, small[1], *large[1:])
            )
            print(
                f"| {make.__name__.replace('_', ' ')} | {count:,} x {width}, {queries:,} | {figures} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
