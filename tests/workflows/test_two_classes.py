"""ROC AUC, average precision and F1, and the report's curves."""

import re

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import nearkin


def table(labels, rows=240):
    """The second label is the rarer one."""
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows))
    return pl.DataFrame({"a": a, "b": b, "y": np.array(labels)[(a + noise > 0.7).astype(int)]})


@pytest.mark.filterwarnings("ignore::nearkin.ChangedInputWarning")
@pytest.mark.parametrize("options", [{"plain": True}, {}, {"threshold": 0.2}])
def test_the_scores_are_scikit_learns(options):
    rows = table(["well", "sick"])
    train, test = rows[:160], rows[160:]
    model = nearkin.fit(train, target="y", **options)
    answers, sick = model.predict(test), test["y"] == "sick"
    result = nearkin.evaluate(test, model=model)
    scores, shares = result.to_dict(), answers["probability_sick"]
    assert scores["positive_class"] == "sick"
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(sick, shares))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(sick, shares))
    assert scores["f1"] == pytest.approx(metrics.f1_score(sick, answers["prediction"] == "sick"))
    for row in result.two_classes.decisions():
        _, fp, fn, tp = metrics.confusion_matrix(sick, shares >= row.threshold).ravel()
        assert (row.true_positives, row.false_negatives, row.false_positives) == (tp, fn, fp)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [([1, 0], 1), ([True, False], True), (["Yes", "No"], "Yes"), (["good", "bad"], "bad"), ([2, 4], 4)],
)
def test_the_positive_class_is_known_by_its_name_or_is_the_rarer(labels, positive):
    scores = nearkin.evaluate(table(labels), target="y", plain=True).to_dict()
    assert scores["positive_class"] == positive
    assert scores["roc_auc"] > 0.7


def test_a_fold_that_never_saw_the_positive_class_gives_it_no_probability():
    rows = table(["well", "well"], 30).with_columns(y=pl.Series(["sick"] + ["well"] * 29))
    scores = nearkin.evaluate(rows, target="y", plain=True).to_dict()
    assert scores["f1"] == 0
    assert scores["roc_auc"] <= 0.5


def test_other_numbers_of_classes_have_no_such_scores():
    rows = table(["well", "sick"])
    third = rows[:20].with_columns(y=pl.lit("gone"))
    for train, test in [
        (pl.concat([rows, third]), rows),
        (rows, rows.filter(y="well")),
        (rows, pl.concat([rows.filter(y="well"), third])),
    ]:
        assert "roc_auc" not in nearkin.evaluate(train, target="y", test=test, plain=True).to_dict()


def test_the_terminal_and_the_report_show_them_and_a_class_has_one_colour(command, tmp_path):
    path, report = tmp_path / "rows.csv", tmp_path / "rows.html"
    table(["well", "<sick>"]).write_csv(path)
    scores = nearkin.evaluate(path, target="y", plain=True).to_dict()
    terminal, page = command("evaluate", path, target="y", plain=True, report=report), report.read_text()
    for key in ("roc_auc", "average_precision", "f1"):
        assert f"{scores[key]:.3f}" in terminal
        assert f"{scores[key]:.3f}" in page
    assert {"roc", "precision-recall", "calibration", "thresholds"} <= set(re.findall(r'id="(.*?)"', page))
    assert "<sick>" not in page
    colours = re.findall(r'(?:--class|background):(#\w+)">(?:</i><bdi>)?&lt;sick', page)
    colours += re.findall(r'class="line curve" stroke="(#\w+)"', page)
    assert len(colours) > 10
    assert len(set(colours)) == 1
    assert f'{colours[0]}">well' not in page
