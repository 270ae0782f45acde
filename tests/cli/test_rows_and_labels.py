"""Every row to predict on comes out, and every label comes out as it was written."""

import io
import json

import numpy as np
import polars as pl
import pytest
from PIL import Image

import nearkin

BRANDS = "brand,a,b,y\n" + "".join(
    f"{['Shell', 'Total', 'Esso'][at % 3]},{at % 7}.5,{at % 5},{'uv'[at % 7 > 3]}\n" for at in range(30)
)
PLAIN = "a,b,y\n" + "".join(f"{at}.5,{at % 5},{'uv'[at > 5]}\n" for at in range(12))


def as_text(csv):
    return pl.read_csv(io.StringIO(csv), infer_schema=False)


@pytest.mark.parametrize("place", [0, 2, 3])
@pytest.mark.parametrize(
    "odd", ["Total,1.5,2", "Suma,1.5,2", "Total,7.5,6", ",,", " , ,", ",", "-,-,-", "Esso,,"]
)
def test_every_row_is_read_for_predicting(files, odd, place):
    rows = ["Shell,1.5,1", "Esso,2.5,2", "Esso,3.5,3"]
    rows.insert(place, odd)
    files(train=BRANDS, new="brand,a,b\n" + "\n".join(rows) + "\n\n")
    new = nearkin.read("new.csv", schema=nearkin.read("train.csv").schema)
    assert new.places.positions.tolist() == [2, 3, 4, 5]


def test_every_row_is_predicted_explained_and_queried(ok, files):
    files(train=BRANDS, new="brand,a,b\nShell,1.5,1\n,,\nEsso,6.5,2\nTotal,8,3\n")
    ok("fit", "train.csv", "-o", "model")
    answers = as_text(ok("predict", "model", "new.csv"))
    assert answers["brand"].to_list() == ["Shell", None, "Esso", "Total"]
    assert not answers["prediction"].has_nulls()
    assert json.loads(ok("explain", "model", "new.csv", "--row", 4, "--json"))["line"] == 5
    assert as_text(ok("neighbors", "train.csv", "--query", "new.csv", "-k", 1))["query_line"].to_list() == [
        *"2345"
    ]


@pytest.mark.parametrize("metric", ["euclidean", "nan_euclidean"])
def test_a_plain_model_leaves_a_row_of_no_values_unanswered(run, ok, files, metric):
    files(train=PLAIN, new="a,b\n,\n1.5,1\n,\n9.5,4\n,\n")
    ok("fit", "train.csv", "--plain", "-k", 1, "--metric", metric, "-o", "model")
    outcome = run("predict", "model", "new.csv")
    assert as_text(outcome.stdout)["prediction"].to_list() == [None, "u", None, "v", None]
    assert "no prediction: 3 rows, the first at line 2" in outcome.stderr


@pytest.mark.parametrize("options", [["--plain"], []])
def test_a_training_row_of_no_values_is_named(run, files, options):
    files(train=PLAIN + ",,u\n")
    outcome = run("evaluate", "train.csv", "--metric", "nan_euclidean", *options)
    assert outcome.exit_code == 1
    assert "line 14: the row has no value" in outcome.stderr


def test_rows_of_one_column_and_rows_without_a_header_are_all_read(files):
    files(one="a,y\n1.5,u\n2.5,v\n", gaps='a\n1.5\n\n""\n2.5\n\n')
    assert nearkin.read("gaps.csv", schema=nearkin.read("one.csv").schema).X["a"].to_list() == [
        1.5,
        None,
        None,
        2.5,
    ]
    files(bare=BRANDS.split("\n", 1)[1], new="Total,,\nEsso,1.5,2\nEsso,2.5,3\n")
    assert len(nearkin.read("new.csv", schema=nearkin.read("bare.csv").schema)) == 3


def test_totals_are_not_scored_but_are_predicted(ok, files):
    rows = "a,b,y\n" + "".join(f"{at}.5,{at},{2 * at}.5\n" for at in range(10))
    files(train=rows, test=rows + ",,\nTotal,45,95\n")
    result = json.loads(ok("evaluate", "train.csv", "--test", "test.csv", "--plain", "-k", 1, "--json"))
    assert (result["n_test"], result["rmse"]) == (10, 0)
    assert nearkin.read("test.csv", schema=nearkin.read("train.csv").schema).X.row(-1) == (None, 45)


def test_neighbors_lists_a_row_without_a_target(ok, files):
    files(train=PLAIN + "3.25,1,\n")
    assert as_text(ok("neighbors", "train.csv", "-k", 1))["query_line"].to_list() == list(
        map(str, range(2, 15))
    )


@pytest.mark.parametrize(
    "row", ["n{0},e{0}@example.org", "n{0},7", "n{1},e{1}@example.org"], ids=["unique", "constant", "pairs"]
)
def test_neighbors_refuses_a_table_with_no_usable_column(run, files, row):
    files(people="name,email\n" + "".join(row.format(at, max(at, 1)) + "\n" for at in range(60)))
    outcome = run("neighbors", "people.csv")
    assert outcome.exit_code == 1
    assert "no column can tell which rows are alike" in outcome.stderr
    assert "'email'" in outcome.stderr


def labelled(labels):
    return "".join(f"{10 * at + copy}.5,{label}\n" for at, label in enumerate(labels) for copy in range(4))


@pytest.mark.parametrize(
    ("labels", "header"),
    [
        (["01234", "02134", "10001"], "x,y\n"),
        (["007", "07", "7"], "x,y\n"),
        (["NA", "EMEA", "APAC"], "x,y\n"),
        (["null", "N/A", "NA"], "@relation r\n@attribute x real\n@attribute y {null,N/A,NA}\n@data\n"),
    ],
)
def test_labels_come_out_as_written(ok, files, labels, header):
    files(
        train=header + labelled(labels), new="x\n1\n11\n21\n", more=f"x,y\n50,{labels[0]}\n60,{labels[1]}\n"
    )
    ok("fit", "train.csv", "--plain", "-k", 1, "-o", "model")
    answers = as_text(ok("predict", "model", "new.csv"))
    assert answers["prediction"].to_list() == labels
    assert f"probability_{labels[0]}" in answers.columns
    lines = ok("predict", "model", "new.csv", "--json").splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == labels
    ok("predict", "model", "new.csv", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["prediction"].to_list() == labels
    result = json.loads(ok("evaluate", "train.csv", "--model", "model", "--json"))
    assert {(it["true"], it["predicted"], it["rows"]) for it in result["confusion"]} == {
        (it, it, 4) for it in labels
    }
    ok("update", "model", "more.csv")
    assert as_text(ok("predict", "model", "more.csv"))["prediction"].to_list() == labels[:2]


@pytest.mark.parametrize("labels", [["007", "07", "7"], ["01", "02"], ["NA", "nan", "null"]])
def test_folders_name_their_classes_as_written(ok, tmp_path, labels):
    for at, label in enumerate(labels):
        (folder := tmp_path / "set" / label).mkdir(parents=True)
        Image.fromarray(np.full((4, 4), 80 * at, np.uint8)).save(folder / "a.png")
    assert nearkin.read(tmp_path / "set").y.to_list() == labels
    ok("fit", tmp_path / "set", "--plain", "-k", 1, "-o", tmp_path / "model")
    assert as_text(ok("predict", tmp_path / "model", tmp_path / "set"))["prediction"].to_list() == labels


def test_repeats_behind_a_restarting_index_are_reported(run, files):
    random = np.random.default_rng(0)
    rows = [f"{at},{a:.4f},{b:.4f},{y:.4f}\n" for at, (a, b, y) in enumerate(random.normal(size=(100, 3)))]
    files(joined=",a,b,y\n" + "".join(rows[at] for _ in range(3) for at in random.permutation(100)))
    outcome = run("evaluate", "joined.csv", "--plain", "-k", 1, "--json")
    assert "saved index" in outcome.stderr
    assert json.loads(outcome.stdout)["repeats"]["rows"] > 0
