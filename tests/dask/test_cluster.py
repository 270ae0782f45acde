"""On a real scheduler with two worker processes, answers equal the local engine's."""

import doctest
import importlib
import inspect
import json
import os
import pickle
import signal
import socket
import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import nearkin
from nearkin.cli.app import app

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
on_cluster = importlib.import_module("nearkin.dask")

rng = np.random.default_rng(0)
SMOOTH = rng.normal(size=(400, 3))
TIED = rng.integers(3, size=(400, 3)).astype(float)
NAMES = np.array(["elk", "owl", "yak"])[np.digitize(SMOOTH[:, 0] + rng.normal(size=400), [-0.5, 0.5])]
VALUES = SMOOTH @ [1, 2, 3] + rng.normal(size=400)
WEIGHTS = rng.choice([0, 0.25, 1, 3], 300)
CHUNKS = (0, 2, 190, 0, 1, 107)


@pytest.fixture
def one_shard(client, monkeypatch):
    monkeypatch.undo()


@pytest.fixture
def small_shards(monkeypatch):
    """About ten, so that lists merge in two levels and k can exceed a shard."""
    monkeypatch.setattr("nearkin.dask.placement._MAX_SHARD_BYTES", 1100)


def blocks(values, chunks=CHUNKS):
    return da.from_array(values, chunks=(chunks, *values.shape[1:]))


def fit_both(name, rows, y=None, sample_weight=None, **options):
    local, remote = getattr(nearkin, name)(**options), getattr(on_cluster, name)(**options)
    if y is None:
        return local.fit(rows[:300]), remote.fit(blocks(rows[:300]))
    return local.fit(rows[:300], y[:300], sample_weight), remote.fit(
        blocks(rows[:300]), blocks(y[:300]), sample_weight
    )


@pytest.mark.parametrize(
    ("rows", "k", "metric"), [(SMOOTH, 5, "cosine"), (TIED, 299, "manhattan"), (TIED, 2, "l2")]
)
def test_kneighbors(client, small_shards, rows, k, metric):
    local, remote = fit_both("NearestNeighbors", rows, n_neighbors=k, metric=metric)
    for queries, lazy in [(rows[300:], blocks(rows[300:], (60, 0, 40))), (None, None)]:
        found = remote.kneighbors(lazy)
        assert all(isinstance(part, da.Array) for part in found)
        for ours, theirs in zip(da.compute(*found), local.kneighbors(queries), strict=True):
            assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("rows", "weights", "options"),
    [
        (SMOOTH, None, {"weights": "distance", "scale": "standard"}),
        (SMOOTH, WEIGHTS, {"n_neighbors": 7, "scale": "minmax", "class_weight": "balanced"}),
        (TIED, WEIGHTS * (np.arange(300) > 200), {}),
        (TIED, None, {"n_neighbors": 2, "tie_break": "nearest"}),
        (TIED, None, {"n_neighbors": 120, "weights": lambda distances: 1 / (1 + distances)}),
        (TIED, WEIGHTS, {"n_neighbors": 30, "weights": "linear", "class_weight": {"owl": 2}}),
    ],
)
def test_classifier(client, small_shards, rows, weights, options):
    local, remote = fit_both("KNeighborsClassifier", rows, NAMES, weights, **options)
    lazy = blocks(rows[300:], (1, 0, 99))
    labels, probabilities = da.compute(remote.predict(lazy), remote.predict_proba(lazy))
    assert_array_equal(labels, local.predict(rows[300:]), strict=True)
    assert_allclose(probabilities, local.predict_proba(rows[300:]), atol=1e-12)


@pytest.mark.parametrize(("rows", "weights"), [(SMOOTH, None), (TIED, WEIGHTS)])
def test_regressor_with_two_outputs(client, rows, weights):
    local, remote = fit_both("KNeighborsRegressor", rows, np.c_[VALUES, VALUES**2], weights)
    for queries in (rows[300:], None):
        assert_allclose(remote.predict(queries).compute(), local.predict(queries), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(("rows", "weights"), [(SMOOTH, None), (TIED, None), (TIED, WEIGHTS)])
def test_few_rows_are_one_shard(client, one_shard, rows, weights):
    local, remote = fit_both("KNeighborsClassifier", rows, NAMES, weights, n_neighbors="auto")
    assert [len(shards) for shards in remote._index.replicas] == [1, 1]
    for queries, lazy in [(rows, blocks(rows, 150)), (None, None)]:
        probabilities, found = da.compute(remote.predict_proba(lazy), remote.kneighbors(lazy))
        assert_allclose(probabilities, local.predict_proba(queries), atol=1e-12)
        assert_array_equal(found, local.kneighbors(queries))


def test_one_block_of_queries_is_shared_among_the_copies(client, one_shard):
    local, remote = fit_both("KNeighborsRegressor", SMOOTH, VALUES)
    queries = np.tile(SMOOTH, (15, 1))
    predicted = remote.predict(queries)
    assert predicted.chunks == ((3000, 3000),)
    assert_allclose(predicted.compute(), local.predict(queries))


def test_rows_stay_on_the_workers(client, monkeypatch):
    monkeypatch.undo()
    rows = da.arange(600_000, chunks=200_000, dtype=np.float64).reshape(-1, 10)
    model = on_cluster.NearestNeighbors(n_neighbors=1).fit(rows)
    assert all(isinstance(shard, distributed.Future) for shard in model._index.replicas[0])
    assert model.kneighbors(rows[-1:])[1].compute() == 59_999


def test_scaled_bytes_count_as_the_floats_that_they_become(client, monkeypatch):
    monkeypatch.setattr("nearkin.dask.placement._MAX_REPLICATED_BYTES", 50_000)
    rows = np.tile(TIED, 10).astype(np.uint8)
    plain, scaled = (on_cluster.NearestNeighbors(scale=scale).fit(rows) for scale in ("none", "minmax"))
    assert [len(shards) for shards in plain._index.replicas] == [1, 1]
    assert [len(shards) for shards in scaled._index.replicas] == [2]


def test_a_chosen_k_above_the_number_of_heavy_rows(client):
    data = SMOOTH[:12], np.arange(12) % 2 * 1.0, np.full(12, 9.0)
    local, remote = (it.KNeighborsRegressor("auto").fit(*data) for it in (nearkin, on_cluster))
    assert remote.n_neighbors_ > 12
    for queries in (SMOOTH, None):
        assert_array_equal(remote.kneighbors(queries)[1].compute(), local.kneighbors(queries)[1])


def test_classifier_with_two_outputs(client):
    y = np.c_[VALUES > 0, np.unique(NAMES, return_inverse=True)[1] * 10 - 5]
    local, remote = fit_both("KNeighborsClassifier", TIED, y, class_weight="balanced")
    assert_array_equal(remote.predict(TIED).compute(), local.predict(TIED))
    assert_allclose(remote.predict_proba(TIED)[1].compute(), local.predict_proba(TIED)[1], atol=1e-12)


@pytest.mark.parametrize(
    ("name", "rows", "y", "weights"),
    [
        ("KNeighborsClassifier", SMOOTH, NAMES, None),
        ("KNeighborsClassifier", TIED, NAMES, WEIGHTS),
        ("KNeighborsRegressor", SMOOTH, VALUES, None),
    ],
)
def test_auto(client, name, rows, y, weights):
    local, remote = fit_both(name, rows, y, weights, n_neighbors="auto")
    assert remote.n_neighbors_ == local.n_neighbors_
    assert_allclose(remote.cv_results_["mean_test_score"], local.cv_results_["mean_test_score"], atol=1e-12)


def test_auto_scores_the_same_sample(client):
    rows = np.random.default_rng(1).normal(size=(10_100, 2))
    y = np.sin(9 * rows[:, 0]) + rows[:, 1] > 0
    local = nearkin.KNeighborsClassifier("auto", weights="auto").fit(rows, y)
    remote = on_cluster.KNeighborsClassifier("auto", weights="auto").fit(blocks(rows, 4000), y)
    assert remote.cv_results_["params"] == local.cv_results_["params"]
    assert_allclose(remote.cv_results_["mean_test_score"], local.cv_results_["mean_test_score"], atol=1e-12)


def test_the_small_cases(client):
    def predict(rows, y, query, k, **options):
        model = on_cluster.KNeighborsClassifier(k, **options).fit(blocks(np.c_[rows], 1), list(y))
        return da.compute(model.predict([[query]])[0], model.predict_proba([[query]])[0, -1])

    assert predict([1] * 5, "AABBB", 1, 2) == ("B", pytest.approx(0.6))
    assert predict([-1, 2], "za", 0, 2, tie_break="nearest")[0] == "z"
    assert predict(np.array([250, 40], np.uint8), "ab", 10, 1)[0] == "b"
    assert predict(np.array([40003, 40001, 39998], np.float32), "abc", 40000, 1)[0] == "b"
    copies = on_cluster.KNeighborsRegressor(3).fit(da.zeros((5000, 1), chunks=999), np.repeat([0, 10], 2500))
    assert copies.predict([[0]]).compute() == pytest.approx([5])
    distances, rows = da.compute(*on_cluster.NearestNeighbors().fit([[5], [5], [5], [9]]).kneighbors(None, 1))
    assert (rows.ravel().tolist(), distances.ravel().tolist()) == ([1, 0, 0, 0], [0, 0, 0, 4])


def test_data_frames(client):
    frame = pd.DataFrame(SMOOTH, columns=list("abc")).assign(
        name=NAMES, c=TIED[:, 2].astype(int), row=range(400)
    )
    lazy, columns = dd.from_pandas(frame, npartitions=5), list("abc")
    lazy = lazy[~lazy["row"].between(80, 170)]  # empties a partition
    frame = lazy.compute()
    local = nearkin.KNeighborsClassifier().fit(frame[columns], frame["name"])
    for y in (lazy["name"], lazy["name"].astype("category").repartition(npartitions=2), frame["name"]):
        remote = on_cluster.KNeighborsClassifier().fit(lazy[columns], y)
        assert_array_equal(remote.predict(lazy[columns]).compute(), local.predict(frame[columns]))
    assert remote.score(lazy[columns], lazy["name"]) == local.score(frame[columns], frame["name"])
    with pytest.raises(ValueError, match="same order"):
        remote.predict(lazy[["c", "b", "a"]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda model: model.fit(blocks(np.r_[SMOOTH[:299], [[0, np.nan, 0]]]), NAMES[:300]),
            "partition 5.*NaN at row 106",
        ),
        (lambda model: model.fit(blocks(SMOOTH[:300]), NAMES), r"\[300, 400\]"),
        (lambda model: model.fit(SMOOTH[:0], NAMES[:0]), "no rows"),
        (lambda model: model.fit(SMOOTH, VALUES), "continuous"),
        (lambda model: model.fit(SMOOTH[:3], np.array(["a", None, "b"])), "missing value, at row 1"),
        (lambda model: model.fit(SMOOTH[:3], ["a", np.nan, "b"]), "missing value, at row 1"),
        (lambda model: model.fit(SMOOTH, NAMES, -VALUES), "sample_weight"),
        (lambda model: model.fit(SMOOTH, NAMES, 2), "sample_weight must have a value for each row"),
        (lambda model: model.fit(SMOOTH[:3], NAMES[:3]).predict(SMOOTH), "n_neighbors = 5.*n_samples = 3"),
        (lambda model: model.fit(SMOOTH, NAMES).predict(SMOOTH[:, :2]), "2 features.*3 features"),
        (lambda model: model.fit(SMOOTH, NAMES).predict([[0, 0, np.inf]]).compute(), "infinity at row 0"),
    ],
)
def test_bad_input(client, call, message):
    with pytest.raises(ValueError, match=message):
        call(on_cluster.KNeighborsClassifier())


def test_shards_stay_on_their_workers(client):
    model = on_cluster.KNeighborsRegressor().fit(blocks(TIED, 400), VALUES)
    homes = client.who_has(model._index.replicas[0])
    assert len({worker for workers in homes.values() for worker in workers}) == 2
    model.predict(blocks(TIED, 10)).compute()
    assert client.who_has(model._index.replicas[0]) == homes
    with pytest.raises(TypeError, match="cannot be saved"):
        pickle.dumps(model)


@pytest.fixture
def folder(tmp_path):
    """Files sorted by class, one of them empty, beside one file that holds the same rows."""
    frame = pd.DataFrame(SMOOTH, columns=list("abc")).assign(id=range(400), value=VALUES, kind=NAMES)
    frame = frame.sort_values("kind").reset_index(drop=True)
    frame.loc[[5, 250], "kind"] = None
    frame.to_parquet(tmp_path / "whole.parquet")
    (folder := tmp_path / "parts").mkdir()
    (folder / "_SUCCESS").touch()
    for number, start, stop in [(1, 0, 30), (2, 30, 30), (3, 30, 200), (10, 200, 400)]:
        frame[start:stop].to_parquet(folder / f"part.{number}.parquet", index=False)
    return folder


def evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments), "--json"], catch_exceptions=False)


@pytest.mark.parametrize(
    "options",
    [
        "--test-first 50 -k 3 --show-predictions",
        "--no-shuffle --holdout 0.6 --max-train 100 --max-test 70 --target value --ignore kind",
        "--test {} --metric manhattan --scale minmax",
    ],
)
def test_the_command_agrees_with_one_file(client, folder, options):
    whole, address = folder.parent / "whole.parquet", client.scheduler.address
    words = [word.format(whole) for word in options.split()]
    remote = evaluate(folder, "--plain", *words, "--scheduler", address)
    assert remote.exit_code == 0, remote.stderr
    local = json.loads(evaluate(whole, "--plain", *words).stdout)
    context = {"split", "interval", "baseline", "log_loss", "repeats", "changed_columns", "notices"}
    context.add("other_splits")
    assert json.loads(remote.stdout) == {key: value for key, value in local.items() if key not in context}


def test_the_command_treats_a_pandas_index_as_the_local_reader_does(client, tmp_path):
    frame = pd.DataFrame(SMOOTH, columns=list("abc")).assign(kind=NAMES).set_axis(rng.integers(900, size=400))
    (folder := tmp_path / "parts").mkdir()
    frame[:100].reset_index(drop=True).to_parquet(folder / "1.parquet")  # a range is stored as no column
    frame[100:].to_parquet(folder / "2.parquet")
    frame.to_csv(tmp_path / "whole.csv", index=False)
    options = "--plain", "--test-first", 80, "--show-predictions"
    remote = json.loads(evaluate(folder, *options, "--scheduler", client.scheduler.address).stdout)
    local = json.loads(evaluate(tmp_path / "whole.csv", *options).stdout)
    assert remote["accuracy"] == local["accuracy"]
    assert [it["predicted"] for it in remote["predictions"]] == [
        it["predicted"] for it in local["predictions"]
    ]


def test_the_command_holds_out_a_share_of_each_file(client, folder):
    outcome = evaluate(folder, "--plain", "--show-predictions", "--scheduler", client.scheduler.address)
    result = json.loads(outcome.stdout)
    assert (result["n_train"], result["n_test"]) == (318, 80)
    assert np.histogram([row["row"] for row in result["predictions"]], [1, 31, 201, 401])[0].tolist() == [
        6,
        34,
        40,
    ]


def test_the_commands_refusals(client, folder):
    def refusal(*arguments, address=client.scheduler.address):
        outcome = evaluate(*arguments, "--scheduler", address)
        assert outcome.exit_code == 1
        return " ".join(outcome.stderr.split())

    assert "Give --plain" in refusal(folder)
    assert "no such folder" in refusal(folder / "absent", "--plain")
    assert "only 318 training rows" in refusal(folder, "--plain", "-k", 319)
    (folder / "part.4.parquet").write_bytes(b"PAR1 and no more")
    assert "damaged" in refusal(folder, "--plain")
    with socket.socket() as closed, mock.patch("nearkin.workflows.evaluating.cluster._PATIENCE", 0.3):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "no Dask scheduler answers" in refusal(folder, "--plain", address=address)


def test_a_worker_killed_in_the_middle_of_a_job(client):
    def slowly(block):
        time.sleep(0.03)
        return block

    local, remote = fit_both("KNeighborsClassifier", TIED, NAMES)
    lazy = remote.predict_proba(blocks(TIED, 10).map_blocks(slowly, dtype=float))
    [holder] = client.who_has(remote._index.replicas[0])[remote._index.replicas[0][0].key]
    victim = client.run(os.getpid)[holder]
    running = client.persist(lazy)
    futures = distributed.futures_of(running)
    distributed.wait(futures, return_when="FIRST_COMPLETED")
    assert not all(future.done() for future in futures)
    os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
    assert_allclose(running.compute(), local.predict_proba(TIED), atol=1e-12)


@pytest.mark.parametrize("name", on_cluster.__all__)
def test_parameters_are_the_local_estimators(name):
    def parameters(module):
        signature = inspect.signature(getattr(module, name))
        return {it.name: (it.kind, it.default) for it in signature.parameters.values()}

    assert parameters(on_cluster) == parameters(nearkin)


@pytest.mark.parametrize("name", on_cluster.__all__)
def test_docstring_examples(client, name):
    estimator = getattr(on_cluster, name)
    example = doctest.DocTestParser().get_doctest(estimator.__doc__, {name: estimator}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
