import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import nearkin
from nearkin.cli.app import app


def sales(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": rng.normal(80, 20, rows),
            "type": rng.choice(["flat", "house", "barn"], rows),
            "floor": rng.integers(0, 2, rows),
            "agent": rng.integers(0, 4, rows).astype(float),
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 12, rows), "D"),
            "price": rng.integers(100, 500, rows).astype(float),
        },
        index=[f"s{seed}-{at}" for at in range(rows)],
    )
    for name in ("type", "agent", "sold", "price"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.1)
    return frame


RULES = {
    "where": (["price<400", "type != barn"], lambda q, r: (r.price < 400) & r.type.isin(["flat", "house"])),
    "same": (["type", "floor"], lambda q, r: (r.type == q.type) & (r.floor == q.floor)),
    "different": ("agent", lambda q, r: r.agent != q.agent),
    "before": ("sold", lambda q, r: r.sold < q.sold),
    "max_distance": (9, lambda q, r: (r.area - q.area).abs() <= 9),
}


def naive(rows, queries, rules, k):
    found = []
    for label, query in queries.iterrows():
        eligible = rows.index != label
        for rule in rules:
            eligible = eligible & RULES[rule][1](query, rows)
        gaps = (rows.area - query.area).abs()[eligible].nsmallest(k)
        found += [(label, other, gap) for other, gap in gaps.items()]
    return found


@pytest.mark.parametrize("seed", range(32))
def test_each_combination_of_rules_equals_pandas(seed):
    rules = {name: RULES[name][0] for at, name in enumerate(RULES) if seed >> at & 1}
    rows, queries = sales(40, seed), sales(15, seed + 100)
    for asking in (None, queries):
        found = nearkin.neighbors(rows, asking, k=3, on="area", **rules)
        expected = naive(rows, rows if asking is None else asking, rules, 3)
        assert list(zip(found.index, found["neighbor_index"], strict=True)) == [it[:2] for it in expected]
        np.testing.assert_allclose(found["distance"], [it[2] for it in expected])
    joined = nearkin.join(queries, rows.assign(label=rows.index), on="area", **rules)
    assert list(joined["label"].dropna().items()) == [it[:2] for it in naive(rows, queries, rules, 1)]


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def file(tmp_path):
    sales(40, 0).assign(zip=[f"0{at}" for at in range(100, 140)]).to_csv(tmp_path / "sales.csv", index=False)
    return tmp_path / "sales.csv"


def test_the_command_gives_what_python_gives(file):
    flags = [
        "--on",
        "area,price",
        "--column-weight",
        "area=3",
        "--same",
        "type",
        "--where",
        "sold>=2024-01-03",
    ]
    outcome = command("neighbors", file, *flags, "--columns", "zip,price")
    listed = pl.read_csv(
        io.StringIO(outcome.stdout), schema_overrides={"query_zip": str, "neighbor_zip": str}
    )
    options = {"column_weights": {"area": 3}, "same": "type", "where": pl.col("sold").dt.day() >= 3}
    found = nearkin.neighbors(file, on=["area", "price"], columns=["zip", "price"], **options)
    assert listed.rows() == found.rows()
    assert found["neighbor_zip"].str.starts_with("01").all()


@pytest.mark.parametrize(("role", "column"), [("group", "floor"), ("time", "day")])
def test_group_and_time_restrict_the_rows(role, column, tmp_path):
    sales(30, 0).assign(day=np.arange(30) // 2).to_csv(path := tmp_path / "rows.csv", index=False)
    outcome = command("neighbors", path, f"--{role}", column, "--columns", column)
    found = pl.read_csv(io.StringIO(outcome.stdout))
    own, other = found[f"query_{column}"], found[f"neighbor_{column}"]
    assert len(found) > 100
    assert (other != own if role == "group" else other < own).all()
    from_dataset = nearkin.neighbors(nearkin.read(path, needs_target=False, **{role: column}))
    assert from_dataset["neighbor_line"].to_list() == found["neighbor_line"].to_list()


def test_the_default_distance_is_that_of_auto_neighbors():
    rows = sales(40, 0)
    distances, nearest = nearkin.AutoNeighbors(2).fit(rows).kneighbors()
    found = nearkin.neighbors(rows, k=2, columns="*")
    np.testing.assert_allclose(found["distance"], distances.ravel())
    assert found["neighbor_area"].tolist() == rows["area"].iloc[nearest.ravel()].tolist()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--same", "tipe"], "--same names 'tipe', which is no column of"),
        (["--on", "aera"], "Did you mean 'area'?"),
        (["--column-weight", "area"], "as in --column-weight price=2"),
        (["--before", "type"], "need dates or numbers, but 'type' holds text"),
        (["--where", "price>9999"], "meets --where 'price>9999'"),
        (["--where", "price<cheap"], "'price' holds text in the condition"),
        (["--where", "price>3k"], "has the unit 'k', but 'price' has none"),
        (["--where", "type!=flat and area>50"], "holds several conditions"),
        (["--where", "price"], "is no condition"),
        (["--max-distance", "5min"], "is a duration only where"),
        (["--max-distance", "near"], "is a number from 0 up"),
    ],
)
def test_mistakes_are_named(file, flags, message):
    outcome = command("neighbors", file, *flags)
    assert outcome.exit_code == 1
    assert message in outcome.stderr


def test_numbers_in_two_units_are_not_compared():
    kilos, grams = pl.DataFrame({"mass": ["1.5 kg", "2.5 kg"]}), pl.DataFrame({"mass": ["2 g", "1500 g"]})
    with pytest.raises(nearkin.DataError, match=r"is in 'kg' in the left frame, but .* in 'g'"):
        nearkin.join(kilos, grams)
    with pytest.raises(nearkin.DataError, match="is in 'g' in the condition"):
        nearkin.neighbors(kilos, where="mass<2000 g")


def test_a_rule_that_no_pair_meets_is_named():
    rows = sales(20, 0)
    with pytest.warns(UserWarning, match="No pair of rows meets same='type'\\."):
        found = nearkin.neighbors(rows, rows.assign(type="tent"), same="type", before="sold")
    assert found.empty


def test_the_column_of_a_rule_makes_no_other_the_target():
    rows = sales(40, 0)[["area", "floor", "type"]].dropna()
    found = nearkin.neighbors(rows, k=1, same="type")
    expected = nearkin.AutoNeighbors(1).fit(rows[["area", "floor"]]).kneighbors(same=rows["type"])[0]
    np.testing.assert_allclose(found["distance"], expected.ravel())


@pytest.mark.parametrize("condition", ["day<02/03/2024", "day<2024-03-02", "price<2,0", "price<2"])
def test_a_condition_may_be_written_as_the_file_is(condition, tmp_path):
    (path := tmp_path / "rows.csv").write_text("day;price\n13/01/2024;0,5\n20/02/2024;1,5\n25/03/2024;2,5\n")
    assert set(nearkin.neighbors(path, on="price", where=condition)["neighbor_line"]) == {2, 3}


@pytest.mark.parametrize("options", [{}, {"same": "type", "before": "sold", "columns": ["area", "price"]}])
@pytest.mark.parametrize("as_file", [False, True])
def test_a_column_that_the_queries_lack_is_left_out(options, as_file, tmp_path):
    rows, unsold = pl.from_pandas(sales(40, 0)), pl.from_pandas(sales(9, 1)).drop("price")
    if as_file:
        unsold.write_csv(unsold := tmp_path / "unsold.csv")
    with pytest.warns(UserWarning, match="not compared: 'price'"):
        found = nearkin.neighbors(rows, unsold, **options)
    assert found.equals(nearkin.neighbors(rows, unsold, ignore="price", **options))
    assert ("neighbor_price" in found.columns) == bool(options)
    assert "query_price" not in found.columns


@pytest.mark.filterwarnings("ignore:Not in the queries")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": ["area", "price"]}, "names 'price', which is no column"),
        ({"before": "price"}, "names 'price', which is no column"),
        ({"column_weights": {"price": 2}}, "names 'price', which is not compared"),
        ({"plain": True}, "lacks 1 column"),
        ({"plain": True, "columns": "area"}, "lacks 1 column"),
        ({"ignore": "area"}, "lacks 1 column"),
    ],
)
def test_the_queries_need_the_named_columns_and_one_at_least(options, message):
    rows = sales(40, 0)[["area", "price"]].dropna()
    with pytest.raises(ValueError, match=message):
        nearkin.neighbors(rows, rows[["area"]], **options)


def test_join_offers_no_option_that_it_refuses():
    shown = command("join", "--help").stdout
    assert "--separator" in shown
    assert "--skip-bad-rows" not in shown
    assert "--labels" not in shown
