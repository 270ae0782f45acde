"""Any step that the Auto estimators gain must be restated in the graph, or these tests fail."""

import numpy as np
import polars as pl
import pytest

from nearkin import AutoClassifier, AutoRegressor
from tests.texts import embeddings, tickets


@pytest.fixture(scope="module")
def table():
    """Rows, a target with noise, and queries: new, known, far outside the range, and with new gaps."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(700, 7))
    target = rows[:, 0] + rows[:, 1] * (rows[:, 2] > 0) + 0.7 * random.normal(size=700)
    rows[:, 1], rows[:, 2], rows[:, 3], rows[:, 4] = (
        np.exp(3 * rows[:, 1]),
        rows[:, 2] > 0,
        rows[:, 3].round(),
        5,
    )
    rows[random.random(700) < 0.2, 0] = rows[:, 5] = np.nan
    queries = np.vstack(
        [rows[580:], rows[:10] * 1e6, np.where(np.eye(7), np.nan, rows[:7]), np.full((1, 7), np.nan)]
    )
    return rows[:600], target[:600], queries


@pytest.mark.parametrize("classes", [2, 4])
def test_a_learned_classifier_agrees(assert_agrees, table, classes):
    rows, target, queries = table
    labels = np.array(list("abcd"))[np.searchsorted([-1, 0, 1][: classes - 1], target)]
    model = AutoClassifier(class_weight="balanced" if classes == 2 else None).fit(rows, labels)
    assert model.scale_ == "learned"
    assert_agrees(model, np.vstack([queries, np.full((1, 7), -np.inf)]), traced=True)


@pytest.mark.filterwarnings("ignore:.*taken for a missing value")
def test_a_sentinel_agrees(assert_agrees, table):
    rows, target, queries = table
    rows, queries = (
        np.column_stack([np.nan_to_num(it[:, 0], nan=-999), it[:, 1:]]) for it in (rows, queries)
    )
    assert_agrees(AutoRegressor(scale="standard").fit(rows, target), queries)


def test_a_threshold_agrees(assert_agrees, table):
    rows, target, queries = table
    model = AutoClassifier(scale="standard", threshold=0.3).fit(rows, np.searchsorted([1, 2], target))
    assert (model.predict(queries) != model.predict_proba(queries).argmax(axis=1)).any()
    assert_agrees(model, queries, traced=True)


def test_a_learned_regressor_agrees(assert_agrees, table):
    rows, target, queries = table
    model = AutoRegressor().fit(rows, np.where(np.arange(600) % 50, target, np.nan))
    assert model.scale_ == "learned"
    assert_agrees(model, queries, traced=True)


def test_a_table_of_copies_agrees(assert_agrees, table):
    rows, target, queries = table
    model = AutoRegressor().fit(np.tile(rows[:150], (2, 1)), np.tile(target[:150], 2))
    assert model.weights_ == "centred peaked exponential"
    assert_agrees(model, np.vstack([queries, rows[:50]]))


@pytest.mark.parametrize("options", [{"scale": "standard", "metric": "euclidean"}, {"metric": "cosine"}])
def test_given_settings_agree(assert_agrees, table, options):
    rows, target, queries = table
    assert_agrees(AutoClassifier(**options).fit(rows, target > 0), queries)


def test_an_ignored_column_may_hold_anything(answers, table):
    rows, target, _ = table
    frame = pl.DataFrame(
        {"id": [f"case-{row}" for row in range(600)], "size": rows[:, 0], "big": rows[:, 2] > 0}
    )
    model = AutoRegressor().fit(frame, target)
    numbers = frame.with_columns(id=np.nan).to_numpy()
    np.testing.assert_allclose(
        answers(model, numbers[:40])["predictions"], model.predict(frame[:40]), atol=1e-12
    )


def test_text_and_dates_are_refused_by_name(tf):
    from nearkin.tensorflow import to_module

    days = np.datetime64("2020-01-01") + np.arange(12) % 5
    frame = pl.DataFrame({"size": np.arange(12) % 7, "coat": ["fur", "down"] * 6, "seen": days})
    with pytest.raises(ValueError, match="text, vectors or dates stand in 'coat', 'seen'"):
        to_module(AutoClassifier().fit(frame, [0, 1] * 6))


def test_free_text_and_embeddings_are_refused(tf):
    from nearkin.tensorflow import to_module

    vectors, classes = embeddings(60)
    for X in tickets(60)[["text"]], pl.DataFrame({"v": vectors}), vectors:
        with pytest.raises(ValueError, match="text, vectors or dates stand in"):
            to_module(AutoClassifier().fit(X, classes))


@pytest.mark.parametrize(
    ("kind", "method", "change"),
    [
        (AutoClassifier, "predict_proba", lambda probabilities: probabilities + 1e-10),
        (AutoClassifier, "predict", np.logical_not),
        (AutoRegressor, "predict", lambda means: means + 1e-10),
    ],
)
def test_a_step_that_the_graph_lacks_is_refused(tf, table, kind, method, change):
    from nearkin.tensorflow import to_module

    model = kind(scale="minmax").fit(table[0][:40], table[1][:40] > 0)
    original = getattr(model, method)
    setattr(model, method, lambda rows: change(original(rows)))
    with pytest.raises(ValueError, match="a step that the graph lacks"):
        to_module(model)


def test_added_and_removed_rows_are_exported(assert_agrees, table):
    rows, target, queries = table
    model = AutoRegressor().fit(rows[:100], target[:100])
    model.partial_fit(rows[100:110], target[100:110])
    model.remove([0, 105])
    assert_agrees(model, queries, traced=True)


@pytest.mark.parametrize("metric", ["auto", "euclidean"])
def test_rows_with_unknown_values_agree(assert_agrees, table, metric):
    """Rounded columns make long ties. A missing value in the first column is learned, and not unknown."""
    rows, target, queries = table
    random, weights = np.random.default_rng(0), np.arange(600) % 3
    queries = np.where(random.random((30, 7)) < 0.3, np.nan, queries[:30])
    assert_agrees(AutoClassifier(metric=metric).fit(rows.round(), target > 0), queries.round())
    assert_agrees(AutoRegressor(metric=metric).fit(rows, target, sample_weight=weights), queries)


def test_a_classifier_of_one_row_a_class_agrees(assert_agrees):
    rows, noise = np.random.default_rng(0).normal(size=(2, 60, 8))
    model = AutoClassifier().fit(rows, np.arange(60))
    assert model.weights_ == "inverse power"
    assert_agrees(model, np.vstack([rows[:5], rows + noise / 2]))
