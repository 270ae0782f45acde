"""The exported L1 1-NN model of MNIST, beside a graph that answers one query at a time.

python -m benchmarks.tensorflow_export FOLDER_OF_MNIST [--queries N]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

import nearkin
from nearkin.tensorflow import export


def read(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    data = nearkin.read(folder / f"{part}-images-idx3-ubyte.gz")
    return data.X.reshape(len(data), -1), data.y.to_numpy()


def exported(rows: np.ndarray, labels: np.ndarray, metric: str):
    with tempfile.TemporaryDirectory() as folder:
        export(nearkin.KNeighborsClassifier(1, metric=metric).fit(rows, labels), folder)
        loaded = tf.saved_model.load(folder)
    return lambda queries: loaded.predict(queries.astype(np.float64))["neighbors"].numpy()[:, 0]


def one_at_a_time(rows: np.ndarray):
    train = tf.Variable(rows.astype(np.float32))
    nearest = tf.function(lambda query: tf.argmin(tf.reduce_sum(tf.abs(train - query), axis=1)))
    return lambda queries: np.array([nearest(query) for query in queries.astype(np.float32)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--queries", type=int, default=200, help="how many of the 10,000 test rows to time")
    options = parser.parse_args()
    (rows, labels), (queries, truth) = read(options.folder, "train"), read(options.folder, "t10k")

    found = exported(rows[:5000], labels[:5000], "manhattan")(queries[:200])
    same = np.array_equal(found, one_at_a_time(rows[:5000])(queries[:200]))
    print(f"5,000 rows, 200 queries: {(labels[found] != truth[:200]).sum()} errors; the same rows: {same}")

    queries, batch = queries[: options.queries], exported(rows, labels, "manhattan")
    contenders = {
        "reduce_sum and argmin, float32": one_at_a_time(rows),
        "exported, as a batch": batch,
        "exported, one query a call": lambda some: np.concatenate([batch(query[None]) for query in some]),
    }
    results = []
    for name, nearest in contenders.items():
        nearest(queries[:2])
        start = time.perf_counter()
        results.append(nearest(queries))
        print(f"{name}: {(time.perf_counter() - start) / len(queries) * 1e3:.1f} ms a query")
    print(f"{len(rows):,} rows; the same rows: {all(np.array_equal(results[0], each) for each in results)}")

    euclidean = exported(rows, labels, "euclidean")
    euclidean(queries[:2])
    start = time.perf_counter()
    euclidean(queries)
    print(f"Euclidean, as a batch: {(time.perf_counter() - start) / len(queries) * 1e3:.1f} ms a query")


if __name__ == "__main__":
    main()
