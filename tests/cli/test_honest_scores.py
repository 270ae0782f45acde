"""Jobs on which a score from one random hold-out, or accuracy alone, leads to a wrong conclusion."""

import io
import json
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import nearkin
from nearkin.workflows.evaluating import evaluate as evaluating


@pytest.fixture
def tuned(ok):
    return lambda *arguments: json.loads(ok("evaluate", *arguments, "--json"))


@pytest.fixture
def learned_from(monkeypatch):
    """The training rows and the model of each fit."""
    fits, fit = [], evaluating.fit_dataset

    def recording(train, *options):
        fits.append((train, fit(train, *options)))
        return fits[-1][1]

    monkeypatch.setattr(evaluating, "fit_dataset", recording)
    return fits


@pytest.fixture
def visits(files):
    """Five visits of each of 40 patients, whose traits say nothing of the illness."""
    random, patient = np.random.default_rng(0), np.arange(200) % 40
    traits = (random.normal(size=(40, 3))[patient] + random.normal(size=(200, 3)) / 50).round(4)
    frame = pl.DataFrame(traits, ["a", "b", "c"]).with_columns(
        patient=pl.Series([f"{'Pp'[at % 3 == 0]}{number}" for at, number in enumerate(patient)]),
        ill=pl.Series(np.where(patient % 2, "yes", "no")),
    )
    files(visits=frame.write_csv())
    return frame


@pytest.fixture
def clinic(files):
    """One row in ten is sick, and the test tells them apart only in part."""
    random, sick = np.random.default_rng(0), np.arange(600) % 10 == 0
    frame = pl.DataFrame(
        {
            "level": (random.normal(10 + 1.3 * sick)).round(4),
            "age": random.uniform(20, 80, 600).round(2),
            "state": np.where(sick, "sick", "well"),
        }
    )
    files(old=frame[:400].write_csv(), new=frame[400:].write_csv())
    return frame


def recall(result, label):
    return next(entry["recall"] for entry in result["classes"] if entry["class"] == label)


def test_a_small_table_is_tested_on_every_row_and_no_fit_sees_its_test_rows(tuned, clinic, learned_from):
    result = tuned("old.csv", "--scale", "minmax", "--show-predictions")
    assert (result["split"], result["n_train"]) == ({"method": "cross-validation", "folds": 5}, 320)
    assert [row["line"] for row in result["predictions"]] == list(range(2, 402))
    assert set(Counter(at for train, _ in learned_from for at in train.places.positions).values()) == {4}
    assert [(train.y == "sick").sum() for train, _ in learned_from] == [32] * 5
    assert result["interval"][0] < result["accuracy"] < result["interval"][1]
    assert (result["baseline"]["class"], result["baseline"]["accuracy"]) == ("well", 0.9)


def test_the_scores_are_scikit_learns_and_a_saved_model_gets_the_same(ok, tuned, clinic):
    result = tuned("old.csv", "--test", "new.csv", "--scoring", "roc_auc")
    ok("fit", "old.csv", "--scoring", "roc_auc", "-o", "model")
    model, new = nearkin.load("model"), clinic[400:]
    shares, true = model.predict_proba(new), new["state"].to_numpy()
    assert result["log_loss"] == pytest.approx(metrics.log_loss(true, shares))
    assert result["scoring"]["value"] == pytest.approx(metrics.roc_auc_score(true, shares[:, 1]))
    assert result["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(true, model.predict(new))
    )
    saved = tuned("new.csv", "--model", "model", "--report", "page.html")
    assert saved | {"split": None} == result | {"split": None}
    assert all(text in Path("page.html").read_text("utf-8") for text in ("Log loss", "95% interval", "hides"))
    assert "Every test row is a duplicate of a training row" in ok("evaluate", "old.csv", "--model", "model")


@pytest.mark.parametrize("plain", [[], ["--plain"]], ids=["tuned", "plain"])
def test_missed_rare_cases_are_told_and_can_be_found(tuned, clinic, plain):
    usual = tuned("old.csv", "--test", "new.csv", *plain)
    assert "hides the rare classes" in usual["notices"][0]
    for option in (
        "--class-weight balanced",
        "--class-weight Sick=9",
        "--threshold 0.1",
        "--threshold sick=.1",
    ):
        result = tuned("old.csv", "--test", "new.csv", *plain, *option.split())
        assert recall(result, "sick") >= recall(usual, "sick") + 0.2


def test_a_threshold_is_saved_and_can_be_changed(ok, clinic):
    ok("fit", "old.csv", "--threshold", 0.1, "-o", "model")
    for options, threshold in [([], 0.1), (["--threshold", 0.3], 0.3)]:
        answers = pl.read_csv(io.StringIO(ok("predict", "model", "new.csv", *options)))
        sick = answers["probability_sick"]
        assert ((answers["prediction"] == "sick") == (sick >= threshold)).all()
        assert (answers["confidence"] == sick).equals(sick >= threshold, check_names=False)


def test_groups_stay_on_one_side_and_govern_the_tuning(tuned, evaluate, visits, learned_from):
    assert evaluate("visits.csv", "--ignore", "patient", "-k", 1)["accuracy"] > 0.95
    learned_from.clear()
    result = tuned("visits.csv", "--group", "Patient", "--scale", "minmax")
    assert result["interval"][0] < 0.5 < result["interval"][1] or result["accuracy"] < 0.5
    assert np.ptp(result["interval"]) > 0.2  # 40 patients, not 200 rows
    assert "patient" not in result["importances"]
    tuned("visits.csv", "--group", "patient", "--holdout", 0.2)
    for train, model in learned_from:
        assert train.groups.str.to_lowercase().value_counts()["count"].to_list() == [5] * 32
        assert np.bincount(model.estimator._predictor.targets.groups).tolist() == [5] * 32


def test_a_test_file_is_counted_by_its_groups_and_shared_ones_are_told(evaluate, visits, files):
    patient = np.arange(200) % 40
    files(
        old=visits.filter(patient < 30).write_csv(),
        new=visits.filter(patient >= 30).write_csv(),
        mixed=visits.filter(patient >= 28).rename({"patient": "Patient"}).write_csv(),
    )
    new, mixed = (
        evaluate("old.csv", "--test", name, "--group", "patient", "-k", 1)
        for name in ("new.csv", "mixed.csv")
    )
    assert np.ptp(new["interval"]) > 0.45  # 10 patients, not 50 rows
    assert "new groups" not in " ".join(new["notices"])
    assert "the 'patient' of 10 test rows too" in mixed["notices"][-1]


def test_time_tests_on_the_latest_rows(evaluate, run, files):
    days = np.random.default_rng(0).permutation(np.arange(90) // 3)
    rows = "".join(f"{day + 1:02}/01/2024,{day + at / 100},{day + 0.5}\n" for at, day in enumerate(days))
    files(sales="day,price,sold\n" + rows)
    result = evaluate("sales.csv", "--time", "day", "--show-predictions")
    assert sorted(row["true"] for row in result["predictions"]) == [24.5 + at // 3 for at in range(18)]
    assert (result["r2"] < 0, list(result["changed_columns"])) == (True, ["price"])
    assert "the latest by day" in run("evaluate", "sales.csv", "--plain", "--time", 1).stdout


def test_a_split_that_loses_a_class_says_so(evaluate, files):
    files(zoo="x,y\n" + "".join(f"{at}.5,{'owl' if at < 20 else 'elk'}\n" for at in range(40)) + "50.5,yak\n")
    assert "fold that tests them, which makes 1 sure error: 'yak'" in evaluate("zoo.csv")["notices"][0]
    assert "says nothing of them: 'elk', 'yak'" in evaluate("zoo.csv", "--test-first", 5)["notices"][-1]


@pytest.mark.parametrize("options", [["--plain"], []], ids=["plain", "tuned"])
def test_predict_names_a_changed_column_once(run, ok, clinic, files, options):
    files(other=clinic[400:].with_columns(pl.col("level") * 18).write_csv())
    ok("fit", "old.csv", "-o", "model", *options)
    assert "unlike in training" not in run("predict", "model", "new.csv").stderr
    for case in (["other.csv", "other.csv"], ["--values", "180,50"]):
        said = run("predict", "model", *case).stderr
        assert (said.count("unlike in training"), "'level' is unlike" in said) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--group clinic", "--group 'clinic' is not a column"),
        ("--group a --time b", "Give one of them"),
        ("--time patient", "dates or numbers"),
        ("--group ill --target ill", "is the target"),
        ("--group patient --folds 41", "only 40 groups"),
        ("--group patient --test-first 9", "ignores --group"),
        ("--threshold 20", "a probability"),
        ("--threshold maybe=0.2", "no class of the training rows"),
        ("--class-weight heavy", "balanced, or weights"),
        ("--class-weight balanced --target a", "are for classes"),
        ("--scoring r2", "no scikit-learn measure for this task"),
        ("--scoring f1 --plain", "chooses nothing"),
        ("--model model -k 3", "as it was saved"),
    ],
)
def test_a_mistake_gets_its_cause(run, visits, options, message):
    outcome = run("evaluate", "visits.csv", *options.split())
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert message in outcome.stderr


def test_titanics_score_hardly_depends_on_the_seed(tuned, data_folder):
    options = (
        data_folder / "tables/titanic.csv",
        "--target",
        "survived",
        "--ignore",
        "alive",
        "--scale",
        "minmax",
    )
    results = [tuned(*options, "--seed", seed) for seed in range(3)]
    assert np.ptp([result["accuracy"] for result in results]) < 0.03
    assert all(result["interval"][0] < 0.8 < result["interval"][1] for result in results)
    assert not results[0]["leaks"]


def test_titanics_leak_is_named_everywhere(ok, tuned, data_folder, files):
    options = data_folder / "tables/titanic.csv", "--target", "survived", "--max-train", 200
    lines = ok("evaluate", *options, "--holdout", 0.1, "--report", "page.html").splitlines()
    assert (
        "'alive' alone" in lines[1 + next(at for at, line in enumerate(lines) if line.startswith("Accuracy"))]
    )
    assert "gives away the target" in Path("page.html").read_text("utf-8")
    assert "'alive' alone" in ok("fit", *options, "-o", "model")
    assert (
        json.loads(ok("inspect", "model", "--json"))["leaks"]
        == list(nearkin.load("model").leaks_)
        == ["alive"]
    )
    assert tuned(options[0], "--model", "model")["leaks"] == ["alive"]


def test_the_cities_leak_their_country_and_ids_stay_out(ok, data_folder, files):
    options = (
        "--max-train",
        3000,
        "-k",
        1,
        "--weights",
        "uniform",
        "--scale",
        "minmax",
        "-o",
        "model",
        "--json",
    )
    result = json.loads(ok("fit", data_folder / "tables/cities.csv.gz", *options))
    assert result["leaks"] == ["timezone"]
    assert set(result["importances"]) == {"latitude", "longitude", "population", "timezone"}


def test_unseen_regions_of_california_score_far_lower(tuned, data_folder):
    options = data_folder / "tables/california_housing.csv.gz", "--target", "median_house_value"
    options += "--max-train", 1500, "--max-test", 1500
    mixed, unseen = tuned(*options), tuned(*options, "--group", "ocean_proximity")
    assert (mixed["r2"] > 0.7, unseen["r2"] < mixed["r2"] - 0.1, mixed["notices"]) == (True, True, [])


def test_repeated_wines_are_counted_and_scored_apart(evaluate, data_folder):
    options = "--task", "classification", "--scale", "standard", "-k", 25, "--weights", "distance"
    result = evaluate(data_folder / "wild/winequality-red.csv", *options)
    assert result["accuracy"] == pytest.approx(0.67, abs=0.02)
    assert result["repeats"]["without"]["accuracy"] == pytest.approx(0.58, abs=0.02)
    assert f"are duplicates of training rows: {result['repeats']['rows']} of 1,599" in result["notices"][0]


def test_hypothyroid_cases_that_accuracy_hides_are_counted(tuned, data_folder):
    options = data_folder / "wild/hypothyroid.arff", "--scale", "standard", "-k", 5, "--weights", "uniform"
    result = tuned(*options, "--folds", 2)
    assert (result["accuracy"] > 0.92, result["balanced_accuracy"] < 0.55) == (True, True)
    assert "of their 291 rows were predicted as 'negative'" in result["notices"][-1]
