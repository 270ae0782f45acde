"""The terminal, the JSON and the report agree on importances, and name a wild target."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.workflows.evaluating.wording import interval_in_words


@pytest.fixture
def flats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    area, age, door, noise = np.random.default_rng(0).normal(size=(4, 300))
    return pl.DataFrame({"area": area, "age": age, "door": door, "rent": area - age / 2 + noise / 5})


@pytest.mark.parametrize(
    ("scale", "rows", "measure"),
    [(None, 300, "held-out"), ("standard", 300, "held-out"), ("standard", 30, "share of the distance")],
)
def test_the_report_has_the_importances_of_the_json_and_names_their_measure(flats, scale, rows, measure):
    result = nearkin.evaluate(flats[:rows], target="rent", scale=scale, folds=3, report="flats.html")
    section = Path("flats.html").read_text().partition('id="importances"')[2].partition("</section>")[0]
    assert measure in section
    assert f"{result.to_dict()['importances']['area']:.1%}" in section


@pytest.mark.parametrize("options", [{"metric": "cosine"}, {"scale": "standard"}])
@pytest.mark.parametrize("target", [pl.col("rent"), pl.col("rent") > 0])
def test_noise_gets_no_credit_where_no_metric_is_learned(flats, options, target):
    model = nearkin.fit(flats.with_columns(target), target="rent", **options)
    shares = model.summary()["importances"]
    assert shares["area"] > shares["age"] > 0.05 > shares["door"]


def test_a_wild_target_is_named_and_leaves_a_readable_interval(flats, command):
    flats[17, "rent"] = 99_999
    flats.write_csv("flats.csv")
    shown = command("evaluate", "flats.csv", target="rent", plain=True, report="r.html")
    assert re.search(r"interval -\d\.\d{3} to", shown)
    assert "far below 0 to 0.500" in interval_in_words({"interval": (-1e6, 0.5)})
    assert "99999 in line 19" in Path("r.html").read_text()
    assert "99999 in row 18" in repr(nearkin.evaluate(flats, target="rent", plain=True))


def test_inspect_names_a_wild_target_in_the_data_and_in_the_model(flats, command):
    flats[17, "rent"] = 99_999
    flats.write_csv("flats.csv")
    command("fit", "flats.csv", target="rent", plain=True, o="flats.nearkin")
    assert "99999 in line 19" in command("inspect", "flats.csv", target="rent")
    assert "99999 in line 19" in command("inspect", "flats.nearkin")


def test_columns_that_tie_are_not_called_the_most_important(flats, command):
    flats.drop("rent").write_csv("noise.csv")
    assert "No column is more important" in command("fit", "noise.csv", target="door", o="noise.nearkin")
