"""A model file holds only the values that the model uses, and one id."""

import json
from pathlib import Path

import pytest

CELLS = {
    "id": "K-{}",
    "email": "user{}@mail.test",
    "notes": "called back {} times",
    "ward": "Ward-Q",
    "x": "{}.5",
}


def people(*names):
    lines = [[CELLS[name].format(n * 7 % 40) for name in names] + ["ab"[n % 2]] for n in range(40)]
    return "".join(",".join(line) + "\n" for line in [[*names, "label"], *lines])


def held(*traces):
    return [trace for trace in traces if trace.encode() in Path("model").read_bytes()]


@pytest.mark.parametrize(
    ("columns", "options", "ids"),
    [
        ("id email notes x", [], ["id"]),
        ("email notes id x", ["--plain"], ["id"]),
        ("x email notes", ["--plain"], []),
        ("id email notes x", ["--plain", "--id", "email"], ["email"]),
        ("id email notes ward x", ["--plain", "--id", "id,email", "--ignore", "ward"], ["id", "email"]),
        ("id email notes x", ["--prototypes", 4], []),
    ],
)
def test_unused_columns_are_left_out_and_fit_says_so(ok, files, columns, options, ids):
    files(train=people(*columns.split()))
    result = json.loads(ok("fit", "train.csv", "-o", "model", "--json", *options))
    assert (result["ids"], set(result["stored_columns"])) == (ids, {*ids, "x", "label"})
    assert set(result["left_out_columns"]) == set(columns.split()) - {*ids, "x"}
    traces = {"id": "K-7", "email": "@mail.test", "notes": "called back", "ward": "Ward-Q"}
    assert held(*traces.values()) == [traces[name] for name in ids]
    if "--prototypes" not in options:
        ok("update", "model", "train.csv", "--add")
        assert held(*traces.values()) == [traces[name] for name in ids]


def test_fit_names_what_the_file_holds(ok, files):
    files(train=people("id", "email", "notes", "x"))
    said = " ".join(ok("fit", "train.csv", "-o", "model", "--plain").split())
    assert "'x', the target 'label', and the id 'id'" in said
    assert "no values of 'email', 'notes'" in said


def test_categories_of_rows_that_were_not_learned_are_left_out(ok, files):
    rows = "".join(f"{n}.5,{['Ely', 'Hull'][n % 3 % 2]},{'ab'[n % 2]}\n" for n in range(30))
    files(train=f"x,town,label\n{rows}1.5,Unlabelled,\n2.5,Unsampled,Unseen\n")
    ok("fit", "train.csv", "-o", "model", "--max-train", 30, "--no-shuffle")
    assert held("Hull", "Unlabelled", "Unsampled", "Unseen") == ["Hull"]


@pytest.mark.parametrize("plain", [[], ["--plain"]], ids=["auto", "plain"])
@pytest.mark.parametrize("option", ["--threshold rare=0.2", "--class-weight RARE=5,a=2"])
def test_a_class_leaves_the_options_with_its_last_row(ok, files, option, plain):
    files(train=people("x") + "99.5,rare\n", gone="x,label\n99.5,rare\n")
    ok("fit", "train.csv", "-o", "model", *option.split(), *plain)
    for arguments in (["gone.csv", "--remove"], ["--retune"]):
        ok("update", "model", *arguments)
        assert json.loads(ok("predict", "model", "--values", "99", "--json"))["prediction"] in ("a", "b")
        assert not held("rare", "RARE")
