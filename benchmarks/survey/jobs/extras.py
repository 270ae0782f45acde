"""The Dask estimators (fit plus query, on two one-thread workers), and an exported graph's serving time."""

import os
import tempfile
from contextlib import ExitStack
from functools import cache, partial
from unittest import mock

import numpy as np
from sklearn import neighbors

import nearkin
from benchmarks.survey.trial import Trial
from nearkin.runtime.threads import allowed_cores

K = 5
_cluster = ExitStack()


def _table(size, rng, width, large):
    """Rows with their classes, and queries that number a tenth of the small or the large size."""
    count = {"small": 2000, "large": large, "tenfold": 10 * large}[size]
    points = rng.normal(size=(count + min(count, large) // 10, width)).astype(np.float32)
    return points[:count], np.digitize(points[:count, :3].sum(axis=1), [-1, 1]), points[count:]


def _is_local_answer(name, method, rows, labels, queries, ours, _):
    local = getattr(getattr(nearkin, name)().fit(rows, labels), method)(queries)
    np.testing.assert_allclose(ours, local)


@cache
def _client():
    from benchmarks.cluster import two_workers

    allowed_cores()
    with mock.patch.dict(os.environ):  # a LocalCluster sets OMP_NUM_THREADS=1, which would slow later jobs
        return _cluster.enter_context(two_workers())


def on_dask(size, rng, name, width, large):
    """scikit-learn's model is fitted on the client, which holds the rows, and sent to each worker."""
    import dask.array as da
    from distributed import wait

    import nearkin.dask

    client, (rows, labels, queries) = _client(), _table(size, rng, width, large)
    lazy = client.persist(
        [da.from_array(it, (-(-len(it) // 4), *it.shape[1:])) for it in (rows, labels, queries)]
    )
    wait(lazy)
    method = "kneighbors" if name == "NearestNeighbors" else "predict"

    def ours():
        return da.compute(getattr(getattr(nearkin.dask, name)().fit(*lazy[:2]), method)(lazy[2]))[0]

    def theirs():
        model = client.scatter(getattr(neighbors, name)().fit(rows, labels), broadcast=True, hash=False)
        return lazy[2].map_blocks(_ask, model, method, meta=np.empty((0, 0))).compute()

    check = partial(_is_local_answer, name, method, rows, labels, queries)
    return Trial(f"{len(rows):,} x {width}", ours, {"scikit-learn in map_blocks": theirs}, check)


def _ask(block, model, method):
    return np.column_stack(answer if isinstance(answer := getattr(model, method)(block), tuple) else [answer])


def _by_hand(rows, labels):
    """In float32, with no care for cancellation or ties."""
    import tensorflow as tf

    train, squares, votes = tf.constant(rows), tf.constant(np.square(rows).sum(axis=1)), tf.one_hot(labels, 3)

    @tf.function(input_signature=[tf.TensorSpec([None, rows.shape[1]], tf.float32)])
    def predict(queries):
        nearest = tf.math.top_k(tf.matmul(2 * queries, train, transpose_b=True) - squares, K).indices
        return tf.argmax(tf.reduce_sum(tf.gather(votes, nearest), axis=1), axis=1)

    return predict


def served(size, rng, batch):
    import tensorflow as tf

    from nearkin.tensorflow import export

    _cluster.close()  # the jobs that need it are done, and even idle workers take some time
    rows, labels, queries = _table(size, rng, 48, 30_000)
    queries = queries[: 20 * batch]
    with tempfile.TemporaryDirectory() as folder:
        export(nearkin.KNeighborsClassifier(K).fit(rows, labels), folder)
        loaded = tf.saved_model.load(folder)

    def serve(predict, kind):
        return np.concatenate(
            [predict(queries[at : at + batch].astype(kind)) for at in range(0, len(queries), batch)]
        )

    ours = partial(serve, lambda some: loaded.predict(some)["predictions"], np.float64)
    check = partial(_is_local_answer, "KNeighborsClassifier", "predict", rows, labels, queries)
    return Trial(
        f"{len(rows):,} x 48",
        ours,
        {"top_k graph": partial(serve, _by_hand(rows, labels), np.float32)},
        check,
    )


JOBS = {
    "dask.NearestNeighbors": partial(on_dask, name="NearestNeighbors", width=100, large=50_000),
    "dask.KNeighborsClassifier": partial(on_dask, name="KNeighborsClassifier", width=24, large=80_000),
    "dask.KNeighborsRegressor": partial(on_dask, name="KNeighborsRegressor", width=4, large=400_000),
    "TensorFlow export, batches": partial(served, batch=200),
    "TensorFlow export, single rows": partial(served, batch=1),
}
