import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import get_scorer, r2_score

from nearkin import KNeighborsClassifier, KNeighborsRegressor, KNeighborsTransformer
from nearkin.learning.tuning import leave_one_out as tuning
from nearkin.learning.voting.encoded_targets import EncodedTargets
from tests.oracle import search
from tests.oracle import vote as oracle


def tied_rows(count, levels=4, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, levels, (count, 2)).astype(float)
    return rng, rows, rows.sum(axis=1) / levels + rng.normal(0, 0.3, count)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classify", [False, True])
def test_scores_equal_naive_refitting(classify, weighted):
    rng, rows, values = tied_rows(24)
    y = np.digitize(values, [0.5, 1]) if classify else values
    sample_weights = rng.integers(0, 3, 24) * 0.75 if weighted else np.ones(24)
    model = (KNeighborsClassifier if classify else KNeighborsRegressor)("auto", weights="auto")
    results = model.fit(rows, y, sample_weights if weighted else None).cv_results_
    matrix = search.distance_matrix(rows, rows)
    assert set(results["param_n_neighbors"]) >= set(range(1, 13))
    for params, score in list(zip(results["params"], results["mean_test_score"], strict=True))[::3]:
        answers = []
        for row in range(24):
            others = np.arange(24) != row
            distances = matrix[row, others]
            shares = oracle.shares(distances, *params.values(), sample_weights[others])
            answers.append(
                oracle.winner(shares, distances, y[others], "lowest") if classify else shares @ y[others]
            )
        naive = (
            np.average(answers == y, weights=sample_weights)
            if classify
            else r2_score(y, answers, sample_weight=sample_weights)
        )
        assert score == pytest.approx(naive, abs=1e-12), params
    assert model.best_score_ == pytest.approx(results["mean_test_score"].max())


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [
        *(
            (KNeighborsClassifier, name)
            for name in ("balanced_accuracy", "f1_macro", "neg_log_loss", "roc_auc")
        ),
        *((KNeighborsRegressor, f"neg_{name}_error") for name in ("mean_squared", "root_mean_squared")),
        *((KNeighborsRegressor, f"neg_{name}_absolute_error") for name in ("mean", "median")),
    ],
)
def test_the_chosen_rule_earns_its_score(estimator, scoring):
    _, rows, values = tied_rows(60, levels=9)
    y = values if estimator is KNeighborsRegressor else np.where(values > 1.2, "high", "low")
    model = estimator("auto", weights="exponential", bandwidth=2, scoring=scoring).fit(rows, y)
    fixed = estimator(model.n_neighbors_, weights=model.weights_, bandwidth=model.bandwidth_).fit(rows, y)
    assert get_scorer(scoring)(fixed, None, y) == pytest.approx(model.best_score_)
    assert_array_equal(model.predict(rows), fixed.predict(rows))


def test_what_is_given_stays_fixed():
    _, rows, y = tied_rows(80)
    assert set(KNeighborsRegressor(7, weights="auto").fit(rows, y).cv_results_["param_n_neighbors"]) == {7}
    assert set(KNeighborsRegressor("auto").fit(rows, y).cv_results_["param_weights"]) == {"uniform"}
    by_function = KNeighborsRegressor("auto", weights=np.ones_like).fit(rows, y)
    assert by_function.best_score_ == pytest.approx(KNeighborsRegressor("auto").fit(rows, y).best_score_)
    assert not hasattr(by_function.set_params(n_neighbors=3).fit(rows, y), "cv_results_")


def test_the_range_of_k_grows_when_the_best_is_at_its_edge():
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(1500, 1))
    model = KNeighborsRegressor("auto").fit(rows, rows[:, 0] + rng.normal(size=1500))
    assert 60 < model.n_neighbors_ < model.cv_results_["param_n_neighbors"].max()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_tiny_tables(count):
    rows, labels = np.arange(count)[:, None], list("abc")[:count]
    assert list(KNeighborsClassifier("auto", weights="auto").fit(rows, labels).predict(rows)) == labels
    assert_allclose(KNeighborsRegressor("auto", weights="auto").fit(rows, [4] * count).predict([[9]]), 4)


def test_several_outputs_are_scored_as_score_does():
    _, rows, values = tied_rows(70)
    for model, y in [
        (KNeighborsRegressor("auto"), np.c_[values, rows[:, 0] ** 2]),
        (KNeighborsClassifier("auto"), np.c_[values > 0.7, values > 1]),
    ]:
        assert model.fit(rows, y).best_score_ == pytest.approx(model.score(None, y))


def test_a_graph_limits_the_range_of_k():
    _, rows, y = tied_rows(60, levels=1000)
    graph = KNeighborsTransformer(n_neighbors=8).fit_transform(rows)
    results = KNeighborsRegressor("auto", metric="precomputed").fit(graph, y).cv_results_
    expected = KNeighborsRegressor("auto").fit(rows, y).cv_results_["mean_test_score"][:8]
    assert_allclose(results["mean_test_score"], expected)


def test_a_sample_keeps_rare_classes_without_overrating_them(monkeypatch):
    monkeypatch.setattr(tuning, "_SCORED_ROWS", 300)
    numbers = np.repeat([0, 1, 2], [4000, 996, 4])
    rows, weights = tuning.sample_rows(EncodedTargets(numbers[None], [np.ones(3)]), favour_rare=True)
    assert len(rows) < 320
    assert np.count_nonzero(numbers[rows] == 2) == 4
    assert_allclose(np.bincount(numbers[rows], weights), [4000, 996, 4])


def test_a_sample_gives_the_same_choice_every_time(monkeypatch):
    monkeypatch.setattr(tuning, "_SCORED_ROWS", 200)
    _, rows, values = tied_rows(900, levels=50)
    model = KNeighborsClassifier("auto", weights="auto").fit(rows, values > 1)
    assert clone(model).fit(rows, values > 1).best_score_ == model.best_score_
    assert model.best_score_ == pytest.approx(model.score(None, values > 1), abs=0.08)


def test_weights_that_sum_to_one_leave_no_choice_of_k():
    _, rows, y = tied_rows(64)
    with pytest.raises(ValueError, match="scale the weights up"):
        KNeighborsRegressor("auto").fit(rows, y, np.full(64, 1 / 64))
