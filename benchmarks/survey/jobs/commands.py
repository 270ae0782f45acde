"""Each command as a whole process, beside the shortest pandas and scikit-learn script for the same job."""

import compileall
import json
import multiprocessing
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.neighbors import KNeighborsClassifier
from typer.testing import CliRunner

import nearkin
from benchmarks.command_line import measure
from benchmarks.survey.jobs.files import FOLDER, numbers, rows_at
from benchmarks.survey.trial import Process, Trial
from nearkin.cli.app import app

TRAIN, NEW, MODEL, THEIRS = (FOLDER / name for name in ("train.csv", "new.csv", "model", "theirs"))
KNN = "from sklearn.neighbors import KNeighborsClassifier as KNN\n"
READ = "import pandas as pd\nX = pd.read_csv({!r})\ny = X.pop('label')\n".format
LOAD = f"import pickle\nmodel = pickle.load(open({str(THEIRS)!r}, 'rb'))\n"
SAVE = f"import pickle\npickle.dump(model, open({str(FOLDER / 'saved')!r}, 'wb'))\n"


@cache
def _launcher():
    """A small process to start the others, since a child's peak memory begins at that of its parent."""
    compileall.compile_dir(Path(nearkin.__file__).parent, quiet=1)  # as pip does, and has done for the peers
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _process(*arguments):
    _, megabytes, output = _launcher().submit(measure, *arguments).result()
    return Process(output, megabytes)


command = partial(_process, "-m", "nearkin")


def race(shape, ours, script, check):
    """`check` takes the two outputs."""
    peers = {"script": partial(_process, "-c", script)}
    return Trial(shape, ours, peers, lambda *answers: check(*(answer.output for answer in answers)))


def write_files(size, rng, fitted=True):
    """Write training rows and a tenth as many new ones, and both contenders' models."""
    table = numbers(rng, 11 * rows_at(size, 80, 5000), 12)
    new, train = table[: len(table) // 11], table[len(table) // 11 :]
    train.write_csv(TRAIN), new.write_csv(NEW), MODEL.unlink(missing_ok=True)
    if fitted:
        CliRunner().invoke(app, ["fit", str(TRAIN), "--plain", "-o", str(MODEL)], catch_exceptions=False)
        model = KNeighborsClassifier(n_jobs=-1).fit(train.drop("label").to_pandas(), train["label"])
        THEIRS.write_bytes(pickle.dumps(model))
    return f"{len(train):,} x 12", new


def demo(size, rng):
    """Its data has one size."""
    script = KNN + (
        "from sklearn.datasets import load_digits\nfrom sklearn.model_selection import train_test_split\n"
        "X, Q, y, true = train_test_split(*load_digits(return_X_y=True), test_size=0.2, random_state=0)\n"
        "print(KNN().fit(X, y).score(Q, true))"
    )

    def check(ours, theirs):
        assert json.loads(ours)["accuracy"] > 0.97 < float(theirs)

    return race("1,797 x 64", partial(command, "demo", "--plain", "--json"), script, check)


def evaluate(size, rng):
    shape, _ = write_files(size, rng, fitted=False)
    script = KNN + READ(str(TRAIN)) + "model = KNN(n_jobs=-1).fit(X, y)\n" + READ(str(NEW))

    def check(ours, theirs):
        assert abs(json.loads(ours)["accuracy"] - float(theirs)) < 0.08  # they break tied votes differently

    ours = partial(command, "evaluate", TRAIN, "--test", NEW, "--plain", "--json")
    return race(shape, ours, script + "print(model.score(X, y))", check)


def fit(size, rng):
    shape, new = write_files(size, rng, fitted=False)

    def check(*_):
        models = nearkin.load(MODEL), pickle.loads((FOLDER / "saved").read_bytes())
        np.testing.assert_allclose(*(it.predict_proba(new.drop("label").to_pandas()) for it in models))

    script = KNN + READ(str(TRAIN)) + "model = KNN().fit(X, y)\n" + SAVE
    return race(shape, partial(command, "fit", TRAIN, "--plain", "-o", MODEL), script, check)


def predict_file(size, rng):
    script = LOAD + READ(str(NEW)) + (
        "shares = model.predict_proba(X)\n"
        "X['prediction'], X['probability_' + model.classes_] = model.classes_[shares.argmax(1)], shares\n"
        "print(X.to_csv(index=False), end='')"
    )  # fmt: skip

    def check(*outputs):
        np.testing.assert_allclose(*(pl.read_csv(it).select("^probability_.*$") for it in outputs))

    return race(write_files(size, rng)[0], partial(command, "predict", MODEL, NEW), script, check)


def _one_case(size, rng, name, ending, check):
    shape, new = write_files(size, rng)
    case = list(new.row(0)[:-1])
    ours = partial(command, name, MODEL, "--values", ",".join(map(str, case)), "--json")
    return race(shape, ours, LOAD + ending.format([case]), lambda *outputs: check(*map(json.loads, outputs)))


def predict_values(size, rng):
    def check(ours, theirs):
        np.testing.assert_allclose([ours[key] for key in ours if key.startswith("probability_")], theirs)

    return _one_case(size, rng, "predict", "print(model.predict_proba({})[0].tolist())", check)


def explain(size, rng):
    def check(ours, theirs):
        assert [neighbor["line"] - 2 for neighbor in ours["neighbors"]] == theirs

    return _one_case(size, rng, "explain", "print(model.kneighbors({})[1][0].tolist())", check)


def update(size, rng):
    shape, new = write_files(size, rng)

    def ours():
        return command("update", shutil.copy(MODEL, FOLDER / "updated"), NEW)

    def check(*_):
        models = nearkin.load(FOLDER / "updated"), pickle.loads((FOLDER / "saved").read_bytes())
        np.testing.assert_allclose(*(it.predict_proba(new.drop("label").to_pandas() + 0.1) for it in models))

    script = LOAD + READ(str(NEW)) + (
        "X = pd.concat([pd.DataFrame(model._fit_X, columns=X.columns), X])\n"
        "model.fit(X, [*model.classes_[model._y], *y])\n"
    )  # fmt: skip
    return race(shape, ours, script + SAVE, check)


def neighbors(size, rng):
    script = READ(str(TRAIN)) + (
        "from sklearn.neighbors import NearestNeighbors\nmodel = NearestNeighbors(n_jobs=-1).fit(X)\n"
        + READ(str(NEW))
        + "distances, rows = model.kneighbors(X)\n"
        "print(pd.DataFrame({'row': rows.ravel(), 'distance': distances.ravel()}).to_csv(), end='')"
    )

    def check(*outputs):
        np.testing.assert_allclose(*(pl.read_csv(it)["distance"] for it in outputs))

    ours = partial(command, "neighbors", TRAIN, "--query", NEW, "--plain")
    return race(write_files(size, rng, fitted=False)[0], ours, script, check)


def inspect_data(size, rng):
    def check(ours, theirs):
        assert json.loads(ours)["columns"][0]["max"] == json.loads(theirs)["x0"]["max"]

    script = READ(str(TRAIN)) + "y.value_counts()\nprint(X.agg(['count', 'min', 'max']).to_json())"
    ours = partial(command, "inspect", TRAIN, "--json")
    return race(write_files(size, rng, fitted=False)[0], ours, script, check)


def inspect_model(size, rng):
    def check(ours, theirs):
        assert json.loads(ours)["n_rows"] == int(theirs.split()[0])

    script = LOAD + "print(model.n_samples_fit_, model, model.classes_, model.feature_names_in_)"
    return race(write_files(size, rng)[0], partial(command, "inspect", MODEL, "--json"), script, check)


JOBS = {
    "nearkin demo": demo,
    "nearkin evaluate": evaluate,
    "nearkin fit": fit,
    "nearkin predict FILE": predict_file,
    "nearkin predict --values": predict_values,
    "nearkin explain": explain,
    "nearkin update": update,
    "nearkin neighbors": neighbors,
    "nearkin inspect DATA": inspect_data,
    "nearkin inspect MODEL": inspect_model,
}
