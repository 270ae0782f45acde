"""The searches that the benchmark times. Real data comes from the folder that NEARKIN_DATA names."""

import gzip
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


@dataclass
class Workload:
    rows: Any
    queries: Any  # None: each row's nearest others
    k: int = 10
    metric: str = "euclidean"
    radius: float | None = None


def data_file(name):
    if not os.environ.get("NEARKIN_DATA"):
        raise FileNotFoundError("NEARKIN_DATA is not set")
    return Path(os.environ["NEARKIN_DATA"]) / name


def mnist(metric, divide=False):
    def images(name):
        data = gzip.decompress(data_file(f"mnist/{name}-images-idx3-ubyte.gz").read_bytes())
        pixels = np.frombuffer(data, np.uint8, offset=16).reshape(-1, 784)
        return pixels.astype(np.float32) / 255 if divide else pixels.copy()

    return Workload(images("train"), images("t10k"), 5, metric)


def photo_patches(metric):
    """16 x 16 colour patches of the two photographs that ship with scikit-learn."""
    from sklearn.datasets import load_sample_images
    from sklearn.feature_extraction.image import extract_patches_2d

    patches = [
        extract_patches_2d(it, (16, 16), max_patches=35_000, random_state=0)
        for it in load_sample_images().images
    ]
    return split(np.concatenate(patches).reshape(70_000, -1), 10_000, k=5, metric=metric)


def random_bytes(metric):
    return split(
        np.random.default_rng(0).integers(256, size=(70_000, 784), dtype=np.uint8), 10_000, k=5, metric=metric
    )


def split(values, queries, **settings):
    values = values[np.random.default_rng(0).permutation(values.shape[0])]
    return Workload(values[queries:], values[:queries] if queries else None, **settings)


def normal(rows, width, queries, **settings):
    return split(
        np.random.default_rng(0).standard_normal((rows + queries, width), np.float32), queries, **settings
    )


def heavy_tails(rows, width, queries):
    return split(np.random.default_rng(0).standard_t(2, (rows + queries, width)).astype(np.float32), queries)


def embeddings(rows, width, queries):
    """Made to resemble text embeddings: topics, a falling spectrum and a common direction."""
    rng = np.random.default_rng(0)
    count = rows + queries
    values = rng.standard_normal((1000, width), np.float32)[rng.integers(1000, size=count)]
    values = (values + rng.standard_normal((count, width), np.float32)) / np.arange(4, width + 4) ** 0.4
    turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
    return split((values @ turn + 0.1 * rng.normal(size=width)).astype(np.float32), queries, metric="cosine")


def tf_idf(rows, queries):
    """Documents of about 100 words, drawn by Zipf's law from 50,000."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import TfidfTransformer

    rng = np.random.default_rng(0)
    documents = np.repeat(np.arange(rows + queries), rng.integers(20, 180, rows + queries))
    frequencies = 1 / np.arange(10, 50_010)
    words = rng.choice(50_000, len(documents), p=frequencies / frequencies.sum())
    counts = csr_matrix((np.ones(len(words)), (documents, words)))
    return split(TfidfTransformer().fit_transform(counts), queries, metric="cosine")


def table(name, target):
    values = pd.read_csv(data_file(f"tables/{name}")).drop(columns=target).select_dtypes("number").dropna()
    return split(values.to_numpy(np.float64), len(values) // 5, k=5)


def cities():
    places = np.radians(pd.read_csv(data_file("tables/cities.csv.gz"))[["latitude", "longitude"]].to_numpy())
    return split(places, len(places) // 5, k=5, metric="haversine")


WORKLOADS = {
    "MNIST, L2": partial(mnist, "euclidean"),
    "MNIST, L1": partial(mnist, "manhattan"),
    "normal, 384": partial(normal, 100_000, 384, 5000),
    "normal, 32": partial(normal, 200_000, 32, 10_000),
    "normal, 16": partial(normal, 100_000, 16, 10_000),
    "normal, 8": partial(normal, 200_000, 8, 50_000),
    "normal, 3": partial(normal, 1_000_000, 3, 1_000_000),
    "letter": partial(table, "letter.csv", "lettr"),
    "shuttle": partial(table, "shuttle.csv.gz", "Class"),
    "california_housing": partial(table, "california_housing.csv.gz", "median_house_value"),
    "cities, haversine": cities,
    "embeddings, cosine": partial(embeddings, 100_000, 384, 5000),
    "heavy tails": partial(heavy_tails, 100_000, 64, 5000),
    "sparse TF-IDF": partial(tf_idf, 50_000, 2000),
    "k=1": partial(normal, 100_000, 64, 10_000, k=1),
    "k=500": partial(normal, 100_000, 64, 5000, k=500),
    "radius": partial(normal, 100_000, 16, 10_000, radius=2.6),
    "all neighbours": partial(normal, 50_000, 24, 0),
    "500 rows": partial(normal, 500, 20, 500, k=5),
}

# Other byte data, which stands apart from the table's geometric mean.
BYTE_WORKLOADS = {
    "MNIST / 255, L2": partial(mnist, "euclidean", divide=True),
    "photo patches, L2": partial(photo_patches, "euclidean"),
    "photo patches, L1": partial(photo_patches, "manhattan"),
    "random bytes, L2": partial(random_bytes, "euclidean"),
    "random bytes, L1": partial(random_bytes, "manhattan"),
}
