import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import nearkin
from nearkin.cli.destination import Destination
from nearkin.io import source, writers
from nearkin.persistence import load_predictor, save_predictor
from tests.io.saved_models.make import HERE as SAVED_MODELS

PETS = "id,size,legs,kind\n" + "".join(
    f"p{at},{size + at / 100},{legs},{kind}\n"
    for at, (size, legs, kind) in enumerate([(1, 2, "owl"), (5, 4, "elk")] * 15)
)
NEW = "note,legs,ID,size\nfirst,4,007,5.10\n\nsecond,2,008,1.1\nodd,4,009,900\n"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def pets(ok, files):
    files(pets=PETS, new=NEW)
    ok("fit", "pets.csv", "--plain", "-k", 3, "-o", "model")


def read_csv(text):
    return pl.read_csv(io.StringIO(text), infer_schema=False)


def test_rows_keep_their_order_and_cells(run, pets):
    outcome = run("predict", "model", "new.csv")
    assert outcome.stdout.splitlines() == [
        "note,legs,ID,size,prediction,confidence,probability_elk,probability_owl,far",
        "first,4,007,5.10,elk,1.0,1.0,0.0,false",
        "second,2,008,1.1,owl,1.0,0.0,1.0,false",
        "odd,4,009,900,elk,1.0,1.0,0.0,true",
    ]
    assert "1 row, the first at line 5" in outcome.stderr
    assert run("predict", "model", "-", input=NEW).stdout == outcome.stdout


def test_each_format_holds_the_same_rows_in_any_batches(ok, files, pets, monkeypatch):
    files(long="id,size,legs\n" + "".join(f"{at},{at % 7},3\n" for at in range(3000)))
    whole = pl.read_ndjson(io.StringIO(ok("predict", "model", "long.csv", "--json")))
    monkeypatch.setattr(source, "BLOCK_BYTES", 4096)
    monkeypatch.setattr("nearkin.workflows.inputs._BATCH_PROBABILITIES", 500)
    for name in ("out.parquet", "out.jsonl", "out.csv", "out.tsv"):
        ok("predict", "model", "long.csv", "-o", name)
    assert whole["id"].to_list() == list(map(str, range(3000)))
    assert whole.equals(pl.read_parquet("out.parquet"))
    assert whole.equals(pl.read_ndjson("out.jsonl"))
    assert whole[:, 3:].equals(pl.read_csv("out.csv")[:, 3:])
    assert whole[:, 3:].equals(pl.read_csv("out.tsv", separator="\t")[:, 3:])


def test_an_output_can_be_predicted_again(ok, pets):
    ok("predict", "model", "new.csv", "-o", "out.csv")
    again = read_csv(ok("predict", "model", "out.csv"))
    assert again["prediction"].to_list() == again["prediction (input)"].to_list() == ["elk", "owl", "elk"]


def test_decimal_commas_are_answered_in_kind(ok, files, pets):
    files(new="size;legs\n1,1;2\n")
    assert ok("predict", "model", "new.csv").splitlines()[1] == "1,1;2;owl;1,0;0,0;1,0;false"


@pytest.mark.parametrize("values", ["1.1,2", " 1.1 , 2", "1,1;2", "Legs=2, size=1.1", "p9,1.1,2,elk"])
def test_one_typed_case(ok, pets, values):
    assert ok("predict", "model", "--values", values) == "Predicted kind: owl\nProbabilities: owl 100%\n"


def test_a_tied_vote_goes_to_the_nearest_row(ok, files):
    files(train="x,y\n-1,z\n2,a\n")
    ok("fit", "train.csv", "--plain", "-k", 2, "-o", "model")
    assert json.loads(ok("predict", "model", "--values", 0, "--json"))["prediction"] == "z"


def test_regression_gives_the_estimators_intervals(ok, files):
    files(
        train="x,y\n" + "".join(f"{at}.5,{at * 7 % 11 + at}.25\n" for at in range(60)),
        new="x,y\n3,to do\n40,\n",
    )
    ok("fit", "train.csv", "--plain", "-o", "model")
    given = pl.read_csv(io.StringIO(ok("predict", "model", "new.csv", "--coverage", 0.8)))
    model, X = nearkin.load("model"), pl.DataFrame({"x": [3, 40]})
    assert given["prediction"].to_list() == model.predict(X).tolist()
    assert given["lower", "upper"].to_numpy().tolist() == model.predict_interval(X, 0.8).tolist()
    assert "90% interval" in ok("predict", "model", "--values", 3)
    for few in (["-k", 60], ["-k", 1, "--max-train", 3]):
        ok("fit", "train.csv", "--plain", *few, "-o", "model")
        assert json.loads(ok("predict", "model", "--values", 3, "--json"))["lower"] is None


def test_a_model_from_python_is_used_by_name_or_position(ok, files):
    files(named="b,a\n9,0\n", bare="0,9\n")
    X = np.array([[0, 9], [9, 0]])
    nearkin.save(nearkin.KNeighborsClassifier(1).fit(pl.DataFrame(X, ["a", "b"]), [7, 8]), "by-name")
    nearkin.save(nearkin.KNeighborsClassifier(1).fit(X, [7, 8]), "by-position")
    for model, data in [("by-name", "named.csv"), ("by-name", "bare.csv"), ("by-position", "bare.csv")]:
        assert json.loads(ok("predict", model, data, "--json"))["prediction"] == 7


def test_shipped_models_still_give_their_answers(ok):
    folders = sorted(SAVED_MODELS.glob("format-*/command-line"))
    assert folders
    for folder in folders:
        model, new, expected = (
            folder / "model.nearkin",
            folder / "new.csv",
            pl.read_csv(folder / "expected.csv"),
        )
        given = pl.read_csv(io.StringIO(ok("predict", model, new)))
        assert_frame_equal(given[expected.columns], expected, rel_tol=1e-9)
        assert json.loads(ok("explain", model, new, "--row", 1, "--json"))["neighbors"][0]["ids"].keys() == {
            "id"
        }


def test_labels_stay_text_in_a_spreadsheet_and_in_the_terminal(ok, files, monkeypatch):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "[red]", "\x1b[2Jgone"]
    files(odd="+x,y\n" + "".join(f"-{at}.5,{label}\n" for at, label in enumerate(labels)))
    ok("fit", "odd.csv", "--plain", "-k", 1, "--header", "-o", "model")
    table = read_csv(ok("predict", "model", "odd.csv"))
    assert table["prediction"].to_list() == ["'=1+1", "'@SUM(A1)", "'-2+3", *labels[3:]]
    assert table["'+x"][0] == "-0.5"
    assert json.loads(ok("predict", "model", "--values", "-0.5", "--json"))["prediction"] == "=1+1"
    monkeypatch.setattr(Destination, "is_terminal", True)
    for command in ("predict model odd.csv", "explain model odd.csv --row 5", "inspect model"):
        shown = ok(*command.split())
        assert (r"\x1b[2Jgone" in shown, "\x1b" in shown) == (True, False)


@given(st.lists(st.text("=+-@ \t\r\n1.e,\"'A(", min_size=1, max_size=5), min_size=1, max_size=8))
def test_no_cell_of_a_csv_is_a_formula(cells):
    writers.write_csv([pl.DataFrame({"text": cells})], file := io.BytesIO())
    for cell, written in zip(cells, pl.read_csv(file.getvalue(), infer_schema=False)["text"], strict=True):
        assert written in (cell, "'" + cell)
        assert not written.strip().startswith(("=", "+", "-", "@")) or not set(written.strip()[1:]) & set(
            "=@A("
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict model", "either a data file"),
        ("predict model new.csv --values 1,2", "either a data file"),
        ("predict model --values 1", "it has 1 column"),
        ("predict model --values size=1", "lacks 1 column of the training data: 'legs'"),
        ("predict model --values size=1,2", "name every value"),
        ("predict model --values 1,two", "column 'legs' holds 'two'"),
        ("predict model new.csv --coverage 90", "between 0 and 1"),
        ("predict model new.csv pets.csv -o out.csv", "columns differ"),
        ("predict new.csv model", "new.csv is not a model file"),
        ("predict absent new.csv", "absent: No such file"),
        ("predict cut new.csv", "cut off"),
        ("inspect cut", "cut off"),
        ("predict density new.csv", "Use it in Python"),
        ("evaluate model", "it is a model file"),
        ("predict model new.csv -o out.xlsx", "cannot write .xlsx"),
        ("predict model new.csv -o nowhere/out.csv", "does not exist"),
        ("predict model new.csv -o ./new.csv", "is an input"),
        ("predict model new.csv -o model", "is an input"),
        ("fit pets.csv -o pets.csv", "is an input"),
        ("fit pets.csv -o new.csv", "is no model file"),
        ("fit pets.csv -o model -k 99", "k is 99"),
        ("evaluate pets.csv --report pets.csv", "is an input"),
        ("neighbors pets.csv --query new.csv -o new.csv", "is an input"),
        ("neighbors pets.csv -k 30", "only 29 other rows"),
        ("explain model new.csv", "Pick one with --row"),
        ("explain model new.csv --row 4", "only 3 rows"),
    ],
)
def test_a_mistake_gets_its_cause_and_changes_no_file(run, pets, arguments, message):
    Path("cut").write_bytes(Path("model").read_bytes()[:-9])
    nearkin.save(nearkin.KernelDensity().fit([[1, 2]]), "density")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = run(*arguments.split())
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert message in outcome.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@posix_only
@pytest.mark.parametrize(
    "command",
    ["fit pets.csv --plain -o model", *(f"predict model pets.csv -o out.{s}" for s in ("csv", "parquet"))],
)
def test_a_full_disk_leaves_the_old_output(run, ok, pets, command):
    import resource

    ok(*command.split())
    before, limits = (
        {path: path.read_bytes() for path in Path().iterdir()},
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        outcome = run(*command.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (outcome.exit_code, "File too large" in outcome.stderr) == (1, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@posix_only
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGHUP"])
def test_a_killed_predict_leaves_the_old_output(pets, stop):
    Path("out.csv").write_text("old")
    command = [sys.executable, "-m", "nearkin", "predict", "model", "-", "-o", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as child:
        child.stdin.write(b"size,legs,note\n" + (b"1.5,2," + b"x" * 999 + b"\n") * 5000)
        while child.poll() is None and not any(path.stat().st_size for path in Path().glob(".out.csv*")):
            time.sleep(0.02)
        child.send_signal(signal.Signals[stop])
    assert (child.returncode, Path("out.csv").read_text()) == (128 + signal.Signals[stop], "old")
    assert not list(Path().glob(".out*"))


def test_a_csv_file_with_accents_is_marked_for_spreadsheets(ok, files, pets):
    files(accents="size,legs,note\n1,2,Köln\n")
    ok("predict", "model", "accents.csv", "-o", "marked.csv")
    ok("predict", "model", "new.csv", "-o", "ascii.csv")
    piped = ok("predict", "model", "accents.csv")
    assert (piped[:4], Path("marked.csv").read_text("utf-8")) == ("size", "\ufeff" + piped)
    assert Path("ascii.csv").read_bytes().startswith(b"note,")


def test_decimal_commas_in_the_target_alone_are_given_back(ok, files):
    files(prices="rooms;price\n" + "".join(f"{at % 4};{at},5\n" for at in range(12)))
    ok("fit", "prices.csv", "--plain", "-k", 3, "-o", "model")
    assert ok("predict", "model", "prices.csv").splitlines()[1].startswith("0;0,5;4,5;")


def test_a_slip_in_an_outputs_name_costs_no_file(run, pets):
    assert "must end in .html" in run("evaluate", "pets.csv", "--plain", "--report", "new.csv").stderr
    assert "written to a file" in run("fit", "pets.csv", "--plain", "-o", "-").stderr
    assert (Path("new.csv").read_text(), Path("-").exists()) == (NEW, False)


def test_a_model_whose_rows_and_ids_differ_in_number_is_refused(run, pets):
    estimator, origin = load_predictor("model")
    save_predictor(estimator, {**origin, "ids": {"id": origin["ids"]["id"][1:]}}, "model")
    assert "cut off or altered" in run("explain", "model", "new.csv", "--row", 1).stderr


def test_ids_with_a_hash_are_kept_and_comments_are_told_in_every_command(run, ok, files):
    rows = [f"#f{number},{number}.5,{'ab'[number > 9]}\n" for number in range(20)]
    files(
        old="".join(["id,size,kind\n", *rows[:5], "# checked\n", *rows[5:], "#the end\n"]),
        gone="".join(["id,size,kind\n", *rows[:3], "# checked\n", "#the end\n"]),
    )
    commands = {
        ("fit", "old.csv", "--plain", "-o", "model", "--json"): '"n_train": 20',
        ("evaluate", "old.csv", "--model", "model", "--json"): '"n_test": 20',
        ("predict", "model", "old.csv"): "".join(rows[19].split()),
        ("update", "model", "gone.csv", "--remove", "--json"): '"removed": 3',
    }
    for command, expected in commands.items():
        outcome = run(*command)
        assert expected in outcome.stdout
        assert "Not in the training data" not in outcome.stderr
        assert outcome.stderr.count("Skipped as comments: 2 lines, the first at line") == 1
    assert len(ok("predict", "model", "old.csv").splitlines()) == 21


@pytest.mark.parametrize("empty", ["", "  "])
def test_an_empty_row_that_shifts_the_others_is_told(run, ok, files, empty):
    files(
        train="a,b,y\n1.5,2,u\n2.5,3,v\n", gap=f"a,b,y\n1,2,\n{empty}\n3,4,\n", end=f"a,b,y\n1,2,\n{empty}\n"
    )
    ok("fit", "train.csv", "--plain", "-k", 1, "-o", "model")
    assert "Empty rows are skipped, the first at line 3." in run("predict", "model", "gap.csv").stderr
    assert "Empty" not in run("predict", "model", "end.csv").stderr
