"""The estimators that learn their distance keep it when rows come and go."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits

import nearkin
from nearkin import AutoClassifier, AutoRegressor

rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "name": [f"person {number}" for number in range(200)],
        "pay": np.where(rng.random(200) < 0.05, np.nan, rng.uniform(20, 80, 200)),
        "town": rng.choice(["Ely", "Hull", "York"], 200),
        "born": pd.Timestamp("1980-01-01") + pd.to_timedelta(rng.integers(9000, size=200), "D"),
    }
)
PEOPLE.loc[0] = ["Zebedee Quux", 987.654321, "Llanfairpwll", pd.Timestamp("1901-02-03")]
SCORES = PEOPLE["pay"].fillna(50).to_numpy() + 30 * (PEOPLE["town"] == "Ely").to_numpy() + rng.random(200)
GRADES = np.array(["Unobtainium", *np.where(SCORES[1:] > 60, "high", "low")], object)


@pytest.fixture(scope="module")
def _classifier():
    return AutoClassifier().fit(PEOPLE[:150], [*GRADES[:149], None], np.full(150, 4))


@pytest.fixture
def classifier(_classifier):
    return copy.copy(_classifier)


def test_added_rows_vote_under_the_same_metric(classifier):
    queries, rule = PEOPLE[150:], classifier._predictor.rule
    before = classifier.kneighbors(queries, 150)
    labels = ["new", None, *GRADES[152:]]
    classifier.partial_fit(queries[["town", "born", "pay"]], labels, sample_weight=np.full(50, 8))
    distances, rows = classifier.kneighbors(queries, 200)
    assert_array_equal(distances[rows < 150].reshape(50, 150), before[0])
    assert_array_equal(rows[:, 0], np.arange(150, 200))
    assert (classifier._predictor.rule, classifier.n_unlabelled_, classifier.n_samples_fit_) == (rule, 2, 200)
    assert classifier._predictor.targets.sample_weights[[0, 150, 151]].tolist() == [1, 2, 0]
    explanation = classifier.explain(queries[:1])[0]
    assert (explanation.rows[0], explanation.targets[0]) == (150, "new")
    assert explanation.values[0, 2] == PEOPLE["town"][150]
    assert_array_equal(classifier.remove(range(150, 200)).kneighbors(queries, 150), before)


def test_removing_an_outlier_leaves_the_other_distances(classifier):
    before = classifier.kneighbors(PEOPLE[1:20], 150)
    distances, rows = classifier.remove(0).kneighbors(PEOPLE[1:20], 149)
    expected, complete = before[0][before[1] > 0].reshape(19, 149), PEOPLE["pay"][1:20].notna()
    assert_allclose(distances[complete], expected[complete], atol=1e-9)
    # A row with an unknown value is placed on a grid of 2**-20 of a piece, and the removal moves a knot.
    assert_allclose(distances, expected, atol=1e-5)
    assert_array_equal(rows[:, 0], np.arange(19))


@pytest.mark.parametrize("kind", ["classifier", "regressor", "scaled"])
def test_a_removed_row_leaves_no_value_or_name(tmp_path, classifier, kind):
    model = classifier
    if kind != "classifier":
        twice = np.append(0, np.arange(100))  # so that each is the other's left-out prediction
        rows = PEOPLE.iloc[twice].assign(pay=np.append(987.6, PEOPLE["pay"][:100]))
        model = AutoRegressor(1, scale="minmax" if kind == "scaled" else "auto").fit(rows, SCORES[twice])
    traces = [b"Zebedee", b"Llanfairpwll", np.float64(987.654321).tobytes()]
    traces.append(b"Unobtainium" if kind == "classifier" else SCORES[0].tobytes())

    def written():
        nearkin.save(model, tmp_path / "model")
        return [pickle.dumps(model), (tmp_path / "model").read_bytes()]

    assert all(trace in data for data in written() for trace in traces)
    model.remove([0, 1])
    assert [trace for data in written() for trace in traces if trace in data] == []
    assert_array_equal(nearkin.load(tmp_path / "model").predict(PEOPLE), model.predict(PEOPLE))
    if kind != "classifier":
        assert np.isfinite(model.predict_interval(PEOPLE)).all()


def test_a_level_that_only_another_spelling_keeps():
    # The values of a categorical column are stored as they are written.
    classifier = AutoClassifier().fit(PEOPLE[:150].astype({"town": "category"}), GRADES[:150])
    shouted = PEOPLE[150:151].assign(town="LLANFAIRPWLL")
    point = classifier._predictor.encode(classifier._predictor.read(shouted))
    classifier.partial_fit(shouted, ["low"]).remove(0)
    assert b"Llanfairpwll" not in pickle.dumps(classifier)
    assert_allclose(classifier._predictor.index.rows[-1:], point, atol=1e-9)


def test_an_added_row_takes_its_category_s_usual_spelling(classifier):
    classifier.partial_fit(PEOPLE[150:151].assign(town="LLANFAIRPWLL"), ["low"])
    assert b"LLANFAIRPWLL" not in pickle.dumps(classifier)
    assert b"Llanfairpwll" not in pickle.dumps(classifier.remove([0, 150]))


def test_one_row_may_be_all_that_is_left(classifier):
    assert set(classifier.remove(np.arange(150) != 5).predict(PEOPLE)) == {GRADES[5]}


def test_a_given_scale_follows_the_rows():
    model = AutoRegressor(3, weights="distance", scale="standard").fit(PEOPLE[:100], SCORES[:100])
    model.partial_fit(PEOPLE[100:], SCORES[100:]).remove(range(50))
    assert_array_equal(model.predict(PEOPLE), clone(model).fit(PEOPLE[50:], SCORES[50:]).predict(PEOPLE))


def test_retuning_is_a_fresh_fit():
    weights = np.arange(200) % 2 * 2 + 1
    model = AutoRegressor().fit(PEOPLE[:60], SCORES[:60], weights[:60])
    model.partial_fit(PEOPLE[60:], SCORES[60:], weights[60:]).remove([0, 1]).retune()
    fresh = clone(model).fit(PEOPLE[2:], SCORES[2:], weights[2:])
    assert_array_equal(model.predict_interval(PEOPLE), fresh.predict_interval(PEOPLE))


def test_a_failed_add_changes_nothing(classifier):
    before = pickle.dumps(classifier)
    for rows, message in [(PEOPLE[:2].assign(pay="much"), "should hold numbers"), (PEOPLE[["pay"]], "lacks")]:
        with pytest.raises(ValueError, match=message):
            classifier.partial_fit(rows, ["new", None])
    assert pickle.dumps(classifier) == before


def test_images_of_a_new_class():
    images, digits = load_digits().images[:300], load_digits().target[:300]
    sevens = images[digits == 7]
    model = nearkin.ImageClassifier(3, straighten=False).fit(images[digits != 7], digits[digits != 7])
    settings, count = model.settings_, model.n_samples_fit_
    model.partial_fit(sevens[::2], np.full(len(sevens[::2]), 7))
    assert (model.predict(sevens[1::2]) == 7).mean() > 0.9
    assert model.explain(sevens[:1])[0].rows[0] == count
    pixels = model.images_[count].tobytes()
    assert pixels in pickle.dumps(model)
    model.remove(range(count, model.n_samples_fit_))
    assert (7 in model.classes_, pixels in pickle.dumps(model), model.settings_) == (False, False, settings)
