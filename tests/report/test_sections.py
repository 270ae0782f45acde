import base64
import io

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from nearkin import (
    AutoClassifier,
    ImageClassifier,
    KNeighborsClassifier,
    KNeighborsRegressor,
    PrototypeClassifier,
)
from nearkin.report import text
from nearkin.report.charts import axis_around
from nearkin.report.confusion import tabulate
from nearkin.report.curve import chart_error_against_k
from nearkin.report.examples import Showcase
from nearkin.report.importances import weigh_columns
from nearkin.report.layout import lay_out
from nearkin.report.mistakes import find_worst
from nearkin.report.overview import draw_map
from nearkin.report.residuals import chart_residuals
from nearkin.report.scores import score_cards
from nearkin.workflows.evaluating.outcomes import Outcomes
from nearkin.workflows.evaluating.trials import evaluation_of
from tests.oracle import search as oracle


def outcomes_of(trials):
    return Outcomes(evaluation_of(trials, {}).folds)


def pixels(picture):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(picture.partition(",")[2]))))


@pytest.fixture(scope="module")
def folds(trial, blobs):
    return [trial(KNeighborsClassifier(5), blobs, fold) for fold in range(4)]


@pytest.fixture(scope="module")
def slope(trial, table):
    x = np.random.default_rng(0).normal(size=(200, 2))
    return trial(KNeighborsRegressor(3), table({"a": x[:, 0], "b": x[:, 1], "y": 1000 * x[:, 0] + 0.5}))


def test_scores_and_confusion_pool_the_folds(folds):
    true = np.concatenate([fold.test.y.to_numpy() for fold in folds])
    predicted = np.concatenate([fold.predicted for fold in folds])
    scores = {score.name: score.value for score in score_cards(evaluation_of(folds, {}).scores)}
    assert scores["Accuracy"] == f"{metrics.accuracy_score(true, predicted):.2%}"
    assert scores["Balanced accuracy"] == f"{metrics.balanced_accuracy_score(true, predicted):.2%}"
    confusion = tabulate(evaluation_of(folds, {}).scores["confusion"])
    assert confusion.matrix == metrics.confusion_matrix(true, predicted).tolist()
    precisions, recalls, _, sizes = metrics.precision_recall_fscore_support(true, predicted)
    assert sorted(confusion.results) == list(zip(confusion.names, sizes, recalls, precisions, strict=True))


def test_the_baseline_is_learned_from_the_training_rows(trial, table):
    data = table({"x": np.arange(8) * 1.5, "y": list("baabbaaa")})
    baseline = score_cards(evaluation_of([trial(KNeighborsClassifier(1), data)], {}).scores)[-1]
    assert baseline[1:] == ("0%", "the accuracy of always answering “a”")


def test_residuals(slope):
    errors = np.abs(slope.predicted - slope.test.y.to_numpy())
    residuals, scores = chart_residuals(outcomes_of([slope])), score_cards(evaluation_of([slope], {}).scores)
    assert (errors <= residuals.half_within).mean() == 0.5
    assert (errors <= residuals.most_within).mean() == 0.9
    assert float(scores[0].value) == pytest.approx(
        slope.estimator.score(slope.inputs(slope.test), slope.test.y), 1e-3
    )


def test_the_curve_equals_a_refit_for_each_k(trial, blobs):
    fitted = trial(KNeighborsClassifier(5, weights="distance", scale="minmax"), blobs)
    chart = chart_error_against_k(outcomes_of([fitted])).chart
    for style, data in (("line tested", fitted.test), ("line left-out", None)):
        [path] = [mark.path for mark in chart.marks if mark.style == style]
        for point in path[1:].split("L")[::5]:
            across, down = (float(part) / 100 for part in point.split())
            k = round(np.exp(chart.x.low + across * (chart.x.high - chart.x.low)))
            model = trial(KNeighborsClassifier(k, weights="distance", scale="minmax"), blobs).estimator
            wrong = model.predict(data and fitted.inputs(data)) != (data or fitted.train).y.to_numpy()
            assert (1 - down) * chart.y.high == pytest.approx(wrong.mean(), abs=1e-3)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (KNeighborsClassifier(), "shuffled"),
        (AutoClassifier(), "learned"),
        (PrototypeClassifier(6), "shuffled"),
    ],
)
def test_the_telling_column_comes_first(trial, blobs, estimator, method):
    importances = weigh_columns(outcomes_of([trial(estimator, blobs)]))
    assert (importances.method, importances.bars[0].column) == (method, "signal")
    assert importances.bars[1].length < 0.5


def test_a_wide_table_shows_shares_of_the_distance(trial, table):
    values = np.random.default_rng(0).normal(size=(100, 40))
    values[70] *= 1000
    data = table({**{f"c{at}": column for at, column in enumerate(values)}, "y": ["a", "b"] * 20})
    importances = weigh_columns(outcomes_of([trial(KNeighborsClassifier(), data)]))
    assert (importances.method, importances.bars[0].column) == ("distance", "c70")


def test_the_layout_keeps_neighbours_together():
    random = np.random.default_rng(0)
    clusters = np.arange(200) % 8
    points = random.normal(size=(200, 30)) + 8 * np.eye(30)[clusters]  # no flat view could part these
    places = lay_out(points, oracle.nearest(points, points, 11)[1][:, 1:])
    assert (clusters[oracle.nearest(places, places, 6)[1]] == clusters[:, None]).mean() > 0.98


def test_two_columns_are_their_own_map_and_a_rare_class_shows(trial, table):
    x = np.random.default_rng(0).normal(size=(2, 40_000))
    data = table({"lat": x[0], "lon": x[1], "y": ["rare"] * 2 + ["usual"] * 39_998})
    overview = draw_map(outcomes_of([trial(KNeighborsClassifier(), data)]))
    assert (overview.chart.x.title, overview.chart.y.title) == ("lon", "lat")
    assert [key.name for key in overview.keys] == ["rare", "usual"]


def test_mistakes_stand_beside_their_own_folds_neighbours(folds, blobs):
    mistakes = find_worst(outcomes_of(folds), Showcase(blobs, ["signal"]))
    sure = [
        fold.estimator.predict_proba(fold.inputs(fold.test)).max(axis=1)[
            fold.predicted != fold.test.y.to_numpy()
        ]
        for fold in folds
    ]
    assert [mistake.severity for mistake in mistakes.worst] == sorted(np.concatenate(sure), reverse=True)[:6]
    places = [blobs.places[row] for row in range(len(blobs))]
    for mistake in mistakes.worst:
        row = places.index(mistake.example.place)
        assert mistake.predicted != mistake.example.target == blobs.y[row]
        fold = folds[row % 4]
        _, [nearest] = oracle.nearest(blobs.X[row].to_numpy(), fold.train.X.to_numpy(), 5)
        assert [each.example.place for each in mistake.neighbours] == [
            fold.train.places[at] for at in nearest
        ]
        values = [float(each.example.cells[0]) for each in mistake.neighbours]
        assert values == pytest.approx(fold.train.X["signal"].to_numpy()[nearest])


def test_the_largest_error_comes_first(slope):
    [worst, *_] = find_worst(outcomes_of([slope]), Showcase(slope.train, ["a"])).worst
    assert worst.severity == np.abs(slope.predicted - slope.test.y.to_numpy()).max()


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(3), ImageClassifier(3), PrototypeClassifier(2)])
def test_wrong_images_are_pictured_beside_their_like(trial, bars, estimator):
    fitted = trial(estimator, bars)
    worst = find_worst(outcomes_of([fitted]), Showcase(fitted.train, [])).worst
    assert {mistake.example.place for mistake in worst} == {bars.places[0], bars.places[4]}
    for mistake in worst:
        row = 0 if mistake.example.place == bars.places[0] else 4
        assert np.abs(pixels(mistake.example.picture) - bars.X[row] * 255).max() <= 1
        assert np.ptp(pixels(mistake.neighbours[0].example.picture)) > 200


@pytest.mark.parametrize("options", [{"n_prototypes": 6}, {"method": "condensed"}])
def test_prototypes_are_shown_by_class_in_the_tables_units(trial, blobs, options):
    fitted = trial(PrototypeClassifier(**options), blobs)
    model, groups = fitted.estimator, Showcase(blobs, ["signal"]).prototypes(outcomes_of([fitted]).folds[0])
    assert [group.name for group in groups] == ["elk", "fox", "owl"]
    for group in groups:
        values = model.prototypes_[model.prototype_labels_ == group.name, 1].astype(float)
        assert group.total == len(values)
        assert [float(example.cells[0]) for example, _ in group.shown] == pytest.approx(values[:10], rel=1e-3)


def test_numbers_as_text():
    assert [text.percent(share) for share in (1e-320, 1 - 1e-12)] == ["almost 0%", "almost 100%"]
    assert [text.percent(share) for share in (0, 1e-5, 0.5, 0.99999, 1)] == [
        "0%",
        "0.001%",
        "50.0%",
        "99.999%",
        "100%",
    ]
    assert [text.cell(value) for value in (None, np.nan, 40920.0, -0.0, 0.1 + 0.2)] == [
        "",
        "",
        "40920",
        "0",
        "0.3",
    ]


@pytest.mark.parametrize(
    "ends", [(0, 0), (5, 5), (1e9, 1e9 + 3), (-3e-200, 1e-200), (0, 24_000), (1990, 2024), (0, 1e300)]
)
def test_ticks_are_few_short_and_distinct(ends):
    axis = axis_around(np.array(ends), "")
    texts = [tick for _, tick in axis.ticks]
    assert axis.low < ends[0] <= ends[1] < axis.high
    assert 2 <= len(set(texts)) == len(texts) <= 7


def test_a_row_is_named_by_its_id(table):
    data = table({"id": [f"case-{row}" for row in range(30)], "x": np.arange(30) % 7, "y": ["a", "b"] * 15})
    assert Showcase(data, ["x"]).row(data, 8) == (data.places[8], "case-8", "a", ["1"], "")
