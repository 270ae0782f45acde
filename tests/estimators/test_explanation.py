import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from tests.oracle import search

rng = np.random.default_rng(0)
ROWS, QUERIES, VALUES = rng.normal(size=(60, 4)), rng.normal(size=(5, 4)), rng.normal(size=60)


def test_an_explanation_reads_in_the_users_own_terms():
    table = pd.DataFrame({"miles": [40920, 14488, 41000, 70000], "games": [8.3, 7.1, 2.0, 0.5]})
    model = KNeighborsClassifier(2, scale="minmax").fit(table, ["large", "small", "none", "none"])
    explanations = model.explain(pd.DataFrame({"miles": [40900], "games": [7.2]}))
    assert repr(explanations).splitlines() == [
        "Prediction: large",
        "row    distance  share  target  miles  games  near in  far in",
        "query                           40900  7.2",
        "0      0.141     50.0%  large   40920  8.3    miles    games",
        "1      0.476     50.0%  small   14488  7.1    games    miles",
    ]
    data = json.loads(json.dumps(explanations[0].to_dict()))
    assert data["neighbors"][1]["values"] == {"miles": 14488, "games": 7.1}


@pytest.mark.parametrize(
    "model", [KNeighborsRegressor(weights="quadratic"), RadiusNeighborsRegressor(3, weights="distance")]
)
@pytest.mark.parametrize("queries", [QUERIES, None], ids=["new", "left out"])
def test_the_shares_give_the_prediction(model, queries):
    model.fit(ROWS, np.c_[VALUES, -VALUES])
    for explanation, prediction in zip(model.explain(queries), model.predict(queries), strict=True):
        assert_allclose(explanation.shares @ explanation.targets, prediction)
        assert_array_equal(explanation.values, ROWS[explanation.rows])


@pytest.mark.parametrize(
    ("options", "finish"),
    [
        ({}, np.sqrt),
        ({"p": 1}, np.abs),
        ({"p": 3, "metric_params": {"w": np.arange(4.0)}}, np.cbrt),
        ({"metric": "manhattan", "metric_params": {"w": np.arange(4.0)}}, np.abs),
        ({"metric": "cosine"}, lambda total: total / 2),
        ({"metric": "correlation"}, lambda total: total / 2),
        ({"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 5)}}, np.sqrt),
        ({"metric": "mahalanobis", "metric_params": {"V": np.cov(ROWS.T)}}, np.sqrt),
    ],
)
def test_the_columns_add_up_to_the_distance(options, finish):
    for explanation in KNeighborsRegressor(scale="standard", **options).fit(ROWS, VALUES).explain(QUERIES):
        assert_allclose(finish(explanation.terms.sum(axis=1)), explanation.distances)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e200, 1e-200])
@pytest.mark.parametrize(
    "options", [{}, {"p": 3}, {"p": np.inf, "metric_params": {"w": np.ones(4)}}, {"metric": "cosine"}]
)
def test_the_reasons_do_not_depend_on_the_unit(options, unit):
    plain, scaled = (
        KNeighborsRegressor(**options).fit(ROWS * it, VALUES).explain(QUERIES[:1] * it)[0] for it in (3, unit)
    )
    for ours, theirs in [(scaled.terms, plain.terms), (scaled.usual_terms, plain.usual_terms)]:
        assert_allclose(ours / scaled.terms.max(), theirs / plain.terms.max())
    assert scaled.far_in(0) == plain.far_in(0) != []


def test_a_long_tie_is_cut_short_and_says_so():
    (explanation,) = KNeighborsClassifier(1).fit(np.zeros((1000, 1)), [0, 1] * 500).explain([[0]])
    assert len(explanation.rows) < 100
    assert_allclose(explanation.shares, 0.001)
    assert explanation.shares.sum() + explanation.unlisted_share == pytest.approx(1)
    assert repr(explanation).endswith("98.5% of the vote.")


def test_sparse_rows_show_only_the_columns_in_use():
    rows = csr_array(([1.0, 2, 3], ([0, 1, 2], [5, 70, 900])), (3, 1000))
    (explanation,) = KNeighborsClassifier(2).fit(rows, [0, 1, 1]).explain(rows[[0]])
    assert explanation.columns == ["x5", "x70"]
    assert_array_equal(explanation.values, [[1, 0], [0, 2]])


def test_precomputed_distances_have_no_columns():
    model = KNeighborsRegressor(metric="precomputed").fit(search.distance_matrix(ROWS, ROWS), VALUES)
    explanation = model.explain(search.distance_matrix(QUERIES, ROWS))[0]
    assert_array_equal(explanation.rows, search.nearest(QUERIES, ROWS, 5)[1][0])
    assert repr(explanation).splitlines()[1].split() == ["row", "distance", "share", "target"]


def test_an_outlier_has_no_voters():
    (explanation,) = RadiusNeighborsClassifier(outlier_label=1).fit([[0], [1]], [0, 1]).explain([[9]])
    assert repr(explanation) == "Prediction: 1 (no training row is near enough to vote)"


@pytest.mark.parametrize("missing", [np.nan, -1])
def test_a_missing_value_adds_no_term(missing):
    model = KNeighborsClassifier(1, metric="nan_euclidean", metric_params={"missing_values": missing})
    (explanation,) = model.fit([[2, missing], [9, 9]], [0, 1]).explain([[1, 5]])
    assert explanation.terms.tolist() == [[1, 0]]


def test_the_rows_that_are_not_shown_are_summed_up():
    X, y = np.arange(20.0)[:, None], np.arange(20)
    (why,) = KNeighborsRegressor(20).fit(X, y).explain([[0]])
    assert repr(why).endswith("have 25.0% of the vote, with a mean target of 17.")
    (why,) = KNeighborsClassifier(20).fit(X, np.where(y < 17, "owl", "elk")).explain([[0]])
    assert repr(why).endswith("have 25.0% of the vote: 15.0% for elk, 10.0% for owl.")
