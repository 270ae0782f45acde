"""The commands keep what a file's own spelling means: its labels, its bad rows and its units."""

import io
import json

import polars as pl
import pytest


def table(labels):
    return "size,y\n" + "".join(f"{at}.5,{labels[at >= 20]}\n" for at in range(40))


@pytest.mark.filterwarnings("ignore:.*gives away")
@pytest.mark.parametrize(
    ("labels", "value"),
    [(["FALSE", "TRUE"], True), (["False", "True"], True), (["0.0", "1.0"], 1), (["-1", "+1"], 1)],
)
def test_predictions_are_spelled_as_the_training_labels(files, ok, labels, value):
    files(train=table(labels), new="size\n1.5\n38.5\n")
    ok("fit", "train.csv", "--plain", "-o", "m.nearkin")
    written = pl.read_csv(io.StringIO(ok("predict", "m.nearkin", "new.csv")), infer_schema=False)
    assert written["prediction"].to_list() == labels
    assert {f"probability_{label}" for label in labels} <= set(written.columns)
    assert f"Predicted y: {labels[1]}" in ok("predict", "m.nearkin", "--values", "38.5")
    assert json.loads(ok("predict", "m.nearkin", "--values", "38.5", "--json"))["prediction"] == value


@pytest.mark.parametrize("options", [[], ["--plain"]])
def test_predict_keeps_the_rows_that_fit_skips(files, ok, run, options):
    files(train=table("ab") + "large,a\n1.5,a,b\n" + "2.5,a\n")
    assert "--skip-bad-rows" in run("fit", "train.csv", "-o", "m.nearkin").stderr
    fitted = run("fit", "train.csv", "--skip-bad-rows", "-o", "m.nearkin", *options)
    assert "Skipped 2 bad rows: line 42, 43." in fitted.stderr
    written = pl.read_csv(
        io.StringIO(ok("predict", "m.nearkin", "train.csv", "--skip-bad-rows")), infer_schema=False
    )
    assert written["size"].to_list()[39:] == ["39.5", "large", "1.5", "2.5"]
