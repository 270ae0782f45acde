"""Wide files that hold mostly zeros stay sparse in every command."""

import io
import json

import numpy as np
import polars as pl
import pytest
from scipy.sparse import issparse
from sklearn.datasets import load_svmlight_file

import nearkin

WIDTH = 5000


def libsvm_lines(count, seed=0):
    """The class shows in which of the first two columns holds a value."""
    random = np.random.default_rng(seed)
    return [
        f"{row % 2} {row % 2 + 1}:{random.uniform(2, 3):.4f} {random.integers(3, WIDTH)}:1\n"
        for row in range(count)
    ]


@pytest.fixture(autouse=True)
def wide(files):
    files(train="".join(libsvm_lines(200)) + f"1 2:2 {WIDTH}:1\n", new="".join(libsvm_lines(6, seed=1)))


def test_the_matrix_is_that_of_scikit_learn():
    data, (X, y) = nearkin.read("train.csv"), load_svmlight_file("train.csv")
    assert issparse(data.X)
    assert (data.X != X).nnz == 0
    assert data.y.to_list() == y.tolist()
    new = nearkin.read("new.csv", schema=data.schema)
    assert (load_svmlight_file("new.csv", n_features=WIDTH)[0] != new.X).nnz == 0


def test_options_name_its_columns():
    data = nearkin.read("train.csv", target="feature 1", ignore=["target", 4], task="regression")
    X = load_svmlight_file("train.csv")[0]
    assert data.y.to_list() == X[:, 0].toarray().ravel().tolist()
    assert (X[:, [1, *range(3, WIDTH)]] != data.X).nnz == 0
    assert data.schema.feature_names[:2] == ["feature 2", "feature 4"]


def test_a_column_that_training_lacked_is_named_and_not_held(files):
    files(narrow="0 1:1 2:1\n1 1:2 2:3\n", stray="0 1:5 90000:1\n")
    for training in ("narrow.csv", "train.csv"):
        schema = nearkin.read(training).schema
        data = nearkin.read("stray.csv", schema=schema)
        assert (data.X.shape, data.X[0, 0], data.cells.width < 4) == ((1, len(schema.features)), 5, True)
        assert data.notes == ["Not in the training data, and not used: 'feature 90000'."]


@pytest.mark.parametrize("options", [[], ["--plain"], ["--task", "regression"]])
def test_inspect_and_evaluate(ok, tmp_path, options):
    assert json.loads(ok("inspect", "train.csv", "--json"))["n_features"] == WIDTH
    result = json.loads(ok("evaluate", "train.csv", "--json", "--report", "r.html", *options))
    assert result.get("accuracy", result.get("r2")) > 0.99
    assert "feature 2" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_saved_model_finds_repeats_and_reports_its_mistake(ok, files, tmp_path):
    files(wrong="1 1:2.5 77:2\n" + "".join(libsvm_lines(8)))
    ok("fit", "train.csv", "-o", "m")
    result = json.loads(ok("evaluate", "wrong.csv", "--model", "m", "--report", "r.html", "--json"))
    assert (result["errors"], result["repeats"]["rows"]) == (1, 8)
    mistakes = (tmp_path / "r.html").read_text(encoding="utf-8").partition("Tested: ")[2]
    assert ">2.5<" in mistakes


def test_fit_predict_explain_and_update(ok, files):
    ok("fit", "train.csv", "-o", "m")
    assert "5,000 features" in ok("inspect", "m")
    answers = pl.read_csv(io.StringIO(ok("predict", "m", "new.csv")))
    assert answers["line"].to_list() == [1, 2, 3, 4, 5, 6]
    assert answers["prediction"].to_list() == answers["target"].to_list() == [0, 1] * 3
    why = json.loads(ok("explain", "m", "--values", "2:2.5 40:1", "--json"))
    assert (why["prediction"], why["query"]["feature 2"], why["query"]["feature 40"]) == (1, 2.5, 1)

    files(gone="".join(libsvm_lines(3)))
    ok("update", "m", "new.csv")
    ok("update", "m", "--remove", "gone.csv")
    held, (first, more) = nearkin.load("m"), (nearkin.read(f"{it}.csv") for it in ("train", "new"))
    assert held.n_samples_fit_ == 204
    assert held._fit_X.sum() == pytest.approx(first.X[3:].sum() + more.X.sum())


def test_neighbors_are_those_of_the_dense_rows(ok):
    rows = load_svmlight_file("train.csv")[0].toarray()
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    found = pl.read_csv(io.StringIO(ok("neighbors", "train.csv", "-k", 1)))
    np.testing.assert_allclose(found["distance"], np.sort(1 - rows @ rows.T)[:, 1], atol=1e-9)


def test_a_sparse_model_from_python_takes_the_file(ok):
    nearkin.save(nearkin.KNeighborsClassifier().fit(*load_svmlight_file("train.csv")), "m")
    assert pl.read_csv(io.StringIO(ok("predict", "m", "new.csv")))["prediction"].to_list() == [0, 1] * 3


@pytest.mark.parametrize("options", [["--prototypes", 4], ["--metric", "mahalanobis"]])
def test_what_needs_dense_rows_is_refused(run, options):
    assert "needs dense rows" in run("fit", "train.csv", "-o", "m", *options).stderr


def arff(word, target, labels, gap=""):
    """The class shows in which of the first two words is present."""
    head = "".join(f"@attribute w{at} {word}\n" for at in range(1200))
    rows = (f"{{{row % 2} 1, {row + 2} 1{gap * (row == 3)}, 1200 {labels[row % 2]}}}\n" for row in range(40))
    return f"@relation words\n{head}@attribute topic {target}\n@data\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("word", "target", "labels"),
    [("numeric", "{ham,spam}", ["ham", "spam"]), ("{0,1}", "{0,1}", [0, 1]), ("real", "real", [0.5, 2.5])],
)
def test_a_sparse_arff_file_stays_sparse_too(ok, files, word, target, labels):
    files(words=arff(word, target, labels))
    data, expected = nearkin.read("words.csv"), np.eye(40, 1200, 2)
    expected[np.arange(40), np.arange(40) % 2] = 1
    np.testing.assert_array_equal(data.X.toarray(), expected)
    assert (data.target, data.y.to_list()) == ("topic", labels * 20)
    ok("fit", "words.csv", "-o", "m")
    assert pl.read_csv(io.StringIO(ok("predict", "m", "words.csv")))["prediction"].to_list() == labels * 20


def test_a_gap_is_not_taken_for_a_zero(files):
    files(words=arff("numeric", "{a,b}", "ab", gap=", 99 ?"), marked="0 1:-999 2000:1\n1 1:2\n")
    assert nearkin.read("words.csv").X["w99"].is_null().arg_true().to_list() == [3]
    assert nearkin.read("marked.csv", missing="-999").X["feature 1"].to_list() == [None, 2]
