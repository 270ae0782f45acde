"""Rows keep their own targets and weights, however Dask orders them; or the call is refused."""

import importlib
import os
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin

dask, _ = pytest.importorskip("dask"), pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
on_cluster = importlib.import_module("nearkin.dask")

COLUMNS = list("abcd")
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(800, 4)), columns=COLUMNS).assign(
    id=rng.permutation(800), shop=rng.integers(20, size=800), weight=rng.choice([0.5, 1, 3], 800)
)
TABLE["label"] = (TABLE["a"] + TABLE["b"] > 0).astype(int)
QUERIES = pd.DataFrame(rng.normal(size=(60, 4)), columns=COLUMNS)
SHOPS = pd.DataFrame({"shop": range(20), "floor": range(20)})

REORDERING = {
    "merge": lambda t: t.merge(dd.from_pandas(SHOPS, npartitions=3), on="shop", broadcast=False),
    "merge with pandas": lambda t: t.merge(SHOPS, on="shop"),
    "shuffle": lambda t: t.shuffle("shop"),
    "sort_values": lambda t: t.sort_values("shop"),
    "set_index": lambda t: t.set_index("shop"),
    "groupby": lambda t: t.groupby("id").max(split_out=3),
    "drop_duplicates": lambda t: t.drop_duplicates("id"),
    "sample": lambda t: t.sample(frac=1, random_state=0),
    "random_split": lambda t: t.random_split([1.0, 0.0], random_state=0)[0],
    "shuffle, then filter": lambda t: (u := t.shuffle("shop"))[u["id"] >= 0].repartition(npartitions=3),
}
ORDERED = {
    "plain": lambda t: t,
    "repartition": lambda t: t.repartition(npartitions=3),
    "statistics": lambda t: t[t["id"] >= t["id"].min()].fillna(t[COLUMNS].mean().sum()),
    "persist": lambda t: t.shuffle("shop").persist(),
}
UNSEEDED = {"map_partitions": lambda t: t.map_partitions(lambda part: part.sample(frac=1))}
STEPS = REORDERING | ORDERED | UNSEEDED


@pytest.fixture
def table(client, tmp_path):
    for number in range(8):
        TABLE[number * 100 : (number + 1) * 100].to_parquet(tmp_path / f"{number}.parquet")
    return dd.read_parquet(tmp_path)


@pytest.fixture(scope="module")
def local():
    return nearkin.KNeighborsClassifier().fit(TABLE[COLUMNS], TABLE["label"], TABLE["weight"])


def columns_of(frame):
    return frame[COLUMNS], frame["label"], frame["weight"]


@pytest.mark.parametrize("step", STEPS)
def test_fit_and_score_equal_the_local_engine(table, local, step):
    frame = STEPS[step](table)
    model = on_cluster.KNeighborsClassifier().fit(*columns_of(frame))
    assert_allclose(model.predict_proba(QUERIES).compute(), local.predict_proba(QUERIES), atol=1e-12)
    assert model.score(*columns_of(frame)) == pytest.approx(local.score(*columns_of(TABLE)), abs=1e-12)


def test_steps_on_x_alone_after_a_shuffle(table):
    frame = table.shuffle("shop")
    X = frame[COLUMNS].map_partitions(np.negative).repartition(npartitions=2)
    model = on_cluster.KNeighborsRegressor(1).fit(X, frame[["id", "label"]])
    assert_array_equal(model.predict(-TABLE[COLUMNS]).compute(), TABLE[["id", "label"]])


@pytest.mark.parametrize("step", ORDERED)
def test_lazy_results_line_up_with_an_ordered_frame(table, step):
    frame = ORDERED[step](table)
    ids = frame["id"].compute().to_numpy()
    model = on_cluster.KNeighborsRegressor(1).fit(frame[COLUMNS], ids)
    assert_array_equal(model.predict(frame[COLUMNS]).compute(), ids)
    assert_array_equal(model.kneighbors(frame[COLUMNS])[1].compute().ravel(), range(800))


@pytest.mark.parametrize("step", ORDERED)
def test_arrays_from_an_ordered_frame_pair(table, step):
    frame = ORDERED[step](table)
    model = on_cluster.KNeighborsRegressor(1).fit(frame[COLUMNS].to_dask_array(), frame["id"].values)
    assert_array_equal(model.predict(TABLE[COLUMNS].to_numpy()).compute(), TABLE["id"])


@pytest.mark.parametrize("step", REORDERING)
def test_what_cannot_be_paired_is_refused(table, step):
    frame = REORDERING[step](table)
    X, y, _ = columns_of(frame)
    labels = TABLE["label"].to_numpy()
    for data in [(X.values, y.values), (X, y.values), (X, labels), (X, table["label"]), (X, y, labels)]:
        with pytest.raises(ValueError, match="Cannot pair the rows of X"):
            on_cluster.KNeighborsClassifier().fit(*data)


@pytest.mark.parametrize("step", REORDERING)
def test_predictions_follow_the_order_of_reordered_queries(table, local, step):
    X, y, weights = columns_of(REORDERING[step](table))
    model = on_cluster.KNeighborsClassifier().fit(X, y, weights)
    with pytest.warns(UserWarning, match=r"follows the order of the rows of X.*persist"):
        probabilities = model.predict_proba(X)
    assert_allclose(probabilities.compute(), local.predict_proba(X.compute()), atol=1e-12)


def test_row_numbers_follow_the_order_of_reordered_training_rows(table):
    X = table.sort_values("id")[COLUMNS]
    with pytest.warns(UserWarning, match="follows the order of the training rows"):
        found = on_cluster.NearestNeighbors().fit(X).kneighbors(QUERIES)
    assert_array_equal(dask.compute(*found), nearkin.NearestNeighbors().fit(X.compute()).kneighbors(QUERIES))


def test_slices_of_one_array_pair(table):
    values = table.shuffle("shop")[[*COLUMNS, "id"]].to_dask_array()
    model = on_cluster.KNeighborsRegressor(1).fit(values[:, :4], values[:, 4])
    assert_array_equal(model.predict(TABLE[COLUMNS].to_numpy()).compute(), TABLE["id"])


def test_columns_persisted_separately_need_equal_indexes(table, local):
    model = on_cluster.KNeighborsClassifier().fit(*(it.persist() for it in columns_of(table.persist())))
    assert_array_equal(model.predict(QUERIES).compute(), local.predict(QUERIES))
    assert_array_equal(model.predict(table.persist()[COLUMNS]).compute(), local.predict(TABLE[COLUMNS]))
    with pytest.raises(ValueError, match="indexes differ"):
        model.fit(table.sort_values("id")[COLUMNS].persist(), table.shuffle("shop")["label"].persist())
    # The failed fit changed nothing.
    assert_array_equal(model.predict(QUERIES).compute(), local.predict(QUERIES))


def test_leave_one_out_score(table, local):
    model = on_cluster.KNeighborsClassifier().fit(*columns_of(table))
    assert model.score(None, table["label"]) == local.score(None, TABLE["label"])


def random_rows():
    """X, and a y that is its first column. Each call gives other rows."""
    draw = dask.delayed(lambda: np.random.default_rng().random((50, 2)))
    blocks = [da.from_delayed(draw(), (50, 2), float) for _ in range(4)]
    X = da.concatenate(blocks)
    return X, X[:, 0]


def test_a_task_that_x_and_y_share_runs_once(client):
    X, y = random_rows()
    assert on_cluster.KNeighborsRegressor().fit(X, y).score(X, y) > 0.9


def kill_a_holder_of(client, model):
    shard = model._index.replicas[0][0]
    [holder] = client.who_has(shard)[shard.key]
    os.kill(client.run(os.getpid)[holder], getattr(signal, "SIGKILL", signal.SIGTERM))


def test_a_lost_shard_is_rebuilt_from_the_same_rows_or_not_at_all(client, table, local):
    repeatable = on_cluster.KNeighborsClassifier().fit(*columns_of(table.shuffle("shop")))
    unrepeatable = on_cluster.KNeighborsRegressor().fit(*random_rows())
    kill_a_holder_of(client, repeatable)
    assert_allclose(repeatable.predict_proba(QUERIES).compute(), local.predict_proba(QUERIES), atol=1e-12)
    with pytest.raises(RuntimeError, match="came out differently"):
        unrepeatable.predict([[0.5, 0.5]]).compute()
