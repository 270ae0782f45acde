import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.estimators.base import predictor_of
from nearkin.predictors.contents import number_equal_rows
from nearkin.predictors.monitoring import RecordingQuery, find_far_rows
from nearkin.runtime.progress import watching

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.integers(-2, 3, (2, 40, 2)) / 2
y, NEW_Y = RANDOM.choice(["elk", "owl"], (2, 40))


def recording(estimator, queries):
    predictor = predictor_of(estimator)
    return predictor, RecordingQuery(predictor, predictor.read(queries))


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
    stored, given = number_equal_rows(predictor_of(estimator.fit(form(X), y)), form(new))
    np.testing.assert_array_equal(stored[:, None] == given, (X[:, None] == new).all(axis=2))


def test_one_search_gives_the_predictions_and_the_probabilities():
    model = nearkin.KNeighborsClassifier(threshold=0.3).fit(X, y)
    predictor, query = recording(model, NEW)
    answers, (shares,) = predictor.count_votes(query, probabilities=True)
    labels, numbers = predictor.decode(answers), answers[0]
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
    model, regressing = model.fit(rows, np.arange(600) % 7), hasattr(model, "predict_interval")
    expected = model.predict_interval(queries).T if regressing else [model.predict_proba(queries)]
    with watching(searched.append):
        predictor, query = recording(model, queries)
        if regressing:
            (values,), intervals = predictor.predict_intervals(query, 0.9)
            answers = values, *intervals[:, 0].T
        else:
            numbers, (shares,) = predictor.count_votes(query, probabilities=True)
            answers = predictor.decode(numbers), shares
        far = find_far_rows(query, 0.5, {})
    assert sum(searched) == len(queries)
    for given, wanted in zip(answers, [model.predict(queries), *expected], strict=True):
        np.testing.assert_allclose(given, wanted, rtol=1e-14)
    assert far.tolist() == (np.linalg.norm(queries[:, None] - rows, axis=2).min(axis=1) > 0.5).tolist()


@pytest.mark.parametrize("count", [1, 4])
def test_rows_outside_every_radius_are_far_only_beyond_the_limit(count):
    model = nearkin.RadiusNeighborsRegressor(1).fit(np.arange(20.0)[:, None], np.arange(20))
    predictor, query = recording(model, np.array([[30], [21], [19.5], [3]])[:count])
    with pytest.warns(UserWarning, match="no neighbors"):
        np.testing.assert_array_equal(predictor.predict(query), [np.nan, np.nan, 19, 3][:count])
    assert find_far_rows(query, 5, {}).tolist() == [True, False, False, False][:count]
