"""`explain`, `neighbors` and `inspect MODEL`."""

import io
import json

import numpy as np
import polars as pl
import pytest

TOWNS = "name,lat,lon,country\nParis,48.86,2.35,FR\nLyon,45.76,4.84,FR\nBern,46.95,7.45,CH\n"


def table(text):
    return pl.read_csv(io.StringIO(text))


def test_explain_names_the_training_rows_in_their_own_units(ok, files):
    files(towns=TOWNS, new="lon,lat\n0,0\n6.14,46.2\n")
    ok("fit", "towns.csv", "--id", "name", "--plain", "-k", 2, "--metric", "haversine", "-o", "model")
    result = json.loads(ok("explain", "model", "new.csv", "--row", 2, "--json"))
    assert (result["line"], result["prediction"], result["query"]) == (3, "FR", {"lat": 46.2, "lon": 6.14})
    assert [(n["line"], n["ids"], n["share"], n["values"]["lat"]) for n in result["neighbors"]] == [
        (3, {"name": "Lyon"}, 0.5, 45.76),
        (4, {"name": "Bern"}, 0.5, 46.95),
    ]
    assert ok("explain", "model", "--values", "46.2,6.14").splitlines()[5].split()[:5] == [
        "line",
        "3",
        "Lyon",
        "FR",
        "50%",
    ]


def test_inspect_a_model(ok, files):
    files(towns=TOWNS)
    ok("fit", "towns.csv", "--ignore", "name", "--plain", "-k", 1, "--scale", "minmax", "-o", "model")
    report = json.loads(ok("inspect", "model", "--json"))
    assert (report["n_rows"], report["target"], report["settings"]["scale"]) == (3, "country", "minmax")
    assert report["classes"] == [{"class": "FR", "rows": 2}, {"class": "CH", "rows": 1}]
    assert "3 training rows from towns.csv" in ok("inspect", "model")


@pytest.mark.parametrize("options", [["--plain"], ["--scale", "standard"]])
def test_neighbors_equal_a_direct_search_on_every_column(ok, files, options):
    X = np.random.default_rng(0).normal(size=(30, 3)) * [1, 50, 2]
    files(points=pl.DataFrame(X, ["x", "y", "z"]).write_csv())
    found = table(ok("neighbors", "points.csv", "-k", 2, *options))
    points = X if "--plain" in options else X / X.std(axis=0)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert found["query_line"].to_list() == np.repeat(np.arange(2, 32), 2).tolist()
    assert found["neighbor_line"].to_list() == (distances.argsort()[:, 1:3].ravel() + 2).tolist()
    np.testing.assert_allclose(found["distance"], np.sort(distances)[:, 1:3].ravel())


def test_neighbors_of_another_file_in_kilometres(ok, files):
    files(towns=TOWNS, new="name,lat,lon\nOrly,48.73,2.35\n")
    text = ok(
        "neighbors", "towns.csv", "--id", 1, "--query", "new.csv", "-k", 1, "--metric", "haversine", "--json"
    )
    assert json.loads(text) == {
        "query_line": 2,
        "query_name": "Orly",
        "rank": 1,
        "distance": pytest.approx(0.13 * 111.195, rel=1e-4),
        "neighbor_line": 2,
        "neighbor_name": "Paris",
        "neighbor_country": "FR",
    }


def test_neighbors_take_text_and_gaps_with_no_target(ok, files):
    files(people="job,age,pay\ncook,30,1.5\nnurse,30,1.5\ncook,31,\nnurse,32,1.6\ncook,70,9.5\n")
    found = table(ok("neighbors", "people.csv", "-k", 1, "--column-weight", "job=3"))
    assert found["neighbor_line"].to_list()[:4] == [4, 5, 2, 3]
