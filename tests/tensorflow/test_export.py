import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array
from typer.testing import CliRunner

import nearkin
from nearkin import KNeighborsClassifier
from nearkin.cli.app import app
from nearkin.io.output import drafting

ROWS, LABELS = [[0.0, 0.0], [1.0, 100.0], [0.1, 5.0]], ["owl", "elk", "owl"]

WITHOUT_NEARKIN = """
import json, sys
sys.modules["nearkin"] = sys.modules["numba"] = sys.modules["sklearn"] = None
import tensorflow as tf
signatures = tf.saved_model.load(sys.argv[1]).signatures
results = signatures["serving_default"](rows=tf.constant([[1, 30]], tf.float64)) | signatures["describe"]()
print(json.dumps({name: part.numpy().tolist() for name, part in results.items()}, default=bytes.decode))
"""


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tf, tmp_path_factory):
    """Made by the commands, over an earlier export."""
    home = tmp_path_factory.mktemp("export")
    (home / "served/1/variables").mkdir(parents=True)
    (home / "served/1/saved_model.pb").write_text("earlier")
    (home / "birds.csv").write_text("wing,weight,kind\n0,0,owl\n1,100,elk\n0.1,5,owl\n")
    run("fit", home / "birds.csv", "--plain", "-k", 1, "--scale", "minmax", "-o", home / "model")
    outcome = run("export", home / "model", "--to", "tensorflow", "-o", home / "served/1")
    assert "rows of 2 numbers: 'wing', 'weight'" in outcome.stdout, outcome.stderr
    assert [path.name for path in (home / "served").iterdir()] == ["1"]
    return home / "served/1"


@pytest.fixture(scope="module")
def loaded(tf, folder):
    return tf.saved_model.load(folder)


def test_it_runs_where_nearkin_is_not_installed(folder):
    done = subprocess.run(
        [sys.executable, "-I", "-c", WITHOUT_NEARKIN, folder], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "predictions": ["elk"],
        "probabilities": [[1, 0]],
        "neighbors": [[1]],
        "distances": [[0.7]],
        "classes": ["elk", "owl"],
        "columns": ["wing", "weight"],
    }


def test_it_holds_only_plain_operations(folder):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    [graph] = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    nodes = [node for function in graph.graph_def.library.function for node in function.node_def]
    names = {node.op for node in nodes}
    assert {node.device for node in nodes if node.op in ("MatMul", "UnsortedSegmentSum")} == {"/device:CPU:0"}
    assert "MatMul" in names
    assert not [name for name in names if "PyFunc" in name or "Xla" in name]


def test_lists_arrays_and_empty_batches(loaded):
    assert loaded.predict([[0.1, 5]])["distances"].numpy() == 0  # a list does not pass through float32
    assert loaded.predict(np.float32([[1, 90]]))["predictions"].numpy().tolist() == [b"elk"]
    assert loaded.predict(np.empty((0, 2)))["probabilities"].shape == (0, 2)


@pytest.mark.parametrize("rows", [[[1, np.nan]], [[0, 0], [np.inf, 0]], [[1]], [[1, 2, 3]], [1, 2]])
def test_bad_rows_are_an_error(tf, loaded, rows):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"NaN, infinity|expected shape"):
        loaded.signatures["serving_default"](rows=tf.constant(rows, tf.float64))


class Derived(KNeighborsClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (KNeighborsClassifier(1, metric="chebyshev"), "its metric is chebyshev"),
        (KNeighborsClassifier(1, metric="correlation"), "its metric is correlation"),
        (KNeighborsClassifier(1, p=3), "minkowski with p=3"),
        (KNeighborsClassifier(1, metric=lambda a, b: 0.0), "its metric is a Python function"),
        (KNeighborsClassifier(1, weights=np.exp), "its weights are a Python function"),
        (KNeighborsClassifier(4), "more than the training rows"),
        (nearkin.RadiusNeighborsClassifier(), "only nearkin's KNeighbors and Auto"),
        (Derived(1), "only nearkin's KNeighbors and Auto"),
    ],
)
def test_what_cannot_be_expressed_is_refused(tf, tmp_path, model, reason):
    from nearkin.tensorflow import export

    with pytest.raises(ValueError, match=f"{type(model).__name__} cannot be exported.*{reason}"):
        export(model.fit(ROWS, LABELS), tmp_path / "new")
    assert not list(tmp_path.iterdir())


def test_unfitted_and_sparse_models_are_refused(tf):
    from nearkin.tensorflow import to_module

    with pytest.raises(ValueError, match="not fitted"):
        to_module(KNeighborsClassifier())
    with pytest.raises(ValueError, match="sparse matrix"):
        to_module(KNeighborsClassifier(1).fit(csr_array(ROWS), LABELS))


def test_other_files_are_never_replaced(folder):
    home = folder.parents[1]
    for taken in (home, home / "model"):
        outcome = run("export", home / "model", "-o", taken)
        assert outcome.exit_code == 1
        assert "something other than a SavedModel" in outcome.stderr
    assert nearkin.load(home / "model").n_samples_fit_ == 3


def test_a_failed_write_keeps_the_earlier_export(tf, folder, monkeypatch):
    def fill_the_disk(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    monkeypatch.setattr(tf.saved_model, "save", fill_the_disk)
    before = (folder / "saved_model.pb").read_bytes()
    outcome = run("export", folder.parents[1] / "model", "-o", folder)
    assert "could not be written: No space left" in outcome.stderr
    assert (folder / "saved_model.pb").read_bytes() == before
    assert list(folder.parent.iterdir()) == [folder]


def test_the_draft_of_a_killed_export_goes_with_the_next(tf, tmp_path):
    with drafting(tmp_path / "served") as draft:
        pass
    (draft / "new/variables").mkdir(parents=True)
    nearkin.tensorflow.export(KNeighborsClassifier(1).fit(ROWS, LABELS), tmp_path / "served")
    assert list(tmp_path.iterdir()) == [tmp_path / "served"]


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    nearkin.save(KNeighborsClassifier(1).fit(ROWS, LABELS), tmp_path / "model")
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    monkeypatch.delitem(sys.modules, "nearkin.tensorflow", raising=False)
    outcome = run("export", tmp_path / "model", "-o", tmp_path / "new")
    assert outcome.exit_code == 1
    assert 'pip install ".[tensorflow]"' in outcome.stderr


def test_the_classic_mnist_result(tf, data_folder, tmp_path):
    from nearkin.tensorflow import export

    train, test = (
        nearkin.read(data_folder / f"mnist/{part}-images-idx3-ubyte.gz") for part in ("train", "t10k")
    )
    rows, queries = train.X[:5000].reshape(-1, 784), test.X[:200].reshape(-1, 784)
    export(KNeighborsClassifier(1, p=1).fit(rows, train.y[:5000].to_numpy()), tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    results = loaded.predict(queries.astype(float))
    nearest = [np.abs(rows - query).sum(axis=1).argmin() for query in queries.astype(np.int16)]
    assert results["neighbors"].numpy()[:, 0].tolist() == nearest
    assert (results["predictions"].numpy() != test.y[:200].to_numpy()).sum() == 17
