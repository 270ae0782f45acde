"""A file, a pandas frame and a Polars frame give what the command gives."""

import json

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nearkin

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NUMBERS = {"plain": True, "ignore": "branch,day,age,home"}


def forms(frame, name):
    frame.write_csv(name)
    return [name, pd.read_csv(name), pd.read_csv(name, parse_dates=["day"]).convert_dtypes(), frame]


@pytest.mark.parametrize(
    "options",
    [
        {"target": "status", "holdout": 0.3},
        {"target": "rate", "id": "loan", "folds": 2},
        {"target": "status", "group": "branch", "folds": 2, "class_weight": "late=3"},
        {"target": "rate", "time": "day"},
        {"target": "status", "threshold": 0.3, "k": 3, **NUMBERS},
    ],
    ids=str,
)
def test_evaluate(command, loans, options):
    tables = forms(loans, "loans.csv")
    expected = json.loads(command("evaluate", "loans.csv", "--json", **options))
    for data in tables:
        assert nearkin.evaluate(data, **options).to_dict() == expected


def test_a_test_set_a_saved_model_and_a_dataset(command, loans):
    loans[:80].write_csv("old.csv")
    tests, options = forms(loans[80:], "new.csv"), {"target": "status", **NUMBERS}
    command("fit", "old.csv", o="model", **options)
    tested = json.loads(command("evaluate", "old.csv", "--json", test="new.csv", **options))
    saved = json.loads(command("evaluate", "new.csv", "--json", model="model"))
    old = nearkin.read("old.csv", target="status", ignore=NUMBERS["ignore"])
    for data in [*tests, nearkin.read("new.csv", schema=old.schema)]:
        assert nearkin.evaluate(loans[:80], test=data, **options).to_dict() == tested
        assert nearkin.evaluate(old, test=data, plain=True).to_dict() == tested
        for model in ("model", nearkin.Model.load("model")):
            assert nearkin.evaluate(data, model=model).to_dict() == saved


@pytest.mark.parametrize("target", ["status", "rate"])
def test_predict(command, loans, target):
    old, new = forms(loans[:90], "old.csv"), forms(loans[90:].drop(target), "new.csv")
    command("fit", "old.csv", o="model", target=target)
    command("predict", "model", "new.csv", o="out.parquet")
    expected, width = pl.read_parquet("out.parquet"), loans.width - 1
    assert_frame_equal(nearkin.Model.load("model").predict("new.csv"), expected)
    for train, rows in [
        *zip(old, new, strict=True),
        (old[0], new[-1].to_dicts()),
        (old[1], nearkin.read("new.csv")),
    ]:
        found = nearkin.fit(train, target).predict(rows)
        assert isinstance(found, pd.DataFrame if isinstance(rows, pd.DataFrame) else pl.DataFrame)
        assert list(found.columns) == expected.columns
        for name in expected.columns[width:]:
            assert found[name].to_list() == expected[name].to_list()


def test_update(command, loans):
    old = forms(loans[:90], "old.csv")
    new = forms(loans[80:].with_columns(pl.col("income") + 1), "new.csv")
    loans[:5].select("loan").write_csv("gone.csv")
    gone = ["gone.csv", *[pd.read_csv("gone.csv")] * 2, loans[:5].select("loan").to_dicts()]
    options = {"target": "status", "id": "loan", "group": "branch"}
    command("fit", "old.csv", o="model", **options)
    command("update", "model", "new.csv")
    command("update", "model", "gone.csv", remove=True, retune=True)
    expected = nearkin.Model.load("model")
    for train, added, removed in zip(old, new, gone, strict=True):
        model = nearkin.fit(train, **options)
        assert model.update(added).last_update.counts() == {"added": 30, "corrected": 10, "removed": 0}
        model.update(removed, remove=True, retune=True).save("again")
        assert model.ids["loan"].tolist() == expected.ids["loan"].tolist()
        assert_frame_equal(nearkin.Model.load("again").predict(loans), expected.predict(loans))
