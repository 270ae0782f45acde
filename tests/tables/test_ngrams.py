"""Texts as unit rows of n-grams."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from nearkin.tables.blocks import ngrams
from nearkin.tables.blocks.ngrams import learn_ngrams

TEXTS = [
    "My card has not come",
    "the card  never came",
    "Où est ma CARTE ?",
    "no no no card",
    "rates and fees",
]


def cosines(rows, others=None):
    return (rows @ (rows if others is None else others).T).toarray()


def test_character_ngrams_give_the_cosines_of_tf_idf():
    expected = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), sublinear_tf=True).fit_transform(TEXTS)
    rows = learn_ngrams(TEXTS, (2, 3), words=False).rows(TEXTS)
    np.testing.assert_allclose(cosines(rows), cosines(expected), atol=1e-6)


def test_words_count_as_much_as_characters():
    words = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True).fit_transform(TEXTS)
    characters = learn_ngrams(TEXTS, words=False).rows(TEXTS)
    both = learn_ngrams(TEXTS).rows(TEXTS)
    np.testing.assert_allclose(cosines(both), (cosines(words) + cosines(characters)) / 2, atol=1e-6)


def test_unknown_words_make_a_text_less_alike_and_missing_ones_are_empty():
    known = learn_ngrams(TEXTS)
    rows = known.rows(["rates and fees", "rates and fees zzyzx", "zzyzx", None, " "])
    assert (rows * rows).sum(axis=1) == pytest.approx([1, 1, 1, 0, 0])
    same, more, other, *_ = cosines(rows, known.rows(TEXTS))[:, -1]
    assert same == pytest.approx(1)
    assert 0 == other < more < 0.9


def test_text_without_spaces_is_matched():
    texts = ["这本书非常好看", "酒店的房间很脏", "今天天气不错"]
    known = learn_ngrams(texts)
    assert cosines(known.rows(["房间太脏了", "好看的书"]), known.rows(texts)).argmax(axis=1).tolist() == [
        1,
        0,
    ]


def test_batches_do_not_change_the_rows(monkeypatch):
    texts = [None, *TEXTS, "", "\ud800 😀", None]
    whole = learn_ngrams(texts).rows(texts)
    monkeypatch.setattr(ngrams, "_BATCH_CHARACTERS", 7)
    assert (learn_ngrams(texts).rows(texts) != whole).nnz == 0
    assert learn_ngrams([None]).rows([]).shape == (0, 1)
