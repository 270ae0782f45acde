"""Free text in the Auto estimators."""

import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin
from nearkin import AutoClassifier, AutoRegressor
from nearkin.tables.blocks.ngrams import learn_ngrams
from nearkin.tables.diagnostics.warnings import ChangedInputWarning, IgnoredColumnWarning
from nearkin.tables.free_text import is_free_text
from tests.texts import random_words, tickets


@pytest.fixture(scope="module")
def model():
    frame = tickets(240)
    return AutoClassifier().fit(frame[["text"]], frame["topic"])


def test_text_is_learned_from_and_shown(model):
    new = tickets(60, seed=1)
    assert model.ignored_columns_ == {}
    assert model.score(new[["text"]], new["topic"]) > 0.95
    why = model.explain(new[["text"]][:1])[0]
    assert why.values[:, 0].tolist() == tickets(240)["text"][why.rows].tolist()
    assert why.values[0, 0] in repr(why)
    np.testing.assert_allclose(why.terms.sum(axis=1), why.distances)
    assert "free text" in model.summary()


def test_a_training_text_is_its_own_nearest_neighbour(model):
    distances, rows = model.kneighbors(tickets(240)[["text"]][:5], 1)
    assert (distances.ravel().tolist(), rows.ravel().tolist()) == ([0] * 5, [0, 1, 2, 3, 4])


def test_a_rows_own_label_does_not_flatter_the_fit():
    texts, labels = pd.DataFrame({"text": random_words(400)}), np.arange(400) % 2
    model = AutoClassifier().fit(texts, labels)
    assert (model.predict(None) == labels).mean() < 0.62
    assert model.predict_proba(pd.DataFrame({"text": random_words(200, seed=1)})).max(axis=1).mean() < 0.65


def test_text_and_numbers_share_one_distance():
    frame = tickets(500).assign(noise=random_words(500))
    cost = 3.0 * (frame["topic"] == "card") + frame["age"] / 20
    X = frame[["text", "age", "noise"]]
    model = AutoRegressor().fit(X[:400], cost[:400])
    assert model.score(X[400:], cost[400:]) > 0.9
    assert model.feature_importances_[2] < 0.01


def test_useless_text_changes_no_answer():
    frame = pd.DataFrame({"text": random_words(200), "age": np.linspace(18, 80, 200)})
    old = frame["age"] + np.arange(200) % 20 > 60
    found = [AutoClassifier().fit(X, old).predict_proba(X) for X in (frame[["age"]], frame[["text", "age"]])]
    assert np.abs(found[0] - found[1]).max() < 1e-9


def test_missing_text_is_allowed():
    frame = tickets(120)
    frame.loc[::7, "text"] = None
    model = AutoClassifier().fit(frame[["text", "age"]], frame["topic"])
    queries = pd.DataFrame({"text": [None, "my parcel is late"], "age": [30, 30]})
    assert model.predict(queries)[1] == "delivery"


@pytest.mark.parametrize("params", [{}, {"metric": "cosine"}, {"scale": "standard"}], ids=str)
@pytest.mark.parametrize("rows", [9, 90])
def test_a_saved_model_answers_alike(tmp_path, params, rows):
    frame, new = tickets(rows), tickets(20, seed=1)
    model = AutoClassifier(free_text="text", **params).fit(frame[["text"]], frame["topic"])
    assert model.score(new[["text"]], new["topic"]) > 0.6
    nearkin.save(model, tmp_path / "model")
    for copy in nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict_proba(new[["text"]]), model.predict_proba(new[["text"]]))


def test_a_removed_row_leaves_no_trace_of_its_words(tmp_path):
    frame = tickets(90)
    frame.loc[:1, "text"] += " xylophone"
    model = AutoClassifier().fit(frame[["text"]], frame["topic"])
    secret = learn_ngrams(["xylophone"], (4, 5)).buckets

    def known(model):
        return np.isin(secret, model._predictor.encoder.blocks[0].ngrams.buckets)

    assert known(model).all()
    nearkin.save(model.remove([0, 1]), tmp_path / "model")
    assert b"xylophone" not in (tmp_path / "model").read_bytes()
    assert not known(nearkin.load(tmp_path / "model")).any()


def test_added_rows_vote_and_a_refit_learns_their_words():
    frame = tickets(90)
    model = AutoClassifier().fit(frame[["text"]], frame["topic"])
    added = pd.DataFrame({"text": [f"the zebra escaped number {n}" for n in range(12)]})
    assert model.partial_fit(added, ["zoo"] * 12).predict(added[:1]) == ["zoo"]
    assert model.retune().predict(pd.DataFrame({"text": ["a zebra escaped"]})) == ["zoo"]


def test_a_model_that_starts_from_a_few_sentences_can_grow():
    frame, new = tickets(60), tickets(30, seed=1)
    model = AutoClassifier().fit(frame[["text"]][:6], frame["topic"][:6])
    model.partial_fit(frame[["text"]][6:], frame["topic"][6:]).retune()
    assert model.score(new[["text"]], new["topic"]) > 0.9


def test_text_of_new_words_is_drift(model):
    assert model.changed_columns(tickets(50, seed=1)[["text"]]) == {}
    with pytest.warns(ChangedInputWarning, match="mostly new words"):
        model.predict(pd.DataFrame({"text": random_words(50)}))


def test_the_user_decides_what_is_free_text():
    frame = tickets(60)
    X = frame[["text", "age"]]
    for model, given in [
        (AutoClassifier(free_text=False), X),
        (AutoClassifier(), X.astype({"text": "category"})),
    ]:
        with pytest.warns(IgnoredColumnWarning):
            assert list(model.fit(given, frame["topic"]).ignored_columns_) == ["text"]
    codes = pl.DataFrame(
        {"code": [f"{it[:2]}-{n}" for n, it in enumerate(frame["topic"])], "age": frame["age"].tolist()}
    )
    assert AutoClassifier(free_text=0).fit(codes, frame["topic"]).feature_importances_[0] > 0.9
    with pytest.raises(ValueError, match="free_text names 'txet'"):
        AutoClassifier(free_text=["txet"]).fit(X, frame["topic"])


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("note", "the {} was not there", True),
        ("title", "Stainless Steel {} With Two Handles And Lid", True),
        ("note", "这个{}房间非常干净也很安静", True),
        ("note", "यह {} किताब बहुत अच्छी है", True),
        ("who", "Smith, Mrs. Anna Maria {}", False),
        ("full_name", "maria de la {}", False),
        ("who", "王{}明", False),
        ("contact", "{}.smith@example.com", False),
        ("where", "12 rue de la {}, paris", False),
        ("Address", "flat 2, the old {} house, high street, little town", False),
        ("code", "AB-12 {}-7 X9", False),
    ],
)
def test_free_text_is_told_from_ids(name, pattern, expected):
    words = [text.split()[0] for text in random_words(100)]
    words = [chr(0x4E00 + at) for at in range(100)] if "\u4e00" <= pattern[0] <= "\u9fff" else words
    assert is_free_text(name, [pattern.format(word) for word in words]) is expected


def test_long_labels_that_repeat_are_categories():
    assert not is_free_text("answer", random_words(20) * 30)


def test_without_the_extra_a_model_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    frame = tickets(30)
    with pytest.raises(ValueError, match=r"\.\[embed\]"):
        AutoClassifier(embed="some/model").fit(frame[["text"]], frame["topic"])
