"""nearkin update."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.datasets import load_digits

import nearkin
from nearkin.io.output import locked

HEADER = "id,pay,town,class\n"
TOWNS = ["Ely", "Hull", "York"]
LOANS = HEADER + "".join(
    f"{100 + 3 * n:04},{20 + n * 7 % 41},{TOWNS[n % 3]},{'good' if n * 7 % 41 > 20 else 'bad'}\n"
    for n in range(40)
)
POINTS = "x,y,class\n" + "".join(f"{n * 5 % 31},{n * n % 17},{n % 2 + 1}\n" for n in range(30))


@pytest.fixture
def update(run, files):
    """Update the file "model" with a text, and give the JSON result, or else the error."""

    def result(text, *options):
        files(rows=text)
        before = Path("model").read_bytes()
        outcome = run("update", "model", "rows.csv", "--json", *options)
        if outcome.exit_code:
            assert Path("model").read_bytes() == before
            return " ".join(outcome.stderr.split())
        return json.loads(outcome.stdout)

    return result


@pytest.fixture
def fit(run, files):
    def result(text, *options):
        files(train=text)
        outcome = run("fit", "train.csv", "-o", "model", "--json", *options)
        assert outcome.exit_code == 0, outcome.stderr
        return json.loads(outcome.stdout)

    return result


def counts(result):
    return [result[name] for name in ("added", "corrected", "removed", "n_train")]


def test_rows_are_added_corrected_and_removed_without_trace(fit, update, run):
    learned = fit(LOANS + "0777,987.25,Llanfairpwll,Unobtainium\n", "--id", "id")
    result = update(
        "CLASS;Town;pay;ID\nGOOD;ely;20;100\nfair;Leeds;33;900\nFAIR;LEEDS;34;901\nfair;Leeds;1;\n",
        *("--id", "id"),
    )
    assert (counts(result), result["settings"]) == ([3, 1, 0, 44], learned["settings"])
    assert nearkin.load("model").classes_.tolist() == ["Unobtainium", "bad", "fair", "good"]
    explained = json.loads(run("explain", "model", "--values", "20,Ely", "--json").stdout)["neighbors"][0]
    assert (explained["line"], explained["ids"], explained["target"]) == (
        "2 of rows.csv",
        {"id": "100"},
        "good",
    )

    traces = [b"Llanfairpwll", b"Unobtainium", b'"0777"', np.float64(987.25).tobytes(), b"Leeds"]
    assert all(trace in Path("model").read_bytes() for trace in traces)
    result = update("id\n777\n900\n901\n5\n", "--remove", "--id", "id")
    assert (counts(result), result["not_found"]) == ([0, 0, 3, 41], 1)
    assert [trace for trace in traces if trace in Path("model").read_bytes()] == [b"Leeds"]
    assert counts(update("0103\n0106\n", "--remove")) == [0, 0, 2, 39]
    assert counts(update(HEADER + "0109,,,\n", "--remove")) == [0, 0, 1, 38]


@pytest.mark.parametrize(
    "options", [(), ("--plain", "--scale", "minmax"), ("--plain", "--metric", "seuclidean")], ids=str
)
def test_retuning_gives_the_model_of_a_fresh_fit(fit, update, options):
    header, *lines = POINTS.splitlines(keepends=True)
    fit(header + "".join(lines[:20]), *options)
    assert counts(update(header + "".join(lines[20:]))) == [10, 0, 0, 30]
    assert counts(update(header + lines[0] + lines[1], "--remove", "--retune")) == [0, 0, 2, 28]
    updated = nearkin.load("model")
    fit(header + "".join(lines[2:]), *options)
    assert_array_equal(updated.predict_proba(None), nearkin.load("model").predict_proba(None))
    assert_array_equal(updated.classes_, [1, 2], strict=True)


def test_a_chosen_k_stays_until_it_is_retuned(update, run):
    line = np.arange(20.0)[:, None]
    nearkin.save(nearkin.KNeighborsRegressor("auto").fit(line, line[:, 0]), "model")
    noise = "".join(f"{n / 7},{n * n * 37 % 101}\n" for n in range(100))
    assert update(noise)["settings"]["k"] == 1
    assert json.loads(run("update", "model", "--retune", "--json").stdout)["settings"]["k"] > 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (HEADER + "7,1,Ely,bad\n7,2,Ely,bad\n", [], "at line 2 and at line 3"),
        ("pay,town,class\n1,Ely,bad\n", [], "lacks the id column 'id'"),
        ("id,pay,town\n7,1,Ely\n", [], "Add the column 'class'"),
        (HEADER + "7,much,Ely,bad\n", [], "'much'"),
        (HEADER + "7,1,Ely,bad\n", ["--id", "town"], "no id column 'town'"),
        ("id\n7\n", ["--remove"], "nothing was removed"),
        (LOANS, ["--remove"], "all 40"),
        (LOANS, ["--remove", "--add"], "does not go with"),
    ],
    ids=range(8),
)
def test_a_mistake_changes_nothing(fit, update, text, options, message):
    fit(LOANS, "--plain", "--ignore", "town")
    assert message in update(text, *options)


def test_ids_that_may_only_count_rows_replace_nothing_unasked(fit, update):
    def numbered(values):
        return "id,x,class\n" + "".join(f"{n + 1},{x},{'ab'[n % 2]}\n" for n, x in enumerate(values))

    fit(numbered(n * n % 23 for n in range(12)), "--plain")
    assert counts(update(numbered(n * n % 23 for n in range(14)))) == [2, 12, 0, 14]
    assert "only guessed to be an id" in update(numbered([50, 60, 70]))
    assert counts(update(numbered([50, 60, 70]), "--id", "ID")) == [0, 3, 0, 14]
    assert counts(update(numbered([80, 90]), "--add")) == [2, 0, 0, 16]
    assert "has 2 rows with the id '2'" in update("id,x,class\n2,0,a\n", "--id", "id")


def test_a_file_is_not_added_twice_by_accident(fit, update):
    fit(POINTS, "--plain")
    assert "already holds each of the 30 rows" in update(POINTS)
    assert counts(update(POINTS, "--add")) == [30, 0, 0, 60]


def test_prototypes_cannot_be_updated(update):
    nearkin.save(nearkin.PrototypeClassifier(2).fit([[0], [1], [8], [9]], [0, 0, 1, 1]), "model")
    assert "Fit it anew" in update("5,1\n")


def test_images(run, files):
    digits = load_digits()
    for number in range(40):
        folder = Path("new" if digits.target[number] == 7 else "old", str(digits.target[number]))
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((digits.images[number] * 15).astype(np.uint8)).save(folder / f"scan{number}.png")
    run("fit", "old", "-o", "model")
    assert "class is unclear" in run("update", "model", "new/7").stderr
    assert "Added 3 rows" in run("update", "model", "new").stdout
    assert 7 in nearkin.load("model").classes_
    assert "Removed 3 rows" in run("update", "model", "new", "--remove", "--retune").stdout
    assert b"scan7.png" not in Path("model").read_bytes()


def test_a_second_update_waits_and_then_sees_the_first(fit):
    fit(POINTS, "--plain")
    seen = []

    def second():
        with locked("model"):
            seen.append(nearkin.load("model").n_samples_fit_)

    with locked("model"):
        (waiting := threading.Thread(target=second)).start()
        waiting.join(0.2)
        estimator = nearkin.load("model")
        nearkin.save(estimator.remove(0), "model")
    waiting.join()
    assert seen == [29]
