"""The estimators stand in for scikit-learn's."""

import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import neighbors
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import DistanceMetric
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
    check_param_validation,
)

import nearkin

NAMES = [
    "NearestNeighbors",
    "LocalOutlierFactor",
    "KNNImputer",
    *(
        kind + job
        for kind in ("KNeighbors", "RadiusNeighbors")
        for job in ("Classifier", "Regressor", "Transformer")
    ),
]
DELIBERATE_DIFFERENCES = {
    "test_neighbors_validate_parameters",  # expects haversine on 3 columns to fail only at predict
    "test_k_and_radius_neighbors_train_is_not_query",  # expects radius_neighbors in row order
    "test_k_and_radius_neighbors_duplicates",  # also expects copies of a row out of row order
    "test_kneighbors_brute_backend",  # its Mahalanobis matrix has a negative eigenvalue
    "test_radius_neighbors_brute_backend",
}
LOF_DIFFERENCES = {
    "test_lof",  # calls the private _predict
    "test_lof_precomputed",  # likewise
    "test_lof_duplicate_samples",  # expects a warning that duplicates spoil the scores
}

rng = np.random.default_rng(0)
ROWS, QUERIES = rng.normal(size=(2, 120, 3))
LABELS = (ROWS.sum(axis=1) + rng.normal(size=120) > 1).astype(int)


def failed_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    return {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_estimator_checks(name):
    model = getattr(nearkin, name)()
    assert failed_checks(model) == {}
    check_param_validation(name, model)
    check_dataframe_column_names_consistency(name, model)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [nearkin.KNeighborsClassifier, nearkin.KNeighborsRegressor])
def test_estimator_checks_with_other_options(estimator):
    assert failed_checks(estimator(weights="distance", scale="standard")) == {}
    # Leave-one-out drops a weighted row whole, but only one of a repeated row's copies.
    failed = failed_checks(estimator("auto", weights="auto"))
    assert [name for name in failed if "sample_weight_equivalence" not in name] == []


@pytest.fixture(scope="module")
def swapped(pytestconfig):
    """The outcome, module and name of each of scikit-learn's own tests, with our classes swapped in."""
    names = ("neighbors", "graph", "neighbors_pipeline", "kde", "lof")
    options = ["-p", "tests.estimators.swap_plugin", "-p", "no:cacheprovider", "-q", "--tb=no", "-rfEp"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        *options,
        "--assert=plain",
        "--rootdir",
        sys.prefix,
        "--pyargs",
    ]
    command += [f"sklearn.neighbors.tests.test_{name}" for name in names]
    command += ["sklearn.impute.tests.test_knn"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(command, cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True)
    assert run.returncode in (0, 1), run.stdout + run.stderr
    return re.findall(r"^(PASSED|FAILED|ERROR) \S*test_(\w+)\.py::(\S+)", run.stdout, re.MULTILINE)


def test_scikit_learns_own_tests(swapped):
    cases = [
        (outcome, name.partition("[")[0])
        for outcome, module, name in swapped
        if module not in ("kde", "lof", "knn")
    ]
    failed = [name for outcome, name in cases if outcome != "PASSED"]
    assert set(failed) <= DELIBERATE_DIFFERENCES
    assert len(cases) > max(500, 20 * len(failed))


def test_scikit_learns_own_density_tests(swapped):
    cases = [(outcome, name) for outcome, module, name in swapped if module == "kde"]
    failed = [name for outcome, name in cases if outcome != "PASSED"]
    # These expect a rule of thumb to ignore the rows' spread, or give haversine latitudes past the pole.
    assert [name for name in failed if not re.search("scott|silverman|haversine", name)] == []
    assert len(cases) - len(failed) >= 40


@pytest.mark.parametrize(("tested", "differences"), [("lof", LOF_DIFFERENCES), ("knn", set())])
def test_scikit_learns_own_outlier_and_imputer_tests(swapped, tested, differences):
    cases = [(outcome, name.partition("[")[0]) for outcome, module, name in swapped if module == tested]
    failed = [name for outcome, name in cases if outcome != "PASSED"]
    assert set(failed) <= differences
    assert len(cases) > max(40, 10 * len(failed))


def test_every_name_of_sklearn_neighbors_imports():
    assert set(neighbors.__all__) <= set(nearkin.__all__)
    assert all(getattr(nearkin, name) is getattr(neighbors, name) for name in nearkin._REEXPORTED)


def test_grid_search_over_a_pipeline_in_two_processes():
    grid = {
        "kneighborsclassifier__n_neighbors": [1, 5],
        "kneighborsclassifier__weights": ["uniform", "distance"],
    }
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), module.KNeighborsClassifier()), grid, n_jobs=jobs).fit(
            ROWS, LABELS
        )
        for module, jobs in [(nearkin, 2), (neighbors, 1)]
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_embeddings_from_a_precomputed_graph():
    chain = make_pipeline(
        nearkin.KNeighborsTransformer(n_neighbors=8), Isomap(n_neighbors=8, metric="precomputed")
    )
    assert_allclose(chain.fit_transform(ROWS), Isomap(n_neighbors=8).fit_transform(ROWS), atol=1e-8)
    embed = TSNE(perplexity=3, max_iter=250, init="random", random_state=0, metric="precomputed")
    ours, theirs = (
        embed.fit_transform(module.KNeighborsTransformer(n_neighbors=12).fit_transform(ROWS[:30]))
        for module in (nearkin, neighbors)
    )
    assert_allclose(ours, theirs, atol=1e-3)


def test_smote():
    ours, _ = SMOTE(k_neighbors=nearkin.NearestNeighbors(n_neighbors=6), random_state=0).fit_resample(
        ROWS, LABELS
    )
    assert_allclose(ours, SMOTE(random_state=0).fit_resample(ROWS, LABELS)[0])


@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames(library):
    frame = library.DataFrame(dict(zip("abc", ROWS.T, strict=True)))
    model = nearkin.KNeighborsClassifier().fit(frame, library.Series(LABELS))
    assert_array_equal(model.predict(frame), neighbors.KNeighborsClassifier().fit(ROWS, LABELS).predict(ROWS))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["c", "b", "a"]])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(ROWS)
    assert not hasattr(model.fit(ROWS, LABELS), "feature_names_in_")


def test_set_output():
    model = nearkin.KNeighborsTransformer().set_output(transform="default").fit(ROWS)
    assert model.transform(QUERIES).shape == (120, len(model.get_feature_names_out()))
    with pytest.raises(ValueError, match=r"(?i)sparse"):
        model.set_output(transform="pandas").transform(QUERIES)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("manhattan", {}),
        ("minkowski", {"p": 3, "w": np.array([1.0, 2, 3])}),
        ("seuclidean", {"V": np.array([1.0, 2, 3])}),
        ("mahalanobis", {"VI": np.diag([1.0, 2, 3])}),
        ("pyfunc", {"func": lambda a, b: float(np.abs(a - b).max())}),
    ],
)
def test_distance_metric_objects(name, params):
    metric = DistanceMetric.get_metric(name, **params)
    distances, _ = nearkin.NearestNeighbors(metric=metric).fit(ROWS).kneighbors(QUERIES[:5])
    assert_allclose(distances, np.sort(metric.pairwise(QUERIES[:5], ROWS))[:, :5])


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"algorithm": "kd_tree", "metric": "hamming"}, ROWS),
        ({"algorithm": "kd_tree", "metric": np.dot}, ROWS),
        ({"algorithm": "kd_tree", "metric_params": {"w": np.ones(3)}}, ROWS),
        ({"algorithm": "ball_tree", "metric": "cosine"}, ROWS),
        ({"algorithm": "brute", "metric": "infinity"}, ROWS),
        ({"metric": "chebyshev"}, csr_array(ROWS)),
        ({"metric": "no such metric"}, ROWS),
        ({"leaf_size": 0}, ROWS),
    ],
)
@pytest.mark.parametrize("module", [nearkin, neighbors])
def test_the_same_options_are_refused(module, options, rows):
    with pytest.raises(ValueError, match=r"(?i)metric|leaf_size"):
        module.NearestNeighbors(**options).fit(rows)


@pytest.mark.parametrize("module", [nearkin, neighbors])
def test_a_graph_does_not_drop_a_fitted_estimators_metric(module):
    model = module.NearestNeighbors(p=1).fit(ROWS)
    with pytest.raises(ValueError, match="the estimator has p=1"):
        nearkin.kneighbors_graph(model, 3)
    assert (nearkin.kneighbors_graph(model, 3, p=1) != model.kneighbors_graph(None, 3)).nnz == 0


def test_scikit_learns_graph_functions_take_our_estimators_and_use_our_search():
    model = nearkin.NearestNeighbors().fit(ROWS)
    assert (neighbors.kneighbors_graph(model, 3) != model.kneighbors_graph(None, 3)).nnz == 0
    assert (neighbors.radius_neighbors_graph(model, 1) != model.radius_neighbors_graph(None, 1)).nnz == 0
    for name in [*vars(neighbors._base.KNeighborsMixin), *vars(neighbors._base.RadiusNeighborsMixin)]:
        assert name.startswith("_") or getattr(model, name).__module__.startswith("nearkin.")


def test_the_api_page_names_everything(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "api.md").read_text("utf-8")
    assert [name for name in nearkin.__all__ if not re.search(rf"\[`{name}`\]\(", page)] == []


def test_a_read_only_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = nearkin.KNeighborsClassifier().fit(mapped, LABELS)
    assert np.shares_memory(model._fit_X, mapped)
    assert_array_equal(
        model.predict(mapped), neighbors.KNeighborsClassifier().fit(ROWS, LABELS).predict(ROWS)
    )


def test_class_weights_multiply_votes():
    rows, labels = [[0], [1], [2], [3]], ["a", "a", "a", "b"]
    for class_weight, expected in [({"b": 6}, [1 / 3, 2 / 3]), ("balanced", [0.5, 0.5])]:
        model = nearkin.KNeighborsClassifier(4, class_weight=class_weight).fit(rows, labels)
        assert_allclose(model.predict_proba([[0]]), [expected])
    with pytest.raises(ValueError, match="not negative"):
        nearkin.KNeighborsClassifier(class_weight={"a": -1}).fit(rows, labels)
