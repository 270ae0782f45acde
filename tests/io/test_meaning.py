"""Totals, labels, indexes, markers and dates are taken as the file means them."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import AutoRegressor, DataError, read
from tests.io.archives import workbook_parts, zipped

SHOPS = "shop,a,b,y\n" + "".join(f"{'PQ'[at % 2]},{at}.5,{at},{3 * at}.5\n" for at in range(10))


@pytest.mark.parametrize(
    ("last", "is_total"),
    [
        ("Total,50,45,140", True),
        ("Yhteensä,50.0,45,140", True),
        (",50,,140", True),
        ("Total,50.1,4.5,140", True),
        ("Total,2.5,3,9.5", False),
        ("Suma,2.5,45,9.5", False),
        ("P,50,3,9.5", False),
    ],
)
def test_totals_are_known_by_their_sums(load, last, is_total):
    data = load(SHOPS + last + "\n")
    assert len(data) == 11 - is_total
    assert any("row of totals: line 12" in note for note in data.notes) == is_total


def test_totals_with_decimal_commas_and_units(load):
    rows = "".join(f"{'PQ'[at % 2]};1.00{at},50 €;{at},5\n" for at in range(10))
    assert len(load("shop;a;y\n" + rows + "Alle;10.050,00 €;50,0\n")) == 10


def test_a_chance_sum_is_no_total(load):
    assert len(load("a,b,y\n1,1,u\n2,2,v\n3,3,u\n")) == 3


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["+44", "+1", "-1"], {}, None),
        (["5%", "10%"], {}, None),
        (["1.1", "1.10", "2.50"], {"task": "classification"}, None),
        (["9" * 20, "9" * 19 + "8"], {}, None),
        ([f"{at:05}" for at in range(30)], {}, None),
        (["NA", "Europe", "Asia"], {}, None),
        (["NA", "emea", "apac"], {}, None),
        (["NA", "CAT", "DOG"], {}, ["CAT", "DOG"]),
        (["NA", "01", "02"], {}, ["01", "02"]),
        (["1.0", "2", "+2"], {}, [1, 2, 2]),
        (["01", "02"], {"task": "regression"}, [1, 2]),
    ],
)
def test_labels_keep_their_spelling(load, labels, options, expected):
    data = load("x,y\n" + "".join(f"0.5,{label}\n" for label in labels * 3), **options)
    assert data.y.to_list() == (expected or labels) * 3


@pytest.mark.parametrize(("names", "row"), [("x,y", "{}.5,{}"), ("x,y,same", "{}.5,{},k")])
def test_a_late_label_keeps_its_zeros(load, names, row):
    rows = [row.format(at, label) for at, label in enumerate(["7", "8"] * 200 + ["007"])]
    assert load("\n".join([names, *rows, ""])).y[-1] == "007"


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 60)).round(3)
    return pd.DataFrame({"a": a, "b": b, "y": a + b})[a > -1]


@pytest.mark.parametrize("form", ["parquet", "csv"])
@pytest.mark.parametrize("index", ["filtered", "restarting", "levels", "dates"])
def test_an_index_is_no_feature_and_no_target(frame, tmp_path, form, index):
    if index == "dates":
        frame.index = pd.date_range("2024-01-01", periods=len(frame))
    elif index != "filtered":
        frame = pd.concat([frame, frame], keys=["p", "q"] if index == "levels" else None)
    getattr(frame, f"to_{form}")(path := tmp_path / "data")
    data = read(path)
    assert (data.X.columns, data.target, len(data.ids)) == (["a", "b"], "y", frame.index.nlevels)
    assert read(path, schema=data.schema).X.equals(data.X)


@pytest.mark.filterwarnings("ignore:.*gives away the target")
def test_an_index_that_pandas_read_as_columns_is_no_feature(frame, tmp_path):
    pd.concat([frame, frame], keys=["p", "q"]).to_csv(path := tmp_path / "data.csv")
    again = pd.read_csv(path)
    with pytest.warns(UserWarning, match="saved index"):
        model = AutoRegressor().fit(again.drop(columns="y"), again["y"])
    assert list(model.ignored_columns_) == ["Unnamed: 0", "Unnamed: 1"]
    again.to_csv(path, index=False)
    assert read(path).X.columns == ["a", "b"]


def test_a_sheet_loses_its_totals_for_learning_and_no_row_for_predicting(load):
    rows = {at + 3: {"A": "PQ"[at % 2], "B": at + 0.5, "C": at} for at in range(10) if at != 4}
    cells = {1: {"A": "shop", "B": "a", "C": "y"}, **rows, 13: {"A": "Total", "B": 45.5, "C": 41}}
    data = load(content := zipped(workbook_parts(one=cells)))
    assert len(data) == 9
    assert load(content, schema=data.schema).places.positions.tolist() == list(range(2, 14))


def test_a_named_index_is_used_only_when_asked_for(frame, tmp_path):
    frame.assign(label=frame.a > 0, size=frame.a * 2).set_index(["label", "size"]).to_parquet(
        path := tmp_path / "d"
    )
    assert (read(path).X.columns, read(path).target) == (["a", "b"], "y")
    data = read(path, keep="size", target="label")
    assert (data.X.columns, data.target) == (["a", "b", "y", "size"], "label")


def test_an_index_alone_is_nothing_to_learn_from(load):
    with pytest.raises(DataError, match=r"no column is left.*saved index"):
        load(",y\n0,a\n1,b\n2,a\n", header=True)


@pytest.mark.filterwarnings("ignore:.*gives away the target")
@pytest.mark.parametrize("name", ["amount_paid", "day_of_year"])
def test_a_measurement_that_never_repeats_is_learned_from(tmp_path, name):
    random = np.random.default_rng(0)
    values = np.arange(1, 366) if name == "day_of_year" else random.choice(10**6, 365, replace=False)
    y = np.sin(values / values.max() * 2 * np.pi) + random.normal(0, 0.1, 365)
    X = pl.DataFrame({name: values, "noise": random.normal(size=365)})
    X.with_columns(y=y).write_csv(tmp_path / "data.csv")
    assert read(tmp_path / "data.csv").X.columns == X.columns
    assert AutoRegressor().fit(X, y).score(None, y) > 0.9


@pytest.mark.parametrize(
    ("cells", "marker", "expected"),
    [
        (["1,5", "-999,0", "-999", "-999,00", "-999,000"], "-999", [1.5, *[None] * 4]),
        (["1,5", "-99,9", "-99,90"], "-99.9", [1.5, None, None]),
        (["1.5", "-999", "-999.0"], "-999,0", [1.5, None, None]),
        (["1.5", "-9,999", "-9,999.00"], "-9999", [1.5, None, None]),
        (["1.5 m", "2.5 m", "-999 m", "-999"], "-999", [1.5, 2.5, None, None]),
        (["1,5", "999.000", "999"], "999", [1.5, 999000, None]),
    ],
)
def test_a_numeric_marker_matches_by_value(load, cells, marker, expected):
    content = "depth;label\n" + "".join(f"{cell};a\n" for cell in cells)
    data = load(content, missing=marker)
    assert data.X["depth"].to_list() == expected
    assert load(content, schema=data.schema).X["depth"].to_list() == expected


def test_a_marker_matches_in_single_precision(tmp_path):
    pl.DataFrame({"x": pl.Series([1.5, -999.9], dtype=pl.Float32), "y": ["a", "b"]}).write_parquet(
        tmp_path / "d"
    )
    assert read(tmp_path / "d", missing="-999.9").X["x"].to_list() == [1.5, None]


def arff(pattern, value):
    return f'@relation r\n@attribute d date "{pattern}"\n@attribute y {{a,b}}\n@data\n"{value}",a\n?,b\n'


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        ("yy-MM-dd", "24-01-15", date(2024, 1, 15)),
        ("MM.dd.yyyy", "01.02.2024", date(2024, 1, 2)),
        ("dd-MM-yyyy", "01-02-2024", date(2024, 2, 1)),
        ("yyyyMMdd", "20240115", date(2024, 1, 15)),
        ("yyyy-MM", "2024-03", date(2024, 3, 1)),
        ("EEE, d MMM yyyy h:mm a", "Mon, 15 Jan 2024 3:04 PM", datetime(2024, 1, 15, 15, 4)),
        (
            "yyyy-MM-dd'T'HH:mm:ss.SSSZ",
            "2024-01-15T10:00:00.250+0200",
            datetime(2024, 1, 15, 8, 0, 0, 250000),
        ),
    ],
)
def test_a_declared_date_format_comes_before_any_guess(load, pattern, value, expected):
    data = load(arff(pattern, value))
    assert data.X["d"].to_list() == [expected, None]
    for written in (value, expected.isoformat()):
        later = load(f'd,y\n"{written}",a\n', schema=data.schema)
        assert later.X["d"].to_list() == data.X["d"].cast(pl.Datetime("us")).to_list()[:1]


@pytest.mark.parametrize(
    ("pattern", "message"), [("yy-MM-dd", "line 5.*declared form"), ("yyyy-ww", "line 2.*'ww'")]
)
def test_a_date_that_cannot_be_read_as_declared_is_refused(load, pattern, message):
    with pytest.raises(DataError, match=message):
        load(arff(pattern, "24-15-01"))
