import json
import os
import subprocess
import sys
from collections import Counter

import polars as pl
import pytest
from numba.core import event

from nearkin.cli import progress
from nearkin.runtime.progress import advance

# Sorted by class: 60 owls, 30 elks, 10 foxes.
ANIMALS = "size,kind\n" + "".join(
    f"{start + at / 100},{kind}\n"
    for kind, start, count in [("owl", 1, 60), ("elk", 5, 30), ("fox", 9, 10)]
    for at in range(count)
)


def test_a_holdout_is_seeded_and_stratified(evaluate, files):
    files(animals=ANIMALS)
    result = evaluate("animals.csv", "--holdout", 0.2, "--show-predictions")
    assert (result["task"], result["n_train"], result["errors"], result["accuracy"]) == (
        "classification",
        80,
        0,
        1,
    )
    assert result["settings"] == {
        "k": 5,
        "weights": "uniform",
        "metric": "euclidean",
        "scale": "none",
        "device": "cpu",
    }
    assert Counter(row["true"] for row in result["predictions"]) == {"owl": 12, "elk": 6, "fox": 2}
    assert result == evaluate("-", "--holdout", 0.2, "--show-predictions", input=ANIMALS)
    assert result != evaluate("animals.csv", "--holdout", 0.2, "--show-predictions", "--seed", 1)


def test_samples_are_stratified_unless_the_order_is_to_be_kept(evaluate, files):
    files(animals=ANIMALS)
    sampled = evaluate("animals.csv", "--test", "animals.csv", "--max-test", 10, "--max-train", 50)
    assert {cell["true"]: cell["rows"] for cell in sampled["confusion"]} == {"owl": 6, "elk": 3, "fox": 1}
    last = evaluate("animals.csv", "--holdout", 0.1, "--no-shuffle", "--max-train", 50)
    assert (last["n_train"], last["confusion"]) == (50, [{"true": "fox", "predicted": "owl", "rows": 10}])


def test_regression(evaluate, files):
    files(train="x,y\n0,10.5\n1,20.5\n9,90.5\n", test="x,y\n0.4,12.5\n8,59.5\n")
    result = evaluate("train.csv", "--test", "test.csv", "-k", 2)
    assert (result["task"], result["mae"]) == ("regression", 3.5)
    assert (result["rmse"], result["r2"]) == pytest.approx((12.5**0.5, 1 - 25 / (2 * 23.5**2)))
    assert evaluate("train.csv", "--test-first", 1, "-k", 1)["r2"] is None


def test_a_tied_vote_goes_to_the_nearest_row(evaluate, files):
    files(train="x,y\n-1,z\n2,a\n", test="x,y\n0,z\n")
    assert evaluate("train.csv", "--test", "test.csv", "-k", 2)["errors"] == 0


def test_scaling_is_learned_from_the_training_rows(evaluate, files):
    files(train="a,b,y\n0,0,A\n1,100,B\n", test="a,b,y\n1,30,B\n900,0,B\n")
    errors = [
        evaluate("train.csv", "--test", "test.csv", "-k", 1, "--scale", s)["errors"]
        for s in ("none", "minmax")
    ]
    assert errors == [2, 0]


@pytest.mark.parametrize(("metric", "errors"), [("euclidean", 1), ("seuclidean", 0), ("mahalanobis", 0)])
def test_metrics_take_the_spread_of_the_training_rows(evaluate, files, metric, errors):
    files(train="a,b,y\n0,0,A\n0,200,A\n1,100,B\n1,300,B\n", test="a,b,y\n1,30,B\n")
    assert evaluate("train.csv", "--test", "test.csv", "-k", 1, "--metric", metric)["errors"] == errors


@pytest.mark.parametrize("header", ["lat,lon,y", "lon,lat,y"])
def test_haversine_takes_degrees(evaluate, files, header):
    def table(*rows):
        order = 1 if header.startswith("lat") else -1
        return "\n".join([header, *(",".join([*row[:2][::order], row[2]]) for row in rows)])

    files(train=table(("-17", "178", "Fiji"), ("-14", "-171", "Samoa")), test=table(("-17", "-179", "Fiji")))
    assert evaluate("train.csv", "--test", "test.csv", "-k", 1, "--metric", "haversine")["errors"] == 0


def test_the_text_result(run, files):
    files(animals=ANIMALS)
    outcome = run("evaluate", "animals.csv", "--plain", "--test-first", 2, "--show-predictions")
    assert outcome.stdout.splitlines()[1].split() == ["2", "owl", "owl"]
    assert "Accuracy 100.00%: 0 errors in 2" in outcome.stdout
    assert "Confusion matrix" in outcome.stdout
    assert "'kind' is taken as the target" in outcome.stderr


def test_many_classes_show_the_commonest_mistakes(run, files):
    files(many="x,y\n" + "".join(f"{at % 7}.5,c{at % 50}\n" for at in range(300)))
    assert "commonest mistakes" in run("evaluate", "many.csv", "--plain").stdout


@pytest.mark.parametrize(
    "command", [["inspect"], ["evaluate", "--plain", "--show-predictions", "--holdout", 0.5]]
)
def test_users_text_stays_text(run, files, command):
    labels = ["[red]", "[/x]", ":smile:", "\x1b[2Jgone"]
    files(odd="x,[bold]y\x07\n" + "".join(f"{at}.5,{labels[at % 4]}\n" for at in range(24)))
    outcome = run(*command, "odd.csv")
    assert all(
        text in outcome.stdout for text in ["[red]", "[/x]", ":smile:", r"\x1b[2Jgone", r"[bold]y\x07"]
    )
    assert not {"\x1b", "\x07"} & set(outcome.output)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("animals.csv -k 81", "k is 81, but there are only 80 training rows"),
        ("animals.csv --test-first 100", "leaves none to learn from"),
        ("animals.csv --holdout 20", "between 0 and 1"),
        ("animals.csv --holdout 0.5 --test-first 3", "Give one of them"),
        ("animals.csv --test bare.csv", "true answers are missing"),
        ("animals.csv --test gaps.csv", "lacks 1 column"),
        ("animals.csv --metric nearest", "euclidean"),
        ("animals.csv --weights heavy", "'uniform', 'distance'"),
        ("animals.csv --device abacus", "cuda"),
        ("animals.csv --metric haversine", "a latitude and a longitude"),
        ("animals.csv --target size", "'kind' holds text"),
        ("gaps.csv --test-first 1 -k 1", "line 3: column 'b' has no value"),
        (
            "far.csv --test-first 1 -k 1 --metric haversine",
            "line 3: column 'a' holds 120, which is no latitude",
        ),
    ],
)
def test_a_mistake_gets_its_cause_and_no_traceback(run, files, arguments, message):
    files(
        animals=ANIMALS, bare="size\n1.5\n", gaps="a,b,y\n1,2,u\n3,,v\n5,6,u\n", far="a,b,y\n1,2,u\n120,3,v\n"
    )
    outcome = run("evaluate", "--plain", *arguments.split())
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert message in outcome.stderr


def test_inspect(run, files):
    files(shop="id;price;day;ok\n1;1,5 €;31.01.2024;yes\n2;;01.02.2024;no\n3;4 €;01.02.2024;no\n")
    report = json.loads(run("inspect", "shop.csv", "--json").stdout)
    assert (report["n_rows"], report["target"], report["layout"]["separator"]) == (3, "ok", "semicolon")
    assert [column["role"] for column in report["columns"]] == ["id", "feature", "feature", "target"]
    assert report["classes"] == [{"class": "no", "rows": 2}, {"class": "yes", "rows": 1}]
    assert "1.5 to 4 €" in run("inspect", "shop.csv").stdout


def test_inspecting_data_loads_no_compiler(files):
    files(few="a,b\n1,2.5\n2,3.5\n3,9.5\n")
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", "inspect", "few.csv"]
    assert "numba" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_demo(run):
    assert json.loads(run("demo", "--json").stdout)["accuracy"] > 0.97


def test_long_work_and_compiling_are_announced(monkeypatch, capsys):
    with progress.showing_progress("Predicting", 9):
        advance(3)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.announcing_compilation(), progress.showing_progress("Predicting", 9):
        for _ in range(2):
            with event.trigger_event("numba:compile"):
                advance(3)
    lines = capsys.readouterr().err.splitlines()
    assert (lines[0].startswith("Compiling"), lines[1:]) == (True, ["Predicting: 3 of 9 rows"])


@pytest.mark.parametrize("arguments", [["--help"], ["evaluate", "--help"]])
def test_help_loads_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", *arguments]
    outcome = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
    assert "evaluate" in outcome.stdout
    assert "typer" in imported
    assert not imported & {"numba", "sklearn", "numpy", "polars"}


def test_a_panic_of_the_parquet_library_is_not_printed(run, tmp_path, capfd, monkeypatch):
    def panic(_):
        os.write(2, b"thread 'polars-0' panicked")
        raise pl.exceptions.PanicException("assertion failed")

    pl.DataFrame({"a": [1]}).write_parquet(path := tmp_path / "table.parquet")
    monkeypatch.setattr(pl, "scan_parquet", panic)
    assert "cut off or damaged. Fetch" in run("inspect", path).stderr
    os.write(2, b"later")
    assert capfd.readouterr().err == "later"


def test_inspect_shows_a_file_of_one_column(ok, files):
    files(amounts="amount\n1.5\n2\n7\n")
    shown = ok("inspect", "amounts.csv")
    assert "1.5 to 7" in shown
    assert "too few to learn from" in shown
