import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.report import Trial


def numbers(data):
    return data.X.reshape(len(data), -1) if isinstance(data.X, np.ndarray) else data.X.to_numpy()


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """A data set with the target `y`, as the reader gives it."""

    def read(columns, **options):
        path = tmp_path_factory.mktemp("private") / "data.parquet"
        pl.DataFrame(columns).write_parquet(path)
        return nearkin.read(path, **{"target": "y", **options})

    return read


@pytest.fixture(scope="session")
def trial():
    """Test on every fourth row, from row `fold`."""

    def run(estimator, data, fold=0):
        tested = np.arange(len(data)) % 4 == fold
        train, test = data.take(np.flatnonzero(~tested)), data.take(np.flatnonzero(tested))
        inputs = numbers if type(estimator).__name__.startswith("KNeighbors") else lambda some: some.X
        estimator.fit(inputs(train), train.y.to_numpy())
        return Trial(estimator, train, test, estimator.predict(inputs(test)), inputs)

    return run


@pytest.fixture(scope="session")
def blobs(table):
    """Three overlapping classes, which only the column `signal` tells apart."""
    random = np.random.default_rng(0)
    classes = random.integers(3, size=160)
    columns = {"noise": random.normal(size=160), "signal": 2.5 * classes + random.normal(size=160)}
    return table(
        {**columns, "fixed": np.arange(160) % 2 / 1e3, "y": np.array(["elk", "fox", "owl"])[classes]}
    )


@pytest.fixture(scope="session")
def bars(tmp_path_factory):
    """Images of upright and flat bars, from 0 to 1, of which two have the wrong label."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("bars")
    images, labels = random.random((60, 12, 12)) * 0.2, random.integers(2, size=60)
    images[labels == 0, 2:10, 5:7] = images[labels == 1, 5:7, 2:10] = 1
    labels[[0, 4]] ^= 1
    np.save(folder / "images.npy", images)
    np.save(folder / "labels.npy", labels)
    return nearkin.read(folder / "images.npy", labels=folder / "labels.npy")
