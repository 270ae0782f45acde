"""Where related rows carry the score, `evaluate` also scores on unseen groups or on the latest rows."""

import json

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.workflows.evaluating import other_splits

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.LeakWarning")

ROWS = 400
PATIENT, DAY = np.arange(ROWS) // 5, np.arange(ROWS) * 3


def dates(days):
    return pl.Series(np.datetime64("2021-01-01") + days)


def noise(seed=0):
    return pl.DataFrame(np.random.default_rng(seed).normal(size=(ROWS, 2)), schema=["a", "b"])


def visits(ids, alike=False):
    """Only the patient tells the class. With `alike`, a patient's measurements hardly vary."""
    random, table = np.random.default_rng(1), noise()
    sick = np.where(random.random(ROWS) < 0.5, "sick", "well")[PATIENT]
    table = table[PATIENT] + noise(2) * 0.01 if alike else table
    return table.with_columns(ids, y=sick)


def walk(times):
    steps = np.random.default_rng(3).normal(size=(3, ROWS)).cumsum(axis=1)
    return pl.DataFrame({"a": steps[0], "b": steps[1], "y": steps[2]}).with_columns(times)


def second_scores(table, **options):
    return nearkin.evaluate(table, target="y", **options).to_dict()["other_splits"]


NUMBERS = pl.Series("patient_id", np.random.default_rng(0).permutation(ROWS)[PATIENT])
TEXTS = pl.Series("patient_id", [f"P{number}" for number in NUMBERS])


@pytest.mark.parametrize(
    ("ids", "alike", "options"),
    [
        (NUMBERS, False, {}),
        (TEXTS, False, {}),
        (TEXTS, False, {"holdout": 0.3}),
        (TEXTS.alias("who"), True, {}),
        (NUMBERS.alias("chart"), True, {"plain": True}),
        (TEXTS, True, {"plain": True, "ignore": "patient_id"}),
    ],
)
def test_a_repeating_id_gets_the_score_on_unseen_groups(ids, alike, options):
    result = nearkin.evaluate(visits(ids, alike), target="y", **options).to_dict()
    (other,) = result["other_splits"]
    assert (other["column"], other["method"]) == (ids.name, "group")
    assert other["accuracy"] < 0.7 < 0.8 < result["accuracy"]
    assert other["interval"][0] < other["accuracy"] < other["interval"][1]


def test_columns_of_vectors_and_lists_are_no_ids():
    vectors, codes = noise(5).to_numpy()[PATIENT], [[number] for number in NUMBERS]
    table = visits(TEXTS, alike=True).with_columns(pl.Series("scan", vectors), pl.Series("codes", codes))
    assert [other["column"] for other in second_scores(table, ignore="codes", folds=2)] == ["patient_id"]


def test_subjects_who_each_have_every_class_are_found_by_their_neighbours():
    subject, moving = np.arange(ROWS) // 10, np.arange(ROWS) % 2
    table = (noise()[2 * subject + moving] + noise(2) * 0.01).with_columns(subject=subject, y=moving)
    (other,) = second_scores(table, plain=True, k=1, ignore="subject")
    assert other["column"] == "subject"
    assert other["accuracy"] < 0.7


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (dates(DAY).alias("when"), {}),
        (pl.Series("year", 2000 + DAY // 60), {}),
        (pl.Series("created_at", 1_600_000_000 + DAY * 86_400), {}),
        (dates(DAY).cast(pl.String).alias("when"), {"plain": True, "ignore": "when"}),
    ],
)
def test_a_drifting_target_gets_the_score_on_the_latest_rows(times, options):
    result = nearkin.evaluate(walk(times).sample(fraction=1, shuffle=True, seed=0), target="y", **options)
    (other,) = result.to_dict()["other_splits"]
    assert (other["column"], other["method"], other["n_test"]) == (times.name, "time", ROWS // 5)
    assert other["r2"] < 0.2 < 0.7 < result.to_dict()["r2"]


def test_the_second_score_is_that_of_the_option_where_the_fit_is_the_same():
    table, options = visits(TEXTS, alike=True), {"plain": True, "ignore": "patient_id"}
    grouped = nearkin.evaluate(table, target="y", group="patient_id", **options).to_dict()
    assert second_scores(table, **options)[0]["accuracy"] == pytest.approx(grouped["accuracy"])


def test_a_split_that_the_user_chose_is_not_repeated():
    table, series = visits(TEXTS), walk(dates(DAY).alias("when"))
    assert second_scores(table, group="patient_id", keep="patient_id") == []
    assert second_scores(table[::2], test=table[1::2]) == []
    assert second_scores(table, holdout=0.2, time="a") == []
    assert second_scores(series, time="when", keep="when") == []
    (other,) = second_scores(series.with_columns(shop=np.arange(ROWS) % 10), group="shop")
    assert other["method"] == "time"


def clean(kind, seed):
    random, table = np.random.default_rng(seed), noise(seed + 10)
    levels, age = random.integers([5, 12, 40][seed % 3], size=ROWS), random.integers(18, 95, ROWS)
    column, effect = {
        "category": ([f"c{level}" for level in levels], 2 * random.normal(size=40)[levels]),
        "age": (age, age / 10),
        "date": (dates(random.integers(1200, size=ROWS)), 0),
        "customer_id": (PATIENT, 0),
        "season": (dates(DAY), 2 * np.sin(2 * np.pi * DAY / 365.25)),
    }[kind]
    y = (table["a"] + table["b"]).to_numpy() + effect + random.normal(0, 0.5, ROWS)
    return table.with_columns(pl.Series(kind, column), y=y if seed % 2 else y > np.median(y))


@pytest.mark.parametrize("kind", ["category", "age", "date", "customer_id", "season"])
def test_a_clean_table_gets_no_second_score_and_no_notice(kind, monkeypatch):
    if kind != "season":  # only a second fit can tell a season from drift
        monkeypatch.setattr(other_splits, "fit_dataset", lambda *_: pytest.fail("a second fit"))
    for seed in range(6):
        result = nearkin.evaluate(clean(kind, seed), target="y", folds=3).to_dict()
        assert (result["other_splits"], result["notices"]) == ([], [])


def test_both_scores_stand_together_everywhere(command, tmp_path):
    path, page = tmp_path / "visits.csv", tmp_path / "visits.html"
    visits(TEXTS, alike=True).write_csv(path)
    options = {"target": "y", "plain": True, "ignore": "patient_id"}
    result = nearkin.evaluate(path, **options)
    scores = result.to_dict()
    assert json.loads(command("evaluate", path, json=True, **options)) == scores
    for text in (
        command("evaluate", path, report=page, **options),
        repr(result),
        result._repr_html_(),
        page.read_text(),
    ):
        text = text.replace("&#39;", "'").replace("&#x27;", "'")
        assert f"{scores['accuracy']:.2%}" in text
        assert f"{scores['other_splits'][0]['accuracy']:.2%}" in text
        assert "if new rows have a 'patient_id' that training has seen" in text
        assert "if new rows have a new 'patient_id'" in text


def test_a_leak_is_told_once_for_all_folds():
    table = noise()[:100].with_columns(y=pl.col("a") * 2)
    with pytest.warns(nearkin.LeakWarning, match="'a'") as caught:
        nearkin.evaluate(table, target="y", folds=2)
    assert [it.filename for it in caught] == [__file__]
