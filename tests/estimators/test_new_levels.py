"""A level that training never had says as little as a missing one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from nearkin import AutoClassifier, AutoRegressor

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.ChangedInputWarning")

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"town": RANDOM.choice(["Ayr", "Bath", "Cork"], 1500), "size": RANDOM.normal(size=1500)})
Y = (X["size"] + 3 * (X["town"] == "Ayr") + 0.1 * RANDOM.normal(size=1500)).to_numpy()
RENAMED = X[1000:].assign(town="Derby")


def test_intervals_hold_for_a_new_level():
    low, high = AutoRegressor().fit(X[:1000], Y[:1000]).predict_interval(RENAMED).T
    assert ((low <= Y[1000:]) & (high >= Y[1000:])).mean() > 0.85


def test_confidence_holds_for_a_new_level():
    model = AutoClassifier().fit(X[:1000], Y[:1000] > 1)
    confidence = model.predict_proba(RENAMED).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(RENAMED, Y[1000:] > 1), abs=0.05)


def test_a_level_is_known_in_another_case_and_once_it_is_added():
    model = AutoRegressor().fit(X[:1000], Y[:1000])
    assert_array_equal(model.predict(X[:9].assign(town="AYR")), model.predict(X[:9].assign(town="Ayr")))
    assert model.partial_fit(RENAMED[:25], np.full(25, 8)).predict(RENAMED[:25]).mean() > 4
