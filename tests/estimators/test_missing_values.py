"""A value that a query lacks is unknown: the row is compared on the columns that it has."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearkin
from nearkin import AutoClassifier, AutoRegressor
from nearkin.estimators.base import predictor_of
from nearkin.search.eligibility import Eligibility

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.ChangedInputWarning", "ignore::nearkin.LeakWarning")
TRAIN, TEST = slice(1000), slice(1000, None)


@pytest.fixture(scope="module")
def shop():
    """A number, a category and a date that each move the price, and a column that does not."""
    random = np.random.default_rng(0)
    income, other, noise = random.normal(size=(3, 3000))
    region, days = random.integers(3, size=3000), random.integers(200, size=3000)
    X = pd.DataFrame(
        {
            "income": income,
            "region": np.array(["north", "south", "west"])[region],
            "day": np.datetime64("2024-01-01") + days,
            "other": other,
        }
    )
    return X, 10 * income + 10 * region + (days - 100) / 6 + noise


@pytest.fixture(scope="module")
def regressor(shop):
    return AutoRegressor().fit(shop[0][TRAIN], shop[1][TRAIN])


@pytest.fixture(scope="module")
def classifier(shop):
    return AutoClassifier().fit(shop[0][TRAIN], shop[1][TRAIN] > 10)


def blanked(X, columns):
    return X.mask(np.tile(X.columns.isin(columns), (len(X), 1)))


def scattered(X, share=0.4):
    return X.mask(np.random.default_rng(0).random(X.shape) < share)


def coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


LACKING = [["income"], ["region"], ["day"], ["income", "region"], ["income", "region", "day", "other"]]


@pytest.mark.parametrize("columns", LACKING, ids="+".join)
def test_intervals_hold(shop, regressor, columns):
    assert 0.85 <= coverage(regressor, blanked(shop[0][TEST], columns), shop[1][TEST]) <= 0.97


@pytest.mark.parametrize("columns", LACKING, ids="+".join)
def test_confidence_is_near_accuracy(shop, classifier, columns):
    X = blanked(shop[0][TEST], columns)
    accuracy = classifier.score(X, shop[1][TEST] > 10)
    assert classifier.predict_proba(X).max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


def test_a_row_with_no_values_gets_the_mean_and_the_class_shares(shop, regressor, classifier):
    X, y = blanked(shop[0][:2], shop[0].columns), shop[1][TRAIN]
    np.testing.assert_allclose(regressor.predict(X), y.mean())
    np.testing.assert_allclose(classifier.predict_proba(X)[:, 1], np.mean(y > 10), atol=0.005)


@pytest.mark.parametrize("column", ["income", "region"])
@pytest.mark.parametrize("gaps", [3, 40, 300])
def test_intervals_hold_where_training_rows_lacked_values_at_random(shop, column, gaps):
    X, y = shop[0].copy(), shop[1]
    X[column] = X[column].mask((X.index < gaps) | (X.index >= 1000))
    assert coverage(AutoRegressor().fit(X[TRAIN], y[TRAIN]), X[TEST], y[TEST]) >= 0.85


def test_a_missing_value_that_tells_the_target_is_learned(shop):
    X, y = shop[0].copy(), shop[1]
    X["other"] = X["other"].mask(X.index % 40 == 0)
    model = AutoClassifier().fit(X[TRAIN], X["other"][TRAIN].isna())
    assert model.score(X[TEST], X["other"][TEST].isna()) == 1
    model = AutoRegressor().fit(X[TRAIN], (y + 200 * X["other"].isna())[TRAIN])
    assert model.predict(blanked(X[TEST], ["other"])).mean() > 190


def test_an_answer_does_not_depend_on_its_batch(shop, regressor, classifier):
    """Some patterns are common enough for an index, some are scanned, and some rows are complete."""
    X = scattered(shop[0][1000:1400])
    for method in (regressor.predict, regressor.predict_interval, classifier.predict_proba):
        alone = np.concatenate([method(X[row : row + 1]) for row in range(40)])
        np.testing.assert_array_equal(method(X)[:40], alone)
        np.testing.assert_array_equal(method(X[:40]), alone)


@pytest.mark.parametrize("metric", ["auto", "euclidean"])
def test_the_neighbours_are_those_of_the_known_columns(shop, metric):
    """Whatever a column holds moves all points alike if the query and every training row hold the same."""
    X, y = shop[0][:300].round({"income": 0, "other": 0}), shop[1][:300]
    model = AutoRegressor(metric=metric).fit(X, y)
    encoder, queries = predictor_of(model).encoder, scattered(X[:25])
    distances, rows = model.kneighbors(queries, 20)
    for at in range(len(queries)):
        table = predictor_of(model).read(X.assign(**X.loc[at, queries.iloc[at].isna()]))
        points = encoder.space.points(table)
        expected = np.linalg.norm(points - points[at], 1 if metric == "auto" else 2, axis=1)
        np.testing.assert_allclose(distances[at], np.sort(expected)[:20], atol=1e-3)
        np.testing.assert_allclose(distances[at], expected[rows[at]], atol=1e-3)


def test_an_explanation_shows_the_vote_and_gives_an_unknown_column_no_part(shop, regressor):
    X = blanked(shop[0][1000:1010], ["income"])
    for why, prediction in zip(regressor.explain(X), regressor.predict(X), strict=True):
        assert why.shares @ why.targets == pytest.approx(prediction)
        assert not why.terms[:, 0].any()
        np.testing.assert_allclose(why.terms.sum(axis=1), why.distances, atol=1e-3)


def test_added_and_removed_rows_count(shop):
    X, y = shop
    model, query = AutoRegressor().fit(X[:200], y[:200]), blanked(X[:1], X.columns)
    model.predict_interval(query)
    model.partial_fit(X[200:300], y[200:300])
    model.remove(list(range(50)))
    assert model.predict_interval(query).mean() == pytest.approx(y[50:300].mean())


def test_a_saved_model_answers_the_same(shop, regressor, tmp_path):
    X = scattered(shop[0][1000:1050])
    nearkin.save(regressor, tmp_path / "model")
    np.testing.assert_array_equal(
        nearkin.load(tmp_path / "model").predict_interval(X), regressor.predict_interval(X)
    )


def test_a_file_gets_the_same_answers_as_a_frame(shop, tmp_path):
    """`Model.predict` is what the command runs. The dates lie beyond the training range."""
    X, y = shop
    model = nearkin.fit(X[:300].assign(price=y[:300]), target="price")
    queries = scattered(X[1000:1040].assign(day=X["day"] + pd.Timedelta(days=150)), 0.2).dropna(how="all")
    queries.to_csv(tmp_path / "queries.csv", index=False)
    answers = model.predict(tmp_path / "queries.csv").select("lower", "upper")
    np.testing.assert_allclose(answers, model.estimator.predict_interval(queries))


def test_a_filtered_search_lists_the_nearest_eligible_rows(shop, regressor):
    predictor, groups = predictor_of(regressor), np.arange(1000) % 3
    query = predictor.query(predictor.read(scattered(shop[0][:300])))
    rules = Eligibility.other_groups(groups, np.arange(300))
    ranked = query.index.nearest(query.queries, 100).rows
    expected = [rows[groups[rows] != group][:5] for rows, group in zip(ranked, groups, strict=False)]
    np.testing.assert_array_equal(query.index.nearest(query.queries, 5, 1, rules).rows, expected)


def test_confidence_is_not_flattered_by_a_metric_that_overfits():
    random, gaps = np.random.default_rng(0), []
    for _ in range(4):
        X = random.normal(size=(700, 50))
        y = 3 * X[:, 0] + X[:, 1] + random.normal(size=700) > 0
        model, X[200:, 0] = AutoClassifier().fit(X[:200], y[:200]), np.nan
        gaps.append(model.predict_proba(X[200:]).max(axis=1).mean() - model.score(X[200:], y[200:]))
    assert abs(np.mean(gaps)) < 0.05


def test_a_model_of_format_1_takes_no_value_for_unknown_until_it_is_retuned():
    model = nearkin.load(Path(__file__).parents[1] / "io/saved_models/format-1/auto-regressor.nearkin")
    table, targets = predictor_of(model).training_rows, predictor_of(model).targets.y()
    X = blanked(pd.DataFrame(dict(zip(table.names, table.take([0]).columns, strict=True))), table.names)
    assert model.kneighbors(X, len(targets))[0].any()
    assert predictor_of(model).encoder.unknown_columns is None
    assert predictor_of(model.retune()).encoder.unknown_columns


def test_a_few_missing_values_are_drift_only_where_the_median_stands_in():
    X = np.random.default_rng(0).normal(size=(100, 2))
    queries = np.full((5, 2), [0, np.nan])
    learned, scaled = (AutoRegressor(scale=scale).fit(X, X.sum(axis=1)) for scale in ("auto", "standard"))
    assert not learned.changed_columns(queries[:4])
    assert "missing" in learned.changed_columns(queries)["x1"]
    assert "missing" in scaled.changed_columns(queries[:1])["x1"]
