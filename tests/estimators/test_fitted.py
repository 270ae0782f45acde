import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.estimators.fitted import Fitted

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.integers(-2, 3, (2, 40, 2)) / 2
y, NEW_Y = RANDOM.choice(["elk", "owl"], (2, 40))


def with_text(rows):
    return pl.DataFrame({"size": rows[:, 0], "kind": [f"kind {value + 0}" for value in rows[:, 1]]})


@pytest.mark.parametrize("targets", [True, False])
@pytest.mark.parametrize(
    ("estimator", "form"),
    [
        (nearkin.KNeighborsClassifier(scale="minmax"), np.asarray),
        (nearkin.AutoClassifier(scale="minmax"), with_text),
    ],
)
def test_rows_match_where_all_their_values_do(estimator, form, targets):
    new = np.where(NEW == 0, -0.0, NEW)
    same = (X[:, None] == new).all(axis=2) & ((y[:, None] == NEW_Y) | (not targets))
    held, asked = Fitted(estimator.fit(form(X), y)).matches(form(new), NEW_Y if targets else None)
    assert (held.tolist(), asked.tolist()) == (same.any(axis=1).tolist(), same.any(axis=0).tolist())


def test_one_search_gives_the_predictions_and_the_probabilities():
    model = nearkin.KNeighborsClassifier(threshold=0.3).fit(X, y)
    labels, numbers, shares = Fitted(model).classify(NEW)
    assert labels.tolist() == model.predict(NEW).tolist() == model.classes_[numbers.astype(int)].tolist()
    np.testing.assert_array_equal(shares, model.predict_proba(NEW))
