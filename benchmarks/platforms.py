"""Prints the instruction set in use and digests of some answers, which should be equal on every CPU."""

import hashlib
import platform

import numpy as np

from nearkin import NearestNeighbors
from nearkin.simd.isa import chosen

# Metric, value type, rows and columns. Between them these use the integer tiles and the tree.
CASES = [
    ("euclidean", "uint8", 6000, 64),
    ("manhattan", "uint8", 6000, 64),
    ("euclidean", "float32", 6000, 50),
    ("manhattan", "float64", 6000, 50),
    ("cosine", "float32", 6000, 200),
    ("chebyshev", "float64", 6000, 20),
    ("euclidean", "float64", 20_000, 3),
]
QUERIES = 1000


def digest_of_answers(metric, dtype, count, width):
    # Uniform values need no logarithm or exponential, whose last bit depends on the platform.
    values = (256 * np.random.default_rng(0).random((count + QUERIES, width))).astype(dtype)
    model = NearestNeighbors(n_neighbors=10, metric=metric).fit(values[:count])
    distances, rows = model.kneighbors(values[count:])
    return hashlib.sha256(distances.astype("<f8").tobytes() + rows.astype("<i8").tobytes()).hexdigest()[:16]


def main():
    print(f"{platform.system()} {platform.machine()}, instruction set {chosen().name}")
    for case in CASES:
        print(digest_of_answers(*case), "{}, {}, {:,} x {}".format(*case), flush=True)


if __name__ == "__main__":
    main()
