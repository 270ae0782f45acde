import os
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import nearkin
from benchmarks import matching_sets
from nearkin.cli.app import app
from nearkin.learning import assignment

needs_data = pytest.mark.skipif(
    not (os.environ.get("NEARKIN_DATA") and matching_sets.data_file("matching").exists()),
    reason="NEARKIN_DATA has no folder matching",
)


def test_pandas_keeps_its_index_and_types_with_blanks_where_nothing_qualifies():
    homes = pd.DataFrame({"lat": [48.73, 0.0, None], "lon": [2.35, 0.0, 1.0], "name": list("abc")}, [7, 7, 2])
    towns = pd.DataFrame(
        {
            "Latitude": [45.76, 48.86],
            "Longitude": [4.84, 2.35],
            "name": ["Lyon", "Paris"],
            "key": [1, 2**60 + 1],
        }
    )
    joined, summary = nearkin.join(homes, towns, ignore="name", max_distance=100, return_summary=True)
    assert list(joined) == [*homes, "Latitude", "Longitude", "name_right", "key", "distance"]
    pd.testing.assert_frame_equal(joined[homes.columns], homes)
    assert joined.iloc[0, -3:].tolist() == ["Paris", 2**60 + 1, pytest.approx(0.13 * 111.195, rel=1e-4)]
    assert joined.iloc[1:, 3:].isna().all(axis=None)
    assert (summary.rows, summary.matched, summary.unit) == (3, 1, "km")


def test_times_join_as_merge_asof_does():
    rng, start = np.random.default_rng(0), datetime(2024, 1, 1)
    left, right = (
        pd.DataFrame({"at": start + pd.to_timedelta(np.sort(rng.choice(9000, 60, False)) * 4 + odd, "s")})
        for odd in (1, 0)
    )
    right["reading"] = np.arange(60.0)
    expected = pd.merge_asof(left, right, on="at", direction="nearest", tolerance=timedelta(minutes=5))
    for limit in ("5min", timedelta(minutes=5), 300):
        np.testing.assert_array_equal(
            nearkin.join(left, right, max_distance=limit)["reading"], expected["reading"]
        )


def test_the_command_keeps_text_as_it_was_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(
        "id,name,zip,cost\n1,Jon Smith,01234,1.50\n2,Ana Gomez,00077,2.00\n3,,1,3\n"
    )
    (tmp_path / "b.csv").write_text("id,title,note\n1,Ana Gómez,=1+1\n2,John Smith,007\n", encoding="utf-8")
    outcome = CliRunner().invoke(app, ["join", "a.csv", "b.csv", "--on", "name=title", "-o", "out.csv"])
    assert "Matched 2 of 3 rows" in outcome.stderr
    assert pl.read_csv("out.csv", infer_schema=False).drop("distance").rows() == [
        ("1", "Jon Smith", "01234", "1.50", "2", "John Smith", "007"),
        ("2", "Ana Gomez", "00077", "2.00", "1", "Ana Gómez", "'=1+1"),
        ("3", None, "1", "3", None, None, None),
    ]
    row = nearkin.join("a.csv", "b.csv", on={"name": "title"}).row(0)
    assert row[:-1] == (1, "Jon Smith", "01234", 1.5, 2, "John Smith", "007")
    assert "share no column" in CliRunner().invoke(app, ["join", "a.csv", "b.csv", "--ignore", "id"]).stderr


def test_clashing_types_are_named_and_text_settles_them():
    left, right = pl.DataFrame({"code": [120, 345]}), pl.DataFrame({"sku": ["A 345", "B 120"]})
    with pytest.raises(nearkin.DataError, match=r"'code' holds numbers .* 'sku' holds text .* text="):
        nearkin.join(left, right, on="code=sku")
    assert nearkin.join(left, right, on="code=sku", text="code")["sku"].to_list() == ["B 120", "A 345"]


def groups(rows, rng):
    return pl.DataFrame(
        {"x": rng.integers(0, 60, rows) / 2, "team": rng.integers(0, 3, rows)}
    ).with_row_index("at")


@pytest.mark.parametrize("seed", range(12))
def test_unique_makes_the_most_matches_at_the_least_total_distance(seed):
    rng = np.random.default_rng(seed)
    left, right, limit = (
        groups(rng.integers(10, 40), rng),
        groups(rng.integers(10, 40), rng),
        [2, 99][seed % 2],
    )
    costs = cdist(left[["x"]], right[["x"]])
    costs[(costs > limit) | (cdist(left[["team"]], right[["team"]]) > 0)] = 1e6
    best = costs[linear_sum_assignment(costs)]
    joined = nearkin.join(left, right, on="x", same="team", max_distance=limit, unique=True).drop_nulls()
    assert joined["at_right"].n_unique() == len(joined) == (best < 1e6).sum()
    assert joined["distance"].sum() == pytest.approx(best[best < 1e6].sum())


@pytest.mark.parametrize(("sizes", "spread"), [((300, 500), 1), ((500, 300), 1), ((400, 400), 0)])
def test_unique_on_large_tables_still_uses_all_the_rows_it_can(sizes, spread, monkeypatch):
    monkeypatch.setattr(assignment, "MOST_PAIRS", 2000)
    left, right = (groups(it, np.random.default_rng(it)).with_columns(pl.col("x") * spread) for it in sizes)
    joined, summary = nearkin.join(left, right, on="x", same="team", unique=True, return_summary=True)
    most = np.minimum(np.bincount(left["team"]), np.bincount(right["team"])).sum()
    assert (summary.matched, summary.distinct, summary.is_optimal) == (most, most, False)
    assert (joined["team"] == joined["team_right"]).all()


@needs_data
def test_lalonde_gets_the_optimal_controls_and_a_better_balance():
    table = pl.read_csv(matching_sets.data_file("matching/lalonde.csv"))
    left, right = (table.filter(treat=it).drop("treat", "re78") for it in (1, 0))
    joined, summary = nearkin.join(left, right, unique=True, return_summary=True)
    model = nearkin.AutoNeighbors().fit(right)
    costs = cdist(model.transform(left), model.transform(right))
    assert summary.distinct == 185
    assert joined["distance"].sum() == pytest.approx(costs[linear_sum_assignment(costs)].sum(), rel=1e-12)
    deviation = np.sqrt((left["re74"].var() + right["re74"].var()) / 2)
    gaps = [left["re74"].mean() - it.mean() for it in (right["re74"], joined["re74_right"])]
    assert list(summary.balance["re74"].values()) == pytest.approx(np.divide(gaps, deviation))
    assert abs(gaps[1]) < abs(gaps[0]) / 2


@needs_data
@pytest.mark.parametrize("load", [matching_sets.febrl, lambda: matching_sets.mistyped_cities(1000)])
def test_mistyped_records_match_as_well_as_by_cosine_on_trigrams(load):
    from benchmarks.matching import partners, trigrams

    left, right, truth = load()
    queries, rows = trigrams(left, right)
    cosine = (queries @ rows.T).toarray().argmax(axis=1)
    assert (partners(left, right) == truth).mean() >= (cosine == truth).mean() - 0.01


@needs_data
def test_products_of_two_shops_match():
    from benchmarks.matching import partners

    left, right, truth = matching_sets.abt_buy()
    assert (partners(left, right) == truth)[truth >= 0].mean() >= 0.93


def test_a_partner_without_a_description_beats_a_sibling_with_one():
    left = [{"name": "Acme kettle K200 white", "about": "A cordless steel kettle that boils quickly"}]
    right = [
        {"name": "Acme kettle K350 white", "about": "A cordless kettle"},
        {"name": "Acme kettle K200 white", "about": None},
        {"name": "Bolt toaster T9", "about": "Four slots"},
    ]
    assert nearkin.join(left, right)["name_right"].to_list() == ["Acme kettle K200 white"]


def test_polars_columns_join_a_pandas_frame_without_loss():
    moment = datetime(2024, 1, 1, tzinfo=UTC)
    right = pl.DataFrame({"x": [1.5, 9.5], "key": [2**60 + 1, None], "at": moment, "more": [{"a": 1}, None]})
    joined = nearkin.join(pd.DataFrame({"x": [1.0]}), right)
    assert [joined[name][0] for name in ("key", "at", "more")] == [2**60 + 1, moment, {"a": 1}]


def test_the_case_and_unicode_form_of_a_category_do_not_count():
    right = pl.DataFrame({"town": ["Zürich", "Bern", "Basel"] * 8, "size": np.arange(24) * 1.5})
    clean = right[:6].with_columns(pl.col("size") + 2)
    typed = clean.with_columns(pl.col("town").str.to_uppercase().str.normalize("NFD"))
    for rules in ({}, {"same": "town"}):
        expected = nearkin.join(clean, right, **rules).drop("town")
        assert nearkin.join(typed, right, **rules).drop("town").equals(expected)


def test_a_column_that_is_empty_in_one_table_is_not_said_to_be_compared():
    with pytest.warns(UserWarning, match="'name' is not compared"):
        _, summary = nearkin.join([{"name": None, "x": 1.5}], [{"name": "Li", "x": 2.0}], return_summary=True)
    assert (summary.on, summary.distances["most"]) == (["x"], 0.5)


def test_a_row_of_totals_is_no_partner(tmp_path):
    (path := tmp_path / "right.csv").write_text("name,x,y\nJon,10,5\nBob,7,1\nAna,20,3\nEve,3,3\nTotal,40,12")
    with pytest.warns(UserWarning, match="total"):
        assert nearkin.join([{"x": 39}], path)["name"].to_list() == ["Ana"]


@pytest.mark.parametrize(("limit", "matched"), [("23km", 1), ("22000 m", 0), ("14mi", 1)])
def test_a_length_limits_places_across_the_date_line_and_nothing_else(limit, matched):
    left = pl.DataFrame({"lat": [0.0, 0.0], "lon": [179.9, 170.0], "size": [1.5, 2.5]})
    right = pl.DataFrame({"y": [0.0, 0.0], "x": [-179.9, 170.0], "size": [1.5, 2.5]})
    joined = nearkin.join(left, right, on="lat=y,lon=x", max_distance=limit)
    assert joined["distance"].count() == 1 + matched
    with pytest.raises(ValueError, match="is a length only where"):
        nearkin.join(left, right, on="lat=y,lon=x,size", max_distance=limit)
