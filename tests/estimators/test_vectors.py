"""Columns of lists, and wide arrays of embeddings, in the Auto estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import nearkin
from nearkin import AutoClassifier, PrototypeClassifier
from nearkin.tables.vectors import find_embeddings
from tests.texts import embeddings

VECTORS, CLASSES = embeddings(200)
FRAMES = {
    "pandas arrays": lambda rows: pd.DataFrame({"v": list(rows)}),
    "pandas lists": lambda rows: pd.DataFrame({"v": rows.tolist()}),
    "written out": lambda rows: pd.DataFrame({"v": list(map(str, rows.tolist()))}),
    "Polars lists": lambda rows: pl.DataFrame({"v": rows.tolist()}),
    "Polars arrays": lambda rows: pl.DataFrame({"v": rows}),
}


def test_every_kind_of_list_gives_one_feature_and_the_same_answers():
    found = []
    for frame in FRAMES.values():
        model = AutoClassifier().fit(frame(VECTORS[:150]), CLASSES[:150])
        assert model.n_features_in_ == 1
        found.append(model.predict_proba(frame(VECTORS[150:])))
    assert (found[0].argmax(axis=1) == CLASSES[150:]).mean() > 0.9
    assert all(np.array_equal(found[0], other) for other in found)


def test_a_wide_array_is_compared_as_a_list_column_is(tmp_path):
    as_list = FRAMES["Polars arrays"]
    wide = AutoClassifier().fit(VECTORS[:150], CLASSES[:150])
    nearkin.save(wide, tmp_path / "model")
    expected = (
        AutoClassifier().fit(as_list(VECTORS[:150]), CLASSES[:150]).kneighbors(as_list(VECTORS[150:]), 3)
    )
    np.testing.assert_array_equal(nearkin.load(tmp_path / "model").kneighbors(VECTORS[150:], 3), expected)
    assert wide.feature_importances_ == pytest.approx([1 / 80] * 80)
    why = wide.explain(VECTORS[150:151])[0]
    np.testing.assert_allclose(why.terms.sum(axis=1), why.distances)


def test_separate_measurements_are_no_embedding():
    random = np.random.default_rng(0)
    independent = random.normal(size=(400, 100)) * 3
    related = random.normal(size=(400, 10)) @ random.normal(size=(10, 100)) + independent
    standardised = (related - related.mean(axis=0)) / related.std(axis=0)
    tables = [related, independent, standardised, np.abs(related), related * np.arange(100)]
    names = [f"x{at}" for at in range(100)]
    assert [len(find_embeddings(names, list(it.T), list(range(100)))) for it in tables] == [1, 0, 0, 0, 0]


def test_a_short_vector_keeps_what_no_linear_score_sees():
    points = np.random.default_rng(0).normal(size=(500, 2))
    X, y = pl.DataFrame({"v": points}), points[:, 0] * points[:, 1] > 0
    assert AutoClassifier().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9


def test_a_given_metric_is_taken_on_the_vectors_themselves():
    model = AutoClassifier(metric="cosine").fit(pl.DataFrame({"v": VECTORS[:150]}), CLASSES[:150])
    distances, _ = model.kneighbors(pl.DataFrame({"v": VECTORS[150:]}), 1)
    np.testing.assert_allclose(
        distances[:, 0], cdist(VECTORS[150:], VECTORS[:150], "cosine").min(axis=1), 1e-5
    )


def test_missing_vectors_and_updates():
    cells = [None if at % 20 == 0 else row for at, row in enumerate(VECTORS.tolist())]
    X = pd.DataFrame({"v": cells, "age": np.arange(200) % 7})
    model = AutoClassifier().fit(X[:100], CLASSES[:100]).partial_fit(X[100:150], CLASSES[100:150]).remove([1])
    assert model.retune().score(X[150:], CLASSES[150:]) > 0.85
    assert model.explain(X[1:2])[0].query[0] == cells[1]
    moved = pd.DataFrame({"v": list(VECTORS[:50] * 3), "age": np.arange(50) % 7})
    assert "lie far" in model.changed_columns(moved)["v"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([1.0], "one of 1 at position 2"),
        ("a", "has 'a' at position 2"),
        ([1, np.inf], "infinity at position 2"),
        (["a", "b"], "other things than numbers"),
    ],
)
def test_a_bad_list_is_refused(cell, message):
    with pytest.raises((ValueError, TypeError), match=message):
        AutoClassifier().fit(pd.DataFrame({"v": [[1.0, 2.0], [3.0, 4.0], cell]}), [0, 1, 0])


def test_prototypes_refuse_lists():
    with pytest.raises(ValueError, match="'v' holds lists"):
        PrototypeClassifier().fit(pl.DataFrame({"v": VECTORS}), CLASSES)
