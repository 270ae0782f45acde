import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.estimators.base import predictor_of
from nearkin.predictors import inspection
from nearkin.runtime.progress import watching

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.integers(-2, 3, (2, 40, 2)) / 2
y, NEW_Y = RANDOM.choice(["elk", "owl"], (2, 40))


def inspected(estimator):
    return inspection.Fitted(predictor_of(estimator))


def with_text(rows):
    return pl.DataFrame({"size": rows[:, 0], "kind": [f"kind {value + 0}" for value in rows[:, 1]]})


@pytest.mark.parametrize(
    ("estimator", "form"),
    [
        (nearkin.KNeighborsClassifier(scale="minmax"), np.asarray),
        (nearkin.AutoClassifier(scale="minmax"), with_text),
    ],
)
def test_rows_share_a_number_where_all_their_values_are_equal(estimator, form):
    new = np.where(NEW == 0, -0.0, NEW)
    stored, given = inspected(estimator.fit(form(X), y)).number_rows(form(new))
    np.testing.assert_array_equal(stored[:, None] == given, (X[:, None] == new).all(axis=2))


def test_one_search_gives_the_predictions_and_the_probabilities():
    model = nearkin.KNeighborsClassifier(threshold=0.3).fit(X, y)
    labels, numbers, shares = inspected(model).ask(NEW).classes()
    assert labels.tolist() == model.predict(NEW).tolist() == model.classes_[numbers.astype(int)].tolist()
    np.testing.assert_array_equal(shares, model.predict_proba(NEW))


@pytest.mark.parametrize("whole_numbers", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        nearkin.KNeighborsClassifier(),
        nearkin.KNeighborsRegressor(weights="distance"),
        nearkin.KNeighborsRegressor(40),
    ],
    ids=repr,
)
def test_one_search_gives_the_answers_and_tells_which_rows_are_far(model, whole_numbers):
    rows, queries = np.random.default_rng(1).normal(size=(2, 600, 2)).round(0 if whole_numbers else 9)
    queries, searched = queries * 2, []
    fitted, regressing = inspected(model.fit(rows, np.arange(600) % 7)), hasattr(model, "predict_interval")
    expected = model.predict_interval(queries).T if regressing else [model.predict_proba(queries)]
    with watching(searched.append):
        asked = fitted.ask(queries)
        answers = asked.intervals(0.9) if regressing else asked.classes()[::2]
        far = fitted.is_far(asked, 0.5)
    assert sum(searched) == len(queries)
    for given, wanted in zip(answers, [model.predict(queries), *expected], strict=True):
        np.testing.assert_allclose(given, wanted, rtol=1e-14)
    assert far.tolist() == (np.linalg.norm(queries[:, None] - rows, axis=2).min(axis=1) > 0.5).tolist()


@pytest.mark.parametrize("count", [1, 4])
def test_rows_outside_every_radius_are_far_only_beyond_the_limit(count):
    fitted = inspected(nearkin.RadiusNeighborsRegressor(1).fit(np.arange(20.0)[:, None], np.arange(20)))
    asked = fitted.ask(np.array([[30], [21], [19.5], [3]])[:count])
    with pytest.warns(UserWarning, match="no neighbors"):
        np.testing.assert_array_equal(asked.intervals(0.9)[0], [np.nan, np.nan, 19, 3][:count])
    assert fitted.is_far(asked, 5).tolist() == [True, False, False, False][:count]
