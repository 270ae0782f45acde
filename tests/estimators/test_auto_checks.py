"""Groups, calibration, thresholds, leaks and changed input, as a Python user meets them."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import log_loss

import nearkin
from nearkin import AutoClassifier, AutoRegressor, ChangedInputWarning, KNeighborsClassifier, LeakWarning


def patients(seed, count=60, visits=6):
    """Only the first column tells of the outcome. The others tell the patients apart."""
    random, patient = np.random.default_rng(seed), np.arange(count * visits) % count
    traits, luck = random.normal(size=(count, 4)), random.normal(size=count)
    X = traits[patient] + random.normal(size=(len(patient), 4)) / 50
    return X, (traits[:, 0] + luck)[patient], patient


def test_groups_keep_probabilities_and_intervals_true_for_new_patients():
    (X, y, groups), (new, truth, _) = patients(0), patients(1, 500, 1)
    losses, covered = [], []
    for given in (None, [f"patient {number}" for number in groups]):
        losses.append(log_loss(truth > 0, AutoClassifier().fit(X, y > 0, groups=given).predict_proba(new)))
        low, high = AutoRegressor().fit(X, y, groups=given).predict_interval(new).T
        covered.append(np.mean((low <= truth) & (truth <= high)))
    assert losses[1] < 0.69 < 1 < losses[0]
    assert covered[0] < 0.5 < 0.8 < covered[1]


def test_groups_govern_a_plain_choice_and_follow_the_rows():
    X, y, groups = patients(0)
    assert KNeighborsClassifier("auto").fit(X, y > 0).best_score_ == 1
    model = KNeighborsClassifier("auto").fit(X, y > 0, groups=groups)
    assert model.best_score_ < 0.85
    model.remove(groups == 7).partial_fit(X[groups == 7], y[groups == 7] > 0)
    fresh = KNeighborsClassifier("auto").fit(X, y > 0, groups=groups)
    assert (model.n_neighbors_, model.best_score_) == (fresh.n_neighbors_, pytest.approx(fresh.best_score_))
    with pytest.raises(ValueError, match="one label for each of 360 rows"):
        model.fit(X, y > 0, groups=groups[1:])
    with pytest.warns(UserWarning, match="of one group"):
        model.fit(X, y > 0, groups=groups * 0)


@pytest.mark.filterwarnings("ignore::nearkin.ChangedInputWarning")
def test_a_class_that_one_group_holds_is_still_found():
    random, y = np.random.default_rng(0), np.arange(150) % 3
    X, groups = (
        random.normal(size=(150, 2)) + 2.5 * np.c_[y == 1, y == 2],
        np.where(y == 2, 0, np.arange(150) % 2),
    )
    assert AutoClassifier().fit(X, y, groups=groups).score(X[y == 2], y[y == 2]) > 0.7


def test_calibration_and_threshold_last_through_changes_and_files(tmp_path):
    X, y, _ = patients(0, 200, 1)
    model = AutoClassifier(threshold=0.2).fit(X, y > 1)
    model.partial_fit(X[:5] + 9, [True] * 5).remove([0, 1])
    nearkin.save(model, tmp_path / "model")
    shares = model.predict_proba(X)
    assert shares.min() > 0
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    for same in (model, nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.predict_proba(X), shares)
        np.testing.assert_array_equal(same.predict(X), shares[:, 1] >= 0.2)
    assert [case.prediction for case in model.explain(X[:30])] == model.predict(X[:30]).tolist()
    with pytest.raises(ValueError, match="one of the classes"):
        model.set_params(threshold={"sick": 0.2}).predict(X)


def test_a_leak_is_an_attribute_and_a_warning_at_the_callers_line():
    X, y, _ = patients(0, 200, 1)
    frame = pd.DataFrame({"size": X[:, 0], "with tax": 1.2 * y})
    with pytest.warns(LeakWarning, match="'with tax'") as caught:
        model = AutoRegressor(scale="minmax").fit(frame, y)
    assert (list(model.leaks_), caught[0].filename) == (["with tax"], __file__)
    assert "gives away" in model.summary()


def test_what_counts_as_drift_follows_the_rows():
    old = pd.DataFrame({"size": np.arange(80) % 9 + 0.5, "colour": ["red", "green"] * 40})
    new = old.assign(colour="blue")
    model = AutoClassifier().fit(old, old["size"] + (old["colour"] == "red") > 5)
    with pytest.warns(ChangedInputWarning, match="'colour'.*new categories, such as 'blue'"):
        model.predict(new)
    model.partial_fit(new, new["size"] > 5)
    assert not model.changed_columns(new)
    assert list(model.remove(np.arange(80, 160)).changed_columns(new)) == ["colour"]


def test_credit_risks_are_calibrated_and_duplicates_fool_nothing(data_folder):
    table, scores = pd.read_csv(data_folder / "tables/credit_g.csv"), []
    for rows in (np.arange(500), np.tile(np.arange(500), 2)):
        claimed, right = [], []
        for seed in range(8):  # one split has too few confident answers to judge them by
            frame = table.sample(frac=1, random_state=seed)
            y = frame.pop("class").to_numpy()
            model = AutoClassifier().fit(frame.iloc[rows], y[rows])
            claimed.extend(model.predict_proba(frame[500:]).max(axis=1))
            right.extend(model.predict(frame[500:]) == y[500:])
            assert model.n_neighbors_ > 10
        assert abs(np.subtract(claimed, right)[np.greater(claimed, 0.85)].mean()) < 0.04
        scores.append(np.mean(right))
    assert scores[1] >= scores[0] - 0.01 > 0.7


def test_tsh_left_blank_or_in_other_units_is_named(data_folder):
    data = nearkin.read(data_folder / "wild/hypothyroid.arff")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model, new = AutoClassifier().fit(data.X[:1500], data.y[:1500]), data.X[1500:]
        model.predict(new)
    for factor in (np.nan, 1000, 10, 0.1, 0.001):
        with pytest.warns(ChangedInputWarning) as caught:
            model.predict(new[:200].with_columns(pl.col("TSH") * factor))
        assert [str(warning.message).split()[1] for warning in caught] == ["'TSH'"]


@pytest.mark.filterwarnings("ignore::nearkin.ChangedInputWarning")
def test_a_removed_rows_residual_leaves_the_file_and_intervals_outlive_all_first_rows(tmp_path):
    X, y, _ = patients(0, 600, 1)
    y[7] = 500
    model = AutoRegressor().fit(X[:200], y[:200])
    assert model._predictor.vote.calibration[1].ratios.max() > 100
    nearkin.save(model.remove([2]).partial_fit(X[200:400], y[200:400]).remove([6]), tmp_path / "model")
    model = nearkin.load(tmp_path / "model")
    ratios = model._predictor.vote.calibration[1].ratios
    assert (ratios.shape, ratios.max() < 10) == ((1, 198), True)
    low, high = model.remove(np.arange(198)).predict_interval(X[400:]).T
    assert 0.8 < np.mean((low <= y[400:]) & (y[400:] <= high)) < 0.98
