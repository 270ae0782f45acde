"""Ordinary use loses no row, keeps no private value and blames no line of ours."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn import under_sampling
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import neighbors
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GroupKFold, cross_val_score

import nearkin

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2))
y = (X.sum(axis=1) + rng.normal(size=300) > 1).astype(int)
PEOPLE = pd.DataFrame(
    {
        "email": [f"person{number}@example.org" for number in range(300)],
        "id": [f"C{number:04}" for number in range(300)],
        "notes": [f"secret note {number}" for number in range(300)],
        "a": X[:, 0],
        "b": X[:, 1],
    }
)


def stored(model, tmp_path):
    """All bytes that a model file and a pickle hold."""
    nearkin.save(model, tmp_path / "model.nearkin")
    return (tmp_path / "model.nearkin").read_bytes() + pickle.dumps(model)


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"])
def test_rows_added_from_many_threads_are_all_kept(name):
    model = getattr(nearkin, name)(n_neighbors=1)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: model.partial_fit([[row]], [row % 7]), range(400)))
    rows = np.arange(400)[:, None]
    assert model.n_samples_fit_ == 400
    assert not model.kneighbors(rows)[0].any()
    if hasattr(model, "predict"):
        assert_array_equal(model.predict(rows), rows[:, 0] % 7)


def test_removals_and_additions_from_many_threads_all_count():
    model = nearkin.KNeighborsClassifier().fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: model.remove(0) if n % 4 else model.partial_fit(X[:1], y[:1]), range(200)))
    assert model.n_samples_fit_ == 300 - 150 + 50


@pytest.mark.parametrize("kind", [nearkin.KNeighborsClassifier, nearkin.AutoClassifier])
@pytest.mark.parametrize("option", [{"threshold": {"scarce": 0.2}}, {"class_weight": {"scarce": 5}}])
def test_a_removed_class_leaves_the_options_that_name_it(kind, option, tmp_path):
    labels = np.array(["scarce", *np.where(y[1:], "yes", "no")], object)
    model = kind(**option).fit(X, labels)
    with pytest.warns(UserWarning, match="last row is removed"):
        model.remove(0)
    assert set(model.predict(X)) == set(model.retune().predict(X)) == {"yes", "no"}
    assert b"scarce" not in stored(model, tmp_path)


@pytest.mark.parametrize("model", [nearkin.AutoClassifier(), nearkin.PrototypeClassifier(method="condensed")])
def test_ignored_columns_are_named_and_only_one_id_is_kept(model, tmp_path):
    with pytest.warns(nearkin.IgnoredColumnWarning) as caught:
        model.fit(PEOPLE, y)
    assert [str(it.message).split("'")[1] for it in caught] == ["email", "id", "notes"]
    content = stored(model, tmp_path)
    assert (b"example.org" in content, b"secret" in content, b"C0" in content) == (False, False, True)


@pytest.mark.filterwarnings("ignore::nearkin.IgnoredColumnWarning")
def test_later_rows_leave_no_private_value_either(tmp_path):
    model = nearkin.AutoClassifier().fit(PEOPLE[:200], y[:200]).partial_fit(PEOPLE[200:250], y[200:250])
    model.retune().partial_fit(PEOPLE[250:], y[250:]).partial_fit(PEOPLE[["a", "b"]][:5], y[:5])
    assert set(model.ignored_columns_) == {"email", "id", "notes"}
    assert b"secret" not in stored(model, tmp_path)
    assert model.explain(PEOPLE[299:])[0].values[0, :3].tolist() == [None, "C0299", None]


@pytest.mark.parametrize("with_category", [False, True])
def test_many_classes_need_no_table_of_rows_by_classes(with_category):
    labels = np.arange(12_000) // 2
    rows = pd.DataFrame(rng.normal(size=(6000, 3))[labels] + rng.normal(size=(12_000, 3)) / 1000)
    if with_category:
        rows[3] = pd.Categorical(labels % 900)
    tracemalloc.start()
    model = nearkin.AutoClassifier().fit(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 6000 * 8 / 2
    assert model.score(rows[:500], labels[:500]) > 0.95


def test_sparse_class_shares_give_the_model_that_dense_ones_do(monkeypatch):
    dense = nearkin.AutoClassifier().fit(X, y)
    monkeypatch.setattr("nearkin.learning.tuning.sweep._MOST_DENSE_SHARES", 0)
    sparse = nearkin.AutoClassifier().fit(X, y)
    assert_allclose(sparse.cv_results_["mean_test_score"], dense.cv_results_["mean_test_score"])
    assert_allclose(sparse.predict_proba(X), dense.predict_proba(X))


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor", "AutoClassifier"])
def test_routed_groups_go_to_the_splitter_alone(name):
    groups, model = np.arange(300) % 10, getattr(nearkin, name)()
    expected = cross_val_score(getattr(neighbors, name, type(model))(), X, y, cv=GroupKFold(3), groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(cross_val_score(model, X, y, cv=GroupKFold(3), params={"groups": groups}), expected)


def test_routed_weights_reach_fit_only_on_request():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=True)
        asking = nearkin.KNeighborsClassifier().set_fit_request(sample_weight=True)
        theirs, ours, weighted = (
            cross_val_score(model, X, y, scoring=scorer, params={"sample_weight": 1 + 4 * y})
            for model in (neighbors.KNeighborsClassifier(), nearkin.KNeighborsClassifier(), asking)
        )
    assert_allclose(ours, theirs)
    assert (weighted != ours).any()


@pytest.mark.parametrize(
    ("sampler", "estimator", "options"),
    [
        ("CondensedNearestNeighbour", "KNeighborsClassifier", {"random_state": 0}),
        ("OneSidedSelection", "KNeighborsClassifier", {"random_state": 0}),
        ("NeighbourhoodCleaningRule", "NearestNeighbors", {}),
        ("EditedNearestNeighbours", "NearestNeighbors", {}),
    ],
)
def test_samplers_that_check_the_class_keep_the_same_rows(sampler, estimator, options):
    k = 1 if options else 3
    ours, theirs = (
        getattr(under_sampling, sampler)(
            n_neighbors=getattr(module, estimator)(n_neighbors=k), **options
        ).fit_resample(X[:100], y[:100])[0]
        for module in (nearkin, neighbors)
    )
    assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "call",
    [
        lambda: nearkin.NearestNeighbors(p=0.5).fit(X),
        lambda: nearkin.KNeighborsTransformer(p=0.5).fit_transform(X),
        lambda: nearkin.kneighbors_graph(X, 2, p=0.5),
        lambda: nearkin.KNeighborsClassifier(metric_params={"p": 3}).partial_fit(X, y),
        lambda: nearkin.NearestNeighbors(algorithm="kd_tree").fit(csr_array(X)),
        lambda: nearkin.KNeighborsClassifier().fit(X, y[:, None]),
        lambda: nearkin.KNeighborsClassifier().fit(X, y, groups=np.zeros(300)),
        lambda: nearkin.RadiusNeighborsRegressor().fit(X, y).predict(X + 99),
        lambda: nearkin.RadiusNeighborsClassifier(outlier_label=7).fit(X, y).predict_proba(X + 99),
    ],
)
def test_warnings_point_at_the_caller(call):
    with pytest.warns(Warning, match=".") as caught:
        call()
    assert {warning.filename for warning in caught} == {__file__}
