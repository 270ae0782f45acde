import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import AutoClassifier, AutoRegressor


def shop(rows, seed=0):
    """A mixed table whose target follows a skewed number, a category, a flag and the weekday."""
    random = np.random.default_rng(seed)
    size, town = random.normal(size=rows), random.integers(8, size=rows)
    member, day = random.random(rows) < 0.5, random.integers(700, size=rows)
    frame = pd.DataFrame(
        {
            "income": np.where(random.random(rows) < 0.03, np.nan, 1e6 * np.exp(3 * size)),
            "town": [f"town {number}" for number in town],
            "member": member,
            "day": np.datetime64("2024-01-01") + day,
            "noise": random.normal(size=rows) * 1e9,
            "constant": 7,
            "empty": np.nan,
        }
    )
    return frame, size + town % 2 + member + (day % 7 >= 5)


@pytest.fixture(scope="module")
def regressor():
    return AutoRegressor().fit(*shop(600))


@pytest.fixture(scope="module")
def classifier():
    X, y = shop(600)
    return AutoClassifier().fit(X, np.where(y > 1.3, "high", "low"))


def expected_failures(_):
    return {"check_sample_weight_equivalence_on_dense_data": "Batches and folds are drawn by row."}


@parametrize_with_checks([AutoClassifier(), AutoRegressor()], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_learns_from_raw_columns(regressor, classifier):
    X, y = shop(500, seed=1)
    assert regressor.score(X, y) > 0.9
    assert classifier.score(X, np.where(y > 1.3, "high", "low")) > 0.9


def test_useless_columns_have_no_importance(regressor):
    shares = dict(zip(regressor.feature_names_in_, regressor.feature_importances_, strict=True))
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["constant"] == shares["empty"] == 0
    assert shares["noise"] < 0.03 < min(shares[name] for name in ("income", "town", "member", "day"))
    assert "income" in regressor.summary().splitlines()[4]


def test_many_levels_count_only_where_they_tell_something():
    random = np.random.default_rng(0)
    size, shops, effects = (
        random.normal(size=600),
        random.integers(100, size=(2, 600)),
        random.normal(size=100),
    )
    X = pd.DataFrame({"size": size, "useful": pd.Categorical(shops[0]), "useless": pd.Categorical(shops[1])})
    model = AutoRegressor().fit(X, size + effects[shops[0]] + random.normal(size=600) / 2)
    assert model.feature_importances_[2] < 0.02 < 0.25 < model.feature_importances_[1]


def test_finds_an_interaction_among_noise():
    X = np.random.default_rng(0).normal(size=(1300, 12))
    y = X[:, 0] * X[:, 1] > 0
    assert AutoClassifier().fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.93


@pytest.mark.parametrize("model", [AutoClassifier(), AutoRegressor()])
def test_follows_a_rule_to_its_exact_limits(model):
    X = np.random.default_rng(0).normal(size=(6000, 6))
    y = 1.0 * ((X[:, 0] > 0.55) & (X[:, 1] < 0.1) | (X[:, 2] > 1.9))
    X[::50, 3], X[::70, 4] = np.nan, np.inf
    assert np.mean(np.abs(model.fit(X[:1500], y[:1500]).predict(X[1500:]) - y[1500:]) > 0.5) < 0.004


def test_intervals_hold_with_large_groups():
    random = np.random.default_rng(0)
    groups = random.integers(2, size=2600)
    X = random.normal(size=(2600, 2)) + [0, 9] * groups[:, None]
    y = X[:, 0] + groups / 2 + random.normal(size=2600) / 10
    model = AutoRegressor().fit(X[:2400], y[:2400], groups=groups[:2400])
    low, high = model.predict_interval(X[2400:]).T
    assert np.mean((low <= y[2400:]) & (y[2400:] <= high)) > 0.88


def test_the_model_depends_on_the_seed_alone(regressor):
    X, y = shop(600)
    same = AutoRegressor(n_jobs=1).fit(pl.DataFrame(X.to_dict("list")), y)
    np.testing.assert_array_equal(same.predict(X[:50]), regressor.predict(X[:50]))
    other = AutoRegressor(random_state=1).fit(X, y)
    assert (other.predict(X[:50]) != regressor.predict(X[:50])).any()


def test_columns_are_matched_by_name(regressor):
    X = shop(20, seed=1)[0]
    rearranged = X[X.columns[::-1]].drop(columns="empty").assign(extra="text")
    np.testing.assert_array_equal(regressor.predict(rearranged), regressor.predict(X))
    with pytest.raises(ValueError, match=r"lacks columns.*'town'"):
        regressor.predict(X.drop(columns="town"))
    with pytest.raises(ValueError, match="'income' should hold numbers"):
        regressor.predict(X.assign(income="plenty"))


def test_an_answer_does_not_depend_on_its_batch(regressor):
    X = shop(6, seed=1)[0]
    X.loc[5, ["income", "town"]] = np.inf, "unseen"
    X.loc[4, ["income", "town", "day"]] = np.nan, None, pd.NaT
    together = regressor.predict(X)
    assert np.isfinite(together).all()
    assert together.tolist() == [regressor.predict(X[row : row + 1])[0] for row in range(6)]


def test_a_prediction_is_a_weighted_set_of_training_rows(regressor):
    (X, y), queries = shop(600), shop(5, seed=1)[0]
    for explanation, town in zip(regressor.explain(queries), queries["town"], strict=True):
        assert explanation.shares @ y[explanation.rows] == pytest.approx(explanation.prediction)
        np.testing.assert_allclose(explanation.terms.sum(axis=1), explanation.distances)
        assert explanation.query[1] == town
        first = explanation.to_dict()["neighbors"][0]
        original = X.iloc[first["row"]]
        assert first["values"]["day"] == str(original["day"].date())
        assert first["values"]["noise"] == original["noise"]
        assert first["values"]["empty"] is None


def test_saved_and_pickled_models_predict_alike(classifier, tmp_path):
    X = shop(30, seed=1)[0]
    nearkin.save(classifier, tmp_path / "model")
    for copy in (nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_array_equal(copy.predict_proba(X), classifier.predict_proba(X))
        assert repr(copy.explain(X[:1])) == repr(classifier.explain(X[:1]))


def test_intervals_hold_although_the_metric_could_overfit():
    random = np.random.default_rng(0)
    X = random.normal(size=(2300, 25))
    y = X[:, 0] + random.normal(size=2300)
    low, high = AutoRegressor().fit(X[:300], y[:300]).predict_interval(X[300:], 0.9).T
    assert 0.86 < np.mean((low <= y[300:]) & (y[300:] <= high)) < 0.95


def test_random_labels_give_unsure_votes():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(500, 10)), random.integers(2, size=500)
    model = AutoClassifier().fit(X[:300], y[:300])
    assert model.best_score_ < -0.48
    assert model.predict_proba(X[300:]).max(axis=1).mean() < 0.62


def test_duplicates_do_not_fool_the_tuning():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 5))
    y = X[:, 0] + random.normal(size=400) > 0
    once = AutoClassifier().fit(X[:200], y[:200])
    twice = AutoClassifier().fit(np.tile(X[:200], (2, 1)), np.tile(y[:200], 2))
    assert twice.n_copies_ == 200
    np.testing.assert_allclose(twice.predict_proba(X[200:]), once.predict_proba(X[200:]), atol=1e-9)
    assert once.score(X[:200], y[:200]) < 0.9
    assert twice.score(X[:200], y[:200]) == 1  # repeats in training promise repeats among the queries
    assert (once.weights_, twice.weights_) == ("centred exponential", "centred peaked exponential")
    assert twice.explain(X[:1])[0].shares[:2].sum() > 0.9 > once.explain(X[:1])[0].shares[0]


def test_a_table_of_few_distinct_rows_is_learned():
    X = np.random.default_rng(0).integers(2, size=(300, 3))
    y = X.sum(axis=1) % 2
    assert AutoClassifier().fit(X, y).score(X, y) == 1


def test_ids_are_kept_out():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"id": range(60), "name": [f"n{row}" for row in range(60)], "size": random.random(60)})
    model = AutoClassifier().fit(X, np.arange(60) < 30)
    assert list(model.ignored_columns_) == ["id", "name"]
    assert model.feature_importances_.tolist() == [0, 0, 1]
    assert "Ignored 'id'" in model.summary()
    np.testing.assert_array_equal(model.predict(X[["size"]]), model.predict(X))
    assert AutoClassifier(drop_ids=False).fit(X, np.arange(60) < 30).feature_importances_[0] > 0.5


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_rows_with_no_target_are_left_out(gap):
    y = pd.Series(["a", "b"] * 15, dtype=object)
    y[[3, 8]] = gap
    X = np.arange(30.0)[:, None] % 2
    model = AutoClassifier().fit(X, y)
    assert (model.n_unlabelled_, list(model.classes_)) == (2, ["a", "b"])
    assert not {3, 8} & {row for explanation in model.explain(X[:2]) for row in explanation.rows}


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([np.nan, "a", "b"], ["a", "b"]),
        ([None, 1.0, 2.0], [1.0, 2.0]),
        (pd.Series([None, 1, 2**60 + 1], dtype="Int64"), [1, 2**60 + 1]),
        (pl.Series([None, 1, 2]), [1, 2]),
    ],
)
def test_a_missing_target_leaves_the_other_labels_as_they_are(y, classes):
    model = AutoClassifier().fit([[0], [1], [2]], y)
    assert (model.n_unlabelled_, repr(model.classes_.tolist())) == (1, repr(classes))


def test_an_unused_column_may_hold_anything(regressor):
    X = shop(5, seed=1)[0]
    np.testing.assert_array_equal(regressor.predict(X.assign(empty="a note")), regressor.predict(X))


def test_infinities_in_a_table_too_small_to_learn_from():
    model = AutoRegressor(1).fit([[0], [5], [np.inf], [10]], [1, 2, 4, 4])
    assert model.predict([[-np.inf], [np.inf]]).tolist() == [1, 4]


def test_weights_shift_the_vote():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 2)), random.random(200) < 0.15
    assert AutoClassifier().fit(X, y).predict(X).mean() < 0.1
    assert AutoClassifier(class_weight={True: 30, False: 1}).fit(X, y).predict(X).mean() > 0.4
    assert AutoClassifier().fit(X, y, sample_weight=np.where(y, 3e-3, 1e-4)).predict(X).mean() > 0.4


def test_one_huge_weight_does_not_blind_the_rest():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y, weights = X[:, 0] + X[:, 1], np.where(np.arange(400) == 7, 1e6, 1)
    model = AutoRegressor().fit(X[:400], y[:400], weights)
    assert 10 < model.n_neighbors_ <= 128
    assert np.median(np.abs(model.predict(X[400:]) - y[400:])) < 0.4


def test_the_chosen_weights_can_be_given(regressor):
    X, y = shop(600)
    again = AutoRegressor(weights=regressor.weights_).fit(X, y)
    np.testing.assert_array_equal(again.predict(X[:50]), regressor.predict(X[:50]))
    scaled = AutoRegressor(weights=regressor.weights_, scale="minmax").fit(X, y)
    assert scaled.weights_ == "centred exponential"
    assert scaled.score(X, y) > 0.3


def test_intervals_outlive_the_removal_of_most_rows():
    X = np.random.default_rng(0).normal(size=(600, 3))
    model = AutoRegressor().fit(X, np.random.default_rng(1).normal(size=600)).remove(np.arange(20, 600))
    assert model.n_neighbors_ == 19
    assert (np.diff(model.predict_interval(X[:5])) > 0).all()


def test_given_parameters_stay():
    X, y = shop(80)
    model = AutoRegressor(3, weights="distance", metric="euclidean").fit(X, y)
    assert (model.n_neighbors_, model.weights_, model.effective_metric_) == (3, "distance", "euclidean")
    with pytest.raises(ValueError, match="n_neighbors = 81"):
        AutoRegressor(81).fit(X, y)


@pytest.mark.parametrize(
    ("metric", "scale"), [("euclidean", "minmax"), ("manhattan", "standard"), ("cosine", "auto")]
)
def test_with_all_given_it_is_plain_knn(metric, scale):
    X = np.random.default_rng(0).normal(size=(60, 3)) * [1, 10, 100]
    plain = nearkin.KNeighborsRegressor(4, metric=metric, scale="none" if scale == "auto" else scale)
    auto = AutoRegressor(4, weights="uniform", metric=metric, scale=scale)
    np.testing.assert_array_equal(*(model.fit(X[:40], X[:40, 0]).predict(X[40:]) for model in (plain, auto)))


@pytest.mark.parametrize("rows", [1, 2, 5, 13, 40])
@pytest.mark.parametrize(
    "column",
    [
        lambda row: 1.0,
        lambda row: None,
        lambda row: "abc"[row % 3],
        lambda row: f"text {row}",
        lambda row: -(10.0 ** (row * 7)),
        lambda row: 2**60 + row % 3 * 2**40,
        lambda row: dt.date(2020, 1, 1) + dt.timedelta(row),
        lambda row: dt.timedelta(hours=row),
        lambda row: None if row else True,
    ],
)
def test_tiny_and_degenerate_tables(rows, column):
    X = pl.DataFrame({"only": [column(row) for row in range(rows)]})
    y = np.minimum(np.arange(rows), 1 + np.arange(rows) % 2)  # class 0 has one row
    model = AutoClassifier().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert (model.explain(X[:1])[0].distances >= 0).all()
    assert "Vote" in model.summary()


def test_a_constant_target():
    X = np.random.default_rng(0).normal(size=(30, 2))
    np.testing.assert_allclose(AutoRegressor().fit(X, np.full(30, 4.0)).predict(X), 4)


@pytest.mark.parametrize("scale", ["auto", "minmax"])
def test_close_huge_integers_are_refused_and_not_taken_for_a_constant(scale):
    y, model = np.arange(40) % 2, AutoClassifier(scale=scale)
    close = (2**60 + y).tolist()
    gappy = [None, *close[1:]]
    for cells in (close, gappy):
        for frame in (pl.DataFrame({"stamp": cells}), pd.DataFrame({"stamp": pd.array(cells, "Int64")})):
            with pytest.raises(ValueError, match="Column 'stamp' has close integers"):
                model.fit(frame, y)
    with pytest.raises(ValueError, match="Column 'x0' has close integers"):
        model.fit([[cell] for cell in gappy], y)
    wide = pl.DataFrame({"stamp": [None, *(2**60 + y[1:] * 2**50).tolist()], "id": 2**60 + np.arange(40)})
    assert model.fit(wide, y).score(wide[1:], y[1:]) == 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_class_weight_of_zero_and_huge_targets_get_their_cause():
    X = np.arange(40.0)[:, None]
    with pytest.raises(ValueError, match="class_weight must be above 0"):
        AutoClassifier(class_weight={False: 0}).fit(X, X[:, 0] > 30)
    with pytest.raises(ValueError, match="too large to square"):
        AutoRegressor().fit(X, X[:, 0] * 1e200)
    with pytest.raises(ValueError, match="too large to square"):
        nearkin.KNeighborsRegressor().fit(X, X[:, 0] * 1e200).predict_interval(X)
