"""`audit` finds what was planted in a table, leaves the rest alone, and shows its evidence."""

import json
from datetime import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin
from nearkin.predictors.cleaning import near_duplicates

ROWS, ODD, MISLABELLED, COPIED = 300, 20, 40, 60


def clean_birds():
    random = np.random.default_rng(0)
    is_owl = np.arange(ROWS) % 2 == 0
    wings = np.where(is_owl, 90, 40) + random.normal(0, 5, ROWS)
    return pd.DataFrame(
        {
            "bird id": [f"B{row}" for row in range(ROWS)],
            "wings": wings.round(2),
            "weight": (10 * wings + random.normal(0, 30, ROWS)).round(1),
            "beak": random.normal(20, 2, ROWS).round(2),
            "tail": random.normal(30, 3, ROWS).round(2),
            "age": random.integers(30, 900, ROWS),
            "kind": np.where(is_owl, "owl", "<b>jay"),
        }
    )


@pytest.fixture(scope="module")
def birds():
    table = clean_birds()
    table.loc[ROWS] = table.loc[COPIED]
    table.loc[ROWS, ["bird id", "age"]] = "B999", table.loc[COPIED, "age"] + 1
    table.loc[ODD, "weight"] *= 1000
    table.loc[MISLABELLED, "kind"] = "<b>jay"
    table.loc[5, "kind"] = None
    return table.set_axis(table.index + 1000)


@pytest.fixture(scope="module")
def result(birds):
    before = birds.copy()
    found = nearkin.audit(birds, "kind")
    pd.testing.assert_frame_equal(birds, before)
    return found


def people(count):
    random = np.random.default_rng(1)
    words = ["".join(it) for it in random.choice(list("abcdefghijklmnoprstu"), (2 * count, 9))]
    return pl.DataFrame(
        {"name": words[:count], "street": words[count:], "born": random.integers(1940, 2000, count)}
    )


def clusters_of(result):
    return sorted(result.duplicates.group_by("duplicate_cluster").agg("row")["row"].to_list())


def test_each_planted_fault_is_found_with_its_evidence(result, birds):
    odd = result.outliers.iloc[0]
    assert (odd.name, odd["bird id"], odd["column"]) == (1000 + ODD, f"B{ODD}", "weight")
    assert float(odd["expected"]) == pytest.approx(float(odd["value"]) / 1000, rel=0.15)
    [label] = result.label_issues.to_dict("records")
    assert (label["row"], label["label"], label["expected"]) == (MISLABELLED + 1, "<b>jay", "owl")
    assert set(birds["kind"].iloc[label["neighbors"] - 1]) == {"owl"}
    assert result.duplicates["match"].to_dict() == {1000 + COPIED: ROWS + 1, 1000 + ROWS: COPIED + 1}
    assert list(result.duplicates["differs_in"].iloc[0]) == ["bird id", "age"]


def test_rows_has_every_row(result, birds):
    rows = result.rows
    assert rows.index.equals(birds.index)
    assert (rows["outlier_score"].argmax(), rows["label_score"].argmax()) == (ODD, MISLABELLED)
    assert np.flatnonzero(rows["label_score"].isna()).tolist() == [5]
    assert np.flatnonzero(rows["duplicate_cluster"].notna()).tolist() == [COPIED, ROWS]
    assert rows["reason"].count() == result.flagged_count <= 5


def test_displays_give_the_reasons_and_keep_text_as_text(result, tmp_path):
    result.to_html(tmp_path / "audit.html")
    assert f"row {MISLABELLED + 1}: kind is <b>jay, but owl is likelier" in repr(result)
    for page in result._repr_html_(), (tmp_path / "audit.html").read_text():
        assert "kind is &lt;b&gt;jay, but owl is likelier" in page
        assert "<b>jay" not in page


def test_the_command_gives_the_same(birds, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    birds.to_csv("birds.csv", index=False)
    printed = command(
        "audit", "birds.csv", target="kind", ignore="tail", o="rows.parquet", report="a.html", json=True
    )
    found = nearkin.audit("birds.csv", "kind", ignore="tail")
    assert json.loads(printed)["label_issues"] == found.to_dict()["label_issues"] != []
    assert pl.read_parquet("rows.parquet").equals(found.rows)
    assert found.outliers["line"][0] == ODD + 2
    assert "<bdi>beak" in (page := Path("a.html").read_text())
    assert "<bdi>tail" not in page
    with pytest.raises(ValueError, match="is an input"):
        found.to_html("birds.csv")


def test_a_clean_table_has_few_flags_and_no_guessed_target():
    found = nearkin.audit(clean_birds())
    assert found.flagged_count < 0.01 * ROWS
    assert found.rows["label_score"].isna().all()


def test_a_numeric_target_is_checked(birds):
    issue = nearkin.audit(birds, "weight").label_issues.iloc[0]
    assert issue["row"] == ODD + 1
    assert issue["expected"] == pytest.approx(issue["label"] / 1000, rel=0.15)


def test_many_wrong_labels_raise_the_threshold():
    table, flipped = clean_birds()[["wings", "kind"]].copy(), np.arange(0, ROWS, 15)
    table.loc[flipped, "kind"] = table.loc[flipped + 1, "kind"].to_numpy()
    assert sorted(nearkin.audit(table, "kind").label_issues.index) == flipped.tolist()


def test_a_rare_class_that_cannot_be_predicted_is_not_flagged():
    table = clean_birds()[["beak", "tail"]].assign(sick=np.arange(ROWS) % 30 == 0)
    assert nearkin.audit(table, "sick").label_issues.empty


@pytest.mark.parametrize("is_projected", [False, True])
def test_mistyped_names_are_matched_even_if_all_rows_have_a_copy(is_projected, monkeypatch):
    if is_projected:
        monkeypatch.setattr(near_duplicates, "_MOST_SPARSE_ROWS", 0)
    table = people(60)
    table = pl.concat([table, table.with_columns(pl.col("name").str.slice(1))])
    assert clusters_of(nearkin.audit(table)) == [[row, row + 60] for row in range(1, 61)]


def test_a_mailing_list_has_its_copies_found_despite_their_new_numbers():
    table = people(100).select("name", mail=pl.col("street") + ".smith@example.org")[[*range(100), 4]]
    assert clusters_of(nearkin.audit(table.with_row_index("customer", 1))) == [[5, 101]]
    assert clusters_of(nearkin.audit(table.select("mail"))) == [[5, 101]]


def test_many_copies_of_a_row_are_one_cluster():
    table = people(100)
    assert clusters_of(nearkin.audit(table[[*range(100), *[0] * 12]])) == [[1, *range(101, 113)]]


def test_equal_rows_by_chance_are_no_duplicates_unless_their_id_is_equal_too():
    random = np.random.default_rng(2)
    products = random.integers(40, size=ROWS)  # three columns follow from it
    columns = {
        "product": products,
        "price": products * 2.5,
        "grams": products**2,
        "shop": random.integers(5, size=ROWS),
    }
    table = pl.DataFrame({"order id": np.arange(ROWS) * 3, **columns})
    assert clusters_of(nearkin.audit(table[[*range(ROWS), 7]])) == [[8, ROWS + 1]]


def test_the_expected_value_is_spelt_as_its_column_is():
    rows = [{"size": at % 3, "price": f"{at % 3 + 1},50 €"} for at in range(90)]
    rows[3]["price"] = "1.500,00 €"
    assert nearkin.audit(rows).outliers.select("value", "expected").rows() == [("1.500,00 €", "1,50 €")]


def test_a_time_of_day_is_shown_as_one(tmp_path):
    rows = [{"shift": at % 3, "start": time(8 + at % 3) if at else time(23)} for at in range(90)]
    found = nearkin.audit(rows, report=tmp_path / "audit.html")
    assert found.outliers.select("value", "expected").rows() == [("23:00:00", "08:00:00")]


def test_an_impossible_latitude_is_a_finding():
    places = pl.DataFrame(np.random.default_rng(3).normal(45, 1, (100, 2)), ["lat", "lon"])
    places[9, "lat"] = 451.0
    assert nearkin.audit(places).outliers.select("row", "column").row(0) == (10, "lat")


@pytest.mark.parametrize("cells", [[1, 1], [1, 2], ["a", "a", "a"], [1.5, None, 2.5]])
def test_tiny_tables_have_no_findings(cells):
    found = nearkin.audit(pl.DataFrame({"a": cells, "b": cells}), "b")
    assert len(found.rows) == len(cells)
    assert found.outliers.is_empty()
    assert found.duplicates.is_empty()


def test_a_target_that_the_format_declares_is_checked(tmp_path):
    (path := tmp_path / "rows.svm").write_text(
        "".join(f"{row % 2} 1:{row} 2:{row % 7}\n" for row in range(30))
    )
    assert nearkin.audit(path).rows["label_score"].null_count() == 0


def test_what_cannot_be_audited_is_refused():
    with pytest.raises(nearkin.DataError, match="two or more"):
        nearkin.audit([{"a": 1, "b": 2}])
    with pytest.raises(ValueError, match="Name one with target"):
        nearkin.audit(people(5), task="regression")
