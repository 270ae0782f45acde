"""What an Auto estimator says of its own training rows and columns holds on new rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin
from nearkin import AutoClassifier, AutoRegressor


@pytest.fixture(scope="module")
def noise():
    random = np.random.default_rng(0)
    return random.normal(size=(200, 50)), random.normal(size=200)


def test_left_out_rows_with_random_labels_score_as_chance(noise):
    X, y = noise[0], noise[1] > 0
    model = AutoClassifier().fit(X, y)
    assert model.score(None, y) < 0.6
    assert model.predict_proba(None)[np.arange(200), y.astype(int)].mean() < 0.53


def test_left_out_rows_with_random_values_score_as_chance(noise):
    X, y = noise
    model = AutoRegressor().fit(X, y)
    assert model.score(None, y) < 0.05
    lower, upper = model.predict_interval(None, 0.5).T
    assert ((lower <= y) & (y <= upper)).mean() == pytest.approx(0.5, abs=0.03)


def test_left_out_rows_stay_honest_after_updates_and_saving(noise, tmp_path):
    X, y = noise
    model = AutoRegressor().fit(X[:180], y[:180]).partial_fit(X[180:], y[180:]).remove(range(30))
    assert model.score(None, y[30:]) < 0.05
    nearkin.save(model, tmp_path / "model")
    assert_array_equal(nearkin.load(tmp_path / "model").predict(None), model.predict(None))


@pytest.mark.parametrize("left_out", [True, False])
def test_an_explanation_adds_up_to_the_prediction_and_the_distances(noise, left_out):
    X, y = noise[0][:60, :4], noise[0][:60, 0] + noise[1][:60] / 4
    model, queries = AutoRegressor().fit(X, y), None if left_out else X[:9] + 0.1
    for prediction, why in zip(model.predict(queries), model.explain(queries), strict=True):
        assert why.shares @ why.targets == pytest.approx(prediction)
        assert_allclose(why.terms.sum(axis=1), why.distances)


@pytest.mark.parametrize("classifying", [True, False])
def test_a_random_date_is_worth_nothing(classifying):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(400, 13))).add_prefix("x")
    y = X.sum(axis=1)
    X["date"] = pd.Timestamp("2020") + pd.to_timedelta(random.integers(10**8, size=400), "s")
    model = AutoClassifier().fit(X, y > 0) if classifying else AutoRegressor().fit(X, y)
    assert model.feature_importances_[-1] < 0.02
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_a_column_keeps_its_worth_beside_a_numeric_zip_code():
    random = np.random.default_rng(0)
    codes, effects = random.choice(90_000, 40, replace=False) + 10_000, random.normal(size=40)
    place, size = random.integers(40, size=2000), random.normal(size=2000)
    y = effects[place] / effects.std() * 0.8**0.5 + size * 0.17**0.5 + random.normal(size=2000) * 0.03**0.5
    model = AutoRegressor().fit(pd.DataFrame({"zip": codes[place], "size": size}), y)
    assert model.feature_importances_[1] == pytest.approx(0.17, abs=0.07)
