"""Inputs on which searches go wrong, and the check that every index must pass on them."""

import numpy as np

from tests.oracle import search as oracle


def _normal(rng, shape):
    return rng.normal(size=shape)


def _far_queries(rng, shape):
    values = rng.normal(size=shape)
    values[-8:] *= 10.0 ** rng.integers(1, 30, size=(min(8, shape[0]), 1))  # the last rows become the queries
    return values


def _outliers(rng, shape):
    values = rng.normal(size=shape)
    values[rng.integers(shape[0], size=6), rng.integers(shape[1], size=6)] = [
        1e4,
        -1e9,
        1e19,
        1e40,
        -1e99,
        99,
    ]
    return values


def _with_zero_rows(rng, shape):
    return rng.normal(size=shape) * (rng.random(shape) < 0.4) * (rng.random((shape[0], 1)) < 0.9)


KINDS = {
    "normal": _normal,
    "float32": lambda rng, shape: _normal(rng, shape).astype(np.float32),
    "bytes": lambda rng, shape: rng.integers(256, size=shape, dtype=np.uint8),
    "extreme bytes": lambda rng, shape: rng.choice(np.array([0, 1, 254, 255], np.uint8), shape),
    "pixels over 255": lambda rng, shape: rng.integers(256, size=shape).astype(np.float32) / 255,
    "mass ties": lambda rng, shape: rng.integers(-1, 2, size=shape),
    "large offset": lambda rng, shape: 1.7e9 + _normal(rng, shape),
    "float32 offset": lambda rng, shape: (4e4 + _normal(rng, shape)).astype(np.float32),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "mixed scales": lambda rng, shape: _normal(rng, shape) * 10.0 ** rng.integers(-9, 9, size=shape[1]),
    "near duplicates": lambda rng, shape: (
        _normal(rng, (7, shape[1]))[rng.integers(7, size=shape[0])] + 1e-11 * _normal(rng, shape)
    ),
    "copies": lambda rng, shape: _normal(rng, (7, shape[1]))[rng.integers(7, size=shape[0])],
    "far clusters": lambda rng, shape: rng.choice([-1e12, 0, 1e12], (shape[0], 1)) + _normal(rng, shape),
    "sorted": lambda rng, shape: np.cumsum(rng.random(shape), axis=0),
    "few directions": lambda rng, shape: (
        _normal(rng, (shape[0], 3)) @ _normal(rng, (3, shape[1])) + 0.05 * _normal(rng, shape)
    ),
    "far queries": _far_queries,
    "outliers": _outliers,
    "zero rows": _with_zero_rows,
    "tiny": lambda rng, shape: 1e-200 * _normal(rng, shape),
    "huge": lambda rng, shape: 1e200 * _normal(rng, shape),
}


def draw(kind, rows, queries, width, seed=0):
    """Training rows and queries of one kind."""
    values = KINDS[kind](np.random.default_rng(seed), (rows + queries, width))
    return values[:rows], values[rows:]


# metric, training rows, query, then the rows and distances expected
KNOWN = {
    "float32 cancellation": (
        "euclidean",
        np.float32([[40003], [40001], [39998]]),
        [40000],
        [1, 2, 0],
        [1, 2, 3],
    ),
    "float64 cancellation": (
        "euclidean",
        np.float64([[1700000005], [1700000002], [1699999997]]),
        [1700000000],
        [1, 2, 0],
        [2, 3, 5],
    ),
    "itself": (
        "euclidean",
        np.float32([[0.25, 0.5], [1.5, 2.5], [3000.1, 7000.3]]),
        [3000.1, 7000.3],
        [2],
        [0],
    ),
    "cosine of itself": ("cosine", np.float32([[1, 0, 0], [1.1, 2.3, 3.7]]), [1.1, 2.3, 3.7], [1], [0]),
    "cosine of a multiple": ("cosine", np.float64([[1, 0, 0], [1.1, 2.3, 3.7]]), [3.3, 6.9, 11.1], [1], [0]),
    "cosine of a zero row": ("cosine", np.float64([[-1, 0], [0, 0], [0, 0]]), [1, 0], [1, 2, 0], [1, 1, 2]),
    "two of four ties": ("euclidean", np.int64([[3, 4], [-4, 3], [5, 0], [0, -5]]), [0, 0], [0, 1], [5, 5]),
    "three of four ties": (
        "euclidean",
        np.int64([[3, 4], [-4, 3], [5, 0], [0, -5]]),
        [0, 0],
        [0, 1, 2],
        [5] * 3,
    ),
    "byte overflow": ("euclidean", np.uint8([[250], [40]]), [10], [1, 0], [30, 240]),
    "byte overflow, manhattan": ("manhattan", np.uint8([[250], [40]]), [10], [1, 0], [30, 240]),
    "wide row": ("euclidean", np.full((2, 40_000), 255, np.uint8), [0] * 40_000, [0], [51_000]),
    "float32 overflow": ("euclidean", np.float32([[3e19], [2e19]]), [0], [1], [float(np.float32(2e19))]),
    "float64 overflow": ("euclidean", np.float64([[3e200], [2e200]]), [0], [1], [2e200]),
    "float64 underflow": ("euclidean", np.float64([[3e-200], [2e-200]]), [0], [1], [2e-200]),
}


def padded(name, copies, columns):
    """A known case with zero columns added, and then `copies` more of its farthest row."""
    metric, rows, query, expected_rows, expected_distances = KNOWN[name]
    query = np.array([query], rows.dtype)
    farthest = rows[np.argsort(oracle.distances(query[0], rows, metric), kind="stable")[-1:]]
    rows = np.vstack([rows, np.repeat(farthest, copies if rows.shape[1] < 100 else min(copies, 70), axis=0)])
    rows, query = (np.pad(values, ((0, 0), (0, columns))) for values in (rows, query))
    return metric, rows, query, expected_rows, expected_distances


def assert_matches_oracle(found, queries, rows, metric, **params):
    """The right distances, to the right rows, in (distance, row) order."""
    k = found.rows.shape[1]
    truth = oracle.distance_matrix(queries, rows, metric, **params)
    # A unit vector is rounded to 1e-16, which moves half a squared chord by 1e-16 times the chord.
    angular = metric in ("cosine", "correlation")
    for expected in (np.sort(truth, axis=1)[:, :k], np.take_along_axis(truth, found.rows, axis=1)):
        allowed = 1e-12 * expected + (2e-15 * np.sqrt(expected) + 1e-28 if angular else 0)
        assert np.all(np.abs(found.distances - expected) <= allowed)
    steps = np.diff(found.distances, axis=1)
    assert np.all((steps > 0) | ((steps == 0) & (np.diff(found.rows, axis=1) > 0)))
