"""Intervals widen for dates and numbers beyond the training range, as far as a backtest shows the need."""

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.ChangedInputWarning", "ignore::nearkin.LeakWarning")
DAYS = pd.date_range("2020-01-01", periods=750)


def intervals(X, y):
    """For the last 150 rows: whether each is covered, and its width over that of the training rows."""
    model = AutoRegressor().fit(X[:600], y[:600])
    lower, upper = model.predict_interval(X[600:]).T
    usual = np.ptp(model.predict_interval(X[:600]), axis=1).mean()
    return (lower <= y[600:]) & (y[600:] <= upper), (upper - lower) / usual


def test_intervals_of_a_random_walk_widen_and_hold():
    walks = np.random.default_rng(0).normal(size=(8, len(DAYS))).cumsum(axis=1)
    covered, widths = np.mean([intervals(pd.DataFrame({"day": DAYS}), walk) for walk in walks], axis=0)
    assert covered[:20].mean() > 0.8
    assert covered.mean() > 0.8
    assert widths[-1] > 1.5 * widths[10]
    assert widths[-1] > 2 * widths[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_date_that_tells_nothing_widens_nothing(seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, len(DAYS)))
    _, widths = intervals(pd.DataFrame({"day": DAYS, "x": x}), seed * x + noise)
    assert np.median(widths[-50:]) < 1.15


@pytest.mark.parametrize("side", [1, -1])
def test_intervals_hold_for_a_number_beyond_either_end(side):
    random = np.random.default_rng(0)
    size = np.append(random.uniform(0, 10, 600), np.linspace(10, 30, 150))
    covered, widths = intervals(pd.DataFrame({"size": side * size}), 3 * size + random.normal(size=750))
    assert covered.mean() > 0.9
    assert widths[0] < 2 < widths[-1]


def test_extreme_values_get_finite_intervals():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 1))
    model = AutoRegressor().fit(X, X[:, 0] + random.normal(size=200))
    assert np.isfinite(model.predict_interval([[np.inf], [-np.inf], [1e300], [np.nan]])).all()


def test_the_horizon_starts_at_the_latest_added_row():
    X, y = pd.DataFrame({"day": DAYS}), np.arange(750) + np.random.default_rng(0).normal(size=750)
    model = AutoRegressor().fit(X[:600], y[:600])
    before = np.ptp(model.predict_interval(X[-1:]))
    model.partial_fit(X[600:-1], y[600:-1]).retune()
    assert np.ptp(model.predict_interval(X[-1:])) < before / 3


def test_confidence_falls_after_the_last_date_only_if_the_classes_change_with_it():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"day": DAYS, "x": random.normal(size=len(DAYS))})
    spells = AutoClassifier().fit(X[:600], np.arange(600) // 70 % 2)
    probabilities = spells.predict_proba(X)
    assert probabilities[:600].max(axis=1).mean() > 0.9
    assert probabilities[650:].max() < 0.65
    assert (probabilities.argmax(axis=1) == spells.predict(X)).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert AutoClassifier().fit(X[:600], X["x"][:600] > 0).predict_proba(X[600:]).max(axis=1).mean() > 0.95
