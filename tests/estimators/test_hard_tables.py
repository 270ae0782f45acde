"""Tables on which a learned metric is easily far worse than a forest or a linear model."""

import warnings

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor, ChangedInputWarning, WildTargetWarning


@pytest.mark.parametrize(("columns", "noise"), [(128, 0.9), (128, 1.5), (8, 0.3), (2, 0.005)])
def test_with_one_row_a_class_confidence_is_near_accuracy(columns, noise):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(500, columns)), np.arange(500)
    probabilities = AutoClassifier().fit(X, y).predict_proba(X + noise * random.normal(size=X.shape))
    accuracy = (probabilities.argmax(axis=1) == y).mean()
    assert accuracy > 0.4
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.2)


@pytest.mark.parametrize(("columns", "noise"), [(128, 5), (32, 3)])
def test_with_one_row_a_class_a_very_noisy_query_gets_little_confidence(columns, noise):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(500, columns)), np.arange(500)
    with warnings.catch_warnings(action="ignore", category=ChangedInputWarning):
        probabilities = AutoClassifier().fit(X, y).predict_proba(X + noise * random.normal(size=X.shape))
    assert probabilities.max(axis=1).mean() == pytest.approx(
        (probabilities.argmax(axis=1) == y).mean(), abs=0.1
    )


def test_a_few_repeated_classes_among_lone_rows_leave_confidence_high():
    random = np.random.default_rng(0)
    centres, y = random.normal(size=(200, 32)), np.append(np.arange(200), np.arange(30))
    model = AutoClassifier().fit(centres[y] + 0.2 * random.normal(size=(230, 32)), y)
    assert model.predict_proba(centres).diagonal().mean() > 0.9


@pytest.mark.parametrize("classifying", [False, True])
def test_thousands_of_levels_each_get_their_effect(classifying):
    random = np.random.default_rng(0)
    shops, price = random.permutation(30_000) // 10, random.normal(size=30_000)
    y = random.normal(size=3000)[shops] + price + 0.2 * random.normal(size=30_000)
    X = pd.DataFrame({"shop": np.char.add("shop ", shops.astype(str)), "price": price})
    model, y = (AutoClassifier(), y > 0) if classifying else (AutoRegressor(), y)
    assert model.fit(X[1000:], y[1000:]).score(X[:1000], y[:1000]) > (0.88 if classifying else 0.96)


@pytest.mark.parametrize("wild", [{17: 99_999}, {17: -99_999, 40: 5000, 41: 5000}])
def test_wild_targets_are_named_and_do_not_spoil_the_rest(wild):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(3500, 5))).add_prefix("x").rename(index="flat {}".format)
    y = (2 * X["x0"] + X["x1"] * X["x2"] + 0.3 * random.normal(size=3500)).to_numpy(copy=True)
    y[list(wild)] = list(wild.values())
    with pytest.warns(WildTargetWarning, match="99999 in row 'flat 17'"):
        model = AutoRegressor().fit(X[:3000], y[:3000])
    assert np.median(np.abs(model.predict(X[3000:]) - y[3000:])) < 0.3
    assert model.score(X[3000:], y[3000:]) > 0.9
    assert np.ptp(model.predict_interval(X[3000:]), axis=1).max() < 10
    assert all(f"'flat {row}'" in model.summary() for row in wild)
    assert "Far from" not in model.remove(list(wild)).summary()


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_an_added_wild_target_is_named_and_kept_but_hardly_votes(scale):
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = AutoRegressor(scale=scale).fit(X, X.sum(axis=1))
    with pytest.warns(WildTargetWarning, match="99999 in row 300"):
        model.partial_fit([[0, 0]], [99_999])
    for _ in range(2):
        explanation = model.explain([[0, 0]])[0]
        assert abs(model.predict([[0, 0]])[0]) < 0.2
        assert explanation.shares @ explanation.targets == pytest.approx(explanation.prediction)
        assert "99999 in row 300" in model.summary()
        model.retune()


def test_extreme_targets_of_similar_rows_keep_their_votes():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"kind": ["castle"] * 8 + ["flat"] * 1492, "size": random.random(1500)})
    y = (1 + X["size"]) * np.where(X["kind"] == "castle", 1000, 1)
    with pytest.warns(WildTargetWarning):
        model = AutoRegressor().fit(X, y)
    assert model._predictor.targets.sample_weights is None
    assert model.predict(X[:1])[0] > 1000


@pytest.mark.parametrize("share_of_zeros", [0, 0.995])
def test_a_skewed_target_is_not_wild(share_of_zeros):
    random = np.random.default_rng(0)
    y = random.lognormal(size=3000) * (random.random(3000) >= share_of_zeros)
    with warnings.catch_warnings():
        warnings.simplefilter("error", WildTargetWarning)
        assert "Far from" not in AutoRegressor().fit(random.normal(size=(3000, 1)), y).summary()


@pytest.mark.parametrize(
    ("rows", "columns", "shape"), [(60, 5000, np.positive), (100, 500, np.abs), (60, 500, np.sign)]
)
def test_one_useful_column_is_found_in_a_wide_table(rows, columns, shape):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows + 200, columns))
    y = shape(X[:, 7] + 0.2 * random.normal(size=len(X)))
    model = (AutoClassifier() if shape is np.sign else AutoRegressor()).fit(X[:rows], y[:rows])
    assert model.score(X[rows:], y[rows:]) > 0.75
    assert model.feature_importances_[7] > 0.8


def test_many_weak_columns_still_count_beside_a_strong_one():
    random = np.random.default_rng(0)
    centres, y = 0.4 * random.normal(size=(4, 600)), np.arange(300) % 4
    centres[:, 0] = [0, 5, 0, 5]
    X = centres[y] + random.normal(size=(300, 600))
    assert AutoClassifier().fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.9


def test_holidays_are_learned_from_a_date():
    random = np.random.default_rng(0)
    days = pd.date_range("2000-01-01", periods=4400)
    is_holiday = days.dayofyear.isin([45, 120, 185, 250, 300, 359])
    y = np.arange(4400) / 800 + np.sin(days.dayofyear / 58) + 2 * (days.dayofweek > 4) - 2 * is_holiday
    X, y = pd.DataFrame({"day": days}), np.asarray(y) + 0.2 * random.normal(size=4400)
    test = random.random(4400) < 0.25
    errors = AutoRegressor().fit(X[~test], y[~test]).predict(X[test & is_holiday]) - y[test & is_holiday]
    assert np.abs(errors).mean() < 0.8
