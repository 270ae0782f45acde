"""`KNNImputer` fills cells as scikit-learn's does."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute
from sklearn.metrics.pairwise import nan_euclidean_distances

import nearkin
from nearkin.predictors import imputation


def with_gaps(seed, count=150):
    """Column 1 is so rare that donors need a search of their own. Column 2 is empty, and so is row 0."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, 6))
    rows[rng.random(rows.shape) < [0, 0.9, 1, 0.1, 0.3, 0.5]] = np.nan
    rows[0] = np.nan
    return rows


@pytest.mark.parametrize("marker", [np.nan, -99])
@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "distance", "add_indicator": True}, {"n_neighbors": 30, "keep_empty_features": True}],
)
def test_answers_equal_scikit_learns_after_saving(options, marker, tmp_path, monkeypatch):
    monkeypatch.setattr(imputation, "_BATCH_NEIGHBORS", 1000)
    rows, queries = (np.nan_to_num(with_gaps(seed), nan=marker) for seed in (0, 1))
    ours, theirs = (it.KNNImputer(missing_values=marker, **options).fit(rows) for it in (nearkin, impute))
    nearkin.save(ours, tmp_path / "model")
    ours = nearkin.load(tmp_path / "model")
    for X in (rows, queries):
        assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)
    names = list(theirs.get_feature_names_out())
    if ours.keep_empty_features:
        names.insert(2, "x2")  # scikit-learn keeps the column, but not its name
    assert list(ours.get_feature_names_out()) == names
    if ours.add_indicator:
        assert_array_equal(ours.indicator_.features_, theirs.indicator_.features_)


def test_a_metric_function_sees_the_marker():
    def metric(a, b, missing_values):
        assert not np.isnan([a, b]).any()
        return nan_euclidean_distances([a], [b], missing_values=missing_values)[0, 0]

    rows = np.nan_to_num(with_gaps(0, 12), nan=-99)
    ours = nearkin.KNNImputer(missing_values=-99, n_neighbors=2, metric=metric)
    assert_allclose(ours.fit_transform(rows), ours.set_params(metric="nan_euclidean").fit_transform(rows))


def test_only_copy_false_changes_the_input():
    rows = np.array([[1, 2], [2, np.nan], [3, 4]], np.float32)
    assert nearkin.KNNImputer().fit_transform(rows).dtype == np.float32
    assert np.isnan(rows[1, 1])
    assert nearkin.KNNImputer(copy=False).fit_transform(rows) is rows
    assert rows[1, 1] == 3


def test_a_frame_with_nullable_columns_keeps_its_names_and_index():
    frame = pd.DataFrame({"a": [1.0, 2, 3], "b": pd.array([2, None, 4], "Int64")}, index=list("xyz"))
    filled = nearkin.KNNImputer(add_indicator=True).set_output(transform="pandas").fit_transform(frame)
    assert filled.loc["y"].to_dict() == {"a": 2, "b": 3, "missingindicator_b": 1}


def test_memory_is_far_below_that_of_all_distances():
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((10_000, 16)) < 0.1, np.nan, rng.normal(size=(10_000, 16)))
    model = nearkin.KNNImputer().fit(rows)
    model.transform(rows)  # compiles the kernels
    tracemalloc.start()
    filled = model.transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not np.isnan(filled).any()
    assert peak < 8 * len(rows) ** 2 / 20


def test_weights_of_zero_are_refused():
    with pytest.raises(ValueError, match="add up to 0"):
        nearkin.KNNImputer(weights=np.zeros_like).fit_transform(with_gaps(0))
